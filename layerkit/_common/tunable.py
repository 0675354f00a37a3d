"""Settings that a program may change while it trains: a change is checked, and then takes effect or is refused."""

import functools
import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from layerkit._common import checks
from layerkit._common.config import Configurable
from layerkit._common.names import check_choice

Check = Callable[[str, Any], Any]


def checking(**table: Check) -> Mapping[str, Check]:
    return MappingProxyType(table)


def between(minimum: float, maximum: float = math.inf) -> Check:
    return functools.partial(checks.number, minimum=minimum, maximum=maximum)


def above_zero(argument: str, value: Any) -> float:
    return float(checks.positive(argument, value))


def one_of(*choices: str) -> Check:
    return functools.partial(check_choice, choices=choices)


def optional(check: Check) -> Check:
    return lambda argument, value: None if value is None else check(argument, value)


def is_variable(value: Any) -> bool:
    return hasattr(value, "assign")


def checked(check: Check, argument: str, value: Any) -> Any:
    """The value in its standard form. A variable stays itself, so that what is assigned to it later is followed."""
    if not hasattr(value, "shape"):
        return check(argument, value)
    if math.prod(value.shape) != 1:
        raise ValueError(f"{argument} must be one number, got an array of shape {tuple(value.shape)}")
    number = check(argument, np.asarray(value).item())
    return value if is_variable(value) else number


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (np.array_equal(one, other) if isinstance(other, np.ndarray) else one == other)


class Tunable(Configurable):
    """Checks each attribute in `_checks` whenever it is set, and refuses a change to one in `_fixed`.

    A class adds its tables to those of its bases. Each checked attribute may hold a variable.
    """

    _checks: ClassVar[Mapping[str, Check]] = checking()
    _fixed: ClassVar[tuple[str, ...]] = ()
    _followed: frozenset[str] = frozenset()  # the attributes that hold variables

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        tables = [vars(base) for base in reversed(cls.__mro__)]
        cls._checks = {name: check for table in tables for name, check in table.get("_checks", {}).items()}
        cls._fixed = tuple({name for table in tables for name in table.get("_fixed", ())})

    def __setattr__(self, name: str, value: Any) -> None:
        if check := self._checks.get(name):
            value = checked(check, name, value)
        if name in self._fixed and self._is_settled() and not _is_same(old := vars(self).get(name, value), value):
            raise ValueError(
                f"The state of this {type(self).__name__} was made for {name}={old!r:.100}, so that cannot become"
                f" {value!r:.100}. Make a new one"
            )
        if check:
            self._followed = self._followed | {name} if is_variable(value) else self._followed - {name}
        super().__setattr__(name, value)

    def _is_settled(self) -> bool:
        """Whether there is state that depends on the `_fixed` attributes."""
        return True

    def _check_variables(self) -> None:
        """Checks the values that the variables among the settings have now."""
        for name in self._followed:
            checked(self._checks[name], name, getattr(self, name))

    def _serialize_argument(self, name: str, value: Any) -> Any:
        return super()._serialize_argument(name, np.asarray(value).item() if name in self._followed else value)
