"""Turns an optimizer's rule into C, by running it on stand-ins that write down what is done to them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from layerkit.backend.dispatch import Unsupported
from layerkit.backend.matmul.update import UpdateRule

_FUNCTIONS = {
    "sqrt": "sqrt({})",
    "exp": "exp({})",
    "log": "log({})",
    "abs": "fabs({})",
    "sign": "sign({})",
    "square": "{0} * {0}",
    "power": "pow({}, {})",
    "maximum": "maximum({}, {})",
    "minimum": "minimum({}, {})",
    "clip": "minimum(maximum({}, {}), {})",
    "where": "{} ? {} : {}",
}


def _operator(template: str) -> Callable[..., Any]:
    return lambda self, *others: self.tracer.emit(template, self, *others)


class _Value:
    """A C variable. As in NumPy, arithmetic among scalars is in double, and becomes `T` when it meets an element."""

    __array_ufunc__ = None  # a NumPy scalar on the left defers to the methods here

    def __init__(self, tracer: "_Tracer", name: str, c_type: str) -> None:
        self.tracer, self.name, self.c_type = tracer, name, c_type

    __add__, __radd__ = _operator("{} + {}"), _operator("{1} + {0}")
    __sub__, __rsub__ = _operator("{} - {}"), _operator("{1} - {0}")
    __mul__, __rmul__ = _operator("{} * {}"), _operator("{1} * {0}")
    __truediv__, __rtruediv__ = _operator("{} / {}"), _operator("{1} / {0}")
    __pow__, __rpow__ = _operator("pow({}, {})"), _operator("pow({1}, {0})")
    __neg__, __abs__ = _operator("-{}"), _operator("fabs({})")
    __lt__, __le__, __eq__ = _operator("{} < {}"), _operator("{} <= {}"), _operator("{} == {}")
    __gt__, __ge__, __ne__ = _operator("{} > {}"), _operator("{} >= {}"), _operator("{} != {}")

    def __bool__(self) -> NoReturn:
        raise TypeError("it branches on a value")


class _Tracer:
    """What the rule gets as `xp`."""

    def __init__(self) -> None:
        self.statements: list[str] = []

    def __getattr__(self, name: str) -> Callable[..., _Value]:
        if name not in _FUNCTIONS:
            raise AttributeError(f"it uses xp.{name}")
        return lambda *operands: self.emit(_FUNCTIONS[name], *operands)

    def emit(self, template: str, *operands: Any) -> _Value:
        c_type = "T" if any(isinstance(each, _Value) and each.c_type == "T" for each in operands) else "double"
        result = _Value(self, f"v{len(self.statements)}", c_type)
        expression = template.format(*(f"({c_type}){_spell(each)}" for each in operands))
        self.statements.append(f"[[maybe_unused]] const {c_type} {result.name} = {expression};")
        return result


def _spell(operand: Any) -> str:
    if isinstance(operand, _Value):
        return operand.name
    if not math.isfinite(operand):
        raise TypeError(f"it has the constant {operand}")
    return f"({float(operand)!r})"


def translate(rule: UpdateRule, elements: Sequence[str], scalars: Sequence[str]) -> tuple[list[str], list[str]]:
    """C statements that apply the rule to these variables, and an expression for each of its results."""
    tracer = _Tracer()
    arguments = [_Value(tracer, name, "T") for name in elements] + [_Value(tracer, name, "double") for name in scalars]
    try:
        return tracer.statements, [_spell(result) for result in rule(tracer, *arguments)]
    except (TypeError, AttributeError) as error:
        raise Unsupported(f"cannot fuse this optimizer's rule: {error}") from None
