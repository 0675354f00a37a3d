"""Activation functions. `layerkit.activations` finds them by name."""

import math
from collections.abc import Callable
from typing import Any

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import is_recording, record, record_fused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.backend.dispatch import run
from layerkit.backend.pending import apply, is_native
from layerkit.ops.basic.core import floating, stop_gradient
from layerkit.ops.basic.elementwise import (
    absolute,
    erf,
    exp,
    expm1,
    log,
    minimum,
    record_unary,
    sigmoid,
    sign,
    sqrt,
    square,
    tanh,
    where,
)
from layerkit.ops.basic.products import bias_activation
from layerkit.ops.basic.reductions import max
from layerkit.ops.basic.shapes import moveaxis, sum

__all__ = [
    "relu", "relu6", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "swish", "threshold", "glu", "sigmoid",
    "log_sigmoid", "hard_sigmoid", "sparse_sigmoid", "hard_silu", "hard_swish", "hard_tanh", "softplus", "softsign",
    "sparse_plus", "squareplus", "hard_shrink", "soft_shrink", "tanh_shrink", "softmax", "log_softmax", "sparsemax",
]  # fmt: skip


def _as_instruction(function: str, x: Any, with_ops: Callable[[Tensor], Tensor]) -> Tensor:
    """`with_ops` computes the same, for higher derivatives and for export."""
    if type(x := floating(x)) is not Tensor:
        return with_ops(x)
    values = x.storage
    return record_fused(apply(function, values), [x], lambda dy: [apply(f"{function}_gradient", dy, values)], with_ops)


def _clamp(x: Tensor, low: float, high: float) -> Tensor:
    """Like `clip`, with no gradient at the bounds themselves."""
    return where(x <= low, low, where(x >= high, high, x))


@operation
def relu(x: Any) -> Tensor:
    """`max(x, 0)`.

    Args:
        x: A tensor.

    Examples:
        >>> ops.relu([-2, 3]).tolist()
        [0.0, 3.0]
    """
    x = floating(x)
    if not is_native(x.storage):
        return bias_activation(x, None, relu=True)
    return record_unary(x, apply("relu", x.storage), lambda g, y: where(y > 0, g, 0))


@operation
def relu6(x: Any) -> Tensor:
    """`min(max(x, 0), 6)`.

    Args:
        x: A tensor.

    Examples:
        >>> ops.relu6([-2, 3, 9]).tolist()
        [0.0, 3.0, 6.0]
    """
    return _as_instruction("relu6", x, lambda x: _clamp(x, 0, 6))


@operation
def leaky_relu(x: Any, negative_slope: float = 0.2) -> Tensor:
    """`x`, scaled by `negative_slope` where it is negative.

    Args:
        x: A tensor.
        negative_slope: The slope below 0.

    Examples:
        >>> ops.leaky_relu([-2, 3], 0.25).tolist()
        [-0.5, 3.0]
    """
    x = floating(x)
    return where(x >= 0, x, x * negative_slope)


@operation
def elu(x: Any, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.

    Args:
        x: A tensor.
        alpha: How far below 0 the result can go.

    Examples:
        >>> ops.elu([-100, 3], alpha=2).tolist()
        [-2.0, 3.0]
    """
    x = floating(x)
    return where(x > 0, x, alpha * expm1(minimum(x, 0)))


@operation
def selu(x: Any) -> Tensor:
    """The ELU scaled so that it keeps a mean of 0 and a variance of 1.

    Args:
        x: A tensor.

    Examples:
        >>> [round(y, 2) for y in ops.selu([-100, 1]).tolist()]
        [-1.76, 1.05]
    """
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@operation
def celu(x: Any, alpha: float = 1.0) -> Tensor:
    """`alpha * elu(x / alpha)`.

    Args:
        x: A tensor.
        alpha: How far below 0 the result can go. The slope at 0 stays 1.

    Examples:
        >>> ops.celu([-100, 3], alpha=2).tolist()
        [-2.0, 3.0]
    """
    return alpha * elu(floating(x) / alpha)


@operation
def gelu(x: Any, approximate: bool = True) -> Tensor:
    """`x` times the normal distribution function of `x`.

    Args:
        x: A tensor.
        approximate: Whether to use the usual approximation by tanh. `activations.gelu` does not by default.

    Examples:
        >>> [round(y, 2) for y in ops.gelu([-1, 1]).tolist()]
        [-0.16, 0.84]
    """

    def with_ops(x: Tensor) -> Tensor:
        if approximate:
            return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * square(x))))
        return 0.5 * x * (1 + erf(x / math.sqrt(2)))

    return _as_instruction("gelu_by_tanh" if approximate else "gelu", x, with_ops)


@operation
def softplus(x: Any) -> Tensor:
    """`log(1 + exp(x))`.

    Args:
        x: A tensor.

    Examples:
        >>> [round(y, 2) for y in ops.softplus([-1000, 0, 1000]).tolist()]
        [0.0, 0.69, 1000.0]
    """
    x = floating(x)
    bend = apply("log1p", apply("exp", apply("negative", apply("absolute", x.storage))))
    return record(apply("add", apply("relu", x.storage), bend), (x, lambda g: g * sigmoid(x)))


@operation
def log_sigmoid(x: Any) -> Tensor:
    """`log(sigmoid(x))`.

    Args:
        x: The logits.

    Examples:
        >>> ops.log_sigmoid(-1000).item()  # the sigmoid itself would round to 0
        -1000.0
    """
    return -softplus(-floating(x))


@operation
def silu(x: Any) -> Tensor:
    """`x * sigmoid(x)`.

    Args:
        x: A tensor.

    Examples:
        >>> [round(y, 2) for y in ops.silu([-1, 1]).tolist()]
        [-0.27, 0.73]
    """
    return _as_instruction("silu", x, lambda x: x * sigmoid(x))


@operation
def hard_sigmoid(x: Any) -> Tensor:
    """`x / 6 + 0.5`, limited to the range from 0 to 1.

    Args:
        x: A tensor.

    Examples:
        >>> ops.hard_sigmoid([-3, 1.5, 3]).tolist()
        [0.0, 0.75, 1.0]
    """
    return _as_instruction("hard_sigmoid", x, lambda x: _clamp(x + 3, 0, 6) / 6)


@operation
def sparse_sigmoid(x: Any) -> Tensor:
    """`(x + 1) / 2`, limited to the range from 0 to 1.

    Args:
        x: A tensor.

    Examples:
        >>> ops.sparse_sigmoid([-1, 0.5, 1]).tolist()
        [0.0, 0.75, 1.0]
    """
    return _clamp(floating(x) + 1, 0, 2) / 2


@operation
def hard_silu(x: Any) -> Tensor:
    """`x * hard_sigmoid(x)`.

    Args:
        x: A tensor.

    Examples:
        >>> ops.hard_silu([-1.5, 4]).tolist()
        [-0.375, 4.0]
    """
    return _as_instruction("hard_silu", x, lambda x: x * hard_sigmoid(x))


@operation
def hard_tanh(x: Any) -> Tensor:
    """`x`, limited to the range from -1 to 1.

    Args:
        x: A tensor.

    Examples:
        >>> ops.hard_tanh([-4, 0.5, 4]).tolist()
        [-1.0, 0.5, 1.0]
    """
    x = floating(x)
    return where(absolute(x) > 1, sign(x), x)


@operation
def softsign(x: Any) -> Tensor:
    """`x / (1 + |x|)`.

    Args:
        x: A tensor.

    Examples:
        >>> ops.softsign([-1, 3]).tolist()
        [-0.5, 0.75]
    """
    x = floating(x)
    return x / (1 + absolute(x))


@operation
def sparse_plus(x: Any) -> Tensor:
    """ReLU, with a parabola in place of the corner between -1 and 1.

    Args:
        x: A tensor.

    Examples:
        >>> ops.sparse_plus([-1, 0, 2]).tolist()
        [0.0, 0.25, 2.0]
    """
    x = floating(x)
    return where(absolute(x) < 1, square(x + 1) / 4, relu(x))


@operation
def squareplus(x: Any, b: float = 4) -> Tensor:
    """`(x + sqrt(x * x + b)) / 2`.

    Args:
        x: A tensor.
        b: How round the corner at 0 is. 0 gives ReLU.

    Examples:
        >>> ops.squareplus([-3, 3], b=16).tolist()
        [1.0, 4.0]
    """
    x = floating(x)
    return (x + sqrt(square(x) + b)) / 2


@operation
def hard_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    """`x`, and 0 where it is within `threshold` of 0.

    Args:
        x: A tensor.
        threshold: The largest size that becomes 0.

    Examples:
        >>> ops.hard_shrink([-2, 0.5, 2]).tolist()
        [-2.0, 0.0, 2.0]
    """
    x = floating(x)
    return where(absolute(x) <= threshold, 0, x)


@operation
def soft_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    """`x` moved towards 0 by `threshold`, and no further than 0.

    Args:
        x: A tensor.
        threshold: How far to move.

    Examples:
        >>> ops.soft_shrink([-2, 0.5, 2]).tolist()
        [-1.5, 0.0, 1.5]
    """
    x = floating(x)
    return where(absolute(x) <= threshold, 0, x - sign(x) * threshold)


@operation
def tanh_shrink(x: Any) -> Tensor:
    """`x - tanh(x)`.

    Args:
        x: A tensor.

    Examples:
        >>> [round(y, 2) for y in ops.tanh_shrink([0.1, 20]).tolist()]
        [0.0, 19.0]
    """
    x = floating(x)
    return x - tanh(x)


@operation
def threshold(x: Any, threshold: float, default_value: float) -> Tensor:
    """`x` where it is above `threshold`, and `default_value` elsewhere.

    Args:
        x: A tensor.
        threshold: The largest value that is replaced.
        default_value: What replaces it.

    Examples:
        >>> ops.threshold([1, 2, 3], 2, -1).tolist()
        [-1.0, -1.0, 3.0]
    """
    x = floating(x)
    return where(x <= threshold, default_value, x)


@operation
def glu(x: Any, axis: int = -1) -> Tensor:
    """The first half along an axis, times the sigmoid of the second.

    Args:
        x: A tensor.
        axis: The axis to halve, whose size must be even.

    Examples:
        >>> ops.glu([4, 6, 0, np.inf]).tolist()
        [2.0, 6.0]
    """
    x = moveaxis(floating(x), axis, -1)
    half, odd = divmod(x.shape[-1], 2)
    if odd:
        raise ValueError(f"glu expects an even size along axis {axis}, got {x.shape[-1]}")
    return moveaxis(x[..., :half] * sigmoid(x[..., half:]), -1, axis)


def _softmax_gradient(g: Tensor, y: Tensor) -> Tensor:
    if is_recording():
        return y * (g - sum(g * y, -1, keepdims=True))
    return Tensor(run("softmax_gradient", None, g.storage, y.storage))


@operation
def softmax(x: Any, axis: Any = -1) -> Tensor:
    """Exponentials that sum to 1 along an axis. The result remembers its logits, which the cross-entropies then use.

    Args:
        x: The logits.
        axis: The axis or axes of the classes. None means all.

    Examples:
        >>> ops.softmax([5, 5, -np.inf]).tolist()
        [0.5, 0.5, 0.0]
    """
    x = floating(x)
    if checks.axis_indices(axis, x.ndim) != (x.ndim - 1,):
        return exp(log_softmax(x, axis))
    return record_unary(x, run("softmax", None, x.storage), _softmax_gradient).annotated(logits=("softmax", x))


@operation
@shares_arguments(softmax)
def log_softmax(x: Any, axis: Any = -1) -> Tensor:
    """The logarithm of `softmax`.

    Examples:
        >>> ops.log_softmax([0, 1000]).tolist()  # the softmax itself would round to 0
        [-1000.0, 0.0]
    """
    x = floating(x)
    shifted = x - max(stop_gradient(x), axis, keepdims=True)
    return shifted - log(sum(exp(shifted), axis, keepdims=True))


@operation
def sparsemax(x: Any, axis: int = -1) -> Tensor:
    """The nearest point whose values along an axis are non-negative and sum to 1.

    Args:
        x: The logits.
        axis: The axis of the classes.

    Examples:
        >>> ops.sparsemax([1.5, 1, -1]).tolist()
        [0.75, 0.25, 0.0]
    """
    x = floating(x)
    xp = namespace(x.data)
    descending = xp.sort(xp.moveaxis(x.data, axis, -1))[..., ::-1]
    cuts = (descending.cumsum(-1) - 1) / xp.arange(1, x.shape[axis] + 1, dtype=x.dtype)
    kept = Tensor(x.data > xp.expand_dims(cuts.max(-1), axis))
    return where(kept, x - (sum(where(kept, x, 0), axis, keepdims=True) - 1) / sum(kept, axis, keepdims=True), 0)


swish = silu
hard_swish = hard_silu
