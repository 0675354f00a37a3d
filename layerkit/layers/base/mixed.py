"""A layer's call under a half-precision policy.

A built-in layer computes in float32, with its products in the half type where an engine has that, and rounds its
results. A user's layer is given halves, and its ops read its weights as halves, as in Keras.
"""

import functools
from collections.abc import Callable
from typing import Any

from layerkit._common import nest
from layerkit._common.context import context
from layerkit.autodiff.precision import rounded, widened
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.halves import HALVES
from layerkit.layers.base.calling import as_outputs


def is_part(caller: Any) -> bool:
    """Whether a layer that this one calls is a part of its work in float32, and so must give that."""
    return caller is not None and caller._rounds


def in_wide(half: str, compute: Callable[[], Any]) -> Any:
    with context.changed(half=half, reads_as=None):
        return nest.map_leaves(functools.partial(rounded, half=half), compute())


def call(layer: Any, caller: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def compute() -> Any:
        return as_outputs(layer.call(*args, **kwargs), args)

    if layer._rounds and is_part(caller):
        return compute()
    if layer._rounds and layer._half:
        return in_wide(layer._half, compute)
    with context.changed(half=None, reads_as=layer._half):
        outputs = compute()
    return (
        nest.map_leaves(lambda y: widened(y) if isinstance(y, Tensor) else y, outputs) if is_part(caller) else outputs
    )


def rounding_specs(compute_output_spec: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the symbolic results of a built-in layer the types that `call` above gives the real ones."""

    @functools.wraps(compute_output_spec)
    def compute(layer: Any, *args: Any, **kwargs: Any) -> Any:
        outputs = compute_output_spec(layer, *args, **kwargs)
        for y in nest.flatten(outputs) if layer._rounds and (layer._half or layer.autocast) else ():
            if getattr(y, "dtype", None) in (*HALVES, *["float32"] * bool(layer._half)):
                y.dtype = layer.compute_dtype
        return outputs

    return compute
