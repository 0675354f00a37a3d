"""The part of a model that goes to and from configs and files."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from layerkit._common import checks, transaction
from layerkit._common import config as configs
from layerkit._common.names import check_choice
from layerkit.distribution import ranks
from layerkit.formats import graph_form, writing
from layerkit.formats.contents import FORMAT_KEY, FORMAT_VERSION, KERAS_VERSION, Contents, Damaged
from layerkit.formats.old import training
from layerkit.formats.old.provenance import Provenance
from layerkit.formats.reading import as_path, open_file
from layerkit.formats.text import to_json
from layerkit.formats.translation import reporting_malformed
from layerkit.layers.base.calling import signature_of
from layerkit.layers.base.layer import Layer, symbolic_like
from layerkit.models.storage import assets, backups, file_config, graph_config, loading, training_state, tree
from layerkit.models.storage.assignment import Placed
from layerkit.models.training.trainer import Trainer

_HDF5_SUFFIXES = (".h5", ".hdf5")


class Persistent(Trainer):
    _provenance: Provenance | None = None  # if the config came from a file

    # Configs.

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
            inputs, outputs = graph_config.connect(config)
            wiring = "layers", "input_layers", "output_layers", "trainable"
            settings = {name: configs.deserialize(value) for name, value in config.items() if name not in wiring}
            model = cls(inputs=inputs, outputs=outputs, **settings)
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
        self.compile(**configs.deserialize(dict(config)))

    def to_json(self, **kwargs: Any) -> str:
        """The architecture, for `model_from_json`. The arguments are those of `json.dumps`."""
        return to_json(
            {**self._file_config(True), "keras_version": KERAS_VERSION, FORMAT_KEY: FORMAT_VERSION}, **kwargs
        )

    def _file_config(self, with_optimizer: bool) -> dict[str, Any]:
        config = file_config.describe(self)
        if with_optimizer and self.compiled:
            with _warning_on_failure("The compile settings were not saved"):
                config["compile_config"] = configs.serialize(self.get_compile_config())
        return config

    def _finish_building(self, build_config: Mapping[str, Any] | None) -> None:
        """Makes every weight that the model had when this build config was taken."""
        if not build_config or not any(build_config.values()):
            return
        self.build_from_config(build_config)
        if "input_shape" in build_config and not all(layer.built for layer in self._flatten_layers()):
            # A subclass's own `build` may leave its layers to the first call. If that fails, loading names them.
            with contextlib.suppress(ValueError, TypeError, NotImplementedError):
                self._probe((symbolic_like(build_config["input_shape"], self.dtype),), {})

    # Pickling and copying.

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name != "_planner"}
        # The nodes come first and in order, so that pickle never follows a long chain of them by recursion.
        return {"_nodes": self._graph.nodes if self._graph else [], **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for node in vars(self).pop("_nodes"):
            if isinstance(node.operation, Layer) and node.input_tensors:
                calls = vars(node.operation).setdefault("_inbound_nodes", [])
                calls += [] if node in calls else [node]

    # Writing.

    def save(
        self,
        filepath: Any,
        overwrite: bool = True,
        zipped: bool | None = None,
        *,
        include_optimizer: bool = True,
        **kwargs: Any,
    ) -> None:
        """Writes the whole model as `.keras` or `.h5`, with all that training needs to go on exactly.

        The file appears whole or not at all.
        """
        checks.refuse_arguments(Persistent.save, kwargs)
        checks.unsupported(**{"zipped=False": zipped is False})
        path = _destination(filepath, (".keras", *_HDF5_SUFFIXES))
        if path.name.endswith(".weights.h5"):
            raise ValueError(f"A name ending in .weights.h5 is for save_weights, got {str(path)!r}")
        if not self._has_its_weights():
            warnings.warn(f"The model {self.name!r} is not built yet, so it is saved without weights", stacklevel=2)
        with _turn_to_write(path, overwrite) as is_writer:
            if is_writer:
                self._write_whole(path, include_optimizer)

    def _write_whole(self, path: Path, with_optimizer: bool) -> None:
        config, state = self._file_config(with_optimizer), training_state.capture(self)
        if path.suffix == ".keras":
            writing.write_archive(path, config, tree.gather(self, with_optimizer), state, assets.gather(self))
            return
        settings = config.pop("compile_config", None)
        texts, optimizer = {"model_config": graph_form.for_hdf5(config)}, []
        if settings and settings.get("optimizer"):
            texts["training_config"] = {"optimizer_config": settings.pop("optimizer"), **settings}
            optimizer = _named(tree.optimizer_variables(self, self.optimizer))
        self._write_listed(path, state, texts, optimizer)

    def save_weights(self, filepath: Any, overwrite: bool = True, max_shard_size: None = None) -> None:
        """Writes the weights: in Keras 3's layout if the name ends in `.weights.h5`, and otherwise in Keras 2's."""
        checks.unsupported(max_shard_size=max_shard_size)
        path = _destination(filepath, _HDF5_SUFFIXES)
        self._require_built("save")
        with _turn_to_write(path, overwrite) as is_writer:
            if is_writer and path.name.endswith(".weights.h5"):
                writing.write_tree(path, tree.gather(self), training_state.capture(self))
            elif is_writer:
                self._write_listed(path, {})

    def _write_listed(self, path: Path, state: Any, texts: Any = None, optimizer: writing.NamedArrays = ()) -> None:
        layers = [
            (each.name, _named(each.trainable_weights + each.non_trainable_weights)) for each in self._sublayers()
        ]
        writing.write_listed(path, layers, _named(self._own_weights()), state, texts, optimizer)

    def _save_backup(self, path: Path, run: dict[str, Any], extras: list[Any]) -> None:
        with _turn_to_write(path, True) as is_writer:
            if is_writer:
                backups.save(self, path, run, extras)

    def _load_backup(self, path: Path) -> tuple[dict[str, Any], list[Any]]:
        return backups.load(self, path)

    def _has_its_weights(self) -> bool:
        """A model whose own `train_step` calls only its parts is never built itself, yet lacks nothing."""
        if self.built or not configs.is_built_in(type(self).build):
            return self.built
        return bool(self.weights) and all(layer.built for layer in self._flatten_layers()[1:])

    def _require_built(self, verb: str) -> None:
        if not self._has_its_weights():
            raise ValueError(
                f"The model {self.name!r} is not built, so it has no weights to {verb} yet."
                " Give it an Input, call build(input_shape), or run it on some data first"
            )

    def export(self, filepath: Any, format: str = "onnx", verbose: Any = None, input_signature: Any = None) -> None:
        """Writes the model for inference, as ONNX with a free batch size. It needs the `onnx` package."""
        from layerkit.models.onnx.export import export

        check_choice("format", format, ("onnx",))
        with _turn_to_write(path := as_path(filepath), True) as is_writer:
            if is_writer:
                export(self, path, input_signature)

    # Reading.

    def load_weights(
        self,
        filepath: Any,
        skip_mismatch: bool = False,
        *,
        by_name: bool = False,
        source_backend: str | None = None,
        **kwargs: Any,
    ) -> loading.LoadReport:
        """Takes the weights from a file of layerkit's or of any Keras. If it fails, nothing has changed.

        Layers are paired by position, or with `by_name` by name. `skip_mismatch` leaves out those that do not fit. The
        result lists what was `loaded`, `skipped` and `unused`. `source_backend` is as in `load_model`.
        """
        checks.refuse_arguments(Persistent.load_weights, kwargs)
        self._require_built("load")
        with open_file(filepath) as contents, transaction.permanent(), transaction.Transaction():
            if contents.is_architecture_only:
                raise ValueError(f"it is an {contents.kind}, and holds no weights")
            with reporting_malformed("the file"):
                report, _ = loading.load(self, contents, source_backend, by_name, skip_mismatch)
            # As in Keras, an optimizer that has not taken a step stays as it was compiled.
            if contents.layers is None and not (by_name or report.skipped) and getattr(self.optimizer, "built", False):
                self._restore_training(contents, [])
        return report

    def _restore(self, contents: Contents, compile: bool, source_backend: str | None) -> None:
        """The rest of `load_model`, once the model has been made from the file's config."""
        _, placed = loading.load(self, contents, source_backend, is_own_file=True)
        assets.restore(self, contents)
        if compile and contents.training_config:
            self._compile_or_warn(contents.training_config, contents.writer.generation)
        self._restore_training(contents, placed)

    def _compile_or_warn(self, stored: Any, generation: int) -> None:
        with _warning_on_failure("The model was loaded, but not compiled"):
            settings = training.compile_config(stored, generation)
            try:
                self.compile_from_config(settings)
            except ValueError as error:
                self.compile_from_config({**settings, "metrics": None, "weighted_metrics": None})
                warnings.warn(f"The model was compiled without its metrics: {error}", stacklevel=4)

    def _restore_training(self, contents: Contents, placed: Sequence[Placed]) -> None:
        fresh = "The optimizer's state was not restored, so it starts afresh"
        if contents.optimizer_problem and self.optimizer is not None:
            warnings.warn(f"{fresh}: {contents.optimizer_problem}", stacklevel=4)
        for path, optimizer, stored in training_state.stored_optimizers(self, contents):
            with _warning_on_failure(fresh):
                training_state.restore_optimizer(self, path, optimizer, stored, contents, placed)
        with _warning_on_failure("The random and recurrent state was not restored"):
            training_state.restore_rest(self, contents.state)


def _named(variables: Sequence[Any]) -> list[tuple[str, Any]]:
    return [(variable.path, variable.on_host()) for variable in variables]


def _destination(filepath: Any, suffixes: tuple[str, ...]) -> Path:
    path = as_path(filepath)
    if not path.name.endswith(suffixes):
        raise ValueError(f"Expected a file name that ends in {' or '.join(suffixes)}, got {str(path)!r}")
    return path


@contextlib.contextmanager
def _turn_to_write(path: Path, overwrite: bool) -> Iterator[bool]:
    """Whether this process is the one to write. Any others wait for it."""
    with ranks.writing() as is_writer:
        if is_writer and not overwrite and os.path.lexists(path):
            raise FileExistsError(f"{path} exists, and overwrite is False")
        yield is_writer


@contextlib.contextmanager
def _warning_on_failure(consequence: str) -> Iterator[None]:
    """For the parts of a file that a model is useful without."""
    try:
        with reporting_malformed("the saved state"):
            yield
    except Damaged:
        raise
    except ValueError as error:
        warnings.warn(f"{consequence}: {error}", stacklevel=5)
