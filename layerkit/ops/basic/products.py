"""Convolution over a spec, and the matrix product, which is a convolution with no window."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from layerkit._common.context import context
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import is_recording, record, record_joint
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import geometry
from layerkit.backend.dispatch import run
from layerkit.backend.geometry import ConvSpec
from layerkit.ops.basic.elementwise import where
from layerkit.ops.basic.integers import check_total, promote_factors
from layerkit.ops.basic.shapes import reshape, squeeze, swapaxes, unbroadcast

__all__ = ["matmul"]

# Three kernels over one spec, each of which is the gradient of the other two.


def convolve(spec: ConvSpec, x: Tensor, kernel: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    spec = spec if context.half is None else geometry.in_half(spec, context.half)
    y = run(spec.family, spec, x.storage, kernel.storage, bias=None if bias is None else bias.storage, relu=relu)
    if not is_recording():
        return Tensor(y)
    rectified = Tensor(y) if relu else None

    def rule(upstream: list[Tensor], wanted: list[bool]) -> Sequence[Tensor | None]:
        dy, dbias = epilogue_gradient(upstream[0], rectified, wanted[2])
        dkernel = kernel_gradient(spec, x, dy) if wanted[1] else None
        return input_gradient(spec, dy, kernel) if wanted[0] else None, dkernel, dbias

    return record_joint([y], (x, kernel, bias), rule)[0]


def input_gradient(spec: ConvSpec, dy: Tensor, kernel: Tensor) -> Tensor:
    spec = spec if context.half is None else geometry.in_half(spec, context.half)
    dx = run(spec.family + "_input_gradient", spec, dy.storage, kernel.storage)
    return record(dx, (dy, lambda g: convolve(spec, g, kernel)), (kernel, lambda g: kernel_gradient(spec, g, dy)))


def kernel_gradient(spec: ConvSpec, x: Tensor, dy: Tensor) -> Tensor:
    dkernel = run(spec.family + "_kernel_gradient", spec, x.storage, dy.storage)
    return record(dkernel, (x, lambda g: input_gradient(spec, dy, g)), (dy, lambda g: convolve(spec, x, g)))


def bias_activation(x: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """Adds a bias along the last axis and applies ReLU, either of which may be left out."""
    if bias is None and not relu:
        return x
    y = run("bias_activation", relu, x.storage, None if bias is None else bias.storage)
    rectified = Tensor(y) if relu else None
    return record_joint([y], (x, bias), lambda g, wanted: epilogue_gradient(g[0], rectified, wanted[1]))[0]


def epilogue_gradient(dy: Tensor, rectified: Tensor | None, for_bias: bool) -> tuple[Tensor, Tensor | None]:
    """Takes a gradient back through a ReLU, whose output was `rectified`, and sums it for the bias."""
    if rectified is None and not for_bias:
        return dy, None
    if is_recording():
        dy = dy if rectified is None else where(rectified > 0, dy, 0)
        return dy, unbroadcast(dy, dy.shape[-1:]) if for_bias else None
    dx, dbias = run("bias_activation_gradient", for_bias, dy.storage, None if rectified is None else rectified.storage)
    return Tensor(dx), Tensor(dbias) if for_bias else None


def dense(x: Tensor, kernel: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    spec, leading = geometry.dense_spec(*kernel.shape), x.shape[:-1]
    if len(leading) == 1:
        return convolve(spec, x, kernel, bias, relu)
    y = convolve(spec, reshape(x, (math.prod(leading), spec.in_channels)), kernel, bias, relu)
    return reshape(y, (*leading, spec.out_channels))


@operation
def matmul(x1: Any, x2: Any) -> Tensor:
    """The matrix product, as NumPy's `matmul`."""
    a, b = promote_factors(x1, x2)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ValueError(f"matmul expects shapes (..., n, k) and (..., k, m), got {a.shape} and {b.shape}")
    if b.ndim == 1:
        return squeeze(matmul(a, b[:, None]), -1)
    if b.ndim == 2 and b.size and b.dtype in ("float32", "float64"):
        return dense(a, b)
    if a.ndim == 1:
        return squeeze(matmul(a[None], b), -2)
    check_total("matmul", operator.matmul, a, b)
    return _batched_product(a, b, context.half)


def _batched_product(a: Tensor, b: Tensor, half: str | None) -> Tensor:
    a_shape, b_shape = a.shape, b.shape
    return record(
        run("batched_product", half, a.storage, b.storage),
        (a, lambda g: unbroadcast(_batched_product(g, swapaxes(b, -1, -2), half), a_shape)),
        (b, lambda g: unbroadcast(_batched_product(swapaxes(a, -1, -2), g, half), b_shape)),
    )
