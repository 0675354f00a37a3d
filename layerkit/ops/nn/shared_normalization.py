"""Batch normalisation with the statistics of every rank's share, from the kernels that serve one process."""

import numpy as np

from layerkit.autodiff.tape import record_fused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import run
from layerkit.backend.geometry import NormSpec
from layerkit.distribution.ranks import Share
from layerkit.ops.basic.collectives import total
from layerkit.ops.basic.elementwise import rsqrt, square
from layerkit.ops.basic.reductions import mean
from layerkit.ops.nn.activation import relu


def _over_batch(share: Share, *means: Array) -> np.ndarray:
    """Means over the whole batch, in float64, from means over this rank's share."""
    own = np.stack([devices.to_host(each) for each in means]).astype("float64") * (share.count / share.total)
    return share.world.sum(own, "the statistics of batch normalisation")


def normalize_shares(
    share: Share, spec: NormSpec, x: Tensor, gamma: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """`normalize_batch`, with one exchange forwards and one backwards."""
    arrays, rows = (x.data, gamma.data, beta.data), x.size // x.shape[-1]

    def like_x(values: np.ndarray) -> Array:
        return devices.to_device(values.astype(x.dtype))

    own_center, own_variance = (each.astype("float64") for each in run("batch_norm", spec, *arrays)[1:])
    first, second = _over_batch(share, own_center, own_variance + own_center**2)
    center, variance = like_x(first), like_x(np.maximum(second - first**2, 0))

    def gradients(dy: Array) -> tuple[Array, Array, Array]:
        dx, dgamma, dbeta = run("batch_norm_gradient", spec, dy, *arrays, center, variance)
        # The kernel took away this share's means of dy and of dy times the normalised x, and not the whole batch's.
        own = dgamma / rows, dbeta / rows
        gain = gamma.data / (variance + spec.epsilon) ** 0.5
        slope, shift = ((a - like_x(b)) * gain for a, b in zip(own, _over_batch(share, *own), strict=True))
        dx += run("normalize", NormSpec(spec.epsilon), x.data, slope, shift, center, variance)
        return dx, dgamma, dbeta

    def unfused(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        def batch_mean(values: Tensor) -> Tensor:
            return total(mean(values, range(x.ndim - 1)) * (share.count / share.total), share.world)

        centered = x - batch_mean(x)
        y = centered * (gamma * rsqrt(batch_mean(square(centered)) + spec.epsilon)) + beta
        return relu(y) if spec.relu else y

    y = run("normalize", spec, *arrays, center, variance)
    return record_fused(y, (x, gamma, beta), gradients, unfused), Tensor(center), Tensor(variance)
