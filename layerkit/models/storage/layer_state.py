"""What a config leaves out about the layers that a subclass makes: how each was built, and what is frozen."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from layerkit._common.config import is_built_in, serialize
from layerkit.layers import Layer
from layerkit.models.storage import tree
from layerkit.models.storage.configured import Configured


def _layers(model: Configured) -> Iterator[tuple[str, Layer]]:
    return ((path, owner) for path, owner in tree.walk(model) if isinstance(owner, Layer))


def capture(model: Configured) -> dict[str, Any]:
    built: dict[str, Any] = {}
    for path, layer in _layers(model):
        with contextlib.suppress(ValueError):  # it was built with something other than shapes
            built |= {path: serialize(layer.get_build_config())} if layer.built else {}
    return {
        "built": built,
        "frozen_layers": [path for path, layer in _layers(model) if not layer.trainable],
        "frozen_weights": [index for index, variable in enumerate(model.weights) if not variable.trainable],
    }


def build(model: Configured, build_config: Mapping[str, Any] | None, state: Mapping[str, Any]) -> None:
    """Makes every weight that the saved model had."""
    built = state.get("built", {})
    # A subclass's call may need more than zeros of one shape and type. Then its layers are built one by one.
    excused = (ValueError, TypeError, LookupError, NotImplementedError) if built else ()
    with contextlib.suppress(*excused if is_built_in(model.build) else ()):
        model._finish_building(build_config)
    for path, layer in _layers(model):
        if path in built and not layer.built and layer is not model:
            with contextlib.suppress(*excused if isinstance(layer, Configured) else ()):
                layer.build_from_config(built[path])


def freeze(model: Configured, state: Mapping[str, Any]) -> None:
    if "frozen_layers" not in state:
        return
    paths, places = set(state["frozen_layers"]), set(state["frozen_weights"])
    for path, layer in _layers(model):
        if layer.trainable == (path in paths):
            layer.trainable = path not in paths
    for index, variable in enumerate(model.weights):
        variable.trainable = index not in places
