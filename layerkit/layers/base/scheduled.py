"""Settings that a schedule may change while a layer trains, by assigning to a variable that holds them."""

from typing import Any

from layerkit._common.context import context
from layerkit._common.tunable import Check, checked, is_variable
from layerkit.backend.native.recorder import Unrecordable
from layerkit.layers.base.calling import blaming
from layerkit.layers.base.layer import Layer


class Setting(property):
    """An attribute that is a number or a variable, and is checked when it is set."""

    def __init__(self, check: Check) -> None:
        super().__init__(self._read, self._write)
        self.check = check

    def __set_name__(self, owner: type[Layer], name: str) -> None:
        self.name = name
        owner._untracked = owner._untracked | {name}  # such a variable is no weight

    def _read(self, layer: Layer) -> Any:
        if self.name not in vars(layer):
            raise AttributeError(f"{type(layer).__name__} has no {self.name} yet")
        return vars(layer)[self.name]

    def _write(self, layer: Layer, value: Any) -> None:
        with blaming(layer):
            vars(layer)[self.name] = checked(self.check, self.name, value)


class Scheduled(Layer):
    """A layer with a `Setting`. Its config holds the value that the setting has at the time."""

    def _now(self, name: str) -> float:
        value = getattr(self, name)
        if not is_variable(value):
            return value
        if context.routine_listener is not None:
            raise Unrecordable  # a plan would go on with this value
        return checked(getattr(type(self), name).check, name, value.numpy())

    def _schedules(self) -> list[Any]:
        """The variables that hold its settings."""
        values = (value for name, value in vars(self).items() if isinstance(getattr(type(self), name, None), Setting))
        return list(filter(is_variable, values))

    def _serialize_argument(self, name: str, value: Any) -> Any:
        is_setting = isinstance(getattr(type(self), name, None), Setting)
        return self._now(name) if is_setting else super()._serialize_argument(name, value)
