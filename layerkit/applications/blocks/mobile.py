"""The inverted residual block, and the tables of the MobileNets and EfficientNets that are made of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from layerkit import layers
from layerkit.applications.blocks.builder import Activation, Builder, Name, UnitNames
from layerkit.autodiff.symbolic import KerasTensor


class Run(NamedTuple):
    """Blocks in a row that are alike, except that only the first has the stride."""

    count: int  # type: ignore[assignment]
    size: int
    stride: int
    expansion: float | None  # None: the block has no convolution that widens
    filters: int
    squeeze: bool = False
    fused: bool = False  # one full convolution in place of the widening and the depthwise one
    relu: bool = False  # in place of the network's activation


Stages = Sequence[Sequence[Run]]


def _stages(*runs: Run) -> Stages:
    return [[run] for run in runs]


def _fused(count: int, stride: int, expansion: int | None, filters: int) -> Run:
    return Run(count, 3, stride, expansion, filters, fused=True)


def _version_2(first: Sequence[tuple[int, int]], *later: tuple[int, int, int, int]) -> Stages:
    """From the counts and filters of the three fused stages, and the others' count, stride, expansion and filters."""
    fused = [_fused(n, 2 if index else 1, 4 if index else None, filters) for index, (n, filters) in enumerate(first)]
    return _stages(*fused, *(Run(n, 3, stride, expansion, filters, True) for n, stride, expansion, filters in later))


MOBILENET_V1 = _stages(
    Run(1, 3, 1, None, 64), Run(2, 3, 2, None, 128), Run(2, 3, 2, None, 256), Run(6, 3, 2, None, 512),
    Run(2, 3, 2, None, 1024),
)  # fmt: skip
MOBILENET_V2 = _stages(
    Run(1, 3, 1, None, 16), Run(2, 3, 2, 6, 24), Run(3, 3, 2, 6, 32), Run(4, 3, 2, 6, 64), Run(3, 3, 1, 6, 96),
    Run(3, 3, 2, 6, 160), Run(1, 3, 1, 6, 320),
)  # fmt: skip
MOBILENET_V3: dict[str, Stages] = {
    "small": [
        [Run(1, 3, 2, None, 16, True, relu=True)],
        [Run(1, 3, 2, 72 / 16, 24, relu=True), Run(1, 3, 1, 88 / 24, 24, relu=True)],
        [Run(1, 5, 2, 4, 40, True), Run(2, 5, 1, 6, 40, True)],
        [Run(2, 5, 1, 3, 48, True)],
        [Run(3, 5, 2, 6, 96, True)],
    ],
    "large": [
        [Run(1, 3, 1, None, 16, relu=True)],
        [Run(1, 3, 2, 4, 24, relu=True), Run(1, 3, 1, 3, 24, relu=True)],
        [Run(3, 5, 2, 3, 40, True, relu=True)],
        [Run(1, 3, 2, 6, 80), Run(1, 3, 1, 2.5, 80), Run(2, 3, 1, 2.3, 80)],
        [Run(2, 3, 1, 6, 112, True)],
        [Run(3, 5, 2, 6, 160, True)],
    ],
}
MOBILENET_V3_HEADS = {"small": 1024, "large": 1280}
EFFICIENTNET = _stages(
    Run(1, 3, 1, None, 16, True), Run(2, 3, 2, 6, 24, True), Run(2, 5, 2, 6, 40, True), Run(3, 3, 2, 6, 80, True),
    Run(3, 5, 1, 6, 112, True), Run(4, 5, 2, 6, 192, True), Run(1, 3, 1, 6, 320, True),
)  # fmt: skip
# The factors of width and of depth.
EFFICIENTNET_SCALES = {
    "b0": (1.0, 1.0), "b1": (1.0, 1.1), "b2": (1.1, 1.2), "b3": (1.2, 1.4), "b4": (1.4, 1.8), "b5": (1.6, 2.2),
    "b6": (1.8, 2.6), "b7": (2.0, 3.1), "b8": (2.2, 3.6), "l2": (4.3, 5.3),
}  # fmt: skip
EFFICIENTNET_V2 = {
    "b": _version_2([(1, 16), (2, 32), (2, 48)], (3, 2, 4, 96), (5, 1, 6, 112), (8, 2, 6, 192)),
    "s": _version_2([(2, 24), (4, 48), (4, 64)], (6, 2, 4, 128), (9, 1, 6, 160), (15, 2, 6, 256)),
    "m": _version_2([(3, 24), (5, 48), (5, 80)], (7, 2, 4, 160), (14, 1, 6, 176), (18, 2, 6, 304), (5, 1, 6, 512)),
    "l": _version_2([(4, 32), (7, 64), (7, 96)], (10, 2, 4, 192), (19, 1, 6, 224), (25, 2, 6, 384), (7, 1, 6, 640)),
    "xl": _version_2([(4, 32), (8, 64), (8, 96)], (16, 2, 4, 192), (24, 1, 6, 256), (32, 2, 6, 512), (8, 1, 6, 640)),
}
EFFICIENTNET_V2_STEMS = {"b": 32, "s": 24, "m": 24, "l": 32, "xl": 32}


def changed(stages: Stages, **changes: object) -> Stages:
    return [[run._replace(**changes) for run in stage] for stage in stages]  # type: ignore[arg-type]


def blocks_of(stage: Sequence[Run], depth: float = 1.0, whole: Callable[[float], int] = math.ceil) -> Iterator[Run]:
    """Each block of a stage that is `depth` times as long. The runs share the new length, the last one first."""
    old = sum(run.count for run in stage)
    new, counts = max(1, whole(old * depth)), []
    for run in reversed(stage):
        counts.append(max(1, round(run.count / old * new)))
        old, new = old - run.count, new - counts[-1]
    for run, count in zip(stage, reversed(counts), strict=True):
        yield from [run, *[run._replace(stride=1)] * (count - 1)]


class SqueezeNames(NamedTuple):
    pool: str
    reduce: str
    expand: str
    multiply: str
    reshape: str | None = None  # without it, the pooling keeps its axes
    activation: str | None = None


def squeeze_excite(
    net: Builder, x: KerasTensor, names: SqueezeNames, width: int, gate: Activation = "sigmoid"
) -> KerasTensor:
    """Scales each channel by a function of all channels' means. An activation given by name is its convolution's."""

    def mix(y: KerasTensor, name: str, filters: int, activation: Activation, activation_name: Name) -> KerasTensor:
        if isinstance(activation, str):
            return net.conv(y, name, filters, use_bias=True, activation=activation)
        return activation(net.conv(y, name, filters, use_bias=True), net.name(activation_name))

    channels = net.channels(x)
    y = net.global_pool(x, names.pool, keepdims=names.reshape is None)
    if names.reshape:
        shape = (channels, 1, 1) if net.channel_axis == 1 else (1, 1, channels)
        y = layers.Reshape(shape, name=net.name(names.reshape))(y)
    y = mix(mix(y, names.reduce, width, net.activation, names.activation), names.expand, channels, gate, None)
    return layers.Multiply(name=net.name(names.multiply))([x, y])


class InvertedNames(NamedTuple):
    expand: UnitNames
    depthwise: UnitNames
    project: UnitNames  # with an activation's name, it has one
    add: str | None = "add"  # None: the block has no shortcut


def inverted_residual(
    net: Builder,
    x: KerasTensor,
    names: InvertedNames,
    run: Run,
    expanded: int | None,
    attend: Callable[[KerasTensor], KerasTensor] | None = None,
    drop_rate: float = 0.0,
) -> KerasTensor:
    """Widens to `expanded` channels, filters each, and projects to `run.filters`."""
    y, window = x, (run.size, run.stride)
    if expanded:
        y = net.unit(y, names.expand, expanded, *(window if run.fused else ()))
    if not run.fused:
        y = net.unit(y, names.depthwise, None, *window)
    if attend and run.squeeze:
        y = attend(y)
    y = net.unit(y, names.project, run.filters, *(window if run.fused and not expanded else ()))
    if not names.add or run.stride > 1 or net.channels(y) != net.channels(x):
        return y
    if drop_rate:
        y = layers.Dropout(drop_rate, noise_shape=(None, 1, 1, 1), name=net.name("drop"))(y)
    return net.add([x, y], names.add)
