"""Choosing among cuDNN's algorithms for one pass of one convolution, and running the choice."""

import contextlib
import ctypes
import functools
import os
from typing import Any, NamedTuple

import cupy

from layerkit.backend import dispatch
from layerkit.backend.cudnn import binding
from layerkit.backend.cudnn.binding import AlgoPerf, call
from layerkit.backend.cudnn.descriptors import (
    CACHE_SIZE,
    DATA_TYPES,
    ONE,
    ZERO,
    Resource,
    channels_first,
    handle,
    integers,
    split_padding,
    tensor,
)
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import Unsupported
from layerkit.backend.geometry import ConvSpec

MAX_WORKSPACE_BYTES = 512 << 20
_ALGORITHM_COUNTS = {
    "Forward": binding.CUDNN_CONVOLUTION_FWD_ALGO_COUNT,
    "BackwardData": binding.CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT,
    "BackwardFilter": binding.CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT,
}


class _Algorithm(NamedTuple):
    number: int
    convolution: Resource  # the descriptor holds the kind of arithmetic
    workspace_bytes: int


def _filters(spec: ConvSpec) -> Resource:
    *window, channels, filters = spec.kernel_shape
    sizes, descriptor = integers(channels_first((filters, *window, channels))), Resource("FilterDescriptor")
    layout = DATA_TYPES[spec.factor_type], binding.CUDNN_TENSOR_NHWC
    call("cudnnSetFilterNdDescriptor", descriptor, *layout, len(sizes), sizes)
    return descriptor


@functools.lru_cache(CACHE_SIZE)
def _convolution(spec: ConvSpec, math_type: int) -> Resource:
    axes, descriptor = split_padding(spec).axes, Resource("ConvolutionDescriptor")
    geometry = [integers(getattr(axis, field) for axis in axes) for field in ("before", "stride", "dilation")]
    mode = binding.CUDNN_CROSS_CORRELATION, binding.CUDNN_DATA_FLOAT  # the sums are float32, for halves too
    call("cudnnSetConvolutionNdDescriptor", descriptor, len(axes), *geometry, *mode)
    call("cudnnSetConvolutionGroupCount", descriptor, spec.groups)
    call("cudnnSetConvolutionMathType", descriptor, math_type)
    return descriptor


class _Plan:
    """One pass at one batch size. Each of the three takes two arrays and writes a third."""

    def __init__(self, direction: str, spec: ConvSpec, batch: int, tf32: bool, is_timed: bool, gpu: int) -> None:
        self._direction, self._spec, self._may_round, self._is_timed = direction, spec, tf32 or spec.half, is_timed
        for_floats = binding.CUDNN_DEFAULT_MATH if tf32 else binding.CUDNN_FMA_MATH
        self._convolution = _convolution(spec, binding.CUDNN_TENSOR_OP_MATH if spec.half else for_floats)
        x = tensor((batch, *(axis.size for axis in split_padding(spec).axes), spec.in_channels), spec.factor_type)
        filters, y = _filters(spec), tensor((batch, *spec.output_shape), spec.factor_type)
        expected = channels_first((batch, *spec.output_shape))
        sizes = integers([0] * len(expected))
        call("cudnnGetConvolutionNdForwardOutputDim", self._convolution, x, filters, len(sizes), sizes)
        if tuple(sizes) != expected:
            raise Unsupported(f"would give an output of {tuple(sizes)}, not {expected}")
        operands = {"Forward": (x, filters, y), "BackwardData": (filters, y, x), "BackwardFilter": (x, y, filters)}
        self._first, self._second, self._result = operands[direction]
        described = self._first, self._second, self._convolution, self._result
        self._algorithms = self._rank(f"cudnnGetConvolution{direction}Algorithm_v7", described)

    def _rank(self, function: str, operands: tuple[Any, ...], *workspace: int) -> list[_Algorithm]:
        """Those of the algorithms that `function` proposes which keep our promises, best first."""
        # An algorithm may be listed twice, with and without tensor cores.
        proposals, count = (AlgoPerf * (2 * _ALGORITHM_COUNTS[self._direction]))(), ctypes.c_int()
        call(function, handle(), *operands, len(proposals), ctypes.byref(count), proposals, *workspace)
        algorithms = []
        for proposal in proposals[: count.value]:
            if proposal.status == binding.CUDNN_STATUS_SUCCESS and proposal.determinism == binding.CUDNN_DETERMINISTIC:
                convolution = _convolution(self._spec, proposal.mathType) if self._may_round else self._convolution
                with contextlib.suppress(Unsupported):
                    algorithms.append(self._with_workspace(proposal.algo, convolution))
        return [algorithm for algorithm in algorithms if algorithm.workspace_bytes <= MAX_WORKSPACE_BYTES]

    def _with_workspace(self, number: int, convolution: Resource) -> _Algorithm:
        size, operands = ctypes.c_size_t(), (self._first, self._second, convolution, self._result)
        call(f"cudnnGetConvolution{self._direction}WorkspaceSize", handle(), *operands, number, ctypes.byref(size))
        return _Algorithm(number, convolution, size.value)

    def run(self, first: Array, second: Array, result: Array) -> None:
        inputs, output = (self._first, first.data.ptr, self._second, second.data.ptr), (self._result, result.data.ptr)
        if self._is_timed and self._algorithms:
            size = max(algorithm.workspace_bytes for algorithm in self._algorithms)
            workspace, find = cupy.cuda.alloc(size), f"cudnnFindConvolution{self._direction}AlgorithmEx"
            timed = self._rank(find, (*inputs, self._convolution, *output), workspace.ptr, size)
            self._algorithms, self._is_timed = timed or self._algorithms, False
        refusal = f"has no deterministic algorithm for this case within {MAX_WORKSPACE_BYTES >> 20} MiB of workspace"
        for index, (number, convolution, size) in enumerate(algorithms := self._algorithms):
            workspace = cupy.cuda.alloc(size)
            try:
                how = convolution, number, workspace.ptr, size
                return call(f"cudnnConvolution{self._direction}", handle(), ONE, *inputs, *how, ZERO, *output)
            except Unsupported as error:
                self._algorithms, refusal = algorithms[index + 1 :], str(error)
        raise Unsupported(refusal)


_plan = functools.lru_cache(CACHE_SIZE)(_Plan)


def allows_tf32() -> bool:
    if (setting := os.environ.get("LAYERKIT_TF32") or "0") not in ("0", "1"):
        raise ValueError(f"LAYERKIT_TF32 must be 0 or 1, got {setting!r}")
    return setting == "1"


def run(direction: str, spec: ConvSpec, batch: int, first: Array, second: Array, result: Array) -> None:
    """Runs a pass on packed arrays, which come in cuDNN's order of arguments."""
    _plan(direction, spec, batch, allows_tf32(), dispatch.is_autotuning(), result.device.id).run(first, second, result)
