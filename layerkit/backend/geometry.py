"""The rules for padding and output sizes. A spec describes one sample, so it serves every batch size."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice

PADDING_NAMES = ("valid", "same", "causal", "full", "half")
# The padding of one axis: a name, or (before, after).
AxisPadding = str | tuple[int, int]
Padding = str | tuple[tuple[int, int], ...]


class Axis(NamedTuple):
    """A window sliding along one axis."""

    size: int
    window: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def padded_size(self) -> int:
        return self.before + self.size + self.after

    @property
    def output_size(self) -> int:
        return max((self.padded_size - self.span) // self.stride + 1, 0)

    def positions(self) -> np.ndarray:
        """The input position under each tap of each window, `(output_size, window)`. Padding is out of range."""
        starts = np.arange(self.output_size) * self.stride - self.before
        return starts[:, None] + np.arange(self.window) * self.dilation


def standardize_padding(padding: Any, rank: int) -> Padding:
    """A lower-case name, or a `(before, after)` pair for each axis."""
    if isinstance(padding, str):
        return check_choice("padding", padding.lower(), PADDING_NAMES)
    per_axis = list(padding) if isinstance(padding, (list, tuple, np.ndarray)) else [padding] * rank
    if rank == 1 and len(per_axis) == 2 and all(map(checks.is_integer, per_axis)):
        per_axis = [per_axis]
    if len(per_axis) != rank:
        raise ValueError(
            f"padding must have one integer or (before, after) pair for each of {rank} axes, got {padding!r}"
        )
    pairs = [checks.integers("padding", each, 2, minimum=0) for each in per_axis]
    return tuple((before, after) for before, after in pairs)


def per_axis(padding: Padding, rank: int) -> Sequence[AxisPadding]:
    return [padding] * rank if isinstance(padding, str) else padding


def sliding_axis(size: int, window: int, stride: int, dilation: int, padding: AxisPadding) -> Axis:
    reach = (window - 1) * dilation
    match padding:
        case "same":
            total = max((-(-size // stride) - 1) * stride + reach + 1 - size, 0)
            pair = total // 2, total - total // 2
        case "valid":
            pair = 0, 0
        case "causal":
            pair = reach, 0
        case "full":
            pair = reach, reach
        case "half":
            pair = (reach + 1) // 2, (reach + 1) // 2
        case _:
            pair = int(padding[0]), int(padding[1])
    return Axis(size, window, stride, dilation, *pair)


def pooling_axis(size: int, window: int, stride: int, padding: AxisPadding, ignore_border: bool = True) -> Axis:
    axis = sliding_axis(size, window, stride, 1, padding)
    if max(axis.before, axis.after) >= window:
        raise ValueError(f"padding must be smaller than the pooling window {window}, got {(axis.before, axis.after)}")
    if ignore_border:
        return axis
    if axis.before or axis.after:
        raise ValueError(f"ignore_border=False cannot be used with padding, got padding={padding!r}")
    # Windows go on until one reaches the end, but none starts beyond it.
    last_start = min(-(-max(size - window, 0) // stride), (size - 1) // stride) * stride
    return axis._replace(after=max(last_start + window - size, 0))


def transposed_axis(
    size: int, window: int, stride: int, dilation: int, padding: AxisPadding, extra: int | None
) -> Axis:
    """The axis of the convolution whose output has `size` steps. `extra` is Keras's `output_padding`."""
    if extra is not None and extra >= stride:
        raise ValueError(f"output_padding must be smaller than the stride {stride}, got {extra}")
    span = (window - 1) * dilation + 1
    covered = (size - 1) * stride + span
    if padding == "same":
        cropped = span - stride if extra is None else span // 2 * 2 - extra
        before = max(cropped, 0) // 2
    else:
        unstrided = sliding_axis(size, window, 1, dilation, padding)
        before = unstrided.before
        if extra is None:
            extra = max(stride - span, 0) if padding == "valid" else 0
        cropped = before + unstrided.after - extra
    if covered - cropped < 1:
        raise ValueError(f"padding {padding!r} would crop {cropped} steps from an output of only {covered}")
    return Axis(covered - cropped, window, stride, dilation, before, max(cropped - before, 0))


def check_fit(axis: Axis) -> Axis:
    if axis.output_size < 1:
        padded = f" ({axis.padded_size} with padding)" if axis.padded_size != axis.size else ""
        raise ValueError(f"a window that spans {axis.span} is larger than its input of size {axis.size}{padded}")
    return axis


@dataclass(frozen=True)
class WindowSpec:
    """Windows over a channels-last input `(batch, *input_size, in_channels)`."""

    axes: tuple[Axis, ...]
    in_channels: int

    def __post_init__(self) -> None:
        for axis in self.axes:
            check_fit(axis)

    @functools.cached_property
    def input_size(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @functools.cached_property
    def output_size(self) -> tuple[int, ...]:
        return tuple(axis.output_size for axis in self.axes)

    @functools.cached_property
    def window(self) -> tuple[int, ...]:
        return tuple(axis.window for axis in self.axes)

    @functools.cached_property
    def input_shape(self) -> tuple[int, ...]:
        return (*self.input_size, self.in_channels)


@dataclass(frozen=True)
class ConvSpec(WindowSpec):
    """A cross-correlation with a kernel `(*window, in_channels / groups, out_channels)`. With no axes it is Dense."""

    out_channels: int
    groups: int = 1
    # Of "output", "input" and "kernel": what an engine may compute by Winograd's method, which rounds more coarsely.
    may_transform: tuple[str, ...] = ()
    half: str | None = None  # a half-precision type to which an engine may round the factors and the result
    family: ClassVar[str] = "conv"  # how the names of its three kernels begin

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"groups={self.groups} must divide both the {self.in_channels} input channels"
                f" and the {self.out_channels} filters"
            )

    @functools.cached_property
    def output_shape(self) -> tuple[int, ...]:
        return (*self.output_size, self.out_channels)

    @property
    def factor_type(self) -> str:
        return self.half or "float32"

    @functools.cached_property
    def kernel_shape(self) -> tuple[int, ...]:
        return (*self.window, self.in_channels // self.groups, self.out_channels)

    @functools.cached_property
    def flops(self) -> int:
        """The multiplications and additions for one sample."""
        return 2 * math.prod(self.output_size) * math.prod(self.kernel_shape)


@dataclass(frozen=True)
class RowwiseSpec(ConvSpec):
    """One convolution for each of `rows` positions on an extra last axis of the input, kernel and output."""

    rows: int = 1
    family: ClassVar[str] = "rowwise_conv"

    @functools.cached_property
    def input_shape(self) -> tuple[int, ...]:
        return (*self.input_size, self.in_channels, self.rows)

    @functools.cached_property
    def output_shape(self) -> tuple[int, ...]:
        return (*self.output_size, self.out_channels, self.rows)

    @functools.cached_property
    def kernel_shape(self) -> tuple[int, ...]:
        return (*self.window, self.in_channels, self.out_channels, self.rows)


@dataclass(frozen=True)
class PoolSpec(WindowSpec):
    """A pooling. `average_pool` divides each sum by the `divisor`: the taps inside the input, all taps, or one."""

    divisor: Literal["inside", "window", "one"] = "inside"
    ignore_border: bool = True  # if False, `after` is the overhang of partial windows

    @functools.cached_property
    def output_shape(self) -> tuple[int, ...]:
        return (*self.output_size, self.in_channels)

    def divisors(self) -> np.ndarray:
        """The divisor of each window, `(*output_size, 1)`."""
        if self.divisor != "inside":
            return np.full((*self.output_size, 1), math.prod(self.window) if self.divisor == "window" else 1)
        counts = [((axis.positions() >= 0) & (axis.positions() < axis.size)).sum(1) for axis in self.axes]
        return functools.reduce(np.multiply.outer, counts)[..., None]


class NormSpec(NamedTuple):
    """Batch normalisation over all axes but the last, and the ReLU that may follow it."""

    epsilon: float
    relu: bool = False


class RecurrentSpec(NamedTuple):
    """A recurrent cell, and how it runs along sequences."""

    cell: str  # "simple", "lstm" or "gru"
    steps: int
    features: int
    units: int
    relu: bool = False  # in place of tanh
    directions: int = 1  # a second reads from the end, and its outputs lie beside the first one's for the same step
    backwards: bool = False  # whether the only one reads from the end. Its outputs come in the order of reading
    gives_sequences: bool = True
    zeroes_masked: bool = False  # whether a masked step gives zeros, or repeats the last output
    saves: bool = False  # whether to keep what the gradient needs

    @property
    def gate_count(self) -> int:
        return {"simple": 1, "lstm": 4, "gru": 3}[self.cell]

    @property
    def state_count(self) -> int:
        return 2 if self.cell == "lstm" else 1

    @property
    def width(self) -> int:
        return self.gate_count * self.units

    @property
    def input_product(self) -> ConvSpec:
        return dense_spec(self.features, self.width)

    @property
    def flops(self) -> int:
        return 2 * self.directions * self.steps * (self.features + self.units) * self.width

    def saved_shapes(self, batch: int) -> list[tuple[int, ...] | None]:
        """Those of the gates, of what the recurrent kernel saw, and of the cell's notes."""
        widths = self.width, self.units, {"simple": 0, "lstm": 1, "gru": 2}[self.cell] * self.units
        return [(self.directions, batch, self.steps, width) if width and self.saves else None for width in widths]


class Sliding(NamedTuple):
    """How windows slide, before the input's size is known."""

    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: Padding
    kind: Literal["conv", "transposed", "pool", "partial_pool"] = "conv"
    output_padding: tuple[int, ...] | None = None
    may_transform: tuple[str, ...] = ()

    def axis(self, index: int, size: int) -> Axis:
        window, stride, dilation = self.window[index], self.strides[index], self.dilation[index]
        padding = per_axis(self.padding, len(self.window))[index]
        if self.kind == "conv":
            return sliding_axis(size, window, stride, dilation, padding)
        if self.kind == "transposed":
            extra = self.output_padding[index] if self.output_padding else None
            return transposed_axis(size, window, stride, dilation, padding, extra)
        return pooling_axis(size, window, stride, padding, self.kind == "pool")

    def axes(self, sizes: Sequence[int]) -> tuple[Axis, ...]:
        return tuple(self.axis(index, size) for index, size in enumerate(sizes))

    def output_size(self, sizes: Sequence[int | None]) -> tuple[int | None, ...]:
        """The size of the result along each axis, None where the input's is not known."""
        axes = [None if size is None else check_fit(self.axis(index, size)) for index, size in enumerate(sizes)]
        return tuple(axis and (axis.size if self.kind == "transposed" else axis.output_size) for axis in axes)


def sliding(window: Sequence[int], strides: Any, dilation_rate: Any, padding: Any, **options: Any) -> Sliding:
    """Checks the arguments of an op or layer, and puts them in standard form."""
    rank = len(window)
    return Sliding(
        checks.integers("the window's size", window, rank),
        checks.integers("strides", strides, rank),
        checks.integers("dilation_rate", dilation_rate, rank),
        standardize_padding(padding, rank),
        **options,
    )


def transposed_sliding(window: Sequence[int], strides: Any, dilation_rate: Any, padding: Any, extra: Any) -> Sliding:
    extra = None if extra is None else checks.integers("output_padding", extra, len(window), minimum=0)
    return sliding(window, strides, dilation_rate, padding, kind="transposed", output_padding=extra)


def pool_sliding(pool_size: Any, rank: int, strides: Any, padding: Any, ignore_border: bool) -> Sliding:
    window = checks.integers("pool_size", pool_size, rank)
    slide = sliding(
        window, window if strides is None else strides, 1, padding, kind="pool" if ignore_border else "partial_pool"
    )
    slide.axes([2 * size + 1 for size in window])  # some mistakes show whatever the input's size
    if not ignore_border and slide.padding == "same":
        raise ValueError("ignore_border=False cannot be used with padding, got padding='same'")
    return slide


@functools.lru_cache(maxsize=4096)
def conv_spec(
    slide: Sliding, input_size: tuple[int, ...], in_channels: int, out_channels: int, groups: int
) -> ConvSpec:
    return ConvSpec(slide.axes(input_size), in_channels, out_channels, groups, slide.may_transform)


@functools.lru_cache(maxsize=4096)
def dense_spec(in_channels: int, out_channels: int) -> ConvSpec:
    return ConvSpec((), in_channels, out_channels)


@functools.lru_cache(maxsize=4096)
def pool_spec(slide: Sliding, input_size: tuple[int, ...], channels: int, divisor: Any) -> PoolSpec:
    ignore_border = slide.kind == "pool"
    if divisor == "window" and not ignore_border:
        divisor = "inside"  # an overhang is not padding
    return PoolSpec(slide.axes(input_size), channels, divisor, ignore_border)


@functools.lru_cache(maxsize=4096)
def in_half(spec: ConvSpec, half: str) -> ConvSpec:
    return replace(spec, half=half)
