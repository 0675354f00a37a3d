"""Normalisations of each sample on its own, which are the same in training and at inference."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.layers.activation import Pointwise
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.masks import bare, cleared, covers, mean_of_real, spread, values_of
from layerkit.layers.base.weighted import add_described_weight, describe_weight, known_size
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.nn.normalization import layer_normalization, normalize, rms_normalization

__all__ = ["LayerNormalization", "GroupNormalization", "RMSNormalization", "UnitNormalization"]


def distinct_axes(axis: Any, shape: Shape) -> list[int]:
    """The axes that an `axis` argument names, in order and counted from the front."""
    axes = sorted(checks.axis_indices(axis, len(shape)))
    if len(set(axes)) != len(axes):
        raise ValueError(f"axis must name each axis once, got {axis} for shape {shape}")
    return axes


def _standardized(x: Tensor, mask: Tensor, axes: Sequence[int], epsilon: float, center: bool = True) -> Tensor:
    """Scaled to a mean of 0 and a variance of 1, which are those of the values that are not masked."""
    x = bare(x)
    centered = x - mean_of_real(x, mask, axes)
    return (centered if center else x) * ops.rsqrt(mean_of_real(ops.square(centered), mask, axes) + epsilon)


def _lined_up(weight: Any, axes: Sequence[int], x: Tensor) -> Tensor:
    return ops.reshape(weight, [size if axis in axes else 1 for axis, size in enumerate(x.shape)])


class BySample(Pointwise, MaskAware):
    """A normalisation along `axis`. If the steps are among those axes, masked ones do not count."""

    axis: Any

    def _departs_from_keras(self, mask: Any) -> bool:
        shape = self._built_shape()
        return not shape or covers(mask, distinct_axes(self.axis, shape))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        distinct_axes(self.axis, input_shape)
        return input_shape


class AlongAxes(Pointwise):
    """The base of the normalisations with weights.

    Args:
        axis: The axis to normalise along, or several.
        epsilon: Added under the square root, so that nothing is divided by 0.
    """

    axis: Any

    def _fix_axes(self, input_shape: Shape) -> Shape:
        """Holds the input to its present sizes along `axis`, and returns them."""
        axes = distinct_axes(self.axis, input_shape)
        sizes = {axis: known_size(input_shape, axis, f"values along axis {axis}") for axis in axes}
        # Counted from the end if they were given so, the axes suit inputs with more axes in front.
        is_relative = checks.is_integer(self.axis) and self.axis < 0
        self.input_spec = InputSpec(axes={self.axis: sizes[axes[0]]} if is_relative else sizes)
        return tuple(sizes.values())


class Affine(AlongAxes):
    """A normalisation that ends in `* gamma + beta`.

    Args:
        center: Whether to add a learnt `beta`.
        scale: Whether to multiply by a learnt `gamma`.
        beta_initializer: Gives `beta` its first values.
        gamma_initializer: Gives `gamma` its first values.
        beta_regularizer: A penalty on `beta`, which is added to the loss.
        gamma_regularizer: A penalty on `gamma`.
        beta_constraint: Applied to `beta` after each update.
        gamma_constraint: Applied to `gamma` after each update.
    """

    gamma: Variable | None
    beta: Variable | None

    def _describe(self, axis: Any, epsilon: float, center: bool, scale: bool) -> None:
        self.axis, self.epsilon, self.center, self.scale = axis, checks.number("epsilon", epsilon, 0), center, scale

    def _add_weights(self, shape: Shape, has_gamma: bool, has_beta: bool) -> None:
        self.gamma = add_described_weight(self, "gamma", shape) if has_gamma else None
        self.beta = add_described_weight(self, "beta", shape) if has_beta else None


class LayerNormalization(Affine, BySample):
    """Scales each sample to a mean of 0 and a variance of 1 along `axis`, and then by `gamma` and `beta`.

    Args:
        rms_scaling: Whether to leave the mean in and `beta` out, as older versions of Keras 3 could.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layers.LayerNormalization(epsilon=0)(np.array([[1.0, 3.0], [10.0, 18.0]])).tolist()
        [[-1.0, 1.0], [-1.0, 1.0]]
    """

    _own_arguments = ("rms_scaling",)

    def __init__(
        self,
        axis: Any = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        *,
        rms_scaling: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._describe(axis, epsilon, center, scale)
        describe_weight(self, "gamma", gamma_initializer, gamma_regularizer, gamma_constraint)
        describe_weight(self, "beta", beta_initializer, beta_regularizer, beta_constraint)
        self.rms_scaling = rms_scaling

    def build(self, input_shape: Shape) -> None:
        distinct_axes(self.axis, input_shape)
        has_gamma, has_beta = self.scale or self.rms_scaling, self.center and not self.rms_scaling
        self._add_weights(self._fix_axes(input_shape) if has_gamma or has_beta else (), has_gamma, has_beta)

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        if not self._follows(mask):
            arguments = self.gamma, self.beta, self.axis, self.epsilon
            x = bare(inputs)
            return layer_normalization(x, *arguments, rms_scaling=self.rms_scaling)
        axes = distinct_axes(self.axis, inputs.shape)
        y = _standardized(inputs, mask, axes, self.epsilon, center=not self.rms_scaling)
        y = y if self.gamma is None else y * _lined_up(self.gamma, axes, y)
        return y if self.beta is None else y + _lined_up(self.beta, axes, y)


class GroupNormalization(Affine, BySample):
    """Normalises each group of channels over all the positions of a sample, and then scales by `gamma` and `beta`.

    Args:
        groups: How many runs of neighbouring channels. It must divide their number. With -1 each channel is a group.
        axis: The axis of the channels.

    Shapes:
        `(batch, ..., channels)`, which the output keeps.

    Examples:
        >>> layers.GroupNormalization(2, epsilon=0)(np.array([[1.0, 3.0, 18.0, 10.0]])).tolist()
        [[-1.0, 1.0, 1.0, -1.0]]
    """

    def __init__(
        self,
        groups: int = 32,
        axis: int = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.groups = groups if groups == -1 else checks.integer("groups", groups)
        self._describe(axis, epsilon, center, scale)
        describe_weight(self, "gamma", gamma_initializer, gamma_regularizer, gamma_constraint)
        describe_weight(self, "beta", beta_initializer, beta_regularizer, beta_constraint)

    def build(self, input_shape: Shape) -> None:
        if checks.axis_index(self.axis, len(input_shape)) == 0:
            raise ValueError(f"axis must not be the batch axis, got {self.axis} for shape {input_shape}")
        if (channels := known_size(input_shape, self.axis, "channels")) % self.groups:
            raise ValueError(f"groups={self.groups} must divide the {channels} channels")
        self._add_weights(self._fix_axes(input_shape), self.scale, self.center)

    def _departs_from_keras(self, mask: Any) -> bool:
        return len(mask.shape) > 1

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        x = ops.moveaxis(bare(inputs), self.axis, -1)
        groups = x.shape[-1] if self.groups == -1 else self.groups
        gamma, beta = 1.0 if self.gamma is None else self.gamma, 0.0 if self.beta is None else self.beta
        if self._follows(mask):
            grouped = ops.reshape(x, (*x.shape[:-1], groups, x.shape[-1] // groups))
            real = np.moveaxis(spread(values_of(mask), inputs.shape), self.axis, -1).reshape(grouped.shape)
            y = _standardized(grouped, as_tensor(real), [*range(1, x.ndim - 1), x.ndim], self.epsilon)
            return ops.moveaxis(ops.reshape(y, x.shape) * gamma + beta, -1, self.axis)
        # The large tensor meets only a value for each channel of a sample, which broadcasts fastest.
        centred = x - ops.stop_gradient(_group_means(x, groups))
        rest = _group_means(centred, groups)  # all but zero, and the way of the mean's gradient
        scale = ops.rsqrt(ops.relu(_group_means(ops.square(centred), groups) - rest * rest) + self.epsilon) * gamma
        return ops.moveaxis(centred * scale + (beta - rest * scale), -1, self.axis)


def _group_means(x: Tensor, groups: int) -> Tensor:
    """For each channel of each sample, the mean of its group."""
    by_channel = ops.mean(x, range(1, x.ndim - 1), keepdims=True) if x.ndim > 2 else x
    grouped = ops.reshape(by_channel, (len(x), groups, x.shape[-1] // groups))
    return ops.reshape(ops.broadcast_to(ops.mean(grouped, -1, keepdims=True), grouped.shape), by_channel.shape)


class RMSNormalization(AlongAxes, BySample):
    """Divides by the root mean square along `axis`, and multiplies by a learnt `scale`.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layers.RMSNormalization(epsilon=0)(np.array([[4.0, 0.0, 0.0, 0.0]])).tolist()
        [[2.0, 0.0, 0.0, 0.0]]
    """

    def __init__(self, axis: Any = -1, epsilon: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis, self.epsilon = axis, checks.number("epsilon", epsilon, 0)

    def build(self, input_shape: Shape) -> None:
        self.scale = self.add_weight(self._fix_axes(input_shape), "ones", name="scale")

    def call(self, x: Tensor, mask: Any = None) -> Tensor:
        axes, x = distinct_axes(self.axis, x.shape), bare(x)
        scale = _lined_up(self.scale, axes, x)
        if not self._follows(mask):
            return rms_normalization(x, scale, axes, self.epsilon)
        return x * ops.rsqrt(mean_of_real(ops.square(x), mask, axes) + self.epsilon) * scale


class UnitNormalization(BySample):
    """Divides by the Euclidean norm along `axis`.

    Args:
        axis: The axis to normalise along, or several.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layers.UnitNormalization()(np.array([[2.0, 2.0, -2.0, 2.0]])).tolist()
        [[0.5, 0.5, -0.5, 0.5]]
    """

    def __init__(self, axis: Any = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def build(self, input_shape: Shape) -> None:
        distinct_axes(self.axis, input_shape)

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        return normalize(cleared(inputs, mask) if self._follows(mask) else bare(inputs), self.axis, epsilon=1e-12)
