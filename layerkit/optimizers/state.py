"""The variables that an optimizer keeps, and the order in which files hold them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from layerkit import initializers
from layerkit._common import transaction
from layerkit._common.config import Configurable
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import HostVariable, Variable


def _like(reference: Variable, name: str, initializer: Any) -> Variable:
    name = f"{reference.path.replace('/', '_')}_{name}"
    return Variable(initializer, reference.shape, reference.dtype, trainable=False, name=name)


class OptimizerState(Configurable):
    """The half of an optimizer that holds variables."""

    # The names of the slots that the rule takes. A file has one group after another, each weight by weight.
    _slot_groups: tuple[tuple[str, ...], ...] = ()
    _slot_initializer: Any = "zeros"
    _learning_rate: Any
    use_ema: bool
    gradient_accumulation_steps: int | None

    def __init__(self) -> None:
        self._iterations = HostVariable(0, "int64", "iteration")  # counts the steps that only accumulate, too
        self._indices: dict[Variable, int] = {}
        self._slots: dict[Variable, list[Variable]] = {}
        self._averages: dict[Variable, Variable] = {}
        self._accumulators: dict[Variable, Variable] = {}
        self._added: list[Variable] = []
        self.built = False

    def build(self, variables: Iterable[Variable]) -> None:
        """Makes the state for these variables. One that is first seen later gets its state then."""
        for variable in variables:
            if variable in self._indices:
                continue
            if variable.constraint is not None:
                variable.constraint(Tensor(variable.data))  # one that cannot work fails here, and not inside a step
            if self.use_ema:
                self._averages[variable] = _like(variable, "average", Tensor(variable.data))
            if self.gradient_accumulation_steps:
                self._accumulators[variable] = _like(variable, "gradient_accumulator", "zeros")
            names = [name for group in self._slot_groups for name in group]
            self._slots[variable] = [_like(variable, name, self._slot_initializer) for name in names]
            self._indices[variable] = len(self._indices)
        self.built = True

    def _prepare(self, variables: list[Variable]) -> None:
        """Builds for whichever of these variables are new."""
        if (new := next((variable for variable in variables if variable not in self._indices), None)) is None:
            return
        if self.built and type(self).build is not OptimizerState.build:
            raise ValueError(
                f"This {type(self).__name__} was built for other variables than {new.path!r}."
                " Make a new optimizer, or call build() with all the variables before the first step"
            )
        with transaction.Transaction():  # so that what `build` assigns outlives a first step that is refused
            self.build(variables)
            transaction.commit()
        OptimizerState.build(self, variables)  # in case a subclass's did not call it

    @property
    def _trainable_variables(self) -> list[Variable]:
        return list(self._indices)

    def _get_variable_index(self, variable: Variable) -> int:
        """Its place among the variables given to `build`. Subclasses written for Keras use this name."""
        return self._indices[variable]

    def add_variable(
        self,
        shape: Sequence[int],
        initializer: Any = "zeros",
        dtype: Any = None,
        aggregation: str = "none",
        name: str | None = None,
    ) -> Variable:
        """A new piece of state."""
        variable = Variable(initializers.get(initializer), shape, dtype, False, aggregation=aggregation, name=name)
        self._added.append(variable)
        return variable

    def add_variable_from_reference(
        self, reference_variable: Variable, name: str | None = None, initializer: Any = "zeros"
    ) -> Variable:
        """A new piece of state with a weight's shape and type."""
        self._added.append(_like(reference_variable, name or "var", initializers.get(initializer)))
        return self._added[-1]

    def add_optimizer_variables(
        self, trainable_variables: Sequence[Variable], name: str | Sequence[str], initializer: Any = "zeros"
    ) -> Any:
        """A list with a new piece of state for each weight, or for several names a tuple of such lists."""
        names = [name] if isinstance(name, str) else name
        starts = initializer if isinstance(initializer, (list, tuple)) else [initializer] * len(names)
        lists: tuple[list[Variable], ...] = tuple([] for _ in names)
        for variable in trainable_variables:
            for made, each, start in zip(lists, names, starts, strict=True):
                made.append(self.add_variable_from_reference(variable, each, start))
        return lists[0] if isinstance(name, str) else lists

    @property
    def variables(self) -> list[Variable]:
        """The state, in Keras's order."""
        return self._variables_for(self._trainable_variables)

    def _variables_for(self, weights: list[Variable]) -> list[Variable]:
        """`variables`, had the optimizer been built for just these weights.

        Files need this one: after a change of `trainable`, the weights seen so far are not the model's, in its order.
        """
        if self.built:
            self._prepare(weights)
        weights = weights if self.built else []
        found = [each for each in (self._iterations, self._learning_rate) if isinstance(each, Variable)]
        found += [state[weight] for state in (self._averages, self._accumulators) if state for weight in weights]
        start = 0
        for group in self._slot_groups:
            found += [slot for weight in weights for slot in self._slots[weight][start : start + len(group)]]
            start += len(group)
        attributes = [each for each in vars(self).values() if isinstance(each, Variable)] if self.built else []
        return list(dict.fromkeys([*found, *self._added, *attributes]))

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Assigns a value to each of `variables`."""
        variables = self.variables
        if len(weights) != len(variables):
            advice = "" if self.built else ". Call build() first"
            raise ValueError(
                f"Expected values for the optimizer's {len(variables)} variables, got {len(weights)}{advice}"
            )
        with transaction.Transaction():
            for variable, value in zip(variables, weights, strict=True):
                variable.assign(value)

    def save_own_variables(self, store: Any) -> None:
        for index, variable in enumerate(self.variables):
            store[str(index)] = variable.numpy()

    def load_own_variables(self, store: Any) -> None:
        self.set_weights([np.asarray(store[str(index)]) for index in range(len(store.keys()))])
