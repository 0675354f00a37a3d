"""Holds a model that is being made from a config to the limits."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from layerkit._common.allocation import Allocator
from layerkit._common.config import is_built_in
from layerkit.autodiff.variable import Variable
from layerkit.backend import devices
from layerkit.formats.bounds import limits

_SMALL = 2**16  # elements
_SLACK = 2**22  # a config that is wrong by less than this is left to the check that can name both shapes


class Budget(Allocator):
    """In its block, large weights start as zeros that take no memory until they are written.

    With `stored_size`, the number of values in a file, they are to be loaded. Otherwise they are initialized when the
    block ends, once it is known that all of them fit.
    """

    def __init__(self, stored_size: int | None = None) -> None:
        super().__init__(self._make_weight)
        self._stored_size, self._size, self._bytes = stored_size, 0, 0
        self._waiting: list[tuple[Variable, Any]] = []

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with super().active():
            yield
        for variable, initializer in self._waiting if self._stored_size is None else ():
            variable.assign(initializer(variable.shape, dtype=variable.dtype))

    def _make_weight(self, layer: Any, initializer: Any, shape: Any, dtype: str, *args: Any, **kwargs: Any) -> Variable:
        if not callable(initializer) or not all(isinstance(size, (int, np.integer)) and size >= 0 for size in shape):
            return Variable(initializer, shape, dtype, *args, **kwargs)
        size = math.prod(map(int, shape))
        self._size, self._bytes = self._size + size, self._bytes + size * (8 if dtype.endswith("64") else 4)
        # A layer that saves its weights in its own way may leave some out.
        if self._stored_size is None or not is_built_in(layer.save_own_variables):
            self._size -= size
            limits.check("max_architecture_bytes", f"with a weight of shape {shape}, the size in bytes", self._bytes)
        elif self._size > 2 * self._stored_size + _SLACK:
            raise ValueError(
                f"a weight of shape {shape} makes the model too large for its file, and so over the limit:"
                f" the config declares at least {self._size:,} values, and the file holds {self._stored_size:,}"
            )
        if size <= _SMALL or not is_built_in(type(layer)):  # a user's `build` may read the first value
            return Variable(initializer, shape, dtype, *args, **kwargs)
        variable = Variable(0, (), dtype, *args, **kwargs)
        variable.adopt(devices.to_device(np.zeros(shape, dtype)))
        self._waiting.append((variable, initializer))
        return variable

    def check_tensor(self, shape: Sequence[int]) -> None:
        """A file's weights vouch for a tensor in proportion to them."""
        if math.prod(shape) > (self._stored_size or 0) * limits.max_expansion:
            limits.check("max_tensor_size", f"the size of a sample of shape {tuple(shape)}", math.prod(shape))

    def check_declared(self, shape: Sequence[int]) -> None:
        """Loading takes no memory for it, so it may be as large as a file's contents."""
        if 4 * math.prod(shape) > limits.max_weight_bytes:
            self.check_tensor(shape)
