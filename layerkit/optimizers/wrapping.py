"""Optimizers that leave the update to others."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, Self

from layerkit._common import checks, transaction
from layerkit._common.config import Configurable, CustomObjectScope
from layerkit._common.names import unique_name
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import HostVariable, Variable
from layerkit.backend.devices import Array
from layerkit.distribution import ranks
from layerkit.optimizers.gradients import require_finite
from layerkit.optimizers.optimizer import Optimizer
from layerkit.optimizers.state import OptimizerState

_OPTIONS = {
    name: parameter.default
    for name, parameter in checks.constructor_parameters(Optimizer).items()
    if name not in ("learning_rate", "name")
}


class _Wrapper(Optimizer):
    """Its inner optimizers have the options, such as `clipnorm`, and the state of the weights."""

    _has_own_scale = False

    def __init__(self, name: str | None) -> None:
        OptimizerState.__init__(self)
        vars(self).update({option: value for option, value in _OPTIONS.items() if not hasattr(type(self), option)})
        self.name = name or unique_name(type(self).__name__)
        self._learning_rate = HostVariable(0.0, name="learning_rate")  # Keras's files have a place for it
        self._inner: list[Optimizer] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OPTIONS and not (name == "loss_scale_factor" and self._has_own_scale):
            raise ValueError(f"A {type(self).__name__} has no {name}. Set it on the optimizer inside")
        super().__setattr__(name, value)

    @property
    def use_ema(self) -> bool:  # type: ignore[override]
        return any(inner.use_ema for inner in self._inner)

    @property
    def _parts(self) -> list[Optimizer]:
        return [part for inner in self._inner for part in inner._parts]

    def _adopt(self, inner: Optimizer) -> None:
        if inner not in self._inner:
            inner.loss_scale_factor = None  # the gradients reach it unscaled
            self._inner.append(inner)

    def _chosen(self, variable: Variable) -> Optimizer:
        return self._inner[0]

    def _shares(self, variables: Sequence[Variable]) -> list[tuple[Optimizer, list[Variable]]]:
        chosen = {variable: self._chosen(variable) for variable in variables}
        return [(inner, [each for each in variables if chosen[each] is inner]) for inner in self._inner]

    def build(self, variables: Iterable[Variable]) -> None:
        """Builds each inner optimizer for its variables."""
        variables = list(variables)
        for inner, own in self._shares(variables):
            inner._prepare(own)
        self._indices |= {each: index for index, each in enumerate(dict.fromkeys([*self._indices, *variables]))}
        self.built = True

    def _prepare(self, variables: list[Variable]) -> None:
        if any(variable not in self._indices for variable in variables):
            self.build(variables)

    def _own_variables(self) -> list[Variable]:
        return [self._iterations, self._learning_rate]

    def _variables_for(self, weights: list[Variable]) -> list[Variable]:
        shares = self._shares(weights if self.built else [])
        return self._own_variables() + [each for inner, own in shares for each in inner._variables_for(own)]

    def _take(self, variables: list[Variable], gradients: list[Array]) -> None:
        by_variable = dict(zip(variables, gradients, strict=True))
        for part in self._parts:
            part._current_rate()  # raises before any of them has written
        with transaction.uninterrupted():
            for inner, own in self._shares(variables):
                if own and type(inner).apply is Optimizer.apply:
                    inner._take(own, [by_variable[each] for each in own])
                elif own:
                    inner.apply([Tensor(by_variable[each]) for each in own], own)
            self._iterations.writable()[...] += 1

    def finalize_variable_values(self, var_list: Sequence[Variable]) -> None:
        for inner, own in self._shares([each for each in var_list if each in self._indices]):
            inner.finalize_variable_values(own)

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        spared = list(var_list or ())
        for inner in self._inner:
            inner.exclude_from_weight_decay(spared, var_names)


class LossScaleOptimizer(_Wrapper):
    """Multiplies the loss by as much as keeps its gradients finite, so that the smallest do not round to zero.

    A step whose gradients overflow is skipped and halves the scale. At a scale of 1 it is refused, as by any optimizer.

    Args:
        inner_optimizer: The optimizer that makes the updates. Its learning rate is this one's.
        initial_scale: The first scale.
        dynamic_growth_steps: After so many finite steps in a row, the scale doubles.
        **kwargs: The options of `Optimizer`, at their defaults only. They belong on the inner optimizer.

    Examples:
        >>> from layerkit import optimizers
        >>> optimizers.LossScaleOptimizer(optimizers.SGD(), initial_scale=8).scale_loss(0.5)
        4.0
    """

    _fixed = ("inner_optimizer", "initial_scale")

    def __init__(
        self,
        inner_optimizer: Optimizer,
        initial_scale: float = 2.0**15,
        dynamic_growth_steps: int = 2000,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name)
        if not kwargs.pop("dynamic", True):
            raise ValueError("For a fixed scale, give the inner optimizer a loss_scale_factor and use it alone")
        checks.refuse_arguments(type(self), {key: value for key, value in kwargs.items() if key not in _OPTIONS})
        for option, value in kwargs.items():
            if value != _OPTIONS[option]:
                setattr(self, option, value)  # which says where it belongs
        if not isinstance(inner_optimizer, Optimizer) or isinstance(inner_optimizer, LossScaleOptimizer):
            raise ValueError(f"inner_optimizer must be an optimizer that does not scale, got {inner_optimizer!r}")
        self._adopt(inner_optimizer)
        self.inner_optimizer, self.initial_scale = inner_optimizer, checks.positive("initial_scale", initial_scale)
        self.dynamic_growth_steps = checks.integer("dynamic_growth_steps", dynamic_growth_steps)
        self.step_counter = HostVariable(0, "int64", "step_counter")
        self.dynamic_scale = HostVariable(initial_scale, "float32", "dynamic_scale")

    def _is_settled(self) -> bool:
        return True

    @property
    def loss_scale_factor(self) -> float:  # type: ignore[override]
        return float(self.dynamic_scale)

    @property
    def learning_rate(self) -> Any:
        return self.inner_optimizer.learning_rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        self.inner_optimizer.learning_rate = value

    @property
    def iterations(self) -> Any:
        return self.inner_optimizer.iterations

    def _own_variables(self) -> list[Variable]:
        return super()._own_variables() + [self.step_counter, self.dynamic_scale] * self.built

    def _step(self, variables: list[Variable], gradients: list[Array]) -> None:
        gradients, scale, count = ranks.averaged(gradients), self.loss_scale_factor, int(self.step_counter) + 1
        step, has_overflowed = transaction.current(), False
        try:
            require_finite(variables, gradients, step)
        except FloatingPointError:
            if not (has_overflowed := scale > 1):
                raise
            require_finite([], [], step)  # no scale would mend the loss itself
        with transaction.uninterrupted():
            if has_overflowed:
                if step is not None:
                    step.undo(lambda owner: getattr(owner, "is_statistic", False))
                scale, count = scale / 2, 0
            else:
                self._take(variables, gradients)
            if count >= self.dynamic_growth_steps:
                scale, count = min(scale * 2, 2.0**127), 0  # the most that float32 holds
            self.dynamic_scale.assign(scale)
            self.step_counter.assign(count)


def _plain(optimizer: Any, whose: str) -> Optimizer:
    if not isinstance(optimizer, Optimizer) or isinstance(optimizer, _Wrapper):
        raise ValueError(f"Expected an optimizer with no other inside it for {whose}, got {optimizer!r}")
    return optimizer


class OptimizerMap(Configurable, MutableMapping[str, Optimizer]):
    """A dict from regular expressions to optimizers, for `MultiOptimizer`. They match a weight's whole `path`.

    Args:
        default_optimizer: The optimizer of the weights that no pattern matches.
        optimizer_map: The first entries. It is an error if two patterns match one weight.

    Examples:
        >>> from layerkit import optimizers
        >>> by_path = optimizers.OptimizerMap(optimizers.Adam(name="rest"), {"head/.*": optimizers.SGD(name="head")})
        >>> by_path["head/kernel"].name, by_path["base/kernel"].name
        ('head', 'rest')
    """

    def __init__(self, default_optimizer: Optimizer, optimizer_map: Mapping[str, Optimizer] | None = None) -> None:
        self.default_optimizer = _plain(default_optimizer, "default_optimizer")
        self.optimizer_map: dict[str, Optimizer] = {}
        self._is_in_use = False
        self.update(optimizer_map or {})

    def __call__(self, variable: Variable) -> Optimizer:
        return self[variable.path]

    def __getitem__(self, path: str) -> Optimizer:
        matches = [path] if path in self.optimizer_map else [key for key in self if re.fullmatch(key, path)]
        if len(matches) > 1:
            raise ValueError(f"Expected one pattern to match the weight {path!r}, got {matches}")
        return self.optimizer_map[matches[0]] if matches else self.default_optimizer

    def __setitem__(self, pattern: str, optimizer: Optimizer) -> None:
        if not isinstance(pattern, str) or pattern in self.optimizer_map:
            raise ValueError(f"Expected a pattern that is a new string, got {pattern!r}")
        self._changeable()[pattern] = _plain(optimizer, repr(pattern))

    def __delitem__(self, pattern: str) -> None:
        del self._changeable()[pattern]

    def _changeable(self) -> dict[str, Optimizer]:
        if self._is_in_use:
            raise ValueError("The weights have their optimizers from this OptimizerMap already. Make a new one")
        return self.optimizer_map

    def __iter__(self) -> Iterator[str]:
        return iter(self.optimizer_map)

    def __len__(self) -> int:
        return len(self.optimizer_map)

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None) -> Self:
        """An optimizer that serves several patterns stands in the config for each, and is one object again."""
        with CustomObjectScope(custom_objects):
            self = super().from_config(config)
        written = [config["default_optimizer"], *(config.get("optimizer_map") or {}).values()]
        made = [self.default_optimizer, *self.values()]
        self.optimizer_map = {key: made[written.index(each)] for key, each in zip(self, written[1:], strict=True)}
        return self


class MultiOptimizer(_Wrapper):
    """Trains each weight with an optimizer of its own, such as a slower one for a pretrained base.

    `optimizers` lists them. Each has its own learning rate, and this one has none.

    Args:
        optimizer_map: An `OptimizerMap`, or a function from a weight to its optimizer.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> slow, fast = Variable(1.0, name="slow"), Variable(1.0, name="fast")
        >>> by_path = optimizers.OptimizerMap(optimizers.SGD(1.0), {"slow": optimizers.SGD(0.25)})
        >>> optimizers.MultiOptimizer(by_path).apply([1.0, 1.0], [slow, fast])
        >>> float(slow), float(fast)
        (0.75, 0.0)
    """

    _has_own_scale = True
    _fixed = ("optimizer_map",)

    def __init__(
        self,
        optimizer_map: Callable[[Variable], Optimizer],
        loss_scale_factor: float | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.optimizer_map, self.loss_scale_factor = optimizer_map, loss_scale_factor
        self._choices: dict[Variable, Optimizer] = {}
        self._adopt_listed()

    def _adopt_listed(self) -> None:
        if isinstance(listed := self.optimizer_map, OptimizerMap):
            self._inner = []
            for inner in (*listed.values(), listed.default_optimizer):
                self._adopt(inner)

    def build(self, variables: Iterable[Variable]) -> None:
        self._adopt_listed()
        super().build(variables)
        if isinstance(self.optimizer_map, OptimizerMap):
            self.optimizer_map._is_in_use = True

    def _chosen(self, variable: Variable) -> Optimizer:
        if variable not in self._choices:
            self._adopt(inner := _plain(self.optimizer_map(variable), repr(variable.path)))
            self._choices[variable] = inner
        return self._choices[variable]

    @property
    def optimizers(self) -> list[Optimizer]:
        return list(self._inner)

    @property
    def learning_rate(self) -> Any:
        raise AttributeError("A MultiOptimizer has no learning rate. Each of its `optimizers` has one")

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        raise AttributeError("A MultiOptimizer has no learning rate. Set that of each of its `optimizers`")
