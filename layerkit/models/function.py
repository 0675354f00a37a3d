"""Computations that have no weights of their own: one that a class defines, and one that a graph does."""

import inspect
from typing import Any

from layerkit._common import nest
from layerkit._common.config import serialize
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.layers.base.calling import outside_graphs
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.structures import shapes_of, symbolic_like
from layerkit.models.graph import Graph


class Operation(Layer):
    """A function of tensors that can be one node of a model. A subclass defines `call`.

    Args:
        name: What models, files and errors call it.

    Examples:
        >>> import layerkit
        >>> class Halve(layerkit.Operation):
        ...     def call(self, x):
        ...         return x / 2
        >>> Halve()(layerkit.Input((3,))).shape
        (None, 3)
    """

    _passes_types = True

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, autocast=False)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, with their defaults."""
        parameters = inspect.signature(type(self).__init__).parameters
        takes_name = "name" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        config = {"name": self.name} if takes_name else {}
        if type(self).get_config is Operation.get_config and "_arguments" in vars(self):
            defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
            try:
                return serialize(defaults | self._captured_arguments() | config)
            except (TypeError, ValueError) as error:
                raise NotImplementedError(f"{type(self).__name__} needs a get_config of its own: {error}") from None
        return config


class Function(Operation):
    """The graph between symbolic tensors, as something to call. Unlike a `Model`, it is not trained or saved.

    Args:
        inputs: Symbolic tensors: one, or a list or dict of them.
        outputs: Tensors computed from those.

    Examples:
        >>> import layerkit
        >>> a, b = layerkit.KerasTensor((None,)), layerkit.KerasTensor((None,))
        >>> layerkit.Function([a, b], a * b + 1)([np.array([2.0]), np.array([3.0])]).tolist()
        [7.0]
    """

    _ops_carry_masks = True

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None) -> None:
        super().__init__(name)
        self._function = Graph(*nest.map_leaves(lambda leaf: leaf, (inputs, outputs)))
        self.inputs, self.outputs, self.built = self._function.inputs, self._function.outputs, True

    def _sublayers(self) -> list[Any]:
        return list(self._function.layers)

    @property
    def operations(self) -> list[Any]:
        """The layers and ops, in the order in which they run."""
        return list(dict.fromkeys(step.operation for step in self._function.steps))

    def call(self, inputs: Any) -> Any:
        return self._function.program(self._function.conform(inputs))

    def compute_output_spec(self, inputs: Any) -> Any:
        with outside_graphs():
            return nest.map_leaves(KerasTensor.detached, self._function.program(self._function.stand_ins(inputs)))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return shapes_of(self.compute_output_spec(symbolic_like(input_shape, self.dtype)))

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(f"The Function {self.name!r} has no config. To save its graph, make a Model of it")
