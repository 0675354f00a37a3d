"""Indices that were computed on a GPU, which wraps them around where the CPU raises.

Reading them would wait for the GPU. So a kernel checks them there, and its verdict comes with this thread's next read.
"""

import functools
from typing import Any

from layerkit._common.context import context
from layerkit.backend.devices import Array, namespace


class Flag:
    """Five words on the GPU: whether an index was out of range, that index, its axis and size, and a passenger."""

    def __init__(self, cupy: Any) -> None:
        self.words = cupy.zeros(5, "int64")

    def read(self) -> bool:
        """Raises if an index was wrong, and otherwise gives the passenger."""
        context.index_flag = None
        is_wrong, index, axis, size, passenger = self.words.get().tolist()
        if is_wrong:
            raise IndexError(
                f"index {index} is out of bounds for axis {axis} with size {size}. It was computed and used on the"
                " GPU, since the last read from there. With LAYERKIT_DEVICE=cpu the op itself raises"
            )
        return bool(passenger)


@functools.cache
def _checker(cupy: Any) -> Any:
    source = """
        const long long given = index;
        if (given < -size || given >= size) { words[0] = 1; words[1] = given; words[2] = axis; words[3] = size; }
    """
    return cupy.ElementwiseKernel("I index, int64 axis, int64 size", "raw int64 words", source, "check_range")


def check_later(indices: Array, axis: int, size: int) -> None:
    cupy = namespace(indices)
    if context.index_flag is not None and context.index_flag.words.device != indices.device:
        context.index_flag.read()
    context.index_flag = context.index_flag or Flag(cupy)
    _checker(cupy)(indices, axis, size, context.index_flag.words)


def read_flag(truth: Array) -> bool:
    """A truth value from the GPU, in one read with the verdict on indices."""
    if (flag := context.index_flag) is None:
        return bool(truth)
    if flag.words.device != truth.device:
        flag.read()
        return bool(truth)
    flag.words[4] = truth
    return flag.read()
