"""The base of layers that work along 1, 2 or 3 spatial axes, and the padding rule for those that slide a window.

The rule: a sample that is masked along its first spatial axis gives what it would give alone and unpadded.
"""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar, cast

import numpy as np

from layerkit._common.settings import standardize_data_format
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor, WindowMask
from layerkit.backend.geometry import Sliding
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.masks import JoinedMask, bare, moved
from layerkit.layers.base.spans import Spans, leading, shift_steps
from layerkit.ops.nn.convolution import channels_last, restore_format


class Spatial(MaskAware):
    """A layer over inputs `(batch, *size, channels)`, or with "channels_first" `(batch, channels, *size)`.

    Args:
        data_format: "channels_last", or "channels_first" for `(batch, channels, *size)`. None takes the global setting.
    """

    rank: ClassVar[int]
    _casts_integers = True

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        if self.rank == 1 and kwargs.get("input_dim") and "input_shape" not in kwargs:
            kwargs["input_shape"] = kwargs.get("input_length"), kwargs["input_dim"]  # the length may be left open
        super().__init__(**kwargs)
        self.data_format = standardize_data_format(data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    @property
    def _channel_axis(self) -> int:
        return 1 if self.data_format == "channels_first" else -1

    def _sizes(self, shape: Shape) -> Shape:
        InputSpec(ndim=self.rank + 2)._check_shape(tuple(shape))
        return tuple(shape[2:] if self.data_format == "channels_first" else shape[1:-1])

    def _shape(self, batch: int | None, sizes: Sequence[int | None], channels: int | None) -> Shape:
        return (batch, channels, *sizes) if self.data_format == "channels_first" else (batch, *sizes, channels)

    def _departs_from_keras(self, mask: Any) -> bool:
        # In an image, a mask of pixels marks no padding of a sequence.
        axes = len(mask.shape) - (self.data_format == "channels_first")
        return axes == 2 or (axes > 2 and self.rank == 1)

    def _spans(self, mask: Any, shape: Shape | None = None) -> Spans:
        """Where the real steps lie in an input of this shape."""
        if self.data_format == "channels_last" or len(mask.shape) == 2:
            return Spans.of(mask, shape and (shape[0], *self._sizes(shape), shape[self._channel_axis]))
        return Spans.of(cast(Tensor, moved(mask, (0, None, 1), (mask.shape[0], mask.shape[2]))))

    def _in_format(self, steps: Any, inputs: Any) -> Any:
        """The output's mask, for a mask of its steps."""
        if self.data_format == "channels_last":
            return steps
        channels = self.compute_output_shape((inputs.shape[0], inputs.shape[1], None, *inputs.shape[3:]))[1]
        return moved(steps, (0, 2), (steps.shape[0], channels, steps.shape[1]))


def _first_axis(slide: Sliding) -> Sliding:
    return slide._replace(
        window=slide.window[:1],
        strides=slide.strides[:1],
        dilation=slide.dilation[:1],
        padding=slide.padding if isinstance(slide.padding, str) else slide.padding[:1],
        output_padding=slide.output_padding and slide.output_padding[:1],
    )


def _alone(slide: Sliding, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of each length up to `width`: the length of its result, and the padding in front of it."""
    rounded = 1 << width.bit_length()  # so that batches of many widths share the tables
    counts, befores = _length_tables(_first_axis(slide), rounded)
    return counts[: width + 1], befores[: width + 1]


@functools.lru_cache(maxsize=256)
def _length_tables(slide: Sliding, width: int) -> tuple[np.ndarray, np.ndarray]:
    counts, befores = np.zeros(width + 1, int), np.zeros(width + 1, int)
    for length in range(1, width + 1):
        try:
            counts[length] = slide.output_size([length])[0]
        except ValueError:
            continue  # too short for one window
        befores[length] = slide.axis(0, length).before
    return counts, befores


def _keeps_length(slide: Sliding) -> bool:
    long_enough = 2 * slide.window[0] * slide.dilation[0] + 1
    return slide.strides[0] == 1 and _alone(slide, long_enough)[0][-1] == long_enough


class Windowed(Spatial):
    """A convolution or pooling. A subclass sets `_slide` and defines `_apply`."""

    _slide: Sliding

    def _apply(self, x: Tensor, slide: Sliding) -> Tensor:
        """The layer's work on a channels-last input."""
        raise NotImplementedError

    def _apply_padded(self, x: Tensor, slide: Sliding, inside: np.ndarray) -> Tensor:
        """`_apply`, for an input whose padding is already there as zeros, at the steps that are not `inside`."""
        return self._apply(x, slide)

    def _activate(self, y: Tensor) -> Tensor:
        return y

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        if self._follows(mask):
            return self._call_masked(inputs, mask)
        x = bare(inputs)
        if self.data_format == "channels_last":
            return self._activate(self._apply(x, self._slide))
        y = self._apply(channels_last(x, self.data_format), self._slide)
        return self._activate(restore_format(y, self.data_format))

    def _call_masked(self, inputs: Tensor, mask: Tensor) -> Tensor:
        spans, x = self._spans(mask, inputs.shape), channels_last(bare(inputs), self.data_format)
        steps = self._output_steps(spans, mask)
        counts, width = _alone(self._slide, x.shape[1])[0][spans.lengths], steps.shape[1]
        if self.rank == 1:
            y = self._apply_aligned(x, spans, width)
        else:
            apply = functools.partial(self._apply, slide=self._slide)
            y = spans.each_alone(apply, x, self._long_enough(spans.lengths, counts), width)
        y = channels_last(self._activate(restore_format(y, self.data_format)), self.data_format)
        y = spans.restored(y) if _keeps_length(self._slide) else shift_steps(y, leading(counts, y.shape[1]), 0, width)
        return restore_format(y, self.data_format).with_mask(self._in_format(steps, inputs))

    def _long_enough(self, lengths: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The images to compute, given their lengths and those of their results. The others give zeros."""
        return counts > 0

    def _apply_aligned(self, x: Tensor, spans: Spans, width: int) -> Tensor:
        slide = self._slide
        if slide.kind == "transposed":
            long_enough = next(n for n in range(max(x.shape[1], 1), 1 << 30) if _alone(slide, n)[0][-1])
            return self._apply(spans.aligned(x, long_enough), slide)
        # Each sample gets the padding that it would get alone, and the windows then need none.
        befores = _alone(slide, x.shape[1])[1][spans.lengths]
        needed = (width - 1) * slide.strides[0] + (slide.window[0] - 1) * slide.dilation[0] + 1
        inside = leading(befores + spans.lengths, needed) & ~leading(befores, needed)
        unpadded = slide._replace(padding="valid", kind="conv" if slide.kind == "conv" else "pool")
        return self._apply_padded(spans.aligned(x, needed, befores), unpadded, inside)

    def _output_steps(self, spans: Spans, mask: Tensor) -> Tensor:
        if _keeps_length(self._slide):
            return mask if isinstance(mask, JoinedMask) else WindowMask(spans.real, spans.shifted)
        counts = _alone(self._slide, spans.real.shape[1])[0]
        return spans.left_mask(counts[spans.lengths], max(counts[-1], 1))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self._in_format(self._output_steps(self._spans(mask), mask), inputs) if self._follows(mask) else None
