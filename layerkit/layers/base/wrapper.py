"""The base of layers around another layer."""

from typing import Any

from layerkit.layers.base.layer import Layer


class Wrapper(Layer):
    """The base of layers around another layer. It builds that one, and a subclass defines `call`.

    Args:
        layer: The layer inside, kept as the attribute `layer`.

    Shapes:
        Those of the subclass.

    Examples:
        >>> wrapper = layers.Wrapper(layers.Dense(2))
        >>> wrapper.build((None, 3))
        >>> [weight.shape for weight in wrapper.weights]
        [(3, 2), (2,)]
    """

    def __init__(self, layer: Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(layer, Layer):
            raise ValueError(f"layer must be a Layer, got {layer!r}")
        self.layer = layer

    def build(self, input_shape: Any = None) -> None:
        if not self.layer.built:
            self.layer.build(input_shape)
