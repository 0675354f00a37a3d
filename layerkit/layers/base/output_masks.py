"""The masks of a layer's outputs."""

from collections.abc import Callable
from typing import Any

from layerkit._common import nest
from layerkit.autodiff.masks import kept_in_place
from layerkit.autodiff.tensor import Annotated, Tensor
from layerkit.ops.basic.core import as_tensor


def with_masks(outputs: Any, compute: Callable[[], Any], overrules: bool, was_masked: bool) -> Any:
    """Gives the masks that `compute` finds to the outputs that have none, or if it `overrules`, to all."""
    leaves = nest.flatten(outputs)
    if not overrules and all(getattr(leaf, "mask", True) is not None for leaf in leaves):
        return outputs
    masks = nest.flatten(compute())
    for index, leaf in enumerate(leaves):
        mask = masks[index] if index < len(masks) else None
        if not isinstance(leaf, Annotated) or (leaf.mask is not None and not overrules):
            continue
        if mask is not None or (overrules and was_masked):
            if isinstance(leaf, Tensor):
                leaves[index] = leaf.with_mask(None if mask is None else as_tensor(mask))
            else:
                leaf.mask = mask
    return nest.pack_like(outputs, leaves)


def with_moved_mask(y: Any, inputs: Any) -> Any:
    """For a layer that leaves steps in their place: along which axes they lie, if an op has moved them."""
    for x in (inputs,) if type(inputs) is Tensor else nest.flatten(inputs):
        is_moved = type(x) is type(y) is Tensor and x.annotations.moved_mask is not None
        if is_moved and x.ndim == y.ndim and y.mask is x.mask:
            return kept_in_place(y, x)
    return y


def refuse_lost_padding(outputs: Any, mask: Any) -> None:
    """For a layer that was given padded sequences, and said nothing of masks."""
    lost = [y for y in nest.flatten(outputs) if isinstance(y, Tensor) and y.ndim > 2]
    if not lost or any(y.is_masked for y in lost):
        return
    if any(isinstance(each, Tensor) and each.ndim > 1 and not each.on_host().all() for each in nest.flatten(mask)):
        raise ValueError(
            f"its input is padded, and there is no telling which steps of its output, of shape {lost[0].shape}, are"
            " real. Set supports_masking = True if each step stays in its place, or define compute_mask, which may"
            " return None to let the padding count"
        )
