"""The one place where weights are written during training."""

from collections.abc import Iterable, Sequence
from typing import Any

from layerkit._common import checks, transaction
from layerkit._common.config import Configurable
from layerkit._common.names import snake_case
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import HostVariable, Variable
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import run
from layerkit.backend.matmul.update import UpdateRule
from layerkit.ops.core import as_tensor, zeros


class Optimizer(Configurable):
    """Applies gradients to variables: all of them, or if any is not finite, none.

    A built-in subclass gives an element-wise `_rule`, the names of its `_slots`, and the rule's `_scalars`.
    """

    _rule: UpdateRule
    _slots: tuple[str, ...] = ()

    def __init__(self, learning_rate: Any, name: str | None = None, **kwargs: Any) -> None:
        checks.refuse_arguments(type(self), kwargs)
        self.name = name or snake_case(type(self).__name__)
        self.iterations = HostVariable(0, "int64", "iteration")
        self._learning_rate = HostVariable(checks.number("learning_rate", learning_rate, 0), name="learning_rate")
        self._trainable_variables: list[Variable] = []
        self._state: dict[Variable, list[Variable]] = {}  # each variable's slots
        self.built = False

    @property
    def learning_rate(self) -> Any:
        return self._learning_rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        self._learning_rate.assign(value)

    def _serialize_argument(self, name: str, value: Any) -> Any:
        return float(value) if isinstance(value, Variable) else super()._serialize_argument(name, value)

    @property
    def variables(self) -> list[Variable]:
        """The state, in Keras's order."""
        return [self.iterations, self._learning_rate, *(slot for slots in self._state.values() for slot in slots)]

    def build(self, variables: Iterable[Variable]) -> None:
        """Makes the state for these variables. One that is first seen later gets its state then."""
        for variable in variables:
            if variable not in self._state:
                start = zeros(variable.shape, variable.dtype) if self._slots else None
                stem = variable.path.replace("/", "_")
                self._state[variable] = [Variable(start, trainable=False, name=f"{stem}_{s}") for s in self._slots]
                self._trainable_variables.append(variable)
        self.built = True

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Variable:
        pairs = list(grads_and_vars)
        self.apply([gradient for gradient, _ in pairs], [variable for _, variable in pairs])
        return self.iterations

    def apply(self, grads: Sequence[Any], trainable_variables: Sequence[Variable] | None = None) -> None:
        """Takes one step. A variable whose gradient is None is left alone."""
        variables = list(self._trainable_variables if trainable_variables is None else trainable_variables)
        if len(grads) != len(variables):
            raise ValueError(f"Expected a gradient for each of {len(variables)} variables, got {len(grads)}")
        self.build(variables)
        pairs = [(v, as_tensor(g, v.dtype).data) for v, g in zip(variables, grads, strict=True) if g is not None]
        if variables and not pairs:
            raise ValueError(
                "No variable has a gradient. Compute the loss from the variables with ops, inside the tape"
            )
        for variable, gradient in pairs:
            if gradient.shape != variable.shape:
                raise ValueError(f"{variable.path!r} has shape {variable.shape}, but its gradient has {gradient.shape}")
        if pairs:
            self._step([variable for variable, _ in pairs], [gradient for _, gradient in pairs])

    def _step(self, variables: list[Variable], gradients: list[Array]) -> None:
        """`apply`, for built variables and raw gradients of their shapes and types."""
        step = transaction.current()
        losses = step.losses if step else []
        if not run("all_finite", None, gradients + losses):
            raise FloatingPointError(_what_is_not_finite(variables, gradients, losses))
        scalars = self._scalars(float(self._learning_rate.data), int(self.iterations.data) + 1)
        with transaction.uninterrupted():
            weights = [variable.writable() for variable in variables]
            slots = [[slot.writable() for slot in self._state[variable]] for variable in variables]
            run("optimizer_step", self._rule, weights, gradients, slots, scalars)
            for variable in variables:
                if variable.constraint is not None:
                    variable.assign(variable.constraint(Tensor(variable.data)))
            self.iterations.writable()[...] += 1
            transaction.commit()

    def finalize_variable_values(self, var_list: Sequence[Variable]) -> None:
        """Called when `fit` ends."""

    def _scalars(self, learning_rate: float, step: int) -> tuple[float, ...]:
        """The rule's last arguments. `step` counts from 1."""
        raise NotImplementedError


def _what_is_not_finite(variables: list[Variable], gradients: list[Array], losses: list[Array]) -> str:
    for loss in losses:
        if not run("all_finite", None, [loss]):
            return f"The loss is {float(loss.sum())}, so no weight was changed"
    culprit = next(v for v, g in zip(variables, gradients, strict=True) if not run("all_finite", None, [g]))
    return f"The gradient of {culprit.path!r} is not finite, so no weight was changed"
