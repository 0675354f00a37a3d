"""Keras 0.x's flat dictionaries, in which `name` is the class, brought into the shape of Keras 1's configs."""

import itertools
from typing import Any

from layerkit.formats.old import keras1

Config = dict[str, Any]
_RENAMED = {"poolsize": "pool_size", "max_length": "input_length"}
_WITHOUT_EFFECT = ("cache_enabled", "custom_name", "name", "input_shape", "stack_size", "truncate_gradient", "shape")


def modernize(model: Config) -> Config:
    """The config in Keras 1's shape, with a distinct name for each layer."""
    return _Modernizer().layer(model)


class _Modernizer:
    def __init__(self) -> None:
        self.names: set[str] = set()

    def _name(self, stem: str) -> str:
        candidates = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(len(self.names))))
        self.names.add(name := next(each for each in candidates if each not in self.names))
        return name

    def layer(self, old: Config, name: str | None = None) -> Config:
        kind = old["name"]
        config: Config = {"name": name or self._name(old.get("custom_name") or kind.lower())}
        if kind == "Sequential":
            config["layers"] = [self.layer(each) for each in old["layers"]]
        elif kind == "Graph":
            self.names.update([*old["nodes"], *(each["name"] for each in old["input_config"] + old["output_config"])])
            config.update({key: old[key] for key in ("input_config", "node_config", "output_config")})
            config["nodes"] = {key: self.layer(each, key) for key, each in old["nodes"].items()}
        elif kind == "AutoEncoder":
            parts = ["encoder_config", "decoder_config"]
            if not old.get("output_reconstruction", True):
                raise ValueError("an AutoEncoder with output_reconstruction=False is not supported")
            kind, config["layers"] = "Sequential", [self.layer(old[part]) for part in parts]
        else:
            config.update(self._arguments(kind, old, config["name"]))
        return {"class_name": kind, "config": config}

    def _arguments(self, kind: str, old: Config, name: str) -> Config:
        config = {_RENAMED.get(key, key): value for key, value in old.items() if key not in _WITHOUT_EFFECT}
        if old.get("input_shape") and kind != "Embedding":  # which gave its vocabulary's size there
            config["batch_input_shape"] = [None, *old["input_shape"]]
        elif old.get("stack_size"):
            config["batch_input_shape"] = [None, old["stack_size"], None, None]
        if "layers" in config:
            config["layers"] = [self.layer(each) for each in config["layers"]]
        if "layer" in config:
            config["layer"] = self.layer(config["layer"])
        if kind == "Reshape":
            config["target_shape"] = config.pop("dims")
        if kind == "BatchNormalization" and "axis" not in config:
            config["axis"] = None  # statistics for every element of a sample
        if kind.endswith("Pooling2D") and "stride" in config:
            config["strides"] = config.pop("stride")
        if kind in keras1.KNOWN_CLASSES:
            # Forks of this generation added arguments of their own.
            for key in set(config) - keras1.KNOWN_ARGUMENTS:
                if config.pop(key) not in (None, 1):
                    raise ValueError(
                        f"the argument {key!r} of layer {name!r} is a fork's. If it changed nothing, delete it"
                    )
        return config


def training_config(model: Config) -> Config | None:
    """The compile settings, which 0.x and early 1.x kept at the top of the architecture."""
    optimizer = model.get("optimizer")
    if not isinstance(optimizer, dict) or not model.get("loss"):
        return None
    arguments = {key: value for key, value in optimizer.items() if key != "name"}
    return {"optimizer_config": {"class_name": optimizer.get("name"), "config": arguments}, "loss": model["loss"]}
