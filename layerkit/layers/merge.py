"""Layers that make one tensor of several."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor, WindowMask
from layerkit.layers.input_spec import shapes_agree
from layerkit.layers.layer import Layer
from layerkit.layers.spans import Spans, leading, shift_steps
from layerkit.ops.core import as_tensor

__all__ = ["Add", "Concatenate"]


def _line_up(inputs: Sequence[Tensor], masks: Sequence[Any]) -> list[Tensor]:
    """Once a convolution or pooling has moved one input to the left, moves all the others there too."""
    lined_up = []
    for x, mask in zip(inputs, masks, strict=True):
        if mask is not None:
            spans = Spans.of(mask, x.shape)
            real = shift_steps(as_tensor(spans.real, "float32"), spans.real, -spans.first, x.shape[1]).on_host() > 0
            x = spans.aligned(x).with_mask(WindowMask(real, shifted=True))
        elif x.ndim > 2 and (x.on_host() != x.on_host()[:, :1]).any():
            raise ValueError(
                "the inputs' steps no longer line up: a convolution or pooling has moved a masked input to the left,"
                " and another input has no mask to move it by. Pad at the end, or keep the mask on every branch"
            )
        lined_up.append(x)
    return lined_up


def _came_through_window(masks: Sequence[Any] | None) -> bool:
    return masks is not None and any(isinstance(mask, WindowMask) for mask in masks)


class Merge(Layer):
    """Combines a list of tensors element by element, with broadcasting. A subclass defines `_merge`."""

    _casts_integers = True

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def _shapes(self, input_shape: Any) -> list[Shape]:
        if not (isinstance(input_shape, (list, tuple)) and input_shape and isinstance(input_shape[0], (list, tuple))):
            raise ValueError(f"expected a list of tensors, got an input of shape {input_shape}")
        return [tuple(shape) for shape in input_shape]

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shapes = self._shapes(input_shape)
        rank = max(map(len, shapes))
        result = []
        for sizes in zip(*(_with_rank(shape, rank) for shape in shapes), strict=True):
            known = set(sizes) - {None, 1}
            if len(known) > 1:
                raise ValueError(f"expected inputs whose shapes broadcast together, got {shapes}")
            result.append(known.pop() if known else None if None in sizes else 1)
        return tuple(result)

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        is_list = isinstance(inputs, (list, tuple))
        if not is_list or any(x.shape != inputs[0].shape for x in inputs):
            self.compute_output_shape([x.shape for x in inputs] if is_list else getattr(inputs, "shape", inputs))
        if _came_through_window(mask):
            return self._merge_sequences(inputs, mask)
        return self._merge_bare(inputs)

    def _merge_bare(self, inputs: Sequence[Tensor]) -> Tensor:
        rank = max(x.ndim for x in inputs)
        return self._merge([x.with_mask(None) if x.ndim == rank else _raised(x, rank) for x in inputs])

    def _merge_sequences(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Tensor:
        """The result keeps the steps that are real in any masked input."""
        is_shifted = any(isinstance(mask, WindowMask) and mask.shifted for mask in masks)
        if is_shifted:
            inputs = _line_up(inputs, masks)
            masks = [x.mask for x in inputs]
        else:  # a masked step reads as zeros, as it does once moved
            inputs = [
                x if mask is None else shift_steps(x, Spans.of(mask, x.shape).real, 0, x.shape[1])
                for x, mask in zip(inputs, masks, strict=True)
            ]
        real = functools.reduce(np.logical_or, [Spans.of(mask).real for mask in masks if mask is not None])
        y = self._merge_bare(inputs)
        return y.with_mask(WindowMask(real, is_shifted)) if y.shape[:2] == real.shape else y

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if _came_through_window(mask):
            return self._merge_sequences(inputs, mask).mask
        return self._merge_masks(inputs, mask) if mask is not None else None

    def _merge_masks(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Any:
        """Keras's rule, for masks that Keras would have too."""
        return None if any(mask is None for mask in masks) else functools.reduce(ops.logical_or, masks)


def _with_rank(shape: Shape, rank: int) -> Shape:
    return (*shape[:1], *[1] * (rank - len(shape)), *shape[1:])


def _raised(x: Tensor, rank: int) -> Tensor:
    return ops.reshape(x, _with_rank(x.shape, rank))


class Add(Merge):
    """The sum of the inputs."""

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return functools.reduce(ops.add, inputs)


class Concatenate(Merge):
    """Joins the inputs along `axis`. Their other sizes must agree."""

    _casts_integers = False

    def __init__(self, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return ops.concatenate(inputs, self.axis)

    def _output_dtype(self, inputs: Any) -> str:
        dtypes = {x.dtype for x in inputs}
        return dtypes.pop() if len(dtypes) == 1 and not inputs[0].dtype.startswith("float") else self.dtype

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shapes = self._shapes(input_shape)
        axis = checks.axis_index(self.axis, len(shapes[0]))
        rests = [(*shape[:axis], None, *shape[axis + 1 :]) for shape in shapes]
        if len(set(map(len, shapes))) > 1 or not all(shapes_agree(a, b) for a in rests for b in rests):
            raise ValueError(f"expected inputs whose shapes agree except along axis {self.axis}, got {shapes}")
        result = [next((size for size in sizes if size is not None), None) for sizes in zip(*rests, strict=True)]
        joined = [shape[axis] for shape in shapes]
        result[axis] = None if None in joined else sum(joined)
        return tuple(result)

    def _merge_sequences(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Tensor:
        if self.axis % inputs[0].ndim != 1:
            return super()._merge_sequences(inputs, masks)
        # Along the steps, each input follows the one before with no padding between them.
        width, parts = sum(x.shape[1] for x in inputs), []
        filled, is_moved = np.zeros(len(inputs[0]), int), False
        for x, mask in zip(inputs, masks, strict=True):
            spans = Spans.of(as_tensor(np.ones(x.shape[:2], bool)) if mask is None else mask, x.shape)
            parts.append(spans.aligned(x, width, filled))
            filled, is_moved = filled + spans.lengths, is_moved or spans.moves_when_aligned
        return functools.reduce(ops.add, parts).with_mask(WindowMask(leading(filled, width), is_moved))

    def _merge_masks(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Any:
        whole = []
        for x, mask in zip(inputs, masks, strict=True):
            mask = as_tensor(True if mask is None else mask, "bool")
            whole.append(ops.broadcast_to(ops.reshape(mask, (*mask.shape, *[1] * (x.ndim - mask.ndim))), x.shape))
        return ops.any(ops.concatenate(whole, self.axis), -1)
