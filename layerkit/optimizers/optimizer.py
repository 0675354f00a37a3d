"""The one place where weights are written during training."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

from layerkit._common import checks, transaction
from layerkit._common.config import CustomObjectScope
from layerkit._common.names import unique_name
from layerkit._common.tunable import between, checked, checking, is_variable, optional
from layerkit.autodiff.tape import Paused
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import HostVariable, Variable
from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import run
from layerkit.backend.matmul.update import UpdateRule
from layerkit.distribution import ranks
from layerkit.ops.basic.core import as_tensor
from layerkit.optimizers import gradients as gradient_tools
from layerkit.optimizers.state import OptimizerState


def _decay(xp: Any, weight: Array, unused: Array, share: float) -> tuple[Array, ...]:
    return (weight - weight * share,)


def _average(xp: Any, average: Array, weight: Array, momentum: float) -> tuple[Array, ...]:
    return (average * momentum + weight * (1 - momentum),)


class ScheduledRateError(TypeError, ValueError):
    """Keras raises the first, and a bad value is otherwise the second."""


_CLIPPINGS = "clipnorm", "clipvalue", "global_clipnorm"


class Optimizer(OptimizerState):
    """Applies gradients to variables: all of them, or if any is not finite, none. Every optimizer takes these options.

    A setting may be changed between steps, and a number may be a `Variable`, whose value is read at each step.
    A subclass defines `update_step`, and `build` if it keeps state.

    Args:
        learning_rate: A number, a schedule, or a function without arguments.
        weight_decay: Each step first shrinks the weights by this times the learning rate.
        clipnorm: The largest norm of each weight's gradient. Only one kind of clipping may be given.
        clipvalue: The largest size of each element of the gradients.
        global_clipnorm: The largest norm of all gradients together.
        use_ema: Whether to keep moving averages of the weights, which replace them when `fit` ends.
        ema_momentum: The share of those averages that each step keeps.
        ema_overwrite_frequency: The averages also replace the weights after every so many updates.
        loss_scale_factor: `scale_loss` multiplies by it, and `apply` divides the gradients by it.
        gradient_accumulation_steps: So many steps' gradients are averaged into one update.
        name: Its name in logs.
        **kwargs: None is accepted. A name from an old Keras gets an error with its replacement.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> class Signs(optimizers.Optimizer):
        ...     def update_step(self, gradient, variable, learning_rate):
        ...         self.assign_sub(variable, learning_rate * ops.sign(gradient))
        >>> Signs(0.25).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> weight.tolist()
        [0.75, 1.25]
    """

    # A built-in optimizer gives an element-wise `_rule` and its `_scalars` in place of `update_step`.
    _fixed: ClassVar[tuple[str, ...]] = ("gradient_accumulation_steps",)
    _checks = checking(
        **dict.fromkeys(("weight_decay", "loss_scale_factor", *_CLIPPINGS), optional(between(0))),
        ema_momentum=between(0, 1),
        ema_overwrite_frequency=lambda argument, value: value and checks.integer(argument, value),
        gradient_accumulation_steps=lambda argument, value: value and checks.integer(argument, value, 2),
    )

    def __init__(
        self,
        learning_rate: Any,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        checks.refuse_arguments(type(self), kwargs)
        super().__init__()
        self.name = name or unique_name(type(self).__name__)
        self._learning_rate: Any = None
        self.learning_rate = learning_rate
        self.weight_decay, self.loss_scale_factor = weight_decay, loss_scale_factor
        self.clipnorm, self.clipvalue, self.global_clipnorm = clipnorm, clipvalue, global_clipnorm
        self.use_ema, self.ema_momentum, self.ema_overwrite_frequency = use_ema, ema_momentum, ema_overwrite_frequency
        self.gradient_accumulation_steps = gradient_accumulation_steps
        self._undecayed: set[Variable] = set()
        self._undecayed_names: list[re.Pattern[str]] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _CLIPPINGS and value is not None:
            for other in _CLIPPINGS:
                if other != name and vars(self).get(other) is not None:
                    raise ValueError(f"Expected one kind of clipping, got both {other} and {name}")
        if name == "gradient_accumulation_steps" and is_variable(value):
            raise ValueError("gradient_accumulation_steps cannot change, so it must be an integer, got a variable")
        super().__setattr__(name, value)

    @property
    def learning_rate(self) -> Any:
        """The rate of the next step."""
        rate = self._learning_rate
        if isinstance(rate, Variable):
            return rate
        return rate(self._iterations) if hasattr(rate, "get_config") else rate()

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        if callable(value):
            self._learning_rate = value
            return
        if hasattr(self._learning_rate, "get_config"):
            raise ScheduledRateError(
                f"The learning rate follows the schedule {type(self._learning_rate).__name__}, so it cannot be set to"
                f" {value!r}. Give the optimizer a number if a callback is to change it"
            )
        value = checked(between(0), "learning_rate", value)
        if isinstance(value, Variable) and not value.shape and not isinstance(value, HostVariable):
            self._learning_rate = value  # a user's is followed. Another optimizer's is that one's to change
        elif isinstance(self._learning_rate, Variable):
            self._learning_rate.assign(float(value))
        else:
            self._learning_rate = HostVariable(float(value), name="learning_rate")

    @property
    def lr(self) -> Any:
        """`learning_rate`, under its name in Keras 2."""
        return self.learning_rate

    @lr.setter
    def lr(self, value: Any) -> None:
        self.learning_rate = value

    @property
    def _parts(self) -> list["Optimizer"]:
        """The optimizers that make the updates, and have learning rates."""
        return [self]

    @property
    def iterations(self) -> Any:
        """How many updates there have been."""
        steps = self.gradient_accumulation_steps
        return as_tensor(self._iterations.data // steps) if steps else self._iterations

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spares these variables, and those whose names contain a match of one of these regular expressions."""
        patterns = [var_names] if isinstance(var_names, str) else var_names or ()
        self._undecayed, self._undecayed_names = set(var_list or ()), [re.compile(each) for each in patterns]

    def scale_loss(self, loss: Any) -> Any:
        """The loss times `loss_scale_factor`, by which `apply` divides the gradients."""
        return loss * self.loss_scale_factor if self.loss_scale_factor else loss

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Variable:
        """`apply`, for pairs of a gradient and its variable."""
        pairs = list(grads_and_vars)
        self.apply([gradient for gradient, _ in pairs], [variable for _, variable in pairs])
        return self._iterations

    def apply(self, grads: Sequence[Any], trainable_variables: Sequence[Variable] | None = None) -> None:
        """Takes one step. A variable whose gradient is None is left alone, with a warning."""
        given = list(self._trainable_variables if trainable_variables is None else trainable_variables)
        variables, gradients = gradient_tools.matched(given, list(grads))
        if not variables:
            return
        if len(variables) < len(given):
            unused = [variable.path for variable, gradient in zip(given, grads, strict=True) if gradient is None]
            warnings.warn(f"The loss does not depend on {unused}, so they have no gradient", stacklevel=2)
        self._prepare(given)
        scale = float(self.loss_scale_factor or 0)
        self._step(variables, [gradient / scale for gradient in gradients] if scale else gradients)

    def stateless_apply(
        self, optimizer_variables: Sequence[Any], grads: Sequence[Any], trainable_variables: Sequence[Any]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The values of the weights and of `variables` after `apply`, if they had these before. Nothing changes."""
        if not self.built:
            raise ValueError("stateless_apply needs to know the weights. Call build(variables) first")
        weights, state = self._trainable_variables, self.variables
        with transaction.supposing(weights, trainable_variables), transaction.supposing(state, optimizer_variables):
            self.apply(grads)
            return [each.value for each in weights], [each.value for each in state]

    def _step(self, variables: list[Variable], gradients: list[Array]) -> None:
        """`apply`, for prepared variables and raw gradients of their shapes and types. The gradients are only read."""
        gradients = ranks.averaged(gradients)
        gradient_tools.require_finite(variables, gradients, transaction.current())
        self._take(variables, gradients)

    def _take(self, variables: list[Variable], gradients: list[Array]) -> None:
        """`_step`, for gradients that are finite and the same on all ranks."""
        calls, rate, period = int(self._iterations.data), self._current_rate(), self.gradient_accumulation_steps or 1
        step, is_due = calls // period + 1, (calls + 1) % period == 0
        if period > 1:
            pairs = zip(variables, gradients, strict=True)
            gradients = [self._accumulators[variable].data + gradient for variable, gradient in pairs]
            gradients = [gradient / period for gradient in gradients] if is_due else gradients
        if is_due and (self.clipnorm or self.clipvalue or self.global_clipnorm):
            gradients = gradient_tools.clipped(gradients, *(float(getattr(self, name) or 0) for name in _CLIPPINGS))
        with transaction.uninterrupted():
            if not is_due:
                for variable, total in zip(variables, gradients, strict=True):
                    self._accumulators[variable].assign(total)
            else:
                self._update(variables, gradients, rate, step)
                for accumulator in self._accumulators.values():
                    accumulator.writable()[...] = 0
            if self.use_ema:
                self._update_averages(step)
            for variable in variables:
                if variable.constraint is not None:
                    variable.assign(variable.constraint(Tensor(variable.data)))
            self._iterations.writable()[...] = calls + 1
            transaction.commit()

    def _current_rate(self) -> float:
        """Raises if it, or any setting that is a variable, is of no use."""
        self._check_variables()
        rate = float(self._learning_rate.data if type(self._learning_rate) is HostVariable else self.learning_rate)
        if not math.isfinite(rate):
            raise FloatingPointError(f"The learning rate is {rate}, so no weight was changed")
        return rate

    def _update(self, variables: list[Variable], gradients: list[Array], rate: float, step: int) -> None:
        if type(self).update_step is Optimizer.update_step:
            if decayed := self.weight_decay and [variable for variable in variables if self._decays(variable)]:
                weights = [variable.writable() for variable in decayed]
                run(
                    "optimizer_step", _decay, weights, weights, [[]] * len(weights), [rate * self._decay_of(decayed[0])]
                )
                del weights  # or `writable` would take them for shared, and copy them
            self._before_update(step)
            weights = [variable.writable() for variable in variables]
            slots = [[slot.writable() for slot in self._slots[variable]] for variable in variables]
            run("optimizer_step", self._rule, weights, gradients, slots, self._scalars(rate, step))
            for variable in variables:
                variable.writes += 1  # another thread may have cached what it read meanwhile
        else:
            with transaction.Transaction(), Paused():  # a user's code may raise halfway, so it only assigns
                for variable in variables:
                    if (decay := self._decay_of(variable)) and self._decays(variable):
                        variable.assign_sub(variable * (rate * decay))
                self._before_update(step)
                for variable, gradient in zip(variables, gradients, strict=True):
                    self.update_step(as_tensor(gradient), variable, as_tensor(rate, variable.dtype))

    def _decay_of(self, variable: Variable) -> float:
        return float(self.weight_decay or 0)

    def _decays(self, variable: Variable) -> bool:
        return variable not in self._undecayed and not any(name.search(variable.name) for name in self._undecayed_names)

    def _update_averages(self, step: int) -> None:
        if not (variables := [variable for variable in self._averages if variable.trainable]):
            return
        averages = [self._averages[variable].writable() for variable in variables]
        weights, momentum = [variable.data for variable in variables], float(self.ema_momentum) if step > 1 else 0.0
        run("optimizer_step", _average, averages, weights, [[]] * len(averages), [momentum])
        if self.ema_overwrite_frequency and step % int(self.ema_overwrite_frequency) == 0:
            self.finalize_variable_values(variables)

    def finalize_variable_values(self, var_list: Sequence[Variable]) -> None:
        """With `use_ema`, replaces the weights with their averages. `fit` calls it when it ends."""
        with transaction.uninterrupted():
            for variable in var_list if self._iterations.data else ():
                if variable in self._averages:
                    variable.assign(self._averages[variable])

    def update_step(self, gradient: Any, variable: Variable, learning_rate: Any) -> None:
        """Moves one variable, with `assign` and its kin."""
        self._apply_rule(self._rule, gradient, variable, self._scalars(float(learning_rate), int(self.iterations) + 1))

    def _apply_rule(self, rule: UpdateRule, gradient: Any, variable: Variable, scalars: Sequence[float]) -> None:
        state = [variable, *self._slots[variable]]
        weight, *slots = (each.data for each in state)
        results = rule(namespace(weight), weight, as_tensor(gradient, variable.dtype).data, *slots, *scalars)
        for each, result in zip(state, results, strict=True):
            each.assign(result)

    def assign(self, variable: Variable, value: Any) -> None:
        variable.assign(value)

    def assign_add(self, variable: Variable, value: Any) -> None:
        variable.assign_add(value)

    def assign_sub(self, variable: Variable, value: Any) -> None:
        variable.assign_sub(value)

    @property
    def _rule(self) -> UpdateRule:
        raise NotImplementedError(f"{type(self).__name__} must define update_step(gradient, variable, learning_rate)")

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        """The rule's last arguments. `step` counts updates from 1."""
        return ()

    def _before_update(self, step: int) -> None:
        """Advances any state that all variables share."""

    def _serialize_argument(self, name: str, value: Any) -> Any:
        if name == "learning_rate":
            value = self._learning_rate if hasattr(self._learning_rate, "get_config") else float(self.learning_rate)
        return super()._serialize_argument(name, value)

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None) -> Self:
        """Makes an optimizer from what `get_config` returned."""
        with CustomObjectScope(custom_objects):
            return super().from_config(config)
