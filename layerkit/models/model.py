"""The model: a layer that can be trained, and that may be a graph of other layers."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from layerkit._common import nest
from layerkit._common.context import context
from layerkit._common.names import suggest
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.distribution import ranks
from layerkit.layers.base.calling import outside_graphs
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.structures import symbolic_like
from layerkit.models import inspection, nesting, quantization, summary
from layerkit.models.graph import Graph
from layerkit.models.persistence import Persistent
from layerkit.models.state_tree import assign_state, read_state
from layerkit.models.training.shared_call import run_jointly


def _describes_graph(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return bool(args) or "inputs" in kwargs or "outputs" in kwargs


class Model(Persistent):
    """`Model(inputs, outputs)` is the graph between symbolic tensors. Or subclass it, and define `call`.

    Args:
        inputs: What `Input` gave: one tensor, or a list or dict of them.
        outputs: Tensors computed from those, even ones inside a nested model.

    Examples:
        >>> from layerkit import Input, Model
        >>> x = Input((4,))
        >>> Model(x, x + layers.Dense(4)(x)).count_params()
        20
    """

    _ops_carry_masks = True

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        return super().__new__(Functional if cls is Model and _describes_graph(args, kwargs) else cls, *args, **kwargs)  # type: ignore[return-value]

    def __init__(self, inputs: Any = None, outputs: Any = None, name: str | None = None, **kwargs: Any) -> None:
        trainable = kwargs.pop("trainable", None)
        super().__init__(name=name, trainable=trainable is None or trainable, **kwargs)
        if inputs is not None or outputs is not None:
            if isinstance(outputs, (list, tuple)) and len(outputs) == 1:
                outputs = outputs[0]  # as in Keras, so that the next layer is given a tensor
            inputs, outputs = nest.map_leaves(lambda leaf: leaf, (inputs, outputs))  # the caller may edit its lists
            self._set_graph(nesting.graph_between(inputs, outputs, Functional))
            if trainable is not None:
                self.trainable = trainable

    def _set_graph(self, graph: Graph) -> None:
        self._graph, self.built = graph, True

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """The layer with this name, or at this place in `layers`.

        Args:
            name: The layer's name.
            index: Its place, in place of a name.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(3, name="head")], name="small")
            >>> model.get_layer("head").units
            3
        """
        layers = self.layers
        if (name is None) == (index is None):
            raise ValueError(f"get_layer expects one of name and index, got name={name!r}, index={index!r}")
        if index is not None:
            if not -len(layers) <= index < len(layers):
                raise ValueError(f"The model {self.name!r} has {len(layers)} layers, and none at index {index}")
            return layers[index]
        if name not in (by_name := {layer.name: layer for layer in layers}):
            raise ValueError(f"The model {self.name!r} has no layer {name!r}. {suggest(name, by_name)}")
        return by_name[name]

    # The graph.

    def _runs_graph(self) -> bool:
        return self._graph is not None and type(self).call is Model.call

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if context.is_joint and not context.in_call:
            return run_jointly(self, args, kwargs)
        if self.run_eagerly and context.defers:
            with context.changed(defers=False, lone_layers=None):
                return super()._run(args, kwargs)
        if context.lone_layers is not None or not context.defers:
            return super()._run(args, kwargs)
        try:
            context.lone_layers = self._planner.lone_layers
            return super()._run(args, kwargs)
        finally:
            context.lone_layers = None

    def _connect(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nesting.nested_models.add(self)
        return super()._connect(args, kwargs)

    def _convert(self, value: Any) -> Any:
        # A graph's inputs have types of their own.
        return value if type(self).call is Model.call else super()._convert(value)

    def _convert_input(self, value: Any) -> Any:
        return value if self._runs_graph() else super()._convert_input(value)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if (graph := self._graph) is None:
            raise NotImplementedError(
                f"{type(self).__name__} must define a call method, or be given inputs and outputs"
            )
        tensors = graph.conform(inputs)
        if mask is not None:
            pairs = zip(tensors, graph.arrange(mask), strict=True)
            tensors = [x if x is None or each is None else x.with_mask(each) for x, each in pairs]
        return graph.program(tensors) if self._is_eager() else self._planner.call(self, tensors)

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        if not self._runs_graph():
            return super().compute_output_spec(*args, **kwargs)
        graph = self._known_graph("output")
        with outside_graphs():
            return nest.map_leaves(KerasTensor.detached, graph.program(graph.stand_ins(args[0], kwargs.get("mask"))))

    def compute_output_shape(self, input_shape: Any) -> Any:
        if not self._runs_graph():
            return super().compute_output_shape(input_shape)
        return nest.map_leaves(lambda y: y.shape, self.compute_output_spec(symbolic_like(input_shape, self.dtype)))

    def build(self, input_shape: Any = None) -> None:
        """Builds the layers inside, by calling the model on zeros of this shape."""
        if input_shape is not None and not self.built and type(self).build is Model.build:
            self.built = True
            self._probe((symbolic_like(input_shape, self.dtype),), {})

    def _build_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.built = type(self).build is Model.build  # the call that is under way builds the layers inside
        super()._build_for(args, kwargs)

    @property
    def inputs(self) -> list[KerasTensor]:
        return list(self._known_graph("inputs").inputs)

    @property
    def outputs(self) -> list[KerasTensor]:
        return list(self._known_graph("outputs").outputs)

    @property
    def input(self) -> Any:
        return self._graph.input_structure if self._graph else super().input

    @property
    def output(self) -> Any:
        return self._graph.output_structure if self._graph else super().output

    @property
    def input_shape(self) -> Any:
        return _shapes(self._known_graph("input_shape").input_structure)

    @property
    def output_shape(self) -> Any:
        return _shapes(self._known_graph("output_shape").output_structure)

    @property
    def output_names(self) -> list[str]:
        return list(self._known_graph("output_names").output_names)

    def get_state_tree(self, value_format: str = "backend_tensor") -> dict[str, Any]:
        """The values of the weights, the optimizer and the metrics, in nested dicts: tensors, or "numpy_array"s."""
        return read_state(self, value_format)

    def set_state_tree(self, state_tree: Mapping[str, Any]) -> None:
        """Assigns all the values in a part of what `get_state_tree` gives, or if one does not fit, none."""
        assign_state(self, state_tree)

    # Looking inside.

    def summary(
        self,
        line_length: int | None = None,
        positions: Any = None,
        print_fn: Callable[[str], Any] | None = None,
        expand_nested: bool = False,
        show_trainable: bool = False,
        layer_range: Any = None,
    ) -> None:
        """Prints each layer's output shape and number of weights.

        Args:
            line_length: Changes nothing: the columns are as wide as they need to be.
            positions: Changes nothing.
            print_fn: Is given the text, in place of printing it.
            expand_nested: Whether to list the layers of nested models.
            show_trainable: Whether to add a column that says which layers are frozen.
            layer_range: The names of the first and the last layer to list.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(3, name="head")], name="small")
            >>> model.summary(print_fn=lambda text: print(text.splitlines()[3]))
            head (Dense)  (None, 3)           9
        """
        (print_fn or ranks.say)(summary.describe(self, expand_nested, show_trainable, layer_range))

    def explain(self, x: Any = None) -> str:
        """Prints and returns each layer's kernels: the device, the engine, and why a better one was passed over.

        Args:
            x: An example batch, for a model that was not built from an `Input` or whose sizes vary.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(3, name="head")], name="small")
            >>> model.explain()  # doctest: +ELLIPSIS
            Layer ... Device ... Engine ... Kernels ...
        """
        return inspection.show(inspection.explain(self, x))

    def profile(self, x: Any, training: bool = False) -> str:
        """Prints and returns each layer's time on a batch, its share and its GFLOP/s. No weight changes.

        Args:
            x: The batch.
            training: Whether the times include the gradients.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(3, name="head")], name="small")
            >>> model.profile(np.ones((32, 2)))  # doctest: +ELLIPSIS
            Layer ... Time (ms) ... GFLOP/s...
        """
        return inspection.show(inspection.profile(self, x, training))

    quantize = quantization.quantize


class Functional(Model):
    """What `Model(inputs, outputs)` makes.

    Examples:
        >>> from layerkit import Input, Model
        >>> x = Input((4,))
        >>> type(Model(x, 2 * x)).__name__
        'Functional'
    """


def _shapes(structure: Any) -> Any:
    leaves = nest.flatten(structure)
    is_single = len(leaves) == 1 and not isinstance(structure, dict)
    return leaves[0].shape if is_single else nest.map_leaves(lambda tensor: tensor.shape, structure)
