"""The variable: a tensor whose value can be replaced."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit._common import transaction
from layerkit._common.context import context
from layerkit._common.names import unique_name
from layerkit._common.settings import floatx, standardize_dtype
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices, native
from layerkit.backend.devices import Array


class Changes:
    """Counters that tell a cache when it may be stale."""

    structure = 0  # layers or weights added, frozen or thawed


def _references(holder: Tensor) -> int:
    return sys.getrefcount(holder.storage)


_UNSHARED = _references(Tensor(np.empty(1)))


class Variable(Tensor):
    """A weight, or other state. Tapes watch the trainable ones without being asked.

    `initializer` is the first value, or a function of `(shape, dtype)` that gives it.
    """

    lives_on_host = False
    must_stay_finite = False  # whether a training step that leaves it otherwise is refused
    is_statistic = False  # whether it is a weight that a layer updates itself
    writes = 0  # in place. With the array's identity, it tells a cache whether the value has changed.

    def __init__(
        self,
        initializer: Any,
        shape: Any = None,
        dtype: Any = None,
        trainable: bool = True,
        autocast: bool = True,
        aggregation: str = "none",
        synchronization: str = "auto",
        name: str | None = None,
    ) -> None:
        self.name = name or unique_name("Variable")
        self.path = context.name_scope + self.name
        if isinstance(initializer, str):
            initializer = OPS["find_initializer"](initializer)
        if callable(initializer):
            if shape is None or not all(size is not None and size >= 0 for size in shape):
                raise ValueError(f"The variable {self.name!r} needs a shape with every size known, got {shape}")
            dtype = standardize_dtype(dtype)
            initializer = initializer(tuple(map(int, shape)), dtype=dtype)
        value = OPS["convert_to_tensor"](initializer, dtype)
        if shape is not None and value.shape != tuple(shape):
            raise ValueError(
                f"The variable {self.name!r} has shape {tuple(shape)}, but its first value has {value.shape}"
            )
        super().__init__(self._own(value.data, value.dtype))
        if not self.lives_on_host:
            devices.add_resident(self)
        self._trainable = bool(trainable)
        self.autocast, self.aggregation, self.synchronization = autocast, aggregation, synchronization
        self.regularizer: Callable[[Any], Any] | None = None
        self.constraint: Callable[[Any], Any] | None = None
        if trainable and context.in_call:
            context.made_in_call.append(self)

    def _own(self, array: Array, dtype: Any) -> Array:
        array = devices.to_host(array) if self.lives_on_host else devices.to_device(array)
        return native.own_copy(array, dtype)

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self._trainable = bool(value)
        Changes.structure += 1

    @property
    def value(self) -> Tensor:
        """The value now. Later assignments leave it as it is."""
        return OPS["convert_to_tensor"](self)

    def assign(self, value: Any) -> "Variable":
        """Replaces the value with one of the same shape."""
        array = value.data if isinstance(value, Tensor) else value
        if not devices.is_array(array):
            converted = OPS["convert_to_tensor"](value, self.dtype)
            array = converted.on_host() if self.lives_on_host else converted.data
        if array.shape != self.storage.shape:
            raise ValueError(
                f"The variable {self.path!r} has shape {self.shape}, and cannot take a value of {array.shape}"
            )
        transaction.change(self, "storage", self._own(array, self.storage.dtype))
        return self

    def adopt(self, array: Array) -> None:
        """`assign` without a copy, for a new array of the right shape and type that nothing else will write to."""
        transaction.change(self, "storage", array)

    def assign_add(self, value: Any) -> "Variable":
        return self.assign(Tensor(devices.to_device(self.data)) + value)

    def assign_sub(self, value: Any) -> "Variable":
        return self.assign(Tensor(devices.to_device(self.data)) - value)

    def writable(self) -> Array:
        """The array, for writing in place. It is first copied if a tape, a tensor or a cache still refers to it."""
        if _references(self) > _UNSHARED:
            self.storage = self._own(self.storage, self.storage.dtype)
        self.writes += 1
        return self.storage

    def __repr__(self) -> str:
        values = np.array2string(self.on_host(), separator=", ", threshold=20)
        return f"<Variable path={self.path}, shape={self.shape}, dtype={self.dtype}, value={values}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.on_host(),), vars(self)


class HostVariable(Variable):
    """A counter or setting that Python reads at every step, and that therefore stays off the device."""

    lives_on_host = True

    def __init__(self, value: Any, dtype: str | None = None, name: str | None = None) -> None:
        super().__init__(Tensor(np.asarray(value, dtype or floatx())), trainable=False, name=name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data, self.dtype), vars(self)
