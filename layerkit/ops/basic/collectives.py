"""Differentiable exchanges between ranks, while a model runs on a share of the batch.

The optimizer takes the mean of the ranks' gradients, which is right for what every rank computes in full. So within
a share, gradients are kept as many times too large as there are ranks: `join` scales them up and `divide` down.
"""

import numpy as np

from layerkit._common.context import context
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices
from layerkit.distribution.ranks import Share
from layerkit.distribution.world import World


def divide(x: Tensor, share: Share) -> Tensor:
    """This rank's rows of a tensor that every rank has."""
    part = record(x.data[share.rows], (x, lambda g: join(g, share) / share.world.size))
    return part if x.host is None else part.annotated(host=x.host[share.rows])


def join(x: Tensor, share: Share) -> Tensor:
    """Every rank's rows."""
    if len(x) != share.count or x.dtype == "string":
        raise ValueError(f"expected a row of numbers for each of {share.count} samples, got {x.dtype} {x.shape}")
    whole = devices.to_device(share.world.join(x.on_host(), share.counts, "a model's outputs"))
    return record(whole, (x, lambda g: divide(g, share) * share.world.size))


def total(x: Tensor, world: World) -> Tensor:
    """The sum of every rank's tensor."""
    summed = world.sum(np.array(x.on_host(), order="C"), "a sum over the batch")
    return record(devices.to_device(summed), (x, lambda g: total(g, world)))


def sum_of_shares(x: Tensor) -> Tensor:
    """Turns a sum over this rank's samples into the sum over the whole batch."""
    share = context.share
    return x if share is None else total(x, share.world)
