"""What surrounds a call of a layer: `call`'s signature, and errors."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from layerkit._common.context import context


class CallSignature(NamedTuple):
    positional: tuple[str, ...]
    names: frozenset[str]
    default_training: bool | None
    masked_arguments: tuple[str, ...]  # each `x` that has an `x_mask` beside it


@functools.lru_cache(maxsize=1024)
def _signature(function: Callable[..., Any], is_method: bool) -> CallSignature:
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    default = named["training"].default if "training" in named else None
    return CallSignature(
        tuple(name for name, parameter in named.items() if parameter.kind is not parameter.KEYWORD_ONLY),
        frozenset(named),
        default if isinstance(default, bool) else None,
        tuple(name for name in named if f"{name}_mask" in named),
    )


def signature_of(method: Callable[..., Any]) -> CallSignature:
    function = getattr(method, "__func__", None)
    return _signature(function or method, function is not None)


def blame(layer: Any, error: BaseException) -> None:
    """Makes an error name the innermost layer that it came through."""
    if getattr(error, "names_its_layer", False):
        return
    vars(error)["names_its_layer"] = True
    label = type(layer).__name__ + (f" {layer.name!r}" if "name" in vars(layer) else "")
    if isinstance(error, AttributeError) and "name" not in vars(layer):
        error.args = (f"{error}. {label}.__init__ must first call super().__init__()",)
    elif type(error) is ValueError and len(error.args) == 1:
        error.args = (f"{label}: {error.args[0]}",)
    else:
        error.add_note(f"(This happened in {label}.)")


@contextlib.contextmanager
def blaming(layer: Any) -> Iterator[None]:
    """A block outside a call whose errors are to name the layer."""
    try:
        yield
    except ValueError as error:
        blame(layer, error)
        raise


def warn_of_strays(caller: Any) -> None:
    """Warns of layers that a call has built and that the caller does not hold, since they would never learn."""
    built, context.built_in_call = context.built_in_call, []
    held = caller._flatten_layers()
    for layer in built:
        if layer.trainable_weights and not any(layer is each for each in held):
            warnings.warn(
                f"{caller.name!r} called a new {type(layer).__name__} that is in none of its attributes, so fit will"
                " not train it and no file will hold it. Make layers in __init__ or build, and not in call.",
                stacklevel=4,
            )


def warn_if_mask_is_lost(layer: Any, outputs: list[Any]) -> None:
    """For a layer that was given a masked sequence, and neither takes nor passes on the mask."""
    if any(len(output.shape) > 2 and output.mask is None for output in outputs):
        warnings.warn(
            f"{type(layer).__name__} {layer.name!r} drops its input's mask, so padding will change what later layers"
            " compute. If it keeps each step in its place, set supports_masking = True on it.",
            stacklevel=4,
        )


def outside_graphs() -> contextlib.AbstractContextManager[None]:
    """A block whose calls on symbolic tensors are only questions: the layers keep no record of them."""
    return context.changed(joins_graphs=False)
