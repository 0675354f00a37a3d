"""Quantizing the layers of a model."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from layerkit._common import nest
from layerkit._common.config import copy_by_config, is_built_in
from layerkit.layers.base.calling import blaming
from layerkit.layers.base.codes import Config
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.quantizable import Quantizable, Quantizing, resolve
from layerkit.layers.normalization.spectral import SpectralNormalization


def quantize(
    self: Layer,
    mode: str | None = None,
    config: Config | None = None,
    filters: str | Sequence[str] | Callable[[Any], bool] | None = None,
) -> None:
    """Calls `quantize` on each dense, embedding and attention layer that has the mode. An optimizer starts afresh.

    Args:
        mode: "int8", "int4" or "ternary". With a config it may be left out.
        config: A `quantizers.QuantizationConfig`, for other than the mode's usual settings.
        filters: Which layers: regular expressions to find in their names, or a function of a layer. None takes all.

    Examples:
        >>> from layerkit import Sequential
        >>> model = Sequential([layers.Input((64,)), layers.Dense(8, name="body"), layers.Dense(1)])
        >>> model.quantize("int8", filters="body")
        >>> [layer.dtype_policy.name for layer in model.layers]
        ['int8_from_float32', 'float32']
    """
    config, held = resolve(mode, config), self._flatten_layers()
    # Attention quantizes its own projections, and spectral normalisation rewrites the kernel inside it.
    owners = [layer for layer in held if isinstance(layer, (Quantizing, SpectralNormalization))]
    inner = {id(each) for layer in owners for each in layer._sublayers()}
    chosen = [
        layer
        for layer in held
        if isinstance(layer, Quantizing) and is_built_in(type(layer)) and id(layer) not in inner
        if layer.quantization_config is None and config.mode in layer._modes and _passes(layer, filters)
    ]
    if not chosen or not all(layer.built for layer in chosen):
        found = "some are not built yet" if chosen else "there are none"
        raise ValueError(f"{self.name!r}: expected built layers that can become {config.mode}, but {found}")
    if config.weight_quantizer is not None or config.mode == "ternary":  # which some layers may refuse
        for each in (each for layer in chosen for each in layer._flatten_layers() if isinstance(each, Quantizable)):
            with blaming(each):
                each._encode_all(config)
    for layer in chosen:
        layer.quantize(config=config)
    if getattr(optimizer := getattr(self, "optimizer", None), "built", False):
        self.optimizer = copy_by_config(optimizer)  # its state was for weights that are gone


def _passes(layer: Layer, filters: Any) -> bool:
    if filters is None or callable(filters):
        return filters is None or bool(filters(layer))
    return any(re.search(pattern, layer.name) for pattern in nest.flatten(filters))
