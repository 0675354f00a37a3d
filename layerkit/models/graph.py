"""A graph of layers and ops between some symbolic inputs and outputs: its order, and running it."""

import inspect
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from layerkit import ops
from layerkit._common import nest
from layerkit._common.context import context
from layerkit.autodiff.symbolic import KerasTensor, Node
from layerkit.autodiff.tape import watch_results
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.input_spec import shapes_agree
from layerkit.layers.base.layer import Layer
from layerkit.layers.core.inputs import InputLayer
from layerkit.ops.basic.core import as_tensor


class Step(NamedTuple):
    """One call in a graph's program. Tensors are known by their symbolic stand-ins."""

    operation: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[KerasTensor]
    outputs: Any

    @property
    def is_unary(self) -> bool:
        return len(self.args) == 1 and not self.kwargs and type(self.args[0]) is type(self.outputs) is KerasTensor


class Program:
    """Steps in order. A value is dropped after its last use."""

    def __init__(
        self, steps: Sequence[Step], inputs: Sequence[KerasTensor], outputs: Any, is_part: bool = False
    ) -> None:
        self.steps, self._inputs, self._outputs = list(steps), list(inputs), outputs
        last_use = {tensor: index for index, step in enumerate(steps) for tensor in step.inputs}
        # Outputs that later steps read, such as the feature map of Grad-CAM. Users ask for gradients between them.
        used = {y for y in nest.flatten(outputs) if last_use.pop(y, None) is not None}
        self.used_outputs = set() if is_part else used
        self._steps = [(step, step.is_unary, list[KerasTensor]()) for step in steps]
        for tensor, index in last_use.items():
            self._steps[index][2].append(tensor)

    def __call__(self, inputs: Sequence[Tensor | None]) -> Any:
        values: dict[KerasTensor, Any] = dict(zip(self._inputs, inputs, strict=True))

        def fill(leaf: Any) -> Any:
            return values[leaf] if isinstance(leaf, KerasTensor) else leaf

        for step, is_unary, finished in self._steps:
            if self.used_outputs:
                watch_results([values[x] for x in step.inputs if x in self.used_outputs])
            if context.observer is not None and inspect.isfunction(step.operation):  # a layer tells of itself
                context.observer(step.operation, *nest.map_leaves(fill, (step.args, step.kwargs)))
            if is_unary:
                values[step.outputs] = step.operation(values[step.args[0]])
            else:
                result = step.operation(*nest.map_leaves(fill, step.args), **nest.map_leaves(fill, step.kwargs))
                pairs = zip(nest.flatten(step.outputs), nest.flatten(result), strict=True)
                values.update((tensor, value) for tensor, value in pairs if isinstance(tensor, KerasTensor))
                del result, pairs  # or a pending value would seem to be still wanted
            for tensor in finished:
                del values[tensor]
        return values[self._outputs] if type(self._outputs) is KerasTensor else nest.map_leaves(fill, self._outputs)


class Graph:
    """`layers` are in Keras's order, deepest first, because files pair weights with layers by position."""

    def __init__(
        self, inputs: Any, outputs: Any, has_fixed_sizes: bool = True, side_outputs: Sequence[KerasTensor] = ()
    ) -> None:
        self.side_outputs = list(side_outputs)  # of calls that no output needs, but that add a loss or a metric
        self.input_structure, self.output_structure, self.has_fixed_sizes = inputs, outputs, has_fixed_sizes
        self.inputs, self.outputs = _symbolic("inputs", inputs), _symbolic("outputs", outputs)
        if len(set(self.inputs)) != len(self.inputs):
            raise ValueError(f"each input may appear only once, got {self.inputs}")
        self.input_layers = [_input_layer(tensor) for tensor in self.inputs]
        self.input_names = _names(inputs, self.input_layers)
        self._sources = {
            tensor: layer._inbound_nodes[0] for tensor, layer in zip(self.inputs, self.input_layers, strict=True)
        }
        self.nodes, self.layers = self._order()
        self.output_names = _names(outputs, [self.source(tensor).operation for tensor in self.outputs])
        for name, count in Counter(layer.name for layer in self.layers).items():
            if count > 1:
                raise ValueError(f"each layer needs a name of its own, but {count} are called {name!r}")
        calls = [node for node in self.nodes if not isinstance(node.operation, InputLayer)]
        self.steps = [Step(node.operation, node.args, node.kwargs, node.input_tensors, node.outputs) for node in calls]
        self.program = Program(self.steps, self.inputs, outputs)

    def source(self, tensor: KerasTensor) -> Node:
        """The node that gives a tensor in this graph."""
        node = self._sources.get(tensor) or tensor.node
        if node is None or (isinstance(node.operation, InputLayer) and tensor not in self._sources):
            raise ValueError(f"the outputs depend on {tensor}, which is not among the inputs {self.inputs}")
        return node

    def _parents(self, node: Node) -> Iterator[Node]:
        return map(self.source, node.input_tensors)

    def _order(self) -> tuple[list[Node], list[Layer]]:
        def key(node: Node) -> Any:
            return node.operation if isinstance(node.operation, Layer) else node

        # A depth-first walk from the outputs, with a stack of its own so that depth is no limit.
        met: dict[Any, int] = {}
        finished: dict[Node, None] = {}
        stack: list[tuple[Node | None, Iterator[Node]]] = [(None, map(self.source, self.outputs + self.side_outputs))]
        while stack:
            parent = next((each for each in stack[-1][1] if each not in finished), None)
            if parent is not None:
                met.setdefault(key(parent), len(met))
                stack.append((parent, self._parents(parent)))
            elif (done := stack.pop()[0]) is not None:
                finished[done] = None
        node_depths: Counter[Node] = Counter()
        depths: Counter[Any] = Counter()
        for node in reversed(finished):
            depths[key(node)] = depth = max(node_depths[node], depths[key(node)])
            for parent in self._parents(node):
                node_depths[parent] = max(node_depths[parent], depth + 1)
        unused = [layer for layer in self.input_layers if layer not in met]
        ordered = sorted([*unused, *met], key=lambda each: (-depths[each], met.get(each, -1)))
        return list(finished), [each for each in ordered if isinstance(each, Layer)]

    def arrange(self, given: Any) -> list[Any]:
        """The model's inputs in order, however they were given: alone, in a list, or in a dict by name."""
        optional = [layer.optional for layer in self.input_layers]
        if isinstance(given, dict) and not any(isinstance(value, dict) for value in given.values()):
            needed = {name for name, may_lack in zip(self.input_names, optional, strict=True) if not may_lack}
            if not needed <= given.keys():
                raise ValueError(f"expected the inputs {self.input_names}, got {list(given)}")
            unknown, absent = given.keys() - set(self.input_names), set(self.input_names) - given.keys()
            if unknown and absent:  # it may be the misspelt name of an optional input
                raise ValueError(f"expected the inputs {self.input_names}, got {list(given)}")
            return [given.get(name) for name in self.input_names]
        if isinstance(self.input_structure, dict) and isinstance(given, (list, tuple)):
            is_own = len(given) == len(self.inputs) and all(map(operator.is_, given, self.inputs))
            if list(self.input_structure) != sorted(self.input_structure, key=str) and not is_own:
                raise ValueError(
                    f"expected a dict of the inputs {list(self.input_structure)}, got a list, whose order could be that"
                    " or the alphabet's"
                )
        values = [given] if len(self.inputs) == 1 and nest.is_literal(given) else nest.flatten(given)
        if len(values) != len(self.inputs) and nest.is_literal(given):
            values = list(given)
        if len(values) != len(self.inputs):
            raise ValueError(f"expected {len(self.inputs)} input(s), {self.input_names}, got {len(values)}")
        return values

    def check_shape(self, index: int, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        """The shape that an input is to have: a last axis of size 1 may be missing or spare."""
        expected, fitted = self.inputs[index].shape, shape
        if len(shape) == len(expected) - 1 and expected[-1] == 1:
            fitted = (*shape, 1)
        elif len(shape) == len(expected) + 1 and shape[-1] == 1:
            fitted = shape[:-1]
        if self.has_fixed_sizes and not (len(fitted) == len(expected) and shapes_agree(fitted[1:], expected[1:])):
            raise ValueError(f"expected the input {self.input_names[index]!r} to have shape {expected}, got {shape}")
        return fitted if len(fitted) == len(expected) else shape

    def conform(self, given: Any) -> list[Tensor | None]:
        """Tensors of the inputs' types and shapes."""
        tensors: list[Tensor | None] = []
        is_plain = type(given) is Tensor and len(self.inputs) == 1
        for index, value in enumerate([given] if is_plain else self.arrange(given)):
            if value is None:
                if not self.input_layers[index].optional:
                    raise ValueError(f"expected a value for the input {self.input_names[index]!r}, got None")
                tensors.append(None)
                continue
            x = self._cast(index, as_tensor(np.asarray(value) if nest.is_literal(value) else value))
            shape = self.check_shape(index, x.shape)
            tensors.append(x if shape == x.shape else ops.reshape(x, shape).with_mask(x.mask))
        return tensors

    def stand_ins(self, given: Any, mask: Any = None) -> list[Any]:
        """`conform` for symbolic tensors. The results belong to no graph."""
        inputs = self.arrange(given)
        masks = [None] * len(inputs) if mask is None else self.arrange(mask)
        for index, (x, own) in enumerate(zip(inputs, masks, strict=True)):
            if x is not None:
                symbolic = x if isinstance(x, KerasTensor) else KerasTensor(x.shape)
                inputs[index] = symbolic.detached(self.check_shape(index, x.shape), self.inputs[index].dtype, own)
        return inputs

    def _cast(self, index: int, x: Tensor) -> Tensor:
        dtype = self.inputs[index].dtype
        if x.dtype == dtype or not self.has_fixed_sizes:
            return x
        with np.errstate(invalid="ignore"):
            cast = as_tensor(x, dtype)
        if "int" in dtype and (lost := x.on_host()[cast.on_host() != x.on_host()]).size:
            raise ValueError(f"expected {dtype} values for the input {self.input_names[index]!r}, got {lost[0]}")
        return cast


def _symbolic(argument: str, structure: Any) -> list[KerasTensor]:
    leaves = nest.flatten(structure)
    if not leaves or not all(isinstance(leaf, KerasTensor) for leaf in leaves):
        raise ValueError(f"{argument} must be symbolic tensors that come from Input, got {structure!r:.200}")
    return leaves


def _input_layer(tensor: KerasTensor) -> InputLayer:
    """A model may begin in the middle of another graph, and then gets an input layer of its own."""
    if tensor.node is not None and isinstance(tensor.node.operation, InputLayer):
        return tensor.node.operation
    return InputLayer(batch_shape=tensor.shape, dtype=tensor.dtype)


def _names(structure: Any, operations: Sequence[Any]) -> list[str]:
    if isinstance(structure, dict) and len(structure) == len(operations):
        return sorted(structure, key=str)
    return [getattr(operation, "name", None) or operation.__name__ for operation in operations]


class LayerList(list[Layer]):
    """A model's layers, for reading. Editing a list could not change the model, so it is refused."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "Editing model.layers would not change the model. Use a Sequential's add and pop, or make a new model, as"
            " Model(model.input, model.layers[-2].output) does. list(model.layers) is a copy that can be edited"
        )

    append = extend = insert = pop = remove = clear = reverse = sort = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
