"""Layers that change a sample's shape and keep its values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.settings import standardize_data_format
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor, WindowMask
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.masks import bare, made_from, moved, spread, values_of
from layerkit.layers.base.spans import Spans
from layerkit.layers.base.structures import as_shape
from layerkit.ops.nn.convolution import channels_last

__all__ = ["Flatten", "Reshape", "Permute", "RepeatVector"]


class Rearranging(MaskAware):
    """A layer that only moves values about, so that integers stay integers."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_spec = InputSpec(min_ndim=1)

    def _output_dtype(self, inputs: Any) -> str:
        return self.dtype if self.autocast and "float" in inputs.dtype else inputs.dtype


class Regrouping(Rearranging):
    """A reshape. Its mask has the leading axes over which the steps are spread."""

    def _departs_from_keras(self, mask: Any) -> bool:
        # A vector with several values from each step is no sequence any more: each place meets weights of its own.
        shape = self._built_shape()
        is_sequence = len(self.compute_output_shape(shape)) > 2 or set(shape[2:]) <= {1} if shape else True
        return len(mask.shape) > 1 and is_sequence

    def _reshaped(self, x: Tensor, mask: Any) -> Tensor:
        shape, x = self.compute_output_shape(x.shape), bare(x)
        if not self._follows(mask):
            return ops.reshape(x, shape)
        step = math.prod(x.shape[mask.ndim :])
        rank = next(rank for rank in range(2, len(shape) + 1) if not step % max(math.prod(shape[rank:]), 1))
        if mask.ndim == 2 and step % max(math.prod(shape[2:]), 1) and shape[1] > 1:
            return _in_groups(x, Spans.of(mask, x.shape), shape)
        if shape[:rank] == mask.shape:
            return ops.reshape(x, shape).with_mask(mask)
        first_of_each_step: Any = (..., *[0] * (len(shape) - rank))
        real = spread(values_of(mask), x.shape).reshape(shape)[first_of_each_step]
        return ops.reshape(x, shape).with_mask(made_from(real, mask))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self._reshaped(inputs, mask).mask if self._follows(mask) else None


def _in_groups(x: Tensor, spans: Spans, shape: Shape) -> Tensor:
    """A reshape whose steps take from several of the input's, starting at each sample's first real one."""
    real = np.asarray(spread(spans.aligned_real, x.shape).reshape(shape).any(tuple(range(2, len(shape)))))
    return ops.reshape(spans.aligned(x), shape).with_mask(WindowMask(real, spans.moves_when_aligned))


class Flatten(Regrouping):
    """Makes each sample a vector.

    Args:
        data_format: With "channels_first" the channels are first moved to the end, so that they vary fastest either
            way.

    Shapes:
        `(batch, *sizes)` to `(batch, the product of the sizes)`.

    Examples:
        >>> layers.Flatten()(np.array([[[1, 2], [3, 4]]])).tolist()
        [[1, 2, 3, 4]]
    """

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = standardize_data_format(data_format)

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        is_moved = inputs.ndim > 2 and not self._follows(mask)  # under a mask, each step is one value
        return self._reshaped(channels_last(bare(inputs), self.data_format) if is_moved else inputs, mask)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], None if None in input_shape[1:] else math.prod(input_shape[1:])


class Reshape(Regrouping):
    """Gives each sample another shape, with its values in the same order.

    Args:
        target_shape: The new shape, without the batch axis. One size may be -1, for what is left.

    Shapes:
        `(batch, *sizes)` to `(batch, *target_shape)`.

    Examples:
        >>> layers.Reshape((-1, 2))(np.array([[1, 2, 3, 4]])).tolist()
        [[[1, 2], [3, 4]]]
    """

    def __init__(self, target_shape: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        target_shape = as_shape(target_shape)
        count = len(target_shape) if isinstance(target_shape, (list, tuple)) else 1
        self.target_shape = checks.integers("target_shape", target_shape, count, minimum=-1)
        if self.target_shape.count(-1) > 1:
            raise ValueError(f"target_shape may have only one -1, got {target_shape}")

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        return self._reshaped(inputs, mask)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        free = None
        if None not in input_shape[1:]:
            total, fixed = math.prod(input_shape[1:]), abs(math.prod(self.target_shape))
            if (not fixed or total % fixed) if -1 in self.target_shape else total != fixed:
                raise ValueError(
                    f"cannot put the {total} values of a sample {input_shape[1:]} in the shape {self.target_shape}"
                )
            free = total // max(fixed, 1)
        return (input_shape[0], *(free if size == -1 else size for size in self.target_shape))


class Permute(Rearranging):
    """Puts a sample's axes in another order.

    Args:
        dims: The input's axes in their new order. They count from 1, since the batch axis stays.

    Shapes:
        `(batch, *sizes)` to `(batch, *sizes in the order of dims)`.

    Examples:
        >>> layers.Permute((3, 1, 2))(np.ones((1, 28, 32, 3))).shape
        (1, 3, 28, 32)
    """

    def __init__(self, dims: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dims = checks.integers("dims", dims, len(dims) if isinstance(dims, (list, tuple)) else 1)
        if sorted(self.dims) != list(range(1, len(self.dims) + 1)):
            raise ValueError(f"dims must hold each of 1 to {len(self.dims)} once, got {dims}")
        self.input_spec = InputSpec(ndim=len(self.dims) + 1)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.transpose(bare(inputs), (0, *self.dims))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        places = [(0, *self.dims).index(axis) for axis in range(len(self.dims) + 1)]
        return moved(mask, places, self.compute_output_shape(inputs.shape)) if self._follows(mask) else None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return tuple(input_shape[axis] for axis in (0, *self.dims))


class RepeatVector(Rearranging):
    """Makes a sequence of one vector.

    Args:
        n: How many steps.

    Shapes:
        `(batch, features)` to `(batch, n, features)`.

    Examples:
        >>> layers.RepeatVector(3)(np.array([[1, 2]])).tolist()
        [[[1, 2], [1, 2], [1, 2]]]
    """

    def __init__(self, n: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n = checks.integer("n", n)
        self.input_spec = InputSpec(ndim=2)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.repeat(ops.expand_dims(bare(inputs), 1), self.n, 1)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return moved(mask, (0, 2), self.compute_output_shape(inputs.shape)) if self._follows(mask) else None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.n, input_shape[1]
