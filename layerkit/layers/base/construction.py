"""What surrounds a layer's constructor and its `build`."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from layerkit._common import checks, transaction
from layerkit._common.config import is_built_in
from layerkit._common.context import context
from layerkit.autodiff.tape import Paused
from layerkit.layers.base.arguments import signature_of
from layerkit.layers.base.calling import blame
from layerkit.layers.base.structures import is_shape

# With these a Sequential is built from its first layer. Any layer accepts them.
INPUT_ARGUMENTS = ("input_shape", "input_dim", "input_length", "batch_input_shape", "batch_size")
_WEIGHT_LISTS = ("_trainable_variables", "_non_trainable_variables")


def checked_constructor(constructor: Callable[..., None]) -> Callable[..., None]:
    """Names the layer in a built-in constructor's errors, and notes when the outermost constructor is done."""

    @functools.wraps(constructor)
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        try:
            constructor(self, *args, **kwargs)
        except (ValueError, TypeError) as error:
            if is_built_in(constructor) and isinstance(error, ValueError):
                blame(self, error)
            elif is_built_in(constructor):
                # A misspelt argument, not the missing one that it was meant to be, is the thing to report.
                known = {*checks.constructor_parameters(type(self)), *INPUT_ARGUMENTS, "weights"}
                checks.refuse_arguments(type(self), {name: None for name in kwargs if name not in known})
            raise
        if type(self).__init__ is construct:
            vars(self)["_is_settled"] = True

    return construct


@contextlib.contextmanager
def one_builder(layer: Any) -> Iterator[None]:
    """A block that one thread at a time is in. Meanwhile `_building` is its lock."""
    lock = vars(layer).setdefault("_building", own := threading.RLock())
    with lock:
        try:
            yield
        finally:
            if lock is own:
                vars(layer).pop("_building", None)


def recorded_build(build: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(build)
    def build_once(self: Any, *args: Any, **kwargs: Any) -> None:
        is_repeated = self.built and self._build_shapes is not None and type(self).build is build_once
        if is_repeated and is_built_in(build) and self._own_weights():
            return  # building again would add a second set of weights
        before = vars(self) | {name: list(getattr(self, name)) for name in _WEIGHT_LISTS}
        try:
            vars(self)["_is_settled"] = False
            with transaction.permanent(), Paused(), context.changed(made_in_call=[], carries_masks=True):
                build(self, *args, **kwargs)
        except BaseException as error:
            vars(self).clear()
            vars(self).update(before)
            blame(self, error)
            raise
        self._build_shapes = dict(zip(signature_of(self.build).positional, args, strict=False)) | kwargs
        self.built, vars(self)["_is_settled"] = True, before.get("_is_settled", False)

    return build_once


def declared_shape(shape: Any, dim: Any, length: Any, batch_shape: Any, batch_size: Any) -> tuple[Any, ...] | None:
    if batch_shape is not None:
        return tuple(batch_shape)
    if shape is None and dim is not None:
        shape = (dim,) if length is None else (length, dim)
    elif shape is None and length is not None:
        shape = length if isinstance(length, (list, tuple)) else (length,)
    if shape is not None and not is_shape(shape):
        raise ValueError(f"input_shape must be a tuple of integers and None, such as (28, 28, 1), got {shape!r}")
    return None if shape is None else (batch_size, *shape)


class Derived:
    """Like a property, except that a user's subclass can still keep a value of its own under the name."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._compute(instance)
