"""Loading and saving models, by Keras's names."""

from collections.abc import Mapping
from typing import Any, cast

from layerkit._common.config import CustomObjectScope
from layerkit._common.docstrings import shares_arguments
from layerkit.formats.contents import Contents
from layerkit.formats.old import keras0
from layerkit.formats.reading import Source, open_file
from layerkit.formats.text import parse_json, parse_yaml
from layerkit.models.model import Model
from layerkit.models.persistence import Destination
from layerkit.models.storage import opening
from layerkit.models.storage.loading import LoadReport

CustomObjects = Mapping[str, Any] | None


@shares_arguments(Model.load_weights)
def load_model(
    filepath: Source,
    custom_objects: CustomObjects = None,
    compile: bool = True,
    safe_mode: bool = True,
    *,
    source_backend: str | None = None,
) -> Model:
    """The model in a `.keras` or HDF5 file from layerkit or any Keras.

    If the loss or the optimizer's state cannot be restored, the model predicts, but trains only after `compile`.

    Args:
        custom_objects: Your classes and functions by name, and a function or a layer under each `Lambda`'s name.
        compile: Whether to restore what `compile` was given, and the optimizer's state.
        safe_mode: Changes nothing: no code is ever loaded from a file.

    Examples:
        >>> from layerkit import models
        >>> models.Sequential([layers.Input((1,)), layers.Lambda(lambda x: x * 2, name="twice")]).save("m.keras")
        >>> models.load_model("m.keras", {"twice": lambda x: x * 2})(np.array([[3.0]])).tolist()
        [[6.0]]
    """
    with open_file(filepath) as contents, CustomObjectScope(custom_objects):
        if contents.config is None:
            raise ValueError(
                f"it holds weights only ({contents.kind}), and no architecture. Make the model in code or with"
                " model_from_json, and call its load_weights method"
            )
        if contents.is_architecture_only:
            raise ValueError(f"it is an {contents.kind}, without weights. Use model_from_json or model_from_yaml")
        model = opening.make_model(contents, opening.FileReader(), source_backend)
        opening.restore(model, contents, compile, source_backend)
        return cast(Model, model)


@shares_arguments(load_model)
def model_from_json(
    json_string: str, custom_objects: CustomObjects = None, *, source_backend: str | None = None
) -> Model:
    """A model with fresh weights, from its architecture.

    Args:
        json_string: What `to_json` gave, in layerkit or any Keras.

    Examples:
        >>> from layerkit import models
        >>> text = models.Sequential([layers.Input((3,)), layers.Dense(2)]).to_json()
        >>> models.model_from_json(text).output_shape
        (None, 2)
    """
    return _from_architecture(parse_json(json_string, "the architecture"), custom_objects, source_backend)


@shares_arguments(load_model)
def model_from_yaml(
    yaml_string: str, custom_objects: CustomObjects = None, *, source_backend: str | None = None
) -> Model:
    """A model with fresh weights, from its architecture in YAML. It needs PyYAML.

    Args:
        yaml_string: What an old Keras's `to_yaml` gave.

    Examples:
        >>> from layerkit import models
        >>> text = "{name: Sequential, layers: [{name: Dense, input_dim: 3, output_dim: 2}]}"
        >>> models.model_from_yaml(text).output_shape
        (None, 2)
    """
    return _from_architecture(parse_yaml(yaml_string, "the architecture"), custom_objects, source_backend)


def _from_architecture(config: dict[str, Any], custom_objects: CustomObjects, source_backend: str | None) -> Model:
    with CustomObjectScope(custom_objects):
        model = opening.make_model(Contents("architecture", config=config), opening.FileReader(), source_backend)
        if (settings := config.get("compile_config") or keras0.training_config(config)) and model._provenance:
            opening.compile_as_saved(model, settings, model._provenance.writer.generation)
    return cast(Model, model)


@shares_arguments(Model.save)
def save_model(
    model: Model, filepath: Destination, overwrite: bool = True, zipped: bool | None = None, **kwargs: Any
) -> None:
    """Writes a whole model, as its method `save` does.

    Args:
        model: The model to write.
        **kwargs: `include_optimizer`.

    Examples:
        >>> from layerkit import models
        >>> models.save_model(models.Sequential([layers.Input((3,)), layers.Dense(2)]), "folder", zipped=False)
        >>> models.load_model("folder").count_params()
        8
    """
    model.save(filepath, overwrite, zipped, **kwargs)


@shares_arguments(Model.save_weights)
def save_weights(
    model: Model, filepath: Destination, overwrite: bool = True, max_shard_size: float | None = None, **kwargs: Any
) -> None:
    """Writes a model's weights, as its method `save_weights` does.

    Args:
        model: The model whose weights to write.
        **kwargs: `objects_to_skip`.

    Examples:
        >>> from layerkit import models, saving
        >>> model = models.Sequential([layers.Input((3,)), layers.Dense(2, name="head")])
        >>> saving.save_weights(model, "model.weights.json", max_shard_size=0.5)
        >>> model.load_weights("model.weights.json").loaded
        ['head']
    """
    model.save_weights(filepath, overwrite, max_shard_size, **kwargs)


@shares_arguments(Model.load_weights)
def load_weights(model: Model, filepath: Source, skip_mismatch: bool = False, **kwargs: Any) -> LoadReport:
    """Gives a model a file's weights, as its method `load_weights` does.

    Args:
        model: The model that takes them.
        **kwargs: `by_name`, `objects_to_skip`, `source_backend` and `source_version`.

    Examples:
        >>> from layerkit import models, saving
        >>> model = models.Sequential([layers.Input((3,)), layers.Dense(2, name="head")])
        >>> model.save("model.keras")
        >>> saving.load_weights(model, "model.keras").loaded
        ['head']
    """
    return model.load_weights(filepath, skip_mismatch, **kwargs)
