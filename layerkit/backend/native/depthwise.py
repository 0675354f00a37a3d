"""Depthwise convolution and its two gradients, for the windows and strides that csrc/depthwise.h is compiled for."""

import math

import numpy as np

from layerkit.backend.geometry import Axis, ConvSpec
from layerkit.backend.native import neighbours, products
from layerkit.backend.native.direct import Ending
from layerkit.backend.native.routine import Buffer, Job, Span, ceiling, job, table

_OUTPUT, _INPUT_GRADIENT, _KERNEL_GRADIENT = range(3)
_STRETCH = 8
_BAND_FLOATS = 48 << 10  # this band and the next stay in the level-2 cache
_FEWEST_LINES = 4  # in a band, for its windows to share their loads
_MAX_PARTIALS = 32


def pays(spec: ConvSpec, result: str) -> bool:
    """Where windows barely overlap, only the input's gradient gains."""
    if not (spec.axes and 1 < spec.groups == spec.in_channels == spec.out_channels):
        return False
    last = spec.axes[-1]
    fills_stretches = last.output_size > _STRETCH // 2
    shares_loads = result == "input" or last.window > 2 * last.stride
    return fills_stretches and shares_loads and last.window in (3, 5, 7) and last.stride <= 2 and last.dilation == 1


def _stretches(axis: Axis, is_backward: bool) -> np.ndarray:
    """The first target and source of each stretch, and the masks of those that exist."""
    if is_backward:  # a stretch begins where a window does
        targets, sources = axis.size, axis.output_size
        starts = np.arange(-(axis.before % axis.stride), targets, _STRETCH)
        bases = (starts + axis.before) // axis.stride - (axis.window - 1) // axis.stride
    else:
        targets, sources = axis.output_size, axis.size
        starts = np.arange(0, targets, _STRETCH)
        bases = starts * axis.stride - axis.before

    def mask(firsts: np.ndarray, size: int) -> np.ndarray:
        bits = np.arange(3 * _STRETCH)
        return (((firsts[:, None] + bits >= 0) & (firsts[:, None] + bits < size)) << bits).sum(1)

    return np.stack([starts, bases, mask(starts, targets), mask(bases, sources)], 1)


def _band(spec: ConvSpec, batch: int, source: Buffer, target: Buffer, lines: int) -> int:
    """The lines of a band. Small work is still halved, for threads to share."""
    floats = source.size + target.size
    bands = max(ceiling(floats, _BAND_FLOATS), min(batch * spec.flops // 200_000, 2))
    return ceiling(lines, min(bands, ceiling(lines, _FEWEST_LINES)))


def _job(
    spec: ConvSpec, batch: int, result: int, source: Span, kernel: Span, target: Span, each: int, ending: Ending
) -> Job:
    """A task takes `each` bands."""
    is_backward, last, channels = result == _INPUT_GRADIENT, spec.axes[-1], spec.in_channels
    sources, stretches = neighbours.windows(spec.axes[:-1], is_backward), _stretches(last, is_backward)
    source_line, target_line = (last.output_size, last.size) if is_backward else (last.size, last.output_size)
    lines = batch * len(sources)
    band = _band(spec, batch, source.buffer, target.buffer, lines)
    lead = (
        max(int(sources[0].max()), 1) * source_line * channels * (source.size + target.size > products.STREAMED_FLOATS)
    )
    fields = {"source": source, "shift": ending[0], "sources": table(sources), "stretches": table(stretches)}
    fields |= {"kernel": kernel, "target": target}
    sizes = {"result": result, "window": last.window, "stride": last.stride, "channels": channels}
    sizes |= {"stretch_count": len(stretches), "kernel_lines": sources.shape[1], "sample_lines": len(sources)}
    sizes |= {"source_floats": source.size // batch, "source_line": source_line * channels}
    sizes |= {"target_line": target_line * channels, "lines": lines, "lines_per_task": each * band, "band": band}
    tasks = ceiling(lines, each * band)
    pieces = np.minimum(each * band * (np.arange(tasks)[:, None, None] + (0, 1)), lines) * sizes["target_line"]
    made = job("depthwise", tasks, **fields, **sizes, lead=lead, relu=ending[1])
    return made if result == _KERNEL_GRADIENT else made._replace(pieces=lambda: pieces)


def slide(
    spec: ConvSpec, batch: int, source: Buffer, kernel: Buffer, target: Buffer, is_backward: bool, ending: Ending
) -> list[Job]:
    """The convolution, or backward the gradient for its input."""
    result = _INPUT_GRADIENT if is_backward else _OUTPUT
    sliding = _job(spec, batch, result, source.read(), kernel.read(), target.write(), 1, ending)
    floats = sliding.fields["lines_per_task"] * sliding.fields["target_line"]
    pieces = np.minimum(floats * (np.arange(sliding.tasks)[:, None, None] + (0, 1)), target.size)
    return [sliding._replace(pieces=(lambda: pieces) if target.size < 1 << 31 else None)]


def kernel_gradient(spec: ConvSpec, batch: int, x: Buffer, dy: Buffer, gradient: Buffer) -> list[Job]:
    """Each task leaves partial sums, which must stay small beside what it reads."""
    lines = batch * math.prod(spec.output_size[:-1])
    bands = ceiling(lines, _band(spec, batch, x, dy, lines))
    each = ceiling(bands, min(max((x.size + dy.size) // (16 * gradient.size), 2), _MAX_PARTIALS))
    count = ceiling(bands, each)
    partials = gradient if count == 1 else Buffer(count * gradient.size)
    summing = _job(spec, batch, _KERNEL_GRADIENT, x.read(), partials.write(), dy.read(), each, (None, False))
    return [summing] if count == 1 else [summing, products.add_partials(partials, gradient, count)]
