"""The base class of metrics."""

from typing import Any

from layerkit import ops
from layerkit._common import nest
from layerkit._common.config import Configurable
from layerkit._common.names import unique_name
from layerkit._common.settings import compute_dtype
from layerkit.autodiff.variable import Variable


class Metric(Configurable):
    """A figure accumulated over batches. A subclass defines `update_state` and `result`, on `add_variable`'s state."""

    _direction: str | None = None  # "up" if more is better and "down" if less is, for the callbacks that monitor it

    def __init__(self, dtype: Any = None, name: str | None = None) -> None:
        self.name, self.dtype = name or unique_name(type(self).__name__), compute_dtype(dtype)
        self._variables: list[Variable] = []

    def add_variable(
        self, shape: Any, initializer: Any, dtype: Any = None, aggregation: str = "sum", name: str | None = None
    ) -> Variable:
        variable = Variable(initializer, shape, dtype or self.dtype, False, aggregation=aggregation, name=name)
        self._variables.append(variable)
        return variable

    def add_weight(
        self, shape: Any = (), initializer: Any = None, dtype: Any = None, name: str | None = None
    ) -> Variable:
        return self.add_variable(shape, "zeros" if initializer is None else initializer, dtype, name=name)

    @property
    def variables(self) -> list[Variable]:
        """The state, with that of any metric that this one holds."""
        held = [each for each in nest.flatten(list(vars(self).values())) if isinstance(each, Metric)]
        return self._variables + [variable for metric in held for variable in metric.variables]

    def reset_state(self) -> None:
        for variable in self.variables:
            variable.assign(ops.zeros(variable.shape, variable.dtype))

    def update_state(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define update_state")

    def result(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define result")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.update_state(*args, **kwargs)
        return self.result()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}>"
