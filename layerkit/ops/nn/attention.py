"""Scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, to_device
from layerkit.backend.frozen import frozen
from layerkit.ops.arrays.contractions import einsum
from layerkit.ops.arrays.creation import tri
from layerkit.ops.basic.core import as_tensor, promote_floating
from layerkit.ops.basic.elementwise import tanh, where
from layerkit.ops.basic.shapes import repeat
from layerkit.ops.nn.activation import softmax

__all__ = ["dot_product_attention"]

_LARGEST_KEPT_MASK = 256 * 256


def fixed_mask(allowed: Array) -> Tensor:
    """A mask that follows from shapes alone. Plans may keep it, unless it is so large that they would gain little."""
    is_kept = isinstance(allowed, np.ndarray) and allowed.size <= _LARGEST_KEPT_MASK
    return Tensor(to_device(frozen(allowed) if is_kept else allowed))


@operation
def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: float | None = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """`softmax(query . key * scale + bias) . value`. A query that may attend to nothing gives zeros.

    Args:
        query: `(batch, query_steps, heads, dim)`.
        key: `(batch, key_steps, key_heads, dim)`. With fewer heads than the query, each serves a group of those.
        value: `(batch, key_steps, key_heads, value_dim)`.
        bias: Added to the logits. It broadcasts to `(batch, heads, query_steps, key_steps)`.
        mask: True where a query may attend to a key. It broadcasts likewise.
        scale: The factor of the logits. None means `1 / sqrt(dim)`.
        is_causal: Whether step `i` attends only to the steps up to `i`.
        flash_attention: A hint for other frameworks' kernels, which changes nothing.
        attn_logits_soft_cap: A bound that the logits are squeezed into by tanh, or None.

    Examples:
        >>> same, value = np.ones((1, 2, 1, 1)), np.array([2, 4]).reshape(1, 2, 1, 1)
        >>> ops.dot_product_attention(same, same, value, is_causal=True)[0, :, 0, 0].tolist()
        [2.0, 3.0]
    """
    query, key, value = promote_floating(query, key, value)
    if (query.ndim, key.ndim, value.ndim) != (4, 4, 4) or query.shape[2] % key.shape[2]:
        raise ValueError(
            "dot_product_attention expects shapes (batch, steps, heads, dim), with the query's heads a multiple of the"
            f" key's, got {query.shape}, {key.shape} and {value.shape}"
        )
    if (group := query.shape[2] // key.shape[2]) > 1:
        key, value = repeat(key, group, 2), repeat(value, group, 2)
    logits = einsum("bthd,bshd->bhts", query, key) * (1 / math.sqrt(key.shape[3]) if scale is None else scale)
    if attn_logits_soft_cap is not None:
        logits = tanh(logits / attn_logits_soft_cap) * attn_logits_soft_cap
    if bias is not None:
        logits = logits + as_tensor(bias, logits.dtype)
    allowed = fixed_mask(tri(query.shape[1], key.shape[1], dtype="bool").storage) if is_causal else None
    if mask is not None:
        allowed = as_tensor(mask, "bool") if allowed is None else allowed & mask
    if allowed is None:
        return einsum("bhts,bshd->bthd", softmax(logits), value)
    # The penalty is finite so that a row with nothing allowed is not NaN. Such a row then gets no weights at all.
    weights = softmax(where(allowed, logits, float(np.finfo(logits.dtype).min) / 2))
    return einsum("bhts,bshd->bthd", weights if mask is None else weights * allowed, value)
