"""A model as the bytes of each kind of file."""

import warnings
from collections.abc import Sequence
from typing import Any

from layerkit._common.config import ConfigWriter
from layerkit.autodiff.variable import Variable
from layerkit.formats import graph_form, writing
from layerkit.models.storage import assets, layer_state, training_state, tree
from layerkit.models.storage.configured import Configured
from layerkit.models.storage.file_config import FileWriter


def describe(model: Configured, writer: ConfigWriter, with_optimizer: bool) -> dict[str, Any]:
    config = {**writer.write(model), "build_config": writer.write(model.get_build_config())}
    if with_optimizer and model.compiled:
        try:
            config["compile_config"] = writer.run(lambda: writer.plain(model.get_compile_config()))
        except ValueError as error:
            warnings.warn(f"The model is saved as if it were not compiled: {error}", stacklevel=5)
    return config


def _state(model: Configured) -> dict[str, Any]:
    return training_state.capture(model) | layer_state.capture(model)


def archive(model: Configured, writer: ConfigWriter, with_optimizer: bool) -> writing.Members:
    config, arrays = describe(model, writer, with_optimizer), tree.gather(model, with_optimizer)
    return writing.encode_model(config, arrays, _state(model), assets.gather(model), _is_built(model))


def whole_hdf5(model: Configured, with_optimizer: bool) -> memoryview:
    config = describe(model, FileWriter(model), with_optimizer)
    settings = config.pop("compile_config", None)
    texts, optimizer = {"model_config": graph_form.for_hdf5(config)}, []
    if settings and settings.get("optimizer"):
        texts["training_config"] = {"optimizer_config": settings.pop("optimizer"), **settings}
        optimizer = _named(tree.optimizer_variables(model, model.optimizer))
    return listed(model, _state(model), texts, optimizer)


def listed(
    model: Configured, state: dict[str, Any], texts: Any = None, optimizer: writing.NamedArrays = ()
) -> memoryview:
    layers = [(each.name, _named(each.trainable_weights + each.non_trainable_weights)) for each in model._sublayers()]
    return writing.encode_listed(layers, _named(model._own_weights()), state, texts, optimizer, _is_built(model))


def _is_built(model: Configured) -> bool:
    return all(layer.built for layer in model._flatten_layers()[1:])


def _named(variables: Sequence[Variable]) -> list[tuple[str, Any]]:
    return [(variable.path, variable.on_host()) for variable in variables]
