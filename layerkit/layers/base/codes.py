"""A weight as integer codes and scales, in the arrays that Keras 3.16 stores."""

import math
from typing import NamedTuple

import numpy as np

from layerkit import ops, quantizers
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.basic.core import as_tensor

Config = quantizers.QuantizationConfig
_EPSILON = 1e-7


class Layout(NamedTuple):
    """How one weight is used, which decides what shares a scale."""

    shape: Shape
    shared: tuple[int, ...]  # the axes along which a scale is shared
    others: tuple[int, ...]  # the rest, in the order of the 8-bit scales
    scale_shape: Shape  # of the 8-bit scales
    packed_axis: int = 1  # of `matrix`

    @classmethod
    def of_matrix(cls, shape: Shape, shared: int, packed_axis: int = 1) -> "Layout":
        return cls(shape, (shared,), (1 - shared,), (shape[1 - shared],), packed_axis)

    @property
    def matrix(self) -> tuple[Shape, int]:
        """For fewer than 8 bits: the weight as a matrix, and the axis of that along which a scale is shared."""
        if len(self.shape) == 2 and len(self.shared) == 1 == len(self.scale_shape):
            return self.shape, self.shared[0]
        rows = math.prod(self.shape[axis] for axis in self.shared)
        return (rows, math.prod(self.shape) // rows), 0


class Codes(NamedTuple):
    packed: Tensor
    scale: Tensor
    zero: Tensor | None = None  # the code of 0, in each block


def block_size(config: Config) -> int | None:
    size = getattr(config, "block_size", None)
    return None if size == -1 else size


def ternary_signs(kernel: Tensor, threshold: float | None) -> Tensor:
    sizes = ops.abs(kernel)
    return ops.where(sizes > (ops.mean(sizes) / 2 if threshold is None else threshold), ops.sign(kernel), 0)


def _pack(digits: np.ndarray, base: int, count: int, axis: int, padding: int) -> np.ndarray:
    """Each `count` digits along an axis as one byte, the first of them lowest."""
    rows = np.moveaxis(digits, axis, 1)
    rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % count)], constant_values=padding)
    packed = rows.reshape(len(rows), -1, count) @ base ** np.arange(count)
    return np.ascontiguousarray(np.moveaxis(packed, 1, axis), "uint8")


def _unpack(packed: Tensor, base: int, count: int, axis: int, length: int) -> Tensor:
    rows = ops.mod(ops.cast(ops.moveaxis(packed, axis, 1), "int32"), 256)
    digits = ops.mod(ops.floor_divide(rows[:, :, None], (base ** np.arange(count)).astype("int32")), base)
    return ops.moveaxis(ops.reshape(digits, (len(rows), rows.shape[1] * count))[:, :length], 1, axis)


def _rounded(config: Config, weight: Tensor, axes: tuple[int, ...], largest: int) -> tuple[Tensor, Tensor]:
    default = quantizers.AbsMaxQuantizer(axes, (-8 if largest == 7 else -largest, largest))
    codes, scale = (config.weight_quantizer or default)(weight)
    if scale.shape != tuple(1 if axis in axes else size for axis, size in enumerate(weight.shape)):
        raise ValueError(f"expected a weight_quantizer with axis={axes}, got scales of shape {scale.shape}")
    return codes, scale


def _in_blocks(matrix: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Codes from -8 to 7, with a scale and a zero for each `size` rows of each column."""
    starts, block = np.arange(0, len(matrix), size), np.arange(len(matrix)) // size
    least, most = np.minimum(np.minimum.reduceat(matrix, starts), 0), np.maximum(np.maximum.reduceat(matrix, starts), 0)
    scale = (most - least + _EPSILON) / 15
    zero = np.clip(np.round(-least / scale) - 8, -8, 7)
    return np.clip(np.round(matrix / scale[block]) + zero[block], -8, 7), scale, zero.astype("int8")


def encode(weight: Tensor, layout: Layout, config: Config, threshold: float | None = None) -> Codes:
    if config.mode == "ternary":
        digits = ternary_signs(weight, threshold).numpy().astype(int) + 1
        size = ops.mean(ops.abs(weight)) if threshold is None else ops.ones((), weight.dtype)
        return Codes(as_tensor(_pack(digits, 3, 5, 1, padding=1)), size)
    if config.mode == "int8":
        whole, scale = _rounded(config, weight, layout.shared, 127)
        return Codes(whole, ops.reshape(ops.transpose(scale, layout.shared + layout.others), layout.scale_shape))
    (shape, axis), zero = layout.matrix, None
    if count := block_size(config):
        parts = _in_blocks(np.moveaxis(weight.numpy().reshape(shape), axis, 0), count)
        whole, scale, zero = (as_tensor(np.ascontiguousarray(np.moveaxis(part, 0, axis))) for part in parts)
    else:
        whole, scale = _rounded(config, ops.reshape(weight, shape), (axis,), 7)
        scale = ops.squeeze(scale, axis)
    packed = _pack(whole.numpy().astype(int) % 16, 16, 2, layout.packed_axis, padding=0)
    return Codes(as_tensor(packed.view("int8")), scale, zero)


def decode(codes: Codes, layout: Layout, config: Config) -> Tensor:
    """The floats that the codes stand for."""
    dtype = codes.scale.dtype
    if config.mode == "ternary":
        return ops.cast(_unpack(codes.packed, 3, 5, 1, layout.shape[1]) - 1, dtype) * codes.scale
    if config.mode == "int8":
        scale = ops.reshape(codes.scale, [1] * len(layout.shared) + [layout.shape[axis] for axis in layout.others])
        return ops.cast(codes.packed, dtype) / ops.transpose(scale, np.argsort(layout.shared + layout.others).tolist())
    shape, axis = layout.matrix
    digits = _unpack(codes.packed, 16, 2, layout.packed_axis, shape[layout.packed_axis])
    whole = ops.cast(ops.mod(digits + 8, 16) - 8, dtype)
    if (count := block_size(config)) is None:
        return ops.reshape(whole / ops.expand_dims(codes.scale, axis), layout.shape)
    scale, zero = (ops.take(each, np.arange(shape[axis]) // count, axis) for each in (codes.scale, codes.zero))
    return ops.reshape((whole - ops.cast(zero, dtype)) * scale, layout.shape)
