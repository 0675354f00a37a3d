"""Layers of Keras 0.x and 1.x that nothing today computes. They exist so that files which use them open."""

from typing import Any

from layerkit import initializers, ops, random
from layerkit._common.config import register_built_in
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers import Embedding
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.weighted import Activated, add_described_weight, describe_weight


class _Affine(Activated):
    def __init__(
        self,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        kernel_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_regularizer: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe_ending(activation, use_bias, "zeros", bias_regularizer, bias_constraint)


@register_built_in
class MaxoutDense(_Affine):
    """The largest of `nb_feature` dense layers."""

    def __init__(self, units: int, nb_feature: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.nb_feature = units, nb_feature

    def build(self, input_shape: Shape) -> None:
        self.kernel = add_described_weight(self, "kernel", (self.nb_feature, input_shape[-1], self.units))
        self._add_bias((self.nb_feature, self.units))

    def call(self, inputs: Tensor) -> Tensor:
        y = ops.matmul(inputs, self.kernel)
        return ops.max(y if self.bias is None else y + ops.expand_dims(self.bias, 1), 0)


@register_built_in
class Highway(_Affine):
    """A learned blend of the input and a dense layer of it."""

    def build(self, input_shape: Shape) -> None:
        size = input_shape[-1]
        self.kernel = add_described_weight(self, "kernel", (size, size))
        self.gate_kernel = self.add_weight((size, size), name="gate_kernel")
        self._add_bias((size,))
        self.gate_bias = self.add_weight((size,), "ones", name="gate_bias") if self.use_bias else 0.0

    def call(self, inputs: Tensor) -> Tensor:
        gate = ops.sigmoid(ops.matmul(inputs, self.gate_kernel) + self.gate_bias)
        y = ops.matmul(inputs, self.kernel)
        return gate * self.activation(y if self.bias is None else y + self.bias) + (1 - gate) * inputs


@register_built_in
class SReLU(Layer):
    """A line of slope 1 between two learned thresholds, with learned slopes beyond them."""

    supports_masking = True

    def build(self, input_shape: Shape) -> None:
        shape = input_shape[1:]
        self.left = self.add_weight(shape, "zeros", name="left")
        self.left_slope = self.add_weight(shape, name="left_slope")
        self.width = self.add_weight(shape, name="width")
        self.right_slope = self.add_weight(shape, "ones", name="right_slope")

    def call(self, inputs: Tensor) -> Tensor:
        above, width = inputs - self.left, ops.abs(self.width)
        middle = ops.minimum(ops.relu(above), width)
        return self.left + middle - self.left_slope * ops.relu(-above) + self.right_slope * ops.relu(above - width)


@register_built_in
class ParametricSoftplus(Layer):
    """`alpha * softplus(beta * x)`, with both learned."""

    supports_masking = True

    def __init__(self, alpha_init: float = 0.2, beta_init: float = 5.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha_init, self.beta_init = alpha_init, beta_init

    def build(self, input_shape: Shape) -> None:
        self.alpha = self.add_weight(input_shape[1:], initializers.Constant(self.alpha_init), name="alpha")
        self.beta = self.add_weight(input_shape[1:], initializers.Constant(self.beta_init), name="beta")

    def call(self, inputs: Tensor) -> Tensor:
        return self.alpha * ops.softplus(self.beta * inputs)


@register_built_in
class TimeDistributedMerge(Layer):
    """The sum, mean or product over the steps."""

    def __init__(self, mode: str = "sum", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mode = check_choice("mode", mode, ("sum", "ave", "mul"))

    def call(self, inputs: Tensor) -> Tensor:
        return (ops.sum if self.mode == "sum" else ops.mean if self.mode == "ave" else ops.prod)(inputs, 1)


@register_built_in
class OldBatchNormalization(Layer):
    """Mode 1 normalises each sample, and mode 2 always uses the batch's statistics.

    With `axis=None`, as up to Keras 0.3.1, each element of a sample has statistics of its own.
    """

    supports_masking = True

    def __init__(
        self,
        mode: int = 0,
        axis: int | None = -1,
        epsilon: float = 1e-3,
        momentum: float = 0.99,
        gamma_regularizer: Any = None,
        beta_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode, self.axis, self.epsilon, self.momentum = mode, axis, epsilon, momentum
        describe_weight(self, "gamma", "ones", gamma_regularizer, None)
        describe_weight(self, "beta", "zeros", beta_regularizer, None)

    def build(self, input_shape: Shape) -> None:
        shape = input_shape[1:] if self.axis is None else (input_shape[self.axis],)
        self.gamma, self.beta = (add_described_weight(self, role, shape) for role in ("gamma", "beta"))
        self.moving_mean = self.add_weight(shape, "zeros", trainable=False, name="moving_mean")
        self.moving_variance = self.add_weight(shape, "ones", trainable=False, name="moving_variance")

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if self.mode == 1:
            mean, variance = ops.moments(inputs, [-1], keepdims=True)
            return (inputs - mean) / (ops.sqrt(variance + self.epsilon) + self.epsilon) * self.gamma + self.beta
        x = inputs if self.axis is None else ops.moveaxis(inputs, self.axis, -1)
        mean, variance = self.moving_mean, self.moving_variance
        if self.mode == 2 or (training and self.trainable):
            mean, variance = ops.moments(x, list(range(x.ndim - self.gamma.ndim)))
            for average, value in ((self.moving_mean, mean), (self.moving_variance, variance))[: 2 - self.mode]:
                average.assign(ops.stop_gradient(average * self.momentum + value * (1 - self.momentum)))
        y = (x - mean) * ops.rsqrt(variance + self.epsilon) * self.gamma + self.beta
        return y if self.axis is None else ops.moveaxis(y, -1, self.axis)


@register_built_in
class OldEmbedding(Embedding):
    """In training, each word of the vocabulary is dropped from the whole batch with the chance `dropout`."""

    def __init__(self, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout, self.seed_generator = dropout, random.SeedGenerator()

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        y = super().call(inputs)
        if not training:
            return y
        kept = random.dropout(ops.ones((self.input_dim, 1), self.dtype), self.dropout, seed=self.seed_generator)
        return (y * ops.take(kept, ops.cast(inputs, "int32"), 0)).with_mask(y.mask)
