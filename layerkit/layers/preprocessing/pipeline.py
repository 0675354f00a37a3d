"""Pipeline."""

from collections.abc import Iterable
from typing import Any

from layerkit.layers.base.calling import outside_graphs
from layerkit.layers.base.layer import Layer

__all__ = ["Pipeline"]


class Pipeline(Layer):
    """Preprocessing layers in a row. Unlike a `Sequential` it is no model, and takes inputs of any shape each time.

    Args:
        layers: The layers. Those that are random are on, unless `training` is False.

    Shapes:
        What the first layer takes to what the last gives.

    Examples:
        >>> prepare = layers.Pipeline([layers.CenterCrop(1, 1), layers.Rescaling(0.5)])
        >>> prepare(np.arange(9).reshape(3, 3, 1)).tolist()
        [[[2.0]]]
    """

    _passes_types = True

    def __init__(self, layers: Iterable[Layer], name: str | None = None, **kwargs: Any) -> None:
        super().__init__(name=name, **{**kwargs, "autocast": False})
        self.layers = list(layers) if isinstance(layers, Iterable) else []
        if not self.layers or not all(isinstance(layer, Layer) for layer in self.layers):
            raise ValueError(f"layers must be a list of one or more layers, got {layers!r:.100}")

    def _convert_input(self, value: Any) -> Any:
        return value  # the first layer knows what it takes

    def call(self, inputs: Any, training: bool = True, mask: Any = None) -> Any:
        outputs = self.layers[0](inputs, training=training, mask=mask)
        for layer in self.layers[1:]:
            outputs = layer(outputs, training=training)
        return outputs

    def compute_output_spec(self, inputs: Any, **kwargs: Any) -> Any:
        with outside_graphs():
            return self.call(inputs, **kwargs)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        return {name: value for name, value in config.items() if name not in ("trainable", "dtype", "autocast")}
