"""Where masked samples and their windows lie, as ONNX nodes, for sizes that are known only when the graph runs."""

from collections.abc import Callable
from typing import Any

from layerkit.backend.geometry import Axis, Sliding
from layerkit.models.onnx.builder import Value, ints


def first_and_length(real: Value) -> tuple[Value, Value]:
    """Where each sample's real steps begin, and how far they stretch, as columns."""
    flags = real.cast("int32")
    first = flags.op("ArgMax", axis=1, dtype="int64")
    last = flags.op("ArgMax", axis=1, select_last_index=1, dtype="int64")
    return first, (last - first + 1) * flags.op("ReduceMax", ints([1])).cast("int64")


def shift(x: Value, rank: int, kept: Value, offsets: Any, width: Any) -> Value:
    """Moves the `kept` steps of each sample right by its offset, into `width` steps of zeros."""
    sources = (x.builder.steps(width) - offsets).op("Expand", x.builder.vector(x.size(0), width))
    is_inside = (sources >= 0) & (sources < x.size(1))
    sources = is_inside.where(sources, 0)
    is_kept = is_inside & kept.op("GatherElements", sources, axis=1)
    return is_kept.expand(*range(2, rank)).where(x.op("GatherND", sources.expand(2), batch_dims=1), 0.0)


def one_period(slide: Sliding, index: int) -> list[Axis]:
    """The axis for a long input of each remainder by the stride. Windows lie alike on lengths a stride apart."""
    start = 2 * slide.window[index] * slide.dilation[index] * slide.strides[index]
    return [slide.axis(index, start + rest) for rest in range(slide.strides[index])]


def _by_length(slide: Sliding, index: int, length: Value, measure: Callable[[Axis], int]) -> Value:
    table = ints([measure(axis) for axis in one_period(slide, index)])
    return length.builder.value(table).op("Gather", length.op("Mod", len(table)))


def padding_for(slide: Sliding, index: int, length: Value) -> tuple[Value, Value]:
    """The padding before and after an axis whose length is known only when the graph runs."""
    before = _by_length(slide, index, length, lambda axis: axis.before)
    return before, _by_length(slide, index, length, lambda axis: axis.after)


def window_count(slide: Sliding, length: Value) -> Value:
    surplus = _by_length(slide, 0, length, lambda axis: axis.output_size - axis.size // axis.stride)
    return (length > 0).where((length // slide.strides[0] + surplus).op("Max", 0), 0)
