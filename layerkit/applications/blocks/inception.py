"""Inception's modules, each a table of branches."""

from collections.abc import Sequence
from typing import Any

from layerkit.applications.blocks.builder import Builder, Name
from layerkit.autodiff.symbolic import KerasTensor

# A step of a branch is a pooling, the filters of a 1x1 convolution, or a tuple of filters and a window.
MEAN, MAX = "a 3x3 mean", "a 3x3 maximum that halves the image"
HALVING = "the window of a 3x3 convolution that halves the image"
Branch = Sequence[Any]


def builder() -> Builder:
    return Builder(norm_arguments={"scale": False})


def branch(net: Builder, x: KerasTensor, steps: Branch) -> KerasTensor:
    for step in steps:
        if step == MEAN:
            x = net.mean_pool(x, None, 3, 1, "same")
        elif step == MAX:
            x = net.max_pool(x, None, 3)
        else:
            filters, window = step if isinstance(step, tuple) else (step, 1)
            options: dict[str, Any] = (
                {"size": 3, "stride": 2, "padding": "valid"} if window == HALVING else {"size": window}
            )
            x = net.unit(x, (None, None, None), filters, **options)
    return x


def module(net: Builder, x: KerasTensor, name: Name, *branches: Branch) -> KerasTensor:
    return net.concatenate([branch(net, x, steps) for steps in branches], name)


def stem(net: Builder, x: KerasTensor) -> KerasTensor:
    valid = net.but(padding="valid")
    x = branch(net, branch(valid, x, [(32, HALVING), (32, 3)]), [(64, 3), MAX])
    return branch(valid, x, [80, (192, 3), MAX])
