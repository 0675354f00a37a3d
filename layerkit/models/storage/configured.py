"""The part of a model that goes to and from configs."""

import contextlib
from collections.abc import Mapping
from typing import Any, Self

from layerkit._common import config as configs
from layerkit.formats import graph_form
from layerkit.formats.old.provenance import Provenance
from layerkit.layers.base.arguments import signature_of
from layerkit.layers.base.structures import symbolic_like
from layerkit.models.graph import Graph
from layerkit.models.storage import graph_config
from layerkit.models.training.trainer import Trainer


class Configured(Trainer):
    _provenance: Provenance | None = None  # if the config came from a file

    def _is_made_from_graph(self) -> bool:
        """Whether inputs and outputs alone make this model again, as they do unless its own constructor makes them."""
        return self._graph is not None and self._was_given("inputs")

    def _was_given(self, parameter: str) -> bool:
        """Whether this first argument of our constructor came from the caller, and not from a subclass's own."""
        if configs.is_built_in(type(self).__init__):
            return True
        args, kwargs = self._arguments
        own = signature_of(self.__init__).positional  # type: ignore[misc]
        return parameter in kwargs or (bool(args) and (not own or own[0] == parameter))

    def get_config(self) -> dict[str, Any]:
        """The model's layers and how they are joined, or for a subclass its constructor's arguments."""
        if (graph := self._graph) is None or not self._is_made_from_graph():
            return configs.one_config(super().get_config)
        settings = self._settings_besides("inputs", "outputs")
        return configs.one_config(lambda: {**configs.serialize(settings), **graph_config.describe(graph)})

    def _settings_besides(self, *structure: str) -> dict[str, Any]:
        args, kwargs = vars(self).get("_arguments", ((), {}))
        given = dict(zip(signature_of(self.__init__).positional, args, strict=False)) | kwargs  # type: ignore[misc]
        settings = {name: value for name, value in given.items() if name not in structure}
        return {**settings, "name": self.name, "trainable": self.trainable}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None) -> Self:
        """Makes a model, with fresh weights, from what `get_config` returned."""
        with configs.CustomObjectScope(custom_objects), configs.sharing_objects():
            if not graph_form.is_graph(config):
                return super().from_config(config)
            inputs, outputs, side_outputs = graph_config.connect(config)
            wiring = "layers", "input_layers", "output_layers", "trainable"
            settings = {name: configs.deserialize(value) for name, value in config.items() if name not in wiring}
            model = cls(inputs=inputs, outputs=outputs, **settings)
        if side_outputs:
            model._graph = Graph(inputs, outputs, side_outputs=side_outputs)
        model._trainable = bool(config.get("trainable", True))  # each layer has its own saved setting
        return model

    def get_compile_config(self) -> dict[str, Any] | None:
        """What `compile` was given, as plain data."""
        if self._objective is None:
            return None
        return configs.serialize({"optimizer": self.optimizer, **self._objective.arguments})

    def compile_from_config(self, config: Mapping[str, Any]) -> None:
        if type(self).compile is not Trainer.compile:
            raise ValueError(f"{type(self).__name__} has its own compile, so it needs its own compile_from_config too")
        arguments = configs.deserialize(dict(config))
        self.compile(**arguments)
        if getattr(self.optimizer, "inner_optimizer", self) is arguments.get("optimizer"):
            self.optimizer = arguments["optimizer"]  # it was saved without loss scaling

    def _finish_building(self, build_config: Mapping[str, Any] | None) -> None:
        """Makes every weight that the model had when this build config was taken."""
        if not build_config or not any(build_config.values()):
            return
        self.build_from_config(build_config)
        if "input_shape" in build_config and not all(layer.built for layer in self._flatten_layers()):
            # A subclass's own `build` may leave its layers to the first call. If that fails, loading names them.
            with contextlib.suppress(ValueError, TypeError, NotImplementedError):
                self._probe((symbolic_like(build_config["input_shape"], self.dtype),), {})

    def _has_its_weights(self) -> bool:
        """A model whose own `train_step` calls only its parts is never built itself, yet lacks nothing."""
        if self.built or not configs.is_built_in(type(self).build):
            return self.built
        return bool(self.weights) and all(layer.built for layer in self._flatten_layers()[1:])
