"""The tensor: an array that is never changed, and what is known about it."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from layerkit._common.context import Escape, context
from layerkit._common.settings import standardize_dtype
from layerkit.autodiff.operators import TensorLike
from layerkit.backend import devices
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import ready

_keys = itertools.count()


class Origin(NamedTuple):
    """The sequences that a tensor was computed from, as they were at the model's input."""

    width: int | None
    mask: "Tensor | None" = None


class Annotations(NamedTuple):
    """What is known of a tensor besides its values. `annotations.pass_on` says how much of it a result inherits."""

    mask: Any = None  # true at the steps that are not padding; it lies along the leading axes
    moved_mask: Any = None  # once an op has moved the steps, the same with size 1 along each axis that has none
    origin: Origin | None = None
    logits: "tuple[str, Tensor] | None" = None  # the activation that made it, and that activation's input
    host: np.ndarray | None = None  # what was uploaded, kept so that checks need no read back
    is_masked_by_hand: bool = False  # whether a user's ops have set the padding's values, with a mask of their own
    ids: np.ndarray | None = None  # of a mask while a plan is recorded: the int32 that it tells from zero


BARE = Annotations()


class Annotated(TensorLike):
    """What carries annotations: a real or a symbolic tensor."""

    __slots__ = ("annotations",)
    annotations: Annotations

    @property
    def mask(self) -> Any:
        return self.annotations.mask

    @mask.setter
    def mask(self, mask: Any) -> None:
        self.annotations = self.annotations._replace(mask=mask, moved_mask=None)

    @property
    def _keras_mask(self) -> Any:
        return self.mask

    @_keras_mask.setter
    def _keras_mask(self, mask: Any) -> None:
        self.mask = mask

    @property
    def is_masked(self) -> bool:
        """Whether it has a mask, wherever its steps lie."""
        return self.annotations.mask is not None or self.annotations.moved_mask is not None

    @property
    def origin(self) -> Origin | None:
        return self.annotations.origin


class Tensor(Annotated):
    """An array that ops can differentiate. Make one with `ops.convert_to_tensor`."""

    __slots__ = ("storage", "key", "__weakref__")

    def __init__(self, data: Array, key: int | None = None, annotations: Annotations = BARE) -> None:
        # NumPy returns scalars where there are no axes left.
        self.storage: Array = np.asarray(data) if isinstance(data, np.generic) else data  # perhaps `Deferred`
        self.key = next(_keys) if key is None else key  # how tapes know it without keeping it alive
        self.annotations = annotations

    @property
    def data(self) -> Array:
        """The values, for the array library or Python to read. That is counted, since no plan could repeat it."""
        if context.kernel_calls is not None:
            context.values_read += 1
        return storage if type(storage := self.storage) is np.ndarray else ready(storage)

    def annotated(self, **changes: Any) -> "Tensor":
        """The same tensor, to any tape, with some other annotations."""
        return Tensor(self.storage, self.key, self.annotations._replace(**changes))

    def with_mask(self, mask: Any) -> "Tensor":
        """The same tensor, to any tape, with another mask."""
        return self.annotated(mask=mask, moved_mask=None)

    @property
    def logits(self) -> "tuple[str, Tensor] | None":
        return self.annotations.logits

    @property
    def host(self) -> np.ndarray | None:
        return self.annotations.host

    def on_host(self) -> np.ndarray:
        """The values, for reading only."""
        return devices.to_host(self.data) if self.host is None else self.host

    @property
    def shape(self) -> tuple[int, ...]:
        return self.storage.shape

    @property
    def size(self) -> int:
        return self.storage.size

    @property
    def dtype(self) -> str:
        return standardize_dtype(self.storage.dtype)

    def numpy(self) -> np.ndarray:
        """A copy of the values."""
        self._note_escape(Escape.READ)
        return self.on_host().copy()

    def item(self) -> Any:
        """The only value, as a Python number."""
        if self.size != 1:
            raise TypeError(f"Only a tensor of one element converts to a number, and this one has shape {self.shape}")
        return self.on_host().item()

    def tolist(self) -> Any:
        self._note_escape(Escape.READ)
        return self.on_host().tolist()

    def _note_escape(self, how: Escape = Escape.TAKEN) -> None:
        """Another library is taking the values. If floats then come back from one, a gradient has been cut."""
        if context.tapes and context.has_escaped is not None and self.storage.dtype.kind in "fV":
            is_followed = any(self.key in tape._tracked for tape in context.tapes)
            if is_followed or (how is Escape.TAKEN and getattr(self, "trainable", False)):
                context.has_escaped = max(context.has_escaped, how)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        self._note_escape()
        if copy is False:
            view = np.asarray(self.on_host(), dtype, copy=False).view()
            view.flags.writeable = False
            return view
        return np.array(self.on_host(), dtype)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """A copy, as `__array__` gives. With `copy=False` the memory is shared, and must only be read."""
        self._note_escape()
        return (self.data if copy is False else self.data.copy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.data.__dlpack_device__()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.shape or self.storage.dtype.kind not in "iu":
            raise TypeError(f"Only an integer scalar can be an index, and this is {self.dtype} of shape {self.shape}")
        return self.item()

    def __bool__(self) -> bool:
        return bool(self.on_host())

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec or not self.shape else repr(self)

    def __repr__(self) -> str:
        values = np.array2string(self.on_host(), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, shape={self.shape}, dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy gets a key of its own, or a tape would take it for the original.
        return _upload, (self.on_host(),)


def flags_of(mask: Tensor) -> Array:
    """A mask for a kernel, which takes any number but 0 as true. A plan can follow token ids, and not NumPy's work."""
    return mask.data if mask.annotations.ids is None else mask.annotations.ids


def _upload(values: np.ndarray) -> Tensor:
    return Tensor(devices.to_device(values))


class WindowMask(Tensor):
    """A mask that has come through a convolution or pooling, where Keras would have dropped it."""

    __slots__ = ("shifted",)

    def __init__(self, values: np.ndarray, shifted: bool) -> None:
        super().__init__(devices.to_device(values), annotations=Annotations(host=values))
        self.shifted = shifted  # whether any sample has been moved to the left on the way


class JoinedMask(Tensor):
    """The mask of sequences that were joined along the steps with their padding, which windows are to step over."""

    __slots__ = ("inside",)

    def __init__(self, values: np.ndarray, inside: np.ndarray) -> None:
        super().__init__(devices.to_device(values), annotations=Annotations(host=values))
        self.inside = inside  # true from the first real step of each part to its last
