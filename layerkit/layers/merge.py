"""Layers that make one tensor of several."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks, nest
from layerkit._common.docstrings import shares_arguments
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor, WindowMask
from layerkit.layers.base.input_spec import shapes_agree
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.masks import (
    JoinedMask,
    cleared,
    covers,
    is_shifted,
    made_from,
    moved,
    spread,
    values_of,
    with_trailing_axes,
)
from layerkit.layers.base.spans import Spans, leading
from layerkit.layers.base.structures import shapes_of
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.nn.normalization import normalize

__all__ = [
    "Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate", "Dot", "add", "subtract", "multiply",
    "average", "maximum", "minimum", "concatenate", "dot",
]  # fmt: skip


def _line_up(inputs: Sequence[Tensor], masks: Sequence[Any]) -> list[Tensor]:
    """Once a convolution or pooling has moved one input to the left, moves all the others there too."""
    if all(mask is not None and np.array_equal(values_of(mask), values_of(masks[0])) for mask in masks):
        return [cleared(x, mask).with_mask(mask) for x, mask in zip(inputs, masks, strict=True)]
    if any(mask is not None and mask.ndim > 2 and is_shifted(mask) for mask in masks):
        raise ValueError(
            "the inputs' steps no longer line up: a convolution or pooling has moved a masked input to the left."
            " Merge them while the steps are axis 1, or pad at the end"
        )
    lined_up = []
    for x, mask in zip(inputs, masks, strict=True):
        if mask is not None:
            spans = Spans.of(mask, x.shape)
            x = spans.aligned(x).with_mask(WindowMask(spans.aligned_real, shifted=True))
        elif x.ndim > 2 and (x.on_host() != x.on_host()[:, :1]).any():
            raise ValueError(
                "the inputs' steps no longer line up: a convolution or pooling has moved a masked input to the left,"
                " and another input has no mask to move it by. Pad at the end, or keep the mask on every branch"
            )
        lined_up.append(x)
    return lined_up


def _came_through_window(masks: Sequence[Any] | None) -> bool:
    return masks is not None and any(isinstance(mask, WindowMask) for mask in masks)


class Merge(MaskAware):
    """Combines a list of tensors element by element, with broadcasting. A subclass defines `_merge`."""

    _casts_integers = True
    _takes_two = False

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def _shapes(self, input_shape: Any) -> list[Shape]:
        if not (isinstance(input_shape, (list, tuple)) and input_shape and isinstance(input_shape[0], (list, tuple))):
            raise ValueError(f"expected a list of tensors, got an input of shape {input_shape}")
        if self._takes_two and len(input_shape) != 2:
            raise ValueError(f"expected 2 inputs, got {len(input_shape)}")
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
        if not (is_list and len(inputs) == 2 and inputs[0].shape == inputs[1].shape):
            self.compute_output_shape([x.shape for x in inputs] if is_list else getattr(inputs, "shape", inputs))
        if _came_through_window(mask):
            return self._merge_sequences(inputs, mask)
        return self._merge_bare(inputs) if mask is None else self._merge_masked(inputs, mask)

    def _merge_masked(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Tensor:
        """The merge under masks that Keras would have too."""
        return self._merge_bare(inputs)

    def _merge_bare(self, inputs: Sequence[Tensor]) -> Tensor:
        rank = max(x.ndim for x in inputs)
        return self._merge([x.with_mask(None) if x.ndim == rank else _raised(x, rank) for x in inputs])

    def _merge_sequences(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Tensor:
        """The result keeps the steps that are real in any masked input."""
        if any(map(is_shifted, masks)):
            inputs = _line_up(inputs, masks)
            masks = [x.mask for x in inputs]
        else:  # a masked step reads as zeros, as it does once moved
            inputs = [x if mask is None else cleared(x, mask) for x, mask in zip(inputs, masks, strict=True)]
        return self._merge_bare(inputs).with_mask(self._union(inputs, masks))

    def _union(self, inputs: Sequence[Any], masks: Sequence[Any]) -> Tensor | None:
        """True where any of the inputs that have a mask is real."""
        shape = self.compute_output_shape([x.shape for x in inputs])
        given = [
            (values_of(mask).reshape(_with_rank(mask.shape, len(mask.shape) + len(shape) - len(x.shape))), mask)
            for x, mask in zip(inputs, masks, strict=True)
            if mask is not None
        ]
        # A mask of whole samples says nothing about the steps of another input.
        given = [(values, mask) for values, mask in given if len(mask.shape) > 1] or given
        rank = max(values.ndim for values, _ in given)
        lead = (max(len(values) for values, _ in given) if shape[0] is None else shape[0], *shape[1:rank])
        real = functools.reduce(np.logical_or, [spread(values, lead) for values, _ in given])
        return made_from(real, *masks)

    def _departs_from_keras(self, mask: Any) -> bool:
        """Keras drops the masks unless every input has one."""
        if not isinstance(mask, (list, tuple)):
            return True
        return any(each is None for each in mask) and any(each is not None and len(each.shape) > 1 for each in mask)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if mask is None:
            return None
        if not (isinstance(inputs, (list, tuple)) and isinstance(mask, (list, tuple)) and len(inputs) == len(mask)):
            raise ValueError(f"expected a list of inputs and a list with a mask or None for each, got {mask!r:.100}")
        if all(each is None for each in mask):
            return None
        if _came_through_window(mask):
            return self._merge_sequences(inputs, mask).mask
        return self._merge_masks(inputs, mask)

    def _merge_masks(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Any:
        """The result's mask, for masks that Keras would have too."""
        is_whole = all(mask is not None for mask in masks)
        return self._union(inputs, masks) if is_whole or self._follows(masks) else None


def _with_rank(shape: Shape, rank: int) -> Shape:
    return (*shape[:1], *[1] * (rank - len(shape)), *shape[1:])


def _raised(x: Tensor, rank: int) -> Tensor:
    return ops.reshape(x.with_mask(None), _with_rank(x.shape, rank))


def _beside(x: Tensor, mask: Any) -> Tensor:
    """A mask, or for None one that hides nothing, with as many axes as its tensor."""
    return with_trailing_axes(as_tensor(True if mask is None else mask, "bool"), x.ndim)


class Add(Merge):
    """The sum of the inputs.

    Shapes:
        A list of tensors whose shapes broadcast together, to one of the common shape.

    Examples:
        >>> layers.Add()([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[5.0, 7.0]]
    """

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return functools.reduce(ops.add, inputs)


class Subtract(Merge):
    """The first of two inputs minus the second.

    Shapes:
        A list of two tensors whose shapes broadcast together, to one of the common shape.

    Examples:
        >>> layers.Subtract()([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[-3.0, 3.0]]
    """

    _takes_two = True

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return inputs[0] - inputs[1]


class Average(Merge):
    """The mean of the inputs.

    Shapes:
        A list of tensors whose shapes broadcast together, to one of the common shape.

    Examples:
        >>> layers.Average()([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[2.5, 3.5]]
    """

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return functools.reduce(ops.add, inputs) / len(inputs)


class MergeOfReal(Merge):
    """A merge that an input takes no part in at its masked steps."""

    _combine: Callable[[Tensor, Tensor], Tensor]

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return functools.reduce(self._combine, inputs)

    def _merge_masked(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Tensor:
        rank = max(x.ndim for x in inputs)
        pairs = [(_raised(x, rank), _raised(_beside(x, mask), rank)) for x, mask in zip(inputs, masks, strict=True)]
        y, has_value = pairs[0]
        for x, is_real in pairs[1:]:
            y = ops.where(is_real, ops.where(has_value, self._combine(y, x), x), y)
            has_value = ops.logical_or(has_value, is_real)
        return ops.where(has_value, y, 0) if isinstance(self, Multiply) else y


class Multiply(MergeOfReal):
    """The product of the inputs.

    Shapes:
        A list of tensors whose shapes broadcast together, to one of the common shape.

    Examples:
        >>> layers.Multiply()([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[4.0, 10.0]]
    """

    _combine = staticmethod(ops.multiply)


class Maximum(MergeOfReal):
    """The largest of the inputs, element by element.

    Shapes:
        A list of tensors whose shapes broadcast together, to one of the common shape.

    Examples:
        >>> layers.Maximum()([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[4.0, 5.0]]
    """

    _combine = staticmethod(ops.maximum)


class Minimum(MergeOfReal):
    """The smallest of the inputs, element by element.

    Shapes:
        A list of tensors whose shapes broadcast together, to one of the common shape.

    Examples:
        >>> layers.Minimum()([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[1.0, 2.0]]
    """

    _combine = staticmethod(ops.minimum)


class Concatenate(Merge):
    """Joins a list of tensors along one axis.

    Args:
        axis: The axis to join along. The other sizes must agree.

    Shapes:
        `(batch, ..., a)` and `(batch, ..., b)` to `(batch, ..., a + b)`, for the last axis.

    Examples:
        >>> layers.Concatenate()([np.array([[1, 2]]), np.array([[3]])]).tolist()
        [[1, 2, 3]]
    """

    _casts_integers = False

    def __init__(self, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def _merge(self, inputs: list[Tensor]) -> Tensor:
        return ops.concatenate(inputs, self.axis)

    def _output_dtype(self, inputs: Any) -> str:
        dtypes = {x.dtype for x in inputs}
        return dtypes.pop() if len(dtypes) == 1 and "float" not in inputs[0].dtype else self.dtype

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
        axis = self.axis % inputs[0].ndim
        if not any(covers(mask, [axis]) for mask in masks):
            return super()._merge_sequences(inputs, masks)
        if axis != 1 or any(mask is not None and mask.ndim > 2 for mask in masks):
            return self._merge_bare(inputs).with_mask(self._joined_masks(inputs, masks))
        # Along the steps, each input follows the one before with no padding between them.
        width, parts = sum(x.shape[1] for x in inputs), []
        filled, is_moved = np.zeros(len(inputs[0]), int), False
        for x, mask in zip(inputs, masks, strict=True):
            spans = Spans.of(as_tensor(np.ones(x.shape[:2], bool)) if mask is None else mask, x.shape)
            parts.append(spans.aligned(x, width, filled))
            filled, is_moved = filled + spans.lengths, is_moved or spans.moves_when_aligned
        return functools.reduce(ops.add, parts).with_mask(WindowMask(leading(filled, width), is_moved))

    def _joined_masks(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Tensor:
        """The mask of a join along an axis that the masks cover."""
        rank, axis = max(mask.ndim for mask in masks if mask is not None), self.axis % inputs[0].ndim
        parts = [
            np.ones(x.shape[:rank], bool) if mask is None else spread(values_of(mask), x.shape[:rank])
            for x, mask in zip(inputs, masks, strict=True)
        ]
        if rank != 2 or axis != 1:
            return made_from(np.concatenate(parts, axis), *masks)
        insides = [part if mask is None else Spans.of(mask).inside for part, mask in zip(parts, masks, strict=True)]
        return JoinedMask(np.concatenate(parts, 1), np.concatenate(insides, 1))

    def _departs_from_keras(self, mask: Any) -> bool:
        """Keras calls every step real if one input has no mask. Along the steps, that input's are."""
        return self.axis not in (0, 1) and super()._departs_from_keras(mask)

    def _merge_masks(self, inputs: Sequence[Tensor], masks: Sequence[Any]) -> Any:
        axis = self.axis % len(inputs[0].shape)
        if axis == 0 or any(covers(mask, [axis]) for mask in masks):
            return self._joined_masks(inputs, masks)
        if self._follows(masks) or all(mask is not None for mask in masks):
            return self._union(inputs, masks)
        return ops.ones(inputs[0].shape[: max(mask.ndim for mask in masks if mask is not None)], "bool")


class Dot(Merge):
    """For each sample, sums the products of two inputs along one axis of each.

    Args:
        axes: That axis: one for both inputs, or a pair.
        normalize: Whether to give the cosine of the angle between them.

    Shapes:
        `(batch, m, n)` and `(batch, p, n)` to `(batch, m, p)`, for `axes=2`. Two vectors give `(batch, 1)`.

    Examples:
        >>> layers.Dot(axes=1)([np.array([[1.0, 2.0]]), np.array([[10.0, 20.0]])]).tolist()
        [[50.0]]
    """

    _takes_two = True

    def __init__(self, axes: Any, normalize: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._axes = checks.integers("axes", axes, 2, minimum=-32)
        self.axes, self.normalize = axes, normalize

    def compute_output_shape(self, input_shape: Any) -> Shape:
        a, b = self._shapes(input_shape)
        i, j = checks.axis_index(self._axes[0], len(a)), checks.axis_index(self._axes[1], len(b))
        if 0 in (i, j) or not shapes_agree((a[0], a[i]), (b[0], b[j])):
            raise ValueError(
                f"expected inputs of one size along the batch axis, and along axes={self.axes} after it, got {[a, b]}"
            )
        return (a[0], *((*a[1:i], *a[i + 1 :], *b[1:j], *b[j + 1 :]) or (1,)))

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        shape = self.compute_output_shape(shapes_of(inputs))
        if self._follows(mask):
            sums_steps = [covers(each, [axis % x.ndim]) for x, each, axis in zip(inputs, mask, self._axes, strict=True)]
            inputs = [cleared(x, each) if sums else x for x, each, sums in zip(inputs, mask, sums_steps, strict=True)]
        is_moved = mask is not None and any(map(is_shifted, mask))
        if is_moved and all(axis % x.ndim == 1 for axis, x in zip(self._axes, inputs, strict=True)):
            inputs = _line_up(inputs, mask)
        a, b = (self._as_rows(x, axis) for x, axis in zip(inputs, self._axes, strict=True))
        return ops.reshape(ops.matmul(a, ops.swapaxes(b, 1, 2)), shape)

    def _as_rows(self, x: Tensor, axis: int) -> Tensor:
        x = ops.moveaxis(x.with_mask(None), axis, -1)
        x = ops.reshape(x, (len(x), math.prod(x.shape[1:-1]), x.shape[-1]))
        return normalize(x) if self.normalize else x

    def _departs_from_keras(self, mask: Any) -> bool:
        return any(each is not None and len(each.shape) > 1 for each in nest.flatten(mask))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """A product is real if the steps of both inputs that it is kept for are."""
        if not self._follows(mask):
            return None
        shape, next_place, kept = self.compute_output_shape(shapes_of(inputs)), itertools.count(1), []
        for x, each, axis in zip(inputs, mask, self._axes, strict=True):
            places = [0, *(None if index == axis % x.ndim else next(next_place) for index in range(1, x.ndim))]
            if each is not None and (own := moved(each, places, shape)) is not None:
                kept.append(own)
        if len(kept) < 2:
            return kept[0] if kept else None
        return made_from(spread(values_of(kept[0]), kept[1].shape) & values_of(kept[1]), *kept)


_CALLED = {"inputs": "A list of tensors.", "**kwargs": "The arguments of the layer."}


@shares_arguments(_CALLED)
def add(inputs: Sequence[Any], **kwargs: Any) -> Any:
    """Calls a new `Add` layer.

    Examples:
        >>> layers.add([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[5.0, 7.0]]
    """
    return Add(**kwargs)(inputs)


@shares_arguments(_CALLED)
def subtract(inputs: Sequence[Any], **kwargs: Any) -> Any:
    """Calls a new `Subtract` layer.

    Examples:
        >>> layers.subtract([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[-3.0, 3.0]]
    """
    return Subtract(**kwargs)(inputs)


@shares_arguments(_CALLED)
def multiply(inputs: Sequence[Any], **kwargs: Any) -> Any:
    """Calls a new `Multiply` layer.

    Examples:
        >>> layers.multiply([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[4.0, 10.0]]
    """
    return Multiply(**kwargs)(inputs)


@shares_arguments(_CALLED)
def average(inputs: Sequence[Any], **kwargs: Any) -> Any:
    """Calls a new `Average` layer.

    Examples:
        >>> layers.average([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[2.5, 3.5]]
    """
    return Average(**kwargs)(inputs)


@shares_arguments(_CALLED)
def maximum(inputs: Sequence[Any], **kwargs: Any) -> Any:
    """Calls a new `Maximum` layer.

    Examples:
        >>> layers.maximum([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[4.0, 5.0]]
    """
    return Maximum(**kwargs)(inputs)


@shares_arguments(_CALLED)
def minimum(inputs: Sequence[Any], **kwargs: Any) -> Any:
    """Calls a new `Minimum` layer.

    Examples:
        >>> layers.minimum([np.array([[1.0, 5.0]]), np.array([[4.0, 2.0]])]).tolist()
        [[1.0, 2.0]]
    """
    return Minimum(**kwargs)(inputs)


@shares_arguments(_CALLED, Concatenate)
def concatenate(inputs: Sequence[Any], axis: int = -1, **kwargs: Any) -> Any:
    """Calls a new `Concatenate` layer.

    Examples:
        >>> layers.concatenate([np.array([[1, 2]]), np.array([[3]])]).tolist()
        [[1, 2, 3]]
    """
    return Concatenate(axis, **kwargs)(inputs)


@shares_arguments(_CALLED, Dot)
def dot(inputs: Sequence[Any], axes: Any = -1, **kwargs: Any) -> Any:
    """Calls a new `Dot` layer.

    Examples:
        >>> layers.dot([np.array([[1.0, 2.0]]), np.array([[10.0, 20.0]])]).tolist()
        [[50.0]]
    """
    return Dot(axes, **kwargs)(inputs)
