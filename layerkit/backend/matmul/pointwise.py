"""Kernels that treat each element, or each row along the last axis, on its own."""

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.matmul.conv import sum_rows


@register_kernel("bias_activation", "matmul")
def bias_activation(relu: bool, x: Array, bias: Array | None) -> Array:
    y = x if bias is None else x + bias
    return namespace(x).maximum(y, 0) if relu else y


@register_kernel("bias_activation_gradient", "matmul")
def bias_activation_gradient(sum_for_bias: bool, dy: Array, y: Array | None) -> tuple[Array, Array | None]:
    """The gradients for the input and, if asked for, the bias. `y` is the ReLU's output, if there was one."""
    dx = dy if y is None else namespace(dy).where(y > 0, dy, 0)
    return dx, sum_rows(dx) if sum_for_bias else None


@register_kernel("softmax", "matmul")
def softmax(spec: None, x: Array) -> Array:
    exponentials = namespace(x).exp(x - x.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


@register_kernel("softmax_gradient", "matmul")
def softmax_gradient(spec: None, dy: Array, y: Array) -> Array:
    return y * (dy - (dy * y).sum(-1, keepdims=True))


@register_kernel("softmax_crossentropy", "matmul")
def softmax_crossentropy(spec: None, logits: Array, labels: Array) -> tuple[Array, Array]:
    """For `(rows, classes)` and int32 labels in range: each row's loss, and that loss's gradient."""
    xp = namespace(logits)
    shifted = logits - logits.max(-1, keepdims=True)
    exponentials = xp.exp(shifted)
    totals = exponentials.sum(-1, keepdims=True)
    loss = xp.log(totals) - xp.take_along_axis(shifted, labels[:, None], axis=1)
    return loss[:, 0], exponentials / totals - (labels[:, None] == xp.arange(logits.shape[1]))
