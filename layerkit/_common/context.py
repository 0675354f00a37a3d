"""The call context: all that a thread is in the middle of, and that no signature shows.

Layers and ops keep nothing from a call, so that threads can share them. It is kept here instead.
"""

import contextlib
import enum
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

ALWAYS_EAGER = os.environ.get("LAYERKIT_EAGER", "") not in ("", "0")


class Escape(enum.IntEnum):
    """How the values of a tensor that needs a gradient have left the tape's sight."""

    NONE = 0
    READ = 1  # by `numpy()` or `tolist()`, on purpose
    TAKEN = 2  # by another library's function


class CallContext(threading.local):
    """What packages above this one define is typed `Any`, and named in a comment."""

    # Calling layers.
    training: bool | None = None
    layer: Any = None  # the innermost `Layer` whose `call` is running
    masks_taken = 0  # counts the calls that were handed a mask, and the ops that ended a sequence
    joins_graphs = True  # whether a layer keeps a record of its call on symbolic tensors
    observer: Callable[[Any, tuple[Any, ...], dict[str, Any]], None] | None = None  # told of each call
    lone_layers: Any = None  # the running model's `LoneLayers`
    name_scope = ""  # how the paths of new variables begin

    # Running ops and kernels.
    is_on_host = False  # whether this thread computes on the CPU, whatever the device
    tapes: tuple[Any, ...] = ()  # the open `GradientTape`s
    carries_masks = True  # false inside ops and built-in layers, which say themselves where the steps go
    has_escaped: Escape | None = None  # in the layer or loss that is running, if one is
    read_as_logits: set[tuple[int, str]] | None = None  # keys of what a user's loss took for logits, and of what
    defers = not ALWAYS_EAGER  # whether pointwise work may wait until its values are needed
    kernel_calls: list[Any] | None = None  # a `dispatch.Call` for each kernel, while they are traced
    values_read = 0  # counts, meanwhile, the times that a tensor's values were read by anything but a kernel
    index_flag: Any = None  # a `ranges.Flag`, if indices were used on a GPU since the last read from it
    half: str | None = None  # the half-precision type in which products may be taken
    reads_as: str | None = None  # the half-precision type in which ops read weights, in a user's mixed layer
    routine_listener: Callable[[Any, Sequence[Any]], None] | None = None  # told of each native routine

    # Taking a training step.
    transaction: Any = None  # the open `Transaction`
    reads_figures = False  # whether its figures are sure to be read, and so are worked out before it commits
    is_joint = False  # whether all ranks are in the same step, with the same batch
    share: Any = None  # a `Share`, while a model is running on this rank's rows of that batch

    # Reading and writing configs.
    custom_objects: Mapping[str, Any] = {}
    config_writer: Any = None  # the `ConfigWriter` of the config that is being written
    config_reader: Any = None  # the `ConfigReader` of the one that is being read
    allocator: Any = None  # a loader's `Allocator`, which sees each allocation before it is made

    def __init__(self) -> None:
        self.made_in_call: list[Any] = []  # the layers and trainable variables that the call under way has made
        self.added_losses: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
        self.cudnn_handles: dict[int, Any] = {}  # by GPU

    @property
    def in_call(self) -> bool:
        return self.layer is not None

    @contextlib.contextmanager
    def changed(self, **values: Any) -> Iterator[None]:
        """A block in which these attributes have other values."""
        before = {name: getattr(self, name) for name in values}
        try:
            vars(self).update(values)
            yield
        finally:
            vars(self).update(before)


context = CallContext()
