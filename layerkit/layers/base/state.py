"""The half of a layer that holds things: weights, other layers, metrics and losses."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, TypeVar

import numpy as np

from layerkit import constraints, initializers, regularizers
from layerkit._common import checks, transaction
from layerkit._common.config import is_built_in
from layerkit._common.context import context
from layerkit._common.settings import standardize_dtype
from layerkit.autodiff.symbolic import is_symbolic
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Changes, Variable
from layerkit.layers.base.calling import blaming
from layerkit.metrics.metric import Metric
from layerkit.ops.basic.core import as_tensor
from layerkit.random import SeedGenerator

T = TypeVar("T")
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_CONTAINERS = (list, tuple, dict, deque)


def _unique(items: list[T]) -> list[T]:
    return list({id(item): item for item in items}.values())


def _find(values: Any, kind: type[T], seen: set[int]) -> Iterator[T]:
    for value in values:
        if isinstance(value, kind):
            yield value
        elif isinstance(value, _CONTAINERS) and id(value) not in seen and not _is_plain(value):
            seen.add(id(value))
            yield from _find(value.values() if isinstance(value, dict) else value, kind, seen)


def _is_plain(container: Any) -> bool:
    """Whether it holds numbers and strings alone. Even for a vocabulary this is quick, since it runs in C."""
    return _PLAIN.issuperset(map(type, container.values() if isinstance(container, dict) else container))


def _may_hold(value: Any) -> bool:
    """Whether this is or holds something to track, or could come to without being assigned again."""
    if isinstance(value, tuple):
        return any(map(_may_hold, value))
    return isinstance(value, (*_CONTAINERS, Variable, Metric, LayerState, SeedGenerator))


class LayerState:
    """A layer owns the variables, layers and metrics in its attributes, at any depth of lists, tuples and dicts."""

    name: str
    dtype: str
    built: bool
    _untracked = frozenset(
        {"_arguments", "_trainable_variables", "_non_trainable_variables", "_inbound_nodes", "_holders"}
    )
    _holders: list[Any] | None = None  # the attributes worth searching, since every training step searches

    def __init__(self, trainable: bool) -> None:
        self._trainable = bool(trainable)
        self._trainable_variables: list[Variable] = []
        self._non_trainable_variables: list[Variable] = []

    _passing_attributes = frozenset({"_trainable"})  # which plans do not depend on, or look at themselves
    _revision = 0

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)
        self._note_change(name)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._note_change(name)

    def _note_change(self, name: str) -> None:
        vars(self)["_holders"] = None
        if name not in self._passing_attributes:  # a fusion or a plan may have frozen the old value
            vars(self)["_revision"] = self._revision + 1
            Changes.structure += 1

    def _held(self, kind: type[T]) -> list[T]:
        if (holders := self._holders) is None:
            values = (value for name, value in vars(self).items() if name not in self._untracked)
            holders = list(filter(_may_hold, values))
            if is_built_in(type(self)):  # which adds no layer to a table
                holders = [each for each in holders if not (isinstance(each, _CONTAINERS) and each and _is_plain(each))]
            vars(self)["_holders"] = holders
        return _unique(list(_find(holders, kind, set()))) if holders else []

    def _sublayers(self) -> list[Any]:
        return self._held(LayerState)

    def _flatten_layers(self) -> list[Any]:
        """This layer and all below it, each once, parents first."""
        found, waiting = {}, [self]
        while waiting:
            if id(layer := waiting.pop()) not in found:
                found[id(layer)] = layer
                waiting += reversed(layer._sublayers())
        return list(found.values())

    def add_weight(
        self,
        *args: Any,
        shape: Sequence[int] | None = None,
        initializer: Any = None,
        dtype: Any = None,
        trainable: bool = True,
        autocast: bool = True,
        regularizer: Any = None,
        constraint: Any = None,
        aggregation: str = "none",
        overwrite_with_gradient: bool = False,
        layout: Any = None,
        name: str | None = None,
    ) -> Variable:
        """Makes a weight of this layer. `shape`, `initializer` and `dtype` may be given by position."""
        checks.unsupported(overwrite_with_gradient=overwrite_with_gradient, layout=layout)
        if args and isinstance(args[0], str):  # Keras 2 put the name first
            name, args = args[0], args[1:]
        if len(args) > 3:
            raise ValueError(f"add_weight takes shape, initializer and dtype by position, got {len(args)} arguments")
        given: list[Any] = [shape, initializer, dtype]
        given[: len(args)] = args
        shape, initializer, dtype = given
        dtype = standardize_dtype(dtype or self.dtype)
        if initializer is None:
            initializer = "glorot_uniform" if dtype.startswith("float") else "zeros"
        if isinstance(initializer, (str, dict, type)):
            initializer = initializers.get(initializer)
        if shape is None and callable(initializer):
            shape = ()
        make = (
            context.allocator.make_weight if context.allocator else lambda _, *args, **kwargs: Variable(*args, **kwargs)
        )
        is_trainable = trainable and self._trainable
        variable = make(self, initializer, shape, dtype, is_trainable, autocast, aggregation, name=name)
        variable.path = f"{self.name}/{variable.name}"
        variable.is_statistic = not trainable
        variable.regularizer, variable.constraint = regularizers.get(regularizer), constraints.get(constraint)
        (self._trainable_variables if trainable else self._non_trainable_variables).append(variable)
        Changes.structure += 1
        return variable

    def add_variable(self, shape: Sequence[int], initializer: Any, dtype: Any = None, **kwargs: Any) -> Variable:
        return self.add_weight(shape, initializer, dtype, **kwargs)

    def _own_weights(self) -> list[Variable]:
        """This layer's own weights in Keras's order: those made trainable, and then the rest."""
        known = {id(variable) for variable in self._trainable_variables + self._non_trainable_variables}
        for variable in self._held(Variable):
            if id(variable) not in known:  # assigned to an attribute without `add_weight`
                (self._trainable_variables if variable.trainable else self._non_trainable_variables).append(variable)
        return self._trainable_variables + self._non_trainable_variables

    @property
    def weights(self) -> list[Variable]:
        return _unique([variable for layer in self._flatten_layers() for variable in layer._own_weights()])

    @property
    def trainable_weights(self) -> list[Variable]:
        return [variable for variable in self.weights if variable.trainable] if self._trainable else []

    @property
    def non_trainable_weights(self) -> list[Variable]:
        return [variable for variable in self.weights if not (variable.trainable and self._trainable)]

    variables, trainable_variables, non_trainable_variables = weights, trainable_weights, non_trainable_weights

    @property
    def trainable(self) -> bool:
        """Whether training changes this layer's weights. Setting it sets it for the layers inside, too."""
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for layer in self._flatten_layers():
            layer._own_weights()
            layer._trainable = bool(value)
            for variable in layer._trainable_variables:
                variable.trainable = value
        Changes.structure += 1

    def count_params(self) -> int:
        if not self.built:
            raise ValueError(f"{self.name!r} has no weights to count yet. Give it an Input, build it, or call it first")
        return sum(variable.size for variable in self.weights)

    def get_weights(self) -> list[np.ndarray]:
        """Copies of the weights' values."""
        return [variable.numpy() for variable in self.weights]

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Replaces the values of all the weights, or if one does not fit, of none."""
        self._assign_all(self.weights, list(weights))

    def _assign_all(self, variables: list[Variable], values: list[Any]) -> None:
        with blaming(self):
            if len(values) != len(variables):
                advice = "" if self.built else ". It is not built yet"
                raise ValueError(f"expected {len(variables)} arrays of weights, got {len(values)}{advice}")
            with transaction.Transaction():
                for variable, value in zip(variables, values, strict=True):
                    variable.assign(as_tensor(value, variable.dtype))

    def _stand_in_for(self, variables: list[Variable], values: Sequence[Any]) -> None:
        """Until the open transaction is undone, the variables are these values, to tapes too."""
        tensors = [as_tensor(value) for value in values]
        self._assign_all(variables, tensors)
        for variable, tensor in zip(variables, tensors, strict=True):
            transaction.change(variable, "key", tensor.key)

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        for index, variable in enumerate(self._own_weights()):
            store[str(index)] = variable.numpy()

    def load_own_variables(self, store: Mapping[str, Any]) -> None:
        self._assign_all(self._own_weights(), [store[str(index)] for index in range(len(store.keys()))])

    @property
    def metrics(self) -> list[Metric]:
        return _unique([metric for layer in self._flatten_layers() for metric in layer._held(Metric)])

    @property
    def metrics_variables(self) -> list[Variable]:
        return [variable for metric in self.metrics for variable in metric.variables]

    def add_loss(self, loss: Any) -> None:
        """Adds a term to the loss of the call in progress."""
        terms = loss if isinstance(loss, (list, tuple)) else [loss]
        if is_symbolic(terms) or any(callable(term) for term in terms):
            raise ValueError(f"add_loss expects a tensor, and is called inside a layer's call method; got {loss!r}")
        context.added_losses.setdefault(self, []).extend(as_tensor(term) for term in terms)

    @property
    def losses(self) -> list[Tensor]:
        """What this thread's last call added with `add_loss`, and the penalties on the trainable weights."""
        added = context.added_losses
        terms = [term for layer in self._flatten_layers() for term in added.get(layer, ())] if added else []
        penalized: list[tuple[Variable, Callable[[Any], Any]]]
        penalized = [(v, v.regularizer) for v in self.trainable_weights if v.regularizer is not None]
        return terms + [as_tensor(regularizer(variable)) for variable, regularizer in penalized]
