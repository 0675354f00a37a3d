"""Spectral normalisation."""

from typing import Any

from layerkit import initializers, ops
from layerkit._common import checks
from layerkit.autodiff.tape import Paused
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.wrapper import Wrapper
from layerkit.ops.nn.normalization import normalize

__all__ = ["SpectralNormalization"]


class SpectralNormalization(Wrapper):
    """Keeps the largest singular value of a layer's kernel at 1 (Miyato and others, 2018), which steadies GANs.

    Each training call divides the kernel by an estimate of that value, unless the layer is frozen.

    Args:
        layer: A layer with a `kernel` or `embeddings`, such as `Dense`, `Conv2D` or `Embedding`.
        power_iterations: How many rounds each call spends on improving the estimate.

    Shapes:
        Those of `layer`.

    Examples:
        >>> layer = layers.SpectralNormalization(layers.Dense(1, kernel_initializer="ones"))
        >>> round(float(layer(np.ones((1, 4)), training=True)), 3)  # four weights of 1 have become 0.5
        2.0
    """

    def __init__(self, layer: Layer, power_iterations: int = 1, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.power_iterations = checks.integer("power_iterations", power_iterations)

    def _convert(self, value: Any) -> Any:
        return self.layer._convert(value)

    def build(self, input_shape: Any = None) -> None:
        super().build(input_shape)
        kernel = getattr(self.layer, "kernel", getattr(self.layer, "embeddings", None))
        if not isinstance(kernel, Variable):
            raise ValueError(f"expected a layer whose kernel or embeddings are a weight, got {self.layer!r}")
        self.kernel = kernel
        self._trainable_variables.append(kernel)  # Keras's files have it here too, and first
        start = initializers.TruncatedNormal(stddev=0.02)
        self.vector_u = self.add_weight((1, kernel.shape[-1]), start, kernel.dtype, trainable=False, name="vector_u")

    def normalized_weights(self) -> tuple[Tensor, Tensor]:
        """The improved estimate of the first singular vector, and the kernel divided by its singular value."""
        matrix, right = ops.reshape(self.kernel, (-1, self.kernel.shape[-1])), self.vector_u.value
        for _ in range(self.power_iterations):
            image = ops.matmul(normalize(ops.matmul(right, ops.transpose(matrix))), matrix)
            right = normalize(image)
        size = ops.sum(image * right)
        # A kernel of zeros has no direction, and stays as it is.
        return ops.where(size > 0, right, self.vector_u), self.kernel / ops.where(size > 0, size, 1)

    def call(self, inputs: Any, training: bool = False, mask: Any = None) -> Any:
        if training and self.kernel.trainable and inputs.size:
            with Paused():
                vector, kernel = self.normalized_weights()
            self.vector_u.assign(vector)
            self.kernel.assign(kernel)
        return self.layer(inputs, mask=mask)
