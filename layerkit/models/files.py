"""Loading and saving by Keras's names. Models are made through the catalog, and know how to take a file's arrays."""

import warnings
from collections.abc import Mapping
from typing import Any

from layerkit._common import config as configs
from layerkit._common.context import context
from layerkit.formats import translation
from layerkit.formats.budget import Budget
from layerkit.formats.contents import Writer
from layerkit.formats.old import keras0, keras2
from layerkit.formats.reading import open_file
from layerkit.formats.text import parse_json, parse_yaml
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.models.storage.file_config import restore_mask_defaults

CustomObjects = Mapping[str, Any] | None


def load_model(
    filepath: Any,
    custom_objects: CustomObjects = None,
    compile: bool = True,
    safe_mode: bool = True,
    *,
    source_backend: str | None = None,
) -> Any:
    """The model in a `.keras` or HDF5 file from layerkit or any Keras.

    No code is ever loaded from the file, whatever `safe_mode` says: your own classes and functions, and replacements
    for `Lambda` layers by their names, come from `custom_objects`. `source_backend` is "theano", "tensorflow" or
    "cntk", for an old file that does not say, or says wrongly, which one its weights are for.
    """
    with open_file(filepath) as contents, configs.CustomObjectScope(custom_objects):
        if contents.config is None:
            raise ValueError(
                f"it holds weights only ({contents.kind}), and no architecture. Make the model in code or with"
                " model_from_json, and call its load_weights method"
            )
        if contents.is_architecture_only:
            raise ValueError(f"it is an {contents.kind}, without weights. Use model_from_json or model_from_yaml")
        budget = Budget(sum(array.size for array in contents.arrays()))
        model = _make_model(contents.config, contents.writer, source_backend, budget)
        with translation.reporting_malformed("the file"):
            model._restore(contents, compile, source_backend)
        return model


def model_from_json(
    json_string: str, custom_objects: CustomObjects = None, *, source_backend: str | None = None
) -> Any:
    """A model with fresh weights, from what `to_json` gave in layerkit or any Keras."""
    return _from_architecture(parse_json(json_string, "the architecture"), custom_objects, source_backend)


def model_from_yaml(
    yaml_string: str, custom_objects: CustomObjects = None, *, source_backend: str | None = None
) -> Any:
    """A model with fresh weights, from what an old Keras's `to_yaml` gave. It needs PyYAML."""
    return _from_architecture(parse_yaml(yaml_string, "the architecture"), custom_objects, source_backend)


def _from_architecture(config: dict[str, Any], custom_objects: CustomObjects, source_backend: str | None) -> Any:
    with configs.CustomObjectScope(custom_objects):
        model = _make_model(config, None, source_backend, Budget())
        if settings := config.get("compile_config") or keras0.training_config(config):
            model._compile_or_warn(settings, model._provenance.writer.generation)
    return model


def _make_model(config: dict[str, Any], writer: Writer | None, source_backend: str | None, budget: Budget) -> Any:
    config, provenance = translation.translate(config, writer, source_backend)
    with translation.reporting_malformed("the model's config"), budget, context.changed(before_reading=_keras_defaults):
        model = configs.deserialize(config)
        if not hasattr(model, "_restore"):
            raise ValueError(f"expected the config of a model, got that of a {config['class_name']}")
        model._finish_building(config.get("build_config"))
    restore_mask_defaults(model)
    model._provenance = provenance
    if provenance.paddings and provenance.writer.backend is None and writer is None:
        provenance.notes.append(
            f"The architecture does not say which backend it ran on, and its 'same' padding depends on that. Assuming"
            f" {provenance.backend} unless the weights say otherwise; pass source_backend= to choose."
        )
    if provenance.writer.generation < 3:
        provenance.notes += keras2.masking_notes(model)
    for note in provenance.notes:
        warnings.warn(note, stacklevel=3)
    return model


def _keras_defaults(cls: type, config: dict[str, Any]) -> None:
    """In a file, a layer that does not say that it respects masks is Keras's, which does not."""
    if issubclass(cls, MaskAware) and "respect_mask" in configs.parameters_of(cls):
        config.setdefault("respect_mask", False)


def save_model(model: Any, filepath: Any, overwrite: bool = True, zipped: bool | None = None, **kwargs: Any) -> None:
    """`model.save`."""
    model.save(filepath, overwrite, zipped, **kwargs)


def save_weights(model: Any, filepath: Any, overwrite: bool = True, max_shard_size: None = None, **kwargs: Any) -> None:
    """`model.save_weights`."""
    model.save_weights(filepath, overwrite, max_shard_size, **kwargs)


def load_weights(model: Any, filepath: Any, skip_mismatch: bool = False, **kwargs: Any) -> Any:
    """`model.load_weights`."""
    return model.load_weights(filepath, skip_mismatch, **kwargs)
