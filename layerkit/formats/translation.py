"""A model's config from any Keras, to one that layerkit's classes take as it is."""

import dataclasses
import importlib.util
from typing import Any

from layerkit import ops
from layerkit._common.config import custom_object, is_keras_module
from layerkit._common.names import check_choice, snake_case
from layerkit._common.nest import dictionaries, map_leaves
from layerkit.autodiff.operators import OPS
from layerkit.formats.contents import FORMAT_KEY, Writer, check_format_version, release_of, reporting_malformed
from layerkit.formats.graph_form import KERAS_OPS, NOT_IN_KERAS, OPS_MODULE, TENSORFLOW_MODULE, is_graph
from layerkit.formats.old import keras0, keras1, keras2, layers, padding, topology  # noqa: F401 (registers its classes)
from layerkit.formats.old.provenance import BACKENDS, LayerPath, Provenance, likely_backend

Config = dict[str, Any]
_KERAS_1_KEYS = {"input_dtype", "nb_filter", "border_mode", "inner_init", "W_regularizer", "concat_axis", "node_config"}
_INNER_LAYERS = ("layer", "backward_layer", "cell", "cells")


def identify(config: Config, writer: Writer | None = None) -> Writer:
    """Who wrote a config: by its file's word, its own, or its vocabulary."""
    writer = writer or Writer()
    version, backend = writer.version or config.get("keras_version"), writer.backend or config.get("backend")
    backend = backend if isinstance(backend, str) else None
    if "class_name" not in config and "name" in config:
        return Writer(0, None, backend)
    if release := release_of(version):
        return Writer(max(min(release[0], 3), 1), version, backend)
    keys = {key for each in dictionaries(config) for key in each}
    if keys & {"batch_shape", "keras_history"}:
        return Writer(3, None, backend)
    if keys & _KERAS_1_KEYS and "kernel_initializer" not in keys:
        return Writer(1, None, backend)
    is_old = keys & {"batch_input_shape", "input_layers"} or isinstance(config.get("config"), list)
    return Writer(2 if is_old else 3, None, backend)


def translate(
    config: Config, writer: Writer | None, source_backend: str | None = None, is_ours: bool = False
) -> tuple[Config, Provenance]:
    """The config for today's classes, and what loading its weights will need to know."""
    check_format_version(config.get(FORMAT_KEY))
    writer = identify(config, writer)
    if source_backend is not None:
        writer = dataclasses.replace(writer, backend=check_choice("source_backend", source_backend, BACKENDS))
    source = Provenance(
        writer, likely_backend(writer), source_backend is not None, normalization_release=writer.release
    )
    with reporting_malformed("the model's config"):
        source.is_ours, source.may_mask = is_ours or FORMAT_KEY in config, _may_mask(config)
        source.data_format = _prevailing_data_format(config, writer)
        if writer.generation == 0:
            config, source.normalization_release = keras0.modernize(config), (0, 3, 3)
        if "class_name" not in config or "config" not in config:
            raise ValueError(
                f"expected a model's config with 'class_name' and 'config', got the keys {list(config)[:6]}"
            )
        return _translate_layer(_without_slashes(config) if writer.generation < 3 else config, None, source), source


def _may_mask(config: Config) -> bool:
    def makes_masks(each: Config) -> bool:
        kind = each.get("class_name", each.get("name"))
        is_users = (
            custom_object(kind) or custom_object(each.get("registered_name")) or (isinstance(kind, str) and ">" in kind)
        )
        return bool(each.get("mask_zero") or each.get("mask") or kind == "Masking" or is_users)

    return any(map(makes_masks, dictionaries(config)))


def _without_slashes(config: Config) -> Config:
    """Keras 2 allowed a slash in a layer's name, and its DenseNet and MobileNet have them."""
    names = {each["name"] for each in dictionaries(config) if isinstance(each.get("name"), str) and "/" in each["name"]}
    return map_leaves(lambda leaf: plain_name(leaf) if isinstance(leaf, str) and leaf in names else leaf, config)


def plain_name(name: str | None) -> str | None:
    return name and name.replace("/", "_")


def _prevailing_data_format(config: Config, writer: Writer) -> str:
    """Some old layers followed a global setting and did not record it. The model's other layers tell what it was."""
    for each in dictionaries(config):
        if each.get("dim_ordering") in keras1.DATA_FORMATS:
            return keras1.DATA_FORMATS[each["dim_ordering"]]
        window = each.get("kernel_size")
        if each.get("data_format") and isinstance(window, list) and len(window) > 1:
            return each["data_format"]
    return (
        "channels_first" if likely_backend(dataclasses.replace(writer, backend=None)) == "theano" else "channels_last"
    )


def _translate_layer(entry: Config, parent: LayerPath | None, source: Provenance, position: int = 0) -> Config:
    if entry.get("module") in (OPS_MODULE, TENSORFLOW_MODULE) or entry["class_name"] == "function":
        return entry
    kind, config = entry["class_name"], entry["config"]
    is_old = source.writer.generation < 3
    if not is_old and _is_unmarked_op(entry):
        entry = {**entry, "module": "keras.src.ops.numpy"}
    if not is_old and str(entry.get("module")).startswith(KERAS_OPS):
        return {**entry, "drops_masks": True} if source.may_mask and not source.is_ours else entry
    is_model = kind in topology.MODELS or is_graph(config)
    if is_model and is_old:
        kind, config = topology.restructure(kind, config, source)
    config = dict(config)
    if is_old:
        config["name"] = entry.get("name") or config.get("name") or f"{kind.lower()}_{position}"
    path = () if parent is None else (*parent, config.get("name", ""))
    if is_model and "layers" in config:
        config["layers"] = [_translate_layer(each, path, source, index) for index, each in enumerate(config["layers"])]
        source.layer_order[path] = [each["config"].get("name") for each in config["layers"]]
    elif is_old:
        kind, config = _translate_old_layer(kind, config, path, source)
    for key in _INNER_LAYERS:
        inner = config.get(key)
        if isinstance(inner, dict) and "class_name" in inner:
            config[key] = _translate_layer(inner, path, source)
        elif isinstance(inner, list) and key == "cells":
            config[key] = [_translate_layer(each, path, source, index) for index, each in enumerate(inner)]
    _name_policy(config, source)
    if kind == "RandomRotation":
        config.pop("value_range", None)  # early releases of Keras 3 wrote it, and never used it
    if kind.endswith("BatchNormalization") and isinstance(config.get("axis"), list) and len(config["axis"]) == 1:
        config["axis"] = config["axis"][0]
    translated = {**entry, "class_name": kind, "config": config}
    if kind != entry["class_name"] and not custom_object(entry.get("registered_name")):
        translated.pop("registered_name", None)
    if not is_old and not is_model and (source.writer.release or (3,)) < (3, 16):
        _forget_default_training(translated)
    if "module" not in entry and kind.startswith(NOT_IN_KERAS):
        translated["module"] = None
    return _prepare_lambda(translated) if kind == "Lambda" else translated


def _translate_old_layer(kind: str, config: Config, path: LayerPath, source: Provenance) -> tuple[str, Config]:
    shape, input_dtype = config.pop("batch_input_shape", None), config.pop("input_dtype", None)
    if kind == "InputLayer":
        return kind, {"name": config["name"], "batch_shape": shape, "dtype": input_dtype or config.get("dtype")}
    if isinstance(config.get("dtype"), str) and "float" not in config["dtype"]:
        del config["dtype"]  # it described the input
    if custom_object(kind):
        return kind, config  # the user's own, which knows its arguments
    if source.writer.generation < 2:
        kind, config = keras1.translate(kind, config, source)
    kind, config = keras2.translate(kind, config, source)
    if choices := padding.by_backend(kind, config):
        config.pop("output_shape", None)
        if "LSTM" in kind and source.backend == "theano" and not all(size % 2 for size in config["kernel_size"]):
            raise ValueError(f"layer {config['name']!r} has an even kernel, which Theano padded as no {kind} here does")
        config.update(choices[source.backend != "theano"])
        if choices[0] != choices[1]:
            source.paddings[path] = choices
    return kind, config


def _is_unmarked_op(entry: Config) -> bool:
    """Keras 3's HDF5 files name no modules, so the op Add differs from the layer only in having no `trainable`."""
    if "module" in entry or not entry.get("inbound_nodes") or "trainable" in entry["config"]:
        return False
    return snake_case(entry["class_name"]) in (*OPS, *ops.__all__) and not custom_object(entry["class_name"])


def _forget_default_training(entry: Config) -> None:
    """Earlier releases of Keras 3 recorded a call's default for `training`, and overrode it when they ran."""
    default = entry["class_name"].startswith("Random")
    for call in entry.get("inbound_nodes", ()):
        if call["kwargs"].get("training") is default:
            del call["kwargs"]["training"]


def _name_policy(config: Config, source: Provenance) -> None:
    policy = config.get("dtype")
    if isinstance(policy, dict):
        own = policy["config"]
        policy = config["dtype"] = f"{own['mode']}_from_{own['source_name']}" if "mode" in own else own["name"]
    *quantization, policy = str(policy).rpartition("_from_")
    if policy.endswith("bfloat16") and not importlib.util.find_spec("ml_dtypes"):
        config["dtype"] = "".join([*quantization, "float32"])
        note = f"The model was saved in {policy}, and without the extra `bfloat16` will compute in float32."
        if note not in source.notes:
            source.notes.append(note)


def _prepare_lambda(entry: Config) -> Config:
    """The layer itself takes its function from the caller. Here a whole layer may take its place instead."""
    config = entry["config"]
    if hasattr(custom_object(config.get("name")), "from_config"):
        settings = {key: config[key] for key in ("name", "trainable", "dtype") if key in config}
        return {**entry, "module": None, "registered_name": None, "class_name": config["name"], "config": settings}
    function = config.get("function")
    if config.get("function_type") == "function":
        function = {"module": config.get("module"), "class_name": "function", "config": function}
    if isinstance(function, dict) and not is_keras_module(function.get("module")):
        config["function"] = {**function, "module": None}  # the user's own, even if a built-in has its name
    return entry
