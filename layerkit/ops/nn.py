"""Keras's second name for the ops of neural networks. Each is also directly in `ops`."""

from layerkit.ops import activation, convolution, crossentropy, ctc, neural, normalization, pooling

_OPS = {
    name: getattr(module, name)
    for module in (activation, convolution, crossentropy, ctc, neural, normalization, pooling)
    for name in module.__all__
    if name != "matmul"
}
globals().update(_OPS)
__all__ = list(_OPS)
