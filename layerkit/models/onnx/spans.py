"""The padding rule of `layers.spans`, as ONNX nodes: a masked sample gives what it would give alone."""

from typing import Any

from layerkit.backend.geometry import Sliding, per_axis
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


def padding_for(slide: Sliding, index: int, length: Value) -> tuple[Value, Value]:
    """The padding before and after an axis whose length is known only when the graph runs."""
    axis = slide.axis(index, 2 * slide.window[index] * slide.dilation[index])
    if per_axis(slide.padding, len(slide.window))[index] != "same":
        return length * 0 + axis.before, length * 0 + axis.after
    windows = (length + (axis.stride - 1)) // axis.stride
    total = ((windows - 1) * axis.stride + axis.span - length).op("Max", 0)
    return total // 2, total - total // 2


def window_count(slide: Sliding, length: Value) -> Value:
    before, after = padding_for(slide, 0, length)
    stride, span = slide.strides[0], (slide.window[0] - 1) * slide.dilation[0] + 1
    return (length > 0).where((length + before + after + (stride - span)).op("Max", 0) // stride, 0)
