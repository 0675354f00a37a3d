"""Small layers that only `applications` uses. They are here so that its saved models load without importing it."""

from typing import Any

from layerkit import initializers, ops
from layerkit._common.config import register_built_in
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.activation import Pointwise
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.weighted import known_size


@register_built_in
class LayerScale(Pointwise):
    """Multiplies each channel by a learnt factor."""

    def __init__(self, init_values: float, projection_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.init_values, self.projection_dim = init_values, projection_dim

    def build(self, input_shape: Shape) -> None:
        self.gamma = self.add_weight((self.projection_dim,), initializers.Constant(self.init_values), name="gamma")

    def call(self, inputs: Tensor) -> Tensor:
        return ops.multiply(inputs, self.gamma)


@register_built_in
class CustomScaleLayer(Layer):
    """`inputs[0] + inputs[1] * scale`, under the name that it has in Keras's files of Inception-ResNet."""

    def __init__(self, scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def call(self, inputs: list[Tensor]) -> Tensor:
        return inputs[0] + inputs[1] * self.scale


@register_built_in
class GlobalResponseNormalization(Pointwise):
    """ConvNeXt V2's: strengthens the channels of an image whose norm is above the mean of all of them."""

    def build(self, input_shape: Shape) -> None:
        shape = (known_size(input_shape, -1, "channels"),)
        self.gamma = self.add_weight(shape, "zeros", name="gamma")
        self.beta = self.add_weight(shape, "zeros", name="beta")

    def call(self, inputs: Tensor) -> Tensor:
        # The root of a dead channel's 0 would have no finite gradient.
        norms = ops.sqrt(ops.maximum(ops.sum(ops.square(inputs), (1, 2), keepdims=True), 1e-30))
        shares = norms / (ops.mean(norms, -1, keepdims=True) + 1e-6)
        return inputs * (shares * self.gamma + 1) + self.beta


@register_built_in
class LeadingTokens(Layer):
    """Puts `count` learnt vectors in front of each sequence."""

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count

    def build(self, input_shape: Shape) -> None:
        shape = (self.count, known_size(input_shape, -1, "features"))
        self.embeddings = self.add_weight(shape, "zeros", name="embeddings")

    def call(self, inputs: Tensor) -> Tensor:
        tokens = ops.pad(self.embeddings, [(0, inputs.shape[1]), (0, 0)])
        return ops.pad(inputs, [(0, 0), (self.count, 0), (0, 0)]) + tokens


@register_built_in
class LearntPositions(Pointwise):
    """Adds a learnt vector to each step of a sequence."""

    def build(self, input_shape: Shape) -> None:
        shape = (known_size(input_shape, 1, "steps"), known_size(input_shape, 2, "features"))
        self.embeddings = self.add_weight(shape, "zeros", name="embeddings")

    def call(self, inputs: Tensor) -> Tensor:
        return ops.add(inputs, self.embeddings)
