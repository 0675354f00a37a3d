"""The base class of metrics."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit._common import nest, transaction
from layerkit._common.advice import Advising
from layerkit._common.config import is_built_in
from layerkit._common.names import unique_name
from layerkit._common.settings import variable_dtype
from layerkit._common.tunable import Tunable
from layerkit.autodiff.variable import Variable
from layerkit.metrics.own_state import OwnState


class Metric(Tunable, Advising):
    """A figure accumulated over batches. A subclass defines `update_state` and `result`.

    Calling it does one and then the other. Unless the subclass has its own, `reset_state` gives its variables their
    first values, resets the metrics that it holds, and undoes what `update_state` did to its other attributes.

    Args:
        dtype: The type of the result. The default is `floatx()`.
        name: Its name in the logs.

    Examples:
        >>> from layerkit import metrics
        >>> class Seen(metrics.Metric):
        ...     def __init__(self):
        ...         super().__init__(name="seen")
        ...         self.count = self.add_weight()
        ...     def update_state(self, y_true, y_pred, sample_weight=None):
        ...         self.count.assign_add(len(y_true))
        ...     def result(self):
        ...         return self.count
        >>> float(Seen()([0, 1, 1], [0, 0, 1]))
        3.0
    """

    _direction: str | None = None  # "up" if more is better and "down" if less is, for the callbacks that monitor it
    _takes_probabilities = False  # whether `compile` must turn logits into probabilities for it
    _takes_classes_last = False  # whether `compile` must move the loss's axis of classes to the end for it
    _is_in_old_reset = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not is_built_in(cls) and callable(update := vars(cls).get("update_state")):
            cls.update_state = _watched(update)  # type: ignore[method-assign]

    def __init__(self, dtype: Any = None, name: str | None = None) -> None:
        self.name, self.dtype = name or unique_name(type(self).__name__), variable_dtype(dtype)
        self._variables: list[Variable] = []
        self._first_values: list[np.ndarray] = []
        self._own_state = OwnState()

    def add_variable(
        self, shape: Any, initializer: Any, dtype: Any = None, aggregation: str = "sum", name: str | None = None
    ) -> Variable:
        """A new piece of state."""
        variable = Variable(initializer, shape, dtype or self.dtype, False, aggregation=aggregation, name=name)
        self._variables.append(variable)
        self._first_values.append(variable.numpy())
        return variable

    def add_weight(
        self, shape: Any = (), initializer: Any = None, dtype: Any = None, name: str | None = None
    ) -> Variable:
        """`add_variable`, by default of one zero."""
        return self.add_variable(shape, "zeros" if initializer is None else initializer, dtype, name=name)

    def _held(self, kind: type) -> list[Any]:
        return [each for each in nest.flatten(list(vars(self).values())) if isinstance(each, kind)]

    @property
    def variables(self) -> list[Variable]:
        """The state, with that of any metric that this one holds."""
        inner = [variable for metric in self._held(Metric) for variable in metric.variables]
        return list(dict.fromkeys([*self._variables, *self._held(Variable), *inner]))

    def reset_state(self) -> None:
        """Forgets all batches."""
        if type(self).reset_states is not Metric.reset_states and not self._is_in_old_reset:
            self._is_in_old_reset = True  # either name may call the other
            try:
                return self.reset_states()
            finally:
                self._is_in_old_reset = False
        self._own_state.restore(self)
        for variable, value in zip(self._variables, self._first_values, strict=True):
            variable.adopt(variable._own(value, value.dtype))
        for metric in self._held(Metric):
            metric.reset_state()

    def reset_states(self) -> None:
        """`reset_state`, under its name in Keras 2. A subclass may define either."""
        self.reset_state()

    def update_state(self, *args: Any, **kwargs: Any) -> Any:
        """Takes in a batch: for most metrics, `(y_true, y_pred, sample_weight=None)`."""
        raise NotImplementedError(f"{type(self).__name__} must define update_state")

    def result(self) -> Any:
        """The figure for all batches since the last reset."""
        raise NotImplementedError(f"{type(self).__name__} must define result")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.update_state(*args, **kwargs)
        return self.result()

    def stateless_update_state(self, metric_variables: Sequence[Any], *args: Any, **kwargs: Any) -> list[Any]:
        """The values that `variables` would have after `update_state`, if they had these. Nothing changes."""
        with transaction.supposing(self.variables, metric_variables):
            self.update_state(*args, **kwargs)
            return [variable.value for variable in self.variables]

    def stateless_result(self, metric_variables: Sequence[Any]) -> Any:
        """The result, if `variables` had these values."""
        with transaction.supposing(self.variables, metric_variables):
            return nest.map_leaves(lambda each: each.value if isinstance(each, Variable) else each, self.result())

    def stateless_reset_state(self) -> list[Any]:
        """The values that `variables` would have after `reset_state`."""
        with transaction.Transaction(rehearsal=True):
            self.reset_state()
            return [variable.value for variable in self.variables]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}>"


def _watched(update: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(update)
    def update_state(self: Metric, *args: Any, **kwargs: Any) -> Any:
        if (type(self).reset_state, type(self).reset_states) != (Metric.reset_state, Metric.reset_states):
            return update(self, *args, **kwargs)
        before, count = self._own_state.look_at(self), len(self.variables)
        result = update(self, *args, **kwargs)
        self._own_state.note_changes(self, before, has_built=len(self.variables) > count)
        return result

    return update_state
