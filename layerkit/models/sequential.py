"""A model that is one path of layers."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Self

from layerkit._common import config as configs
from layerkit._common import nest, transaction
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.layers import deserialize as deserialize_layer
from layerkit.layers.base.arguments import signature_of
from layerkit.layers.base.construction import one_builder
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.structures import symbolic_like
from layerkit.layers.core.inputs import Input, InputLayer
from layerkit.models.graph import Graph, LayerList
from layerkit.models.model import Model
from layerkit.models.storage.graph_config import check_sizes
from layerkit.ops.basic.core import as_tensor


class Sequential(Model):
    """Layers in a row. It is built as they are added if it starts with an `Input` or an `input_shape=`.

    Args:
        layers: The first layers. `add` appends more.

    Examples:
        >>> from layerkit import Input, Sequential
        >>> Sequential([Input((28, 28, 1)), layers.Conv2D(8, 3), layers.GlobalMaxPooling2D()]).output_shape
        (None, 8)
    """

    def __init__(
        self, layers: Iterable[Any] | None = None, trainable: bool = True, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, trainable=trainable, **kwargs)
        self._layers: list[Layer] = []
        self._ends: list[Any] = []  # the symbolic input, and then each layer's output
        self._names: dict[str, int] = {}  # spares `add` a search through the layers
        self._has_declared_input = False
        if layers is not None and not isinstance(layers, Iterable):
            raise ValueError(f"layers must be a list of layers, got {layers!r}")
        for layer in layers or ():
            self.add(layer)

    @property
    def layers(self) -> list[Layer]:
        return LayerList(self._layers)

    def add(self, layer: Any, rebuild: bool = True) -> None:
        """Appends a layer. One that does not fit is refused, and leaves the model as it was."""
        if isinstance(layer, KerasTensor) and layer.node is not None:
            layer = layer.node.operation if isinstance(layer.node.operation, InputLayer) else layer
        if not isinstance(layer, Layer):
            advice = ". Make one from the class by calling it" if isinstance(layer, type) else ""
            raise ValueError(f"The model {self.name!r} expects a layer or an Input, got {layer!r}{advice}")
        if self._names.get(layer.name, id(layer)) != id(layer) and any(
            other.name == layer.name and other is not layer for other in self._layers
        ):
            raise ValueError(f"The model {self.name!r} already has a layer called {layer.name!r}")
        if isinstance(layer, InputLayer):
            if self._ends or self._layers:
                raise ValueError(f"An Input must come first in the model {self.name!r}, and only once")
            self._ends, self._has_declared_input = [layer.output], True
            return
        ends = self._ends or ([] if self._layers else _declared_input(layer))
        if ends:
            ends.append(layer(ends[-1]))
            self._has_declared_input |= not self._ends
        self._ends = ends
        self._layers.append(layer)
        self._names[layer.name] = id(layer)
        self._rebuild()

    def pop(self, rebuild: bool = True) -> Layer:
        """Removes the last layer, and returns it."""
        if not self._layers:
            raise ValueError(f"The model {self.name!r} has no layer to pop")
        del self._ends[len(self._layers) :]
        layer = self._layers.pop()
        self._rebuild()
        return layer

    def _rebuild(self) -> None:
        vars(self).pop("_graph", None)
        self.built = len(self._ends) > 1

    @functools.cached_property
    def _graph(self) -> Graph | None:  # type: ignore[override]
        """Made when it is needed, so that adding a layer takes the same time however many there are."""
        ends = vars(self).get("_ends", ())
        return Graph(ends[0], ends[-1], has_fixed_sizes=self._has_declared_input) if len(ends) > 1 else None

    def build(self, input_shape: Any = None) -> None:
        """Builds the layers for inputs of this shape, which includes the batch axis."""
        if self._graph is None:
            if input_shape is None:
                raise ValueError("expected an input_shape such as (None, 28, 28, 1), got None")
            self._build_graph(symbolic_like(input_shape, self._layers[0].dtype if self._layers else self.dtype))

    def _build_graph(self, example: Any) -> None:
        """Later inputs may have other sizes than this one: each layer checks what matters to it."""
        if not self._layers:
            raise ValueError("expected at least one layer, got none. Add them with add()")

        def start(x: Any) -> KerasTensor:
            tensor = Input(x.shape[1:], dtype=self._layers[0].dtype if "float" in x.dtype else x.dtype)
            if x.mask is not None:
                tensor.mask = KerasTensor((None, *x.mask.shape[1:]), "bool")
            return tensor

        with transaction.permanent():
            ends = [nest.map_leaves(start, example)]
            for layer in self._layers:
                ends.append(layer(ends[-1]))
        self._ends = ends
        self._rebuild()

    def _build_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if type(self).build is Sequential.build:
            self._build_graph(nest.map_leaves(lambda x: x if isinstance(x, KerasTensor) else as_tensor(x), args[0]))
        else:
            super()._build_for(args, kwargs)

    def _build_for_data(self, x: Any) -> None:
        with one_builder(self):
            if not self.built:
                self._build_for((nest.map_leaves(lambda array: array[:1], x),), {})

    def compute_output_shape(self, input_shape: Any) -> Any:
        if not self.built:
            self.build(input_shape)
        return super().compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        """The layers' configs, after the input's if one was declared."""
        if not self._was_given("layers") and signature_of(self.__init__).positional[:1] != ("layers",):  # type: ignore[misc]
            return configs.one_config(lambda: Layer.get_config(self))  # a subclass that adds its own layers
        first = [self._ends[0].node.operation] if self._has_declared_input else []
        config = {**self._settings_besides("layers"), "layers": first + self._layers}
        if self._graph is not None and not first:
            config["build_input_shape"] = self.input_shape
        return configs.one_config(lambda: configs.serialize(config))

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None) -> Self:
        apart = "layers", "build_input_shape"
        with configs.CustomObjectScope(custom_objects), configs.sharing_objects():
            model = cls(**{name: configs.deserialize(value) for name, value in config.items() if name not in apart})
            for entry in config.get("layers", ()):
                model.add(deserialize_layer(entry))
                check_sizes(model._ends[-1:])
        model._rebuild()
        if config.get("build_input_shape") and not model.built:
            model.build(config["build_input_shape"])
        return model

    def get_build_config(self) -> dict[str, Any] | None:
        return {"input_shape": self.input_shape} if self._graph else super().get_build_config()

    def _is_made_from_graph(self) -> bool:
        return False

    @property
    def _counts(self) -> tuple[int | None, int | None]:
        takes_one_input = self._layers and isinstance(self._layers[0].input_spec, InputSpec)
        return super()._counts if self._graph else (1 if takes_one_input else None, 1)


def _declared_input(layer: Layer) -> list[Any]:
    """The input that a first layer's `input_shape=` describes, in a list, or an empty list."""
    if layer._batch_input_shape is not None:
        return [Input(batch_shape=layer._batch_input_shape, dtype=layer.dtype)]
    graph = layer._graph if isinstance(layer, Model) else None
    if graph is not None and graph.has_fixed_sizes and len(graph.inputs) == 1:
        return [Input(batch_shape=graph.inputs[0].shape, dtype=graph.inputs[0].dtype)]
    return []
