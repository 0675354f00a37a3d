"""Making complex tensors from real ones, and taking them apart. All other arithmetic is done on the parts."""

from typing import Any

import numpy as np

from layerkit.autodiff.complex import ComplexTensor
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.arrays.elementary import arctan2, cos, sin
from layerkit.ops.basic.core import as_tensor, floating, promote_floating, zeros_like
from layerkit.ops.basic.shapes import stack

__all__ = ["real", "imag", "conj", "conjugate", "angle", "isreal", "view_as_complex", "view_as_real"]


def _as_complex(x: Any) -> ComplexTensor | None:
    if isinstance(x, ComplexTensor):
        return x
    if isinstance(x, Tensor) or not np.iscomplexobj(x):
        return None
    dtype = None if hasattr(x, "dtype") else "float32"
    return ComplexTensor(as_tensor(np.array(np.real(x)), dtype), as_tensor(np.array(np.imag(x)), dtype))


@operation
def real(x: Any) -> Tensor:
    """As NumPy's `real`."""
    return as_tensor(x) if (z := _as_complex(x)) is None else z.real


@operation
def imag(x: Any) -> Tensor:
    """As NumPy's `imag`."""
    return zeros_like(x) if (z := _as_complex(x)) is None else z.imag


@operation
def conjugate(x: Any) -> Tensor | ComplexTensor:
    """As NumPy's `conjugate`."""
    return as_tensor(x) if (z := _as_complex(x)) is None else ComplexTensor(z.real, -z.imag)


@operation
def angle(x: Any) -> Tensor:
    """As NumPy's `angle`."""
    return arctan2(imag(x), real(x))


@operation
def isreal(x: Any) -> Tensor:
    """As NumPy's `isreal`."""
    return imag(x) == 0


@operation
def view_as_complex(x: Any) -> ComplexTensor:
    """Pairs of real numbers as complex ones.

    Args:
        x: `(..., 2)`: the real and the imaginary part of each.

    Examples:
        >>> ops.view_as_complex([[1, 2], [3, 4]]).tolist()
        [(1+2j), (3+4j)]
    """
    x = floating(x)
    if x.shape[-1:] != (2,):
        raise ValueError(f"view_as_complex expects a last axis of size 2, got shape {x.shape}")
    return ComplexTensor(x[..., 0], x[..., 1])


@operation
def view_as_real(x: Any) -> Tensor:
    """The real and the imaginary part of each number, along a new last axis.

    Args:
        x: A complex tensor or array.

    Examples:
        >>> ops.view_as_real(np.array([1 + 2j])).tolist()
        [[1.0, 2.0]]
    """
    return stack([real(x), imag(x)], -1)


@operation
def polar(abs_: Any, angle: Any) -> ComplexTensor:
    """The complex numbers of these sizes and angles.

    Args:
        abs_: The distances from 0.
        angle: The angles in radians.

    Examples:
        >>> ops.view_as_real(ops.polar(2.0, 0.0)).tolist()
        [2.0, 0.0]
    """
    size, turn = promote_floating(abs_, angle)
    return ComplexTensor(size * cos(turn), size * sin(turn))


conj = conjugate
