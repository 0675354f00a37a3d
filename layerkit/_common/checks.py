"""Checks of arguments. Each returns the value in its standard form."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np

from layerkit._common import advice
from layerkit._common.names import suggest


def is_integer(value: Any) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def integer(argument: str, value: Any, minimum: int = 1) -> int:
    if not is_integer(value) or value < minimum:
        raise ValueError(f"{argument} must be an integer of at least {minimum}, got {value!r}")
    return int(value)


def integers(argument: str, value: Any, count: int, minimum: int = 1) -> tuple[int, ...]:
    """One integer for each of `count` axes, given as that or as a single one for all."""
    values = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,) * count
    if len(values) != count or not all(is_integer(each) and each >= minimum for each in values):
        raise ValueError(f"{argument} must be an integer of at least {minimum}, or {count} of them, got {value!r}")
    return tuple(map(int, values))


def number(argument: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf) -> float:
    if not isinstance(value, Real) or not minimum <= float(value) <= maximum:
        raise ValueError(f"{argument} must be a number from {minimum} to {maximum}, got {value!r}")
    return float(value)


def fraction(argument: str, value: Any) -> float:
    """A number that may be 0 but not 1, such as a rate of dropout or of decay."""
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise ValueError(f"{argument} must be at least 0 and below 1, got {value!r}")
    return float(value)


def positive(argument: str, value: Any) -> Any:
    if not isinstance(value, Real) or not float(value) > 0:
        raise ValueError(f"{argument} must be a number above 0, got {value!r}")
    return value


def axis_index(axis: Any, rank: int) -> int:
    """An axis counted from the front."""
    if not (type(axis) is int or is_integer(axis)) or not -rank <= axis < rank:
        raise ValueError(f"axis must be an integer from {-rank} to {rank - 1} for {rank} axes, got {axis!r}")
    return int(axis) % rank


def axis_indices(axis: Any, rank: int) -> tuple[int, ...]:
    """One axis, several, or None for all, each counted from the front."""
    if axis is None:
        return tuple(range(rank))
    return tuple(axis_index(each, rank) for each in (axis if isinstance(axis, Iterable) else [axis]))


def constructor_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """The named parameters of a class, with those of the base classes that its `**kwargs` reach."""
    found: dict[str, inspect.Parameter] = {}
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            for parameter in parameters:
                if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                    found.setdefault(parameter.name, parameter)
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
                break
    return found


def refuse_arguments(owner: type | Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    """Raises if any keyword argument is left over once `owner` has taken those that it knows."""
    for name in arguments:
        known = constructor_parameters(owner) if isinstance(owner, type) else inspect.signature(owner).parameters
        hint = suggest(name, set(known) - {"self", "kwargs"})
        if name in advice.ARGUMENTS:
            hint = f"That name is from an old Keras: use {advice.ARGUMENTS[name]}."
        raise ValueError(f"{owner.__name__} has no argument {name!r}. {hint}")


def unsupported(**arguments: Any) -> None:
    """Raises if any of these arguments of Keras's, which we accept only as None or False, asks for something."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise ValueError(f"{name} is not supported: expected None or False, got {value!r}")


def indices(what: str, values: np.ndarray, count: int, ignored: int | None = None) -> None:
    """Raises unless each value is a whole number below `count`, or is the ignored one."""
    if ignored is not None:
        values = values[values != ignored]
    if values.size == 0 or (values.dtype.kind in "iub" and values.min() >= 0 and values.max() < count):
        return
    if values.dtype.kind not in "iubf":
        raise ValueError(f"each {what} must be an integer from 0 to {count - 1}, got {values.flat[0]!r}")
    wrong = values[~((values >= 0) & (values < count) & (values == np.floor(values)))]
    if wrong.size:
        raise ValueError(f"each {what} must be an integer from 0 to {count - 1}, got {wrong[0].item()}")
