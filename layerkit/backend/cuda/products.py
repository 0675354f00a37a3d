"""Matrix products of halves, which cuBLAS adds up and returns in float32."""

import math

import cupy
import numpy as np
from cupy.cuda import cublas, runtime

from layerkit.backend.cuda.launch import contiguous
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import Unsupported, register_kernel
from layerkit.backend.geometry import ConvSpec

_TYPES = {"float16": runtime.CUDA_R_16F, "bfloat16": runtime.CUDA_R_16BF}
_ONE, _ZERO = np.ones(1, "float32"), np.zeros(1, "float32")
_ARCH_MISMATCH, _NOT_SUPPORTED = 8, 15  # values of cublasStatus_t


def _factor(x: Array, half: str) -> tuple[Array, bool]:
    """The matrices in C order, and whether that is the order of their transposes."""
    is_transposed = not x.flags.c_contiguous and x.swapaxes(-1, -2).flags.c_contiguous
    return contiguous(x.swapaxes(-1, -2) if is_transposed else x, half), is_transposed


@register_kernel("batched_product", "cuda", lambda half, dtype: bool(half) and dtype == "float32")
def batched_product(half: str, a: Array, b: Array) -> Array:
    batch, (rows, depth), columns = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2:], b.shape[-1]
    if not (a.size and b.size):
        return cupy.zeros((*batch, rows, columns), "float32")
    if max(rows, depth, columns, math.prod(batch)) >= 2**31:
        raise Unsupported("takes sizes below 2**31")
    # cuBLAS reads by columns, so it finds the transpose of the result from those of b and a.
    factors = [_factor(cupy.broadcast_to(x, (*batch, *x.shape[-2:])), half) for x in (b, a)]
    result, handle = cupy.empty((*batch, rows, columns), "float32"), cupy.cuda.get_cublas_handle()
    operands = [n for x, _ in factors for n in (x.data.ptr, _TYPES[half], x.shape[-1], x.shape[-1] * x.shape[-2])]
    try:
        cublas.gemmStridedBatchedEx(
            *(handle, int(factors[0][1]), int(factors[1][1]), columns, rows, depth, _ONE.ctypes.data, *operands),
            *(_ZERO.ctypes.data, result.data.ptr, runtime.CUDA_R_32F, columns, rows * columns, math.prod(batch)),
            *(cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT),
        )
    except cublas.CUBLASError as error:
        if error.status not in (_ARCH_MISMATCH, _NOT_SUPPORTED):
            raise
        raise Unsupported(f"cuBLAS has no product in {half} on this GPU") from None
    return result


def _supports(spec: ConvSpec, dtype: str) -> bool | str:
    return (bool(spec.half) and not spec.axes and dtype == "float32") or "takes only matrix products in half precision"


@register_kernel("conv", "cuda", _supports)
def conv(spec: ConvSpec, x: Array, kernel: Array) -> Array:
    return batched_product(spec.factor_type, x, kernel)


@register_kernel("conv_input_gradient", "cuda", _supports)
def conv_input_gradient(spec: ConvSpec, dy: Array, kernel: Array) -> Array:
    return batched_product(spec.factor_type, dy, kernel.T)


@register_kernel("conv_kernel_gradient", "cuda", _supports)
def conv_kernel_gradient(spec: ConvSpec, x: Array, dy: Array) -> Array:
    return batched_product(spec.factor_type, x.T, dy)
