"""A complex tensor, held as two real ones so that gradients need nothing new."""

from typing import Any

import numpy as np

from layerkit.autodiff.operators import TensorLike
from layerkit.autodiff.tensor import Tensor


class ComplexTensor(TensorLike):
    """What `polar`, `view_as_complex` and `eig` give. Ops that are not about complex numbers refuse it."""

    __slots__ = ("real", "imag")

    def __init__(self, real: Tensor, imag: Tensor) -> None:
        self.real, self.imag = real, imag

    @property
    def shape(self) -> tuple[int, ...]:
        return self.real.shape

    @property
    def dtype(self) -> str:
        return "complex128" if self.real.dtype == "float64" else "complex64"

    def numpy(self) -> np.ndarray:
        """A copy of the values."""
        values = np.empty(self.shape, self.dtype)
        values.real, values.imag = self.real.on_host(), self.imag.on_host()
        return values

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if dtype is not None and np.dtype(dtype).kind != "c":
            raise ValueError(f"Expected real numbers, got {self.dtype}. Take ops.real, ops.imag or ops.abs of it")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"ComplexTensor({np.array2string(self.numpy(), separator=', ')}, shape={self.shape}, dtype={self.dtype})"
