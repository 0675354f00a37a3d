"""The variables that an optimizer keeps, and the order in which files hold them."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from layerkit import initializers
from layerkit._common import transaction
from layerkit._common.advice import Advising
from layerkit._common.tunable import Tunable, is_variable
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import HostVariable, Variable


def _like(reference: Variable, name: str, initializer: Any, shape: Sequence[int] | None = None) -> Variable:
    name = f"{reference.path.replace('/', '_')}_{name}"
    return Variable(
        initializer, reference.shape if shape is None else shape, reference.dtype, trainable=False, name=name
    )


Groups = tuple[tuple[str, ...], ...]


class OptimizerState(Tunable, Advising):
    """The half of an optimizer that holds variables."""

    # The names of the slots that the rule takes. A file has one group after another, each weight by weight.
    _slot_groups: Groups = ()
    _switches: tuple[tuple[str, str], ...] = ()  # each a setting, and a further slot that it needs unless it is 0
    _learning_rate: Any
    use_ema: bool
    gradient_accumulation_steps: int | None
    built = False

    def __init__(self) -> None:
        self._iterations = HostVariable(0, "int64", "iteration")  # counts the steps that only accumulate, too
        self._indices: dict[Variable, int] = {}
        self._slots: dict[Variable, list[Variable]] = {}
        self._named_slots: dict[Variable, dict[str, Variable]] = {}
        self._averages: dict[Variable, Variable] = {}
        self._accumulators: dict[Variable, Variable] = {}
        self._added: list[Variable] = []
        self.built = False

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self.built and (name == "use_ema" or name in dict(self._switches)):
            for variable in self._indices:
                self._make_state(variable)

    def _is_settled(self) -> bool:
        return self.built

    def _groups(self, in_files: bool = False) -> Groups:
        """A variable may stop being 0 at any time, so it has its slot. A file holds only the variable's value."""
        settings = [(getattr(self, setting), slot) for setting, slot in self._switches]
        return self._slot_groups + tuple((slot,) for on, slot in settings if (is_variable(on) and not in_files) or on)

    def _slot_shape(self, variable: Variable, name: str) -> tuple[int, ...] | None:
        """None if this weight needs no such slot."""
        return variable.shape

    def _slot_start(self, variable: Variable, name: str) -> Any:
        return "zeros"

    def _make_state(self, variable: Variable) -> None:
        """Gives a weight the state that the settings ask for, and keeps what it has of that."""
        if not self.use_ema:
            self._averages.pop(variable, None)
        elif variable not in self._averages:
            self._averages[variable] = _like(variable, "average", Tensor(variable.data))
        kept, slots = self._named_slots.get(variable, {}), {}
        for name in itertools.chain(*self._groups()):
            if name in kept:
                slots[name] = kept[name]
            elif (shape := self._slot_shape(variable, name)) is not None:
                slots[name] = _like(variable, name, self._slot_start(variable, name), shape)
        self._named_slots[variable], self._slots[variable] = slots, list(slots.values())

    def build(self, variables: Iterable[Variable]) -> None:
        """Makes the state for these variables. One that is first seen later gets its state then."""
        for variable in variables:
            if variable in self._indices:
                continue
            if variable.constraint is not None:
                variable.constraint(Tensor(variable.data))  # one that cannot work fails here, and not inside a step
            if self.gradient_accumulation_steps:
                self._accumulators[variable] = _like(variable, "gradient_accumulator", "zeros")
            self._make_state(variable)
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
        for group in self._groups(in_files=True):
            named = [self._named_slots[weight] for weight in weights]
            found += [slots[name] for slots in named for name in group if name in slots]
        own = [each for name, each in vars(self).items() if name not in self._followed] if self.built else []
        attributes = [each for each in own if isinstance(each, Variable)]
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
