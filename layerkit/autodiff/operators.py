"""Python's operators, shared by real and symbolic tensors. Each hands over to an op."""

from collections.abc import Callable, Iterator
from typing import Any

# Every op by name. `layerkit.ops` fills it.
OPS: dict[str, Callable[..., Any]] = {}


def _operator(op: str) -> Callable[..., Any]:
    return lambda *operands: OPS[op](*operands)


def _reflected(op: str) -> Callable[..., Any]:
    return lambda self, other: OPS[op](other, self)


class TensorLike:
    """What `Tensor` and `KerasTensor` have in common."""

    __slots__ = ()
    __array_priority__ = 1000  # makes `array * tensor` come to __rmul__, which keeps the gradient
    shape: Any

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("mod"), _reflected("mod")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __and__, __rand__ = _operator("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _operator("logical_or"), _reflected("logical_or")
    __xor__, __rxor__ = _operator("logical_xor"), _reflected("logical_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __abs__, __invert__ = _operator("negative"), _operator("absolute"), _operator("logical_not")
    __getitem__ = _operator("get_item")
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None else OPS["equal"](self, other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None else OPS["not_equal"](self, other)

    def __pos__(self) -> Any:
        return self

    def __round__(self, ndigits: int | None = None) -> Any:
        return OPS["round"](self, ndigits or 0)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Any:
        return OPS["transpose"](self)

    def astype(self, dtype: Any) -> Any:
        return OPS["cast"](self, dtype)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"A tensor of shape {self.shape} has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))
