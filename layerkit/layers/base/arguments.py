"""The arguments of a layer's `call`: its signature, and what is added to those that a caller gives."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from layerkit._common import nest
from layerkit.autodiff.symbolic import is_symbolic
from layerkit.layers.base.structures import masks_of, shapes_of
from layerkit.ops.basic.core import convert_to_tensor

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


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


def bound(signature: CallSignature, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
    """Puts the input first, and `training` and `mask` among the keywords."""
    names = signature.positional
    if not args:
        if not names or names[0] not in kwargs:
            raise ValueError("expected an input as the first argument, got none")
        args = (kwargs.pop(names[0]),)
    for index, name in enumerate(names[: len(args)]):
        if name in ("training", "mask") and len(args) <= len(names):
            return args[:index], dict(zip(names[index:], args[index:], strict=False)) | kwargs
    return args, kwargs


def shape_arguments(
    method: Callable[..., Any], call: Callable[..., Any], args: Arguments, kwargs: Keywords
) -> tuple[Arguments, Keywords]:
    """What to pass to `build` or `compute_output_shape`: one shape, or `x_shape` for each argument `x` of `call`."""
    wanted = signature_of(method).positional
    given = dict(zip(signature_of(call).positional, args, strict=False)) | kwargs
    named = {name: shapes_of(given[name[:-6]]) for name in wanted if name.endswith("_shape") and name[:-6] in given}
    if len(wanted) > 1 and named:
        return (), named
    return ((shapes_of(args[0]),) if inspect.signature(method).parameters else ()), {}


def add_masks(signature: CallSignature, args: Arguments, kwargs: Keywords) -> Any:
    """Adds masks to the keywords, where `call` takes them. Returns the input's mask."""
    mask = kwargs.pop("mask", None)
    if mask is None:
        mask = masks_of(args[0])
    elif not is_symbolic([mask]):
        mask = convert_to_tensor(mask) if nest.is_literal(mask) else nest.map_leaves(_optional_tensor, mask)
    if mask is not None and "mask" in signature.names:
        kwargs["mask"] = mask
    for name in signature.masked_arguments:
        if kwargs.get(f"{name}_mask") is None:
            given = dict(zip(signature.positional, args, strict=False)) | kwargs
            kwargs[f"{name}_mask"] = masks_of(given.get(name))
    return mask


def _optional_tensor(value: Any) -> Any:
    return None if value is None else convert_to_tensor(value)
