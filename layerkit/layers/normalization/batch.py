"""Batch normalisation."""

import math
from collections.abc import Mapping
from typing import Any

from layerkit import initializers, ops
from layerkit._common import checks
from layerkit._common.context import context
from layerkit._common.tunable import between
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend.dispatch import ready
from layerkit.backend.geometry import NormSpec
from layerkit.backend.pending import apply
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.masks import with_trailing_axes
from layerkit.layers.base.scheduled import Scheduled, Setting
from layerkit.layers.base.weighted import describe_weight, known_size
from layerkit.layers.normalization.sample import Affine
from layerkit.ops.basic.collectives import sum_of_shares
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.nn.normalization import normalize_batch, normalize_with

__all__ = ["BatchNormalization"]


class BatchNormalization(Scheduled, Affine):
    """Scales each channel to a mean of 0 and a variance of 1, and then by `gamma` and `beta`.

    Training uses the batch's statistics, without its masked steps, and keeps their moving averages. Inference, and a
    layer that is not trainable, use those averages.

    Args:
        axis: The axis of the channels.
        momentum: The share of a moving average that each step keeps, or a `Variable` that holds it.
        moving_mean_initializer: Gives the moving mean its first values.
        moving_variance_initializer: Gives the moving variance its first values.
        renorm: Whether training corrects the batch's statistics towards moving ones (Ioffe, 2017), for small batches.
        renorm_clipping: Bounds on that correction: a dict of any of "rmin", "rmax" and "dmax".
        renorm_momentum: The momentum of the statistics that it corrects towards.
        synchronized: Changes nothing: the statistics are always those of the whole batch, over all ranks.

    Shapes:
        `(batch, ..., channels)`, which the output keeps.

    Examples:
        >>> layer = layers.BatchNormalization(momentum=0.5, epsilon=0)
        >>> layer(np.array([[1.0], [3.0]]), training=True).tolist(), layer.moving_mean.tolist()
        ([[-1.0], [1.0]], [1.0])
    """

    _own_arguments = ("renorm", "renorm_clipping", "renorm_momentum")
    momentum = Setting(between(0, 1))
    renorm_momentum = Setting(between(0, 1))

    def __init__(
        self,
        axis: int = -1,
        momentum: Any = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        moving_mean_initializer: Any = "zeros",
        moving_variance_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        renorm: bool = False,
        renorm_clipping: Mapping[str, float] | None = None,
        renorm_momentum: Any = 0.99,
        synchronized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._describe(checks.integers("axis", axis, 1, minimum=-32)[0], epsilon, center, scale)
        self.momentum, self.synchronized = momentum, synchronized
        self.renorm, self.renorm_clipping, self.renorm_momentum = renorm, renorm_clipping or None, renorm_momentum
        _clipping_bounds(self.renorm_clipping)
        describe_weight(self, "gamma", gamma_initializer, gamma_regularizer, gamma_constraint)
        describe_weight(self, "beta", beta_initializer, beta_regularizer, beta_constraint)
        self.moving_mean_initializer = initializers.get(moving_mean_initializer)
        self.moving_variance_initializer = initializers.get(moving_variance_initializer)
        self.input_spec = InputSpec(min_ndim=2)

    def build(self, input_shape: Shape) -> None:
        shape = (known_size(input_shape, checks.axis_index(self.axis, len(input_shape)), "channels"),)
        self._add_weights(shape, self.scale, self.center)
        self.moving_mean = self.add_weight(shape, self.moving_mean_initializer, trainable=False, name="moving_mean")
        self.moving_variance = self.add_weight(
            shape, self.moving_variance_initializer, trainable=False, name="moving_variance"
        )
        self.moving_variance.must_stay_finite = True  # an infinite one makes the output a constant, with a finite loss
        if self.renorm:
            self.moving_stddev = self.add_weight(shape, self._first_deviation, trainable=False, name="moving_stddev")
            self.renorm_mean = self.add_weight(shape, self.moving_mean_initializer, trainable=False, name="renorm_mean")
            self.renorm_stddev = self.add_weight(shape, self._first_deviation, trainable=False, name="renorm_stddev")
        self.input_spec = InputSpec(ndim=len(input_shape), axes={self.axis: shape[0]})

    def _first_deviation(self, shape: Shape, dtype: Any) -> Tensor:
        return ops.sqrt(self.moving_variance_initializer(shape, dtype=dtype))

    def call(self, inputs: Tensor, training: bool | None = None, mask: Any = None) -> Tensor:
        if self.axis in (-1, inputs.ndim - 1):
            return self._normalize(inputs, training, mask)
        kept = None if mask is None else ops.moveaxis(_spread(mask, inputs), self.axis, -1)
        return ops.moveaxis(self._normalize(ops.moveaxis(inputs, self.axis, -1), training, kept), -1, self.axis)

    def _affine(self) -> tuple[Tensor, Tensor]:
        shape = self.moving_mean.shape
        gamma = ops.ones(shape, self.dtype) if self.gamma is None else as_tensor(self.gamma)
        return gamma, ops.zeros(shape, self.dtype) if self.beta is None else as_tensor(self.beta)

    def _normalize(self, x: Tensor, training: bool | None, mask: Any, relu: bool = False) -> Tensor:
        """The work along the last axis, with the ReLU that may follow."""
        spec, (gamma, beta) = NormSpec(self.epsilon, relu), self._affine()
        if not (training and self.trainable):
            return normalize_with(spec, x, gamma, beta, as_tensor(self.moving_mean), as_tensor(self.moving_variance))
        if not self.renorm and (mask is None or (context.share is None and mask.on_host().all())):
            y, mean, variance = normalize_batch(spec, x, gamma, beta)
        else:
            kept, axes = _spread(as_tensor(True) if mask is None else mask, x), range(x.ndim - 1)
            count = ops.maximum(sum_of_shares(ops.sum(ops.cast(kept, self.dtype), axes)), 1)
            mean = sum_of_shares(ops.sum(ops.where(kept, x, 0), axes)) / count
            variance = sum_of_shares(ops.sum(ops.square(ops.where(kept, x - mean, 0)), axes)) / count
            if self.renorm:
                stretch, shift = self._correction(ops.stop_gradient(mean), ops.stop_gradient(variance))
                gamma, beta = stretch * gamma, shift * gamma + beta
            y = normalize_with(spec, x, gamma, beta, mean, variance)
        if x.size:
            self._follow_batch(mean, variance)
        return y

    def _correction(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """What turns values that were normalised by these statistics into ones normalised by the moving ones."""
        least, most, furthest = _clipping_bounds(self.renorm_clipping)
        deviation = ops.maximum(self.renorm_stddev, math.sqrt(self.epsilon))
        stretch = ops.clip(ops.sqrt(variance + self.epsilon) / deviation, least, most)
        return stretch, ops.clip((mean - self.renorm_mean) / deviation, -furthest, furthest)

    def _follow_batch(self, mean: Tensor, variance: Tensor) -> None:
        self._follow(self.moving_mean, mean, "momentum")
        if not self.renorm:
            return self._follow(self.moving_variance, variance, "momentum")
        deviation = ops.sqrt(variance + self.epsilon)
        self._follow(self.renorm_mean, mean, "renorm_momentum")
        self._follow(self.renorm_stddev, deviation, "renorm_momentum")
        self._follow(self.moving_stddev, deviation, "momentum")
        self.moving_variance.assign(ops.relu(ops.square(self.moving_stddev) - self.epsilon))

    def _follow(self, average: Variable, value: Tensor, momentum: str) -> None:
        kept = float(self._now(momentum))
        old, new = apply("multiply", average.storage, kept), apply("multiply", value.storage, 1 - kept)
        average.adopt(ready(apply("add", old, new)))


def _clipping_bounds(clipping: Any) -> tuple[float, float, float]:
    bounds, given = {"rmin": 0.0, "rmax": math.inf, "dmax": math.inf}, clipping or {}
    if not isinstance(given, Mapping) or not given.keys() <= bounds.keys():
        raise ValueError(f"renorm_clipping must be a dict with keys among {list(bounds)}, got {clipping!r}")
    bounds |= {key: checks.number(key, value, 0) for key, value in given.items() if value is not None}
    return checks.number("rmin", bounds["rmin"], 0, bounds["rmax"]), bounds["rmax"], bounds["dmax"]


def _spread(mask: Tensor, x: Tensor) -> Tensor:
    return ops.broadcast_to(with_trailing_axes(mask, x.ndim), x.shape)
