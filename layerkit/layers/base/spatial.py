"""The base of layers that work along 1, 2 or 3 spatial axes, and the padding rule for those that slide a window.

The rule: in 1-D, a masked sample gives what it would give alone and unpadded.
"""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from layerkit._common.settings import standardize_data_format
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor, WindowMask
from layerkit.backend.geometry import Sliding
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.spans import Spans, leading, shift_steps
from layerkit.ops.nn.convolution import channels_last, restore_format


class Spatial(Layer):
    """A layer over inputs `(batch, *size, channels)`, or with "channels_first" `(batch, channels, *size)`.

    Args:
        data_format: "channels_last", or "channels_first" for `(batch, channels, *size)`. None takes the global setting.
        respect_mask: False ignores the input's mask and drops it, as Keras does. Only 1-D layers follow a mask.
    """

    rank: ClassVar[int]
    _own_arguments: ClassVar[tuple[str, ...]] = ("respect_mask",)
    _casts_integers = True

    def __init__(self, data_format: str | None = None, respect_mask: bool = True, **kwargs: Any) -> None:
        if self.rank == 1 and kwargs.get("input_dim") and "input_shape" not in kwargs:
            kwargs["input_shape"] = kwargs.get("input_length"), kwargs["input_dim"]  # the length may be left open
        super().__init__(**kwargs)
        self.data_format = standardize_data_format(data_format)
        if self.rank == 1:
            self.respect_mask = respect_mask
        self.input_spec = InputSpec(ndim=self.rank + 2)

    @property
    def _channel_axis(self) -> int:
        return 1 if self.data_format == "channels_first" else -1

    def _sizes(self, shape: Shape) -> Shape:
        InputSpec(ndim=self.rank + 2)._check_shape(tuple(shape))
        return tuple(shape[2:] if self.data_format == "channels_first" else shape[1:-1])

    def _shape(self, batch: int | None, sizes: Sequence[int | None], channels: int | None) -> Shape:
        return (batch, channels, *sizes) if self.data_format == "channels_first" else (batch, *sizes, channels)

    def _follows(self, mask: Any) -> bool:
        """Whether there is a mask along the steps, and the layer is to respect it."""
        return mask is not None and self.rank == 1 and self.respect_mask and self.data_format == "channels_last"


def _alone(slide: Sliding, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of each length up to `width`: the length of its result, and the padding in front of it."""
    counts, befores = _length_tables(slide, 1 << width.bit_length())  # so that batches of many widths share them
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
    return slide.strides == (1,) and _alone(slide, long_enough)[0][-1] == long_enough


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
            return self._call_masked(inputs, Spans.of(mask, inputs.shape))
        if self.data_format == "channels_last":
            return self._activate(self._apply(inputs, self._slide))
        y = self._apply(channels_last(inputs, self.data_format), self._slide)
        return self._activate(restore_format(y, self.data_format))

    def _call_masked(self, x: Tensor, spans: Spans) -> Tensor:
        slide, mask = self._slide, self._output_mask(spans)
        counts, befores = (table[spans.lengths] for table in _alone(slide, x.shape[1]))
        width = mask.shape[1]
        if slide.kind == "transposed":
            long_enough = next(n for n in range(max(x.shape[1], 1), 1 << 30) if _alone(slide, n)[0][-1])
            y = self._apply(spans.aligned(x, long_enough), slide)
        else:
            # Each sample gets the padding that it would get alone, and the windows then need none.
            needed = (width - 1) * slide.strides[0] + (slide.window[0] - 1) * slide.dilation[0] + 1
            inside = leading(befores + spans.lengths, needed) & ~leading(befores, needed)
            unpadded = slide._replace(padding="valid", kind="conv" if slide.kind == "conv" else "pool")
            y = self._apply_padded(spans.aligned(x, needed, befores), unpadded, inside)
        offsets = spans.first if _keeps_length(slide) else 0
        return shift_steps(self._activate(y), leading(counts, y.shape[1]), offsets, width).with_mask(mask)

    def _output_mask(self, spans: Spans) -> WindowMask:
        if _keeps_length(self._slide):
            return WindowMask(spans.real, spans.shifted)
        counts = _alone(self._slide, spans.real.shape[1])[0]
        return spans.left_mask(counts[spans.lengths], max(counts[-1], 1))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self._output_mask(Spans.of(mask)) if self._follows(mask) else None
