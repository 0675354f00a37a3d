"""The part of a model that goes to and from files."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from layerkit._common import checks, transaction
from layerkit._common import config as configs
from layerkit._common.atomic import replacing
from layerkit._common.names import check_choice
from layerkit.distribution import ranks
from layerkit.formats import writing
from layerkit.formats.contents import FORMAT_KEY, FORMAT_VERSION, KERAS_VERSION, reporting_malformed
from layerkit.formats.reading import Source, as_path, open_file
from layerkit.formats.text import to_json
from layerkit.layers.base.copying import data_attributes, named_in_pickles, restore_data_attributes
from layerkit.layers.base.layer import Layer
from layerkit.models.storage import backups, encoding, loading, opening, training_state, tree
from layerkit.models.storage.configured import Configured
from layerkit.models.storage.file_config import FileWriter

Destination = str | os.PathLike[str]
_HDF5_SUFFIXES = (".h5", ".hdf5")


class Persistent(Configured):
    def to_json(self, **kwargs: Any) -> str:
        """The architecture, for `model_from_json`. The arguments are those of `json.dumps`."""
        config = encoding.describe(self, FileWriter(self), True)
        return to_json({**config, "keras_version": KERAS_VERSION, FORMAT_KEY: FORMAT_VERSION}, **kwargs)

    # Copying and pickling.

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name != "_planner"}
        # The nodes come first and in order, so that a deep copy never follows a long chain of them by recursion.
        return {"_nodes": self._graph.nodes if self._graph else [], **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for node in vars(self).pop("_nodes"):
            if isinstance(node.operation, Layer) and node.input_tensors:
                calls = vars(node.operation).setdefault("_inbound_nodes", [])
                calls += [] if node in calls else [node]

    def __reduce__(self) -> tuple[Any, ...]:
        writer, file = configs.ReferringWriter(), io.BytesIO()
        writing.write_archive(file, encoding.archive(self, writer, True))
        # A loss may be the model's own method, which pickle could not make before the model.
        references = [
            (each.__name__, True) if getattr(each, "__self__", None) is self else (each, False)
            for each in writer.references
        ]
        return _model_from_pickle, (file.getvalue(), references, data_attributes(self._flatten_layers()))

    # Writing.

    def save(
        self,
        filepath: Destination | IO[bytes],
        overwrite: bool = True,
        zipped: bool | None = None,
        *,
        include_optimizer: bool = True,
        **kwargs: Any,
    ) -> None:
        """Writes the whole model, with all that training needs to go on exactly. The file appears whole or not at all.

        Args:
            filepath: A name that ends in `.keras` or `.h5`, or a binary stream, which gets a `.keras` file.
            overwrite: If False, a file that exists already is an error.
            zipped: If False, `filepath` is a folder, which gets what a `.keras` file holds.
            include_optimizer: Whether to keep what `compile` was given, and the optimizer's state.
            **kwargs: Refused, with advice for the names of older Keras.

        Examples:
            >>> from layerkit import models
            >>> models.Sequential([layers.Input((3,)), layers.Dense(2)]).save("model.keras")
            >>> models.load_model("model.keras").count_params()
            8
        """
        checks.refuse_arguments(Persistent.save, kwargs)
        is_stream = hasattr(filepath, "write")
        path = Path(".keras") if is_stream else as_path(filepath)
        if path.name.endswith(".weights.h5"):
            raise ValueError(f"A name ending in .weights.h5 is for save_weights, got {str(path)!r}")
        if zipped is not False:
            _check_suffix(path, (".keras", *_HDF5_SUFFIXES))
        elif path.name.endswith((".keras", *_HDF5_SUFFIXES)):
            raise ValueError(f"With zipped=False, expected the name of a folder, without that ending, got {filepath!r}")
        if not self._has_its_weights() and not self.weights:
            warnings.warn(f"The model {self.name!r} is not built yet, so it is saved without weights", stacklevel=2)
        if is_stream:
            writing.write_archive(filepath, encoding.archive(self, FileWriter(self), include_optimizer))  # type: ignore[arg-type]
            return
        with _turn_to_write(path, overwrite) as is_writer:
            if is_writer:
                self._write_whole(path, zipped is not False, include_optimizer)

    def _write_whole(self, path: Path, is_zipped: bool, with_optimizer: bool) -> None:
        if path.name.endswith(_HDF5_SUFFIXES):
            writing.write_files(path.parent, {path.name: encoding.whole_hdf5(self, with_optimizer)})
            return
        members = encoding.archive(self, FileWriter(self), with_optimizer)
        if is_zipped:
            with replacing(path) as file:
                writing.write_archive(file, members)
            return
        for name in members:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
        writing.write_files(path, members)

    def save_weights(
        self,
        filepath: Destination,
        overwrite: bool = True,
        max_shard_size: float | None = None,
        *,
        objects_to_skip: Iterable[Any] | None = None,
    ) -> None:
        """Writes the weights, without the architecture.

        Args:
            filepath: Ends in `.weights.h5` for Keras 3's layout, with the optimizer, or in `.h5` for Keras 2's.
            overwrite: If False, a file that exists already is an error.
            max_shard_size: Splits the weights over files of at most this many GiB, which a `.weights.json` lists.
            objects_to_skip: Layers and optimizers to leave out, with all that is inside them. Not for Keras 2's layout.

        Examples:
            >>> from layerkit import models
            >>> model = models.Sequential([layers.Input((3,)), layers.Dense(2, name="head")])
            >>> model.save_weights("model.weights.h5")
            >>> model.load_weights("model.weights.h5").loaded
            ['head']
        """
        path, is_sharded = as_path(filepath), max_shard_size is not None
        suffixes = _HDF5_SUFFIXES if objects_to_skip is None else (".weights.h5",)
        _check_suffix(path, (".weights.json", ".weights.h5") if is_sharded else suffixes)
        path = path.with_suffix(".json") if is_sharded else path
        self._require_built("save")
        with _turn_to_write(path, overwrite) as is_writer:
            if not is_writer:
                return
            if not is_sharded and not path.name.endswith(".weights.h5"):
                writing.write_files(path.parent, {path.name: encoding.listed(self, {})})
                return
            parts = tree.gather(self, skipped=objects_to_skip or ()), training_state.capture(self)
            if is_sharded:
                largest = checks.positive("max_shard_size", max_shard_size) * 2**30
                writing.write_files(path.parent, writing.encode_shards(path.name, *parts, largest))
            else:
                writing.write_files(path.parent, {path.name: writing.encode_tree(*parts)})

    def _save_backup(self, path: Path, run: dict[str, Any], extras: list[Any]) -> None:
        with _turn_to_write(path, True) as is_writer:
            if is_writer:
                backups.save(self, path, run, extras)

    def _load_backup(self, path: Path) -> tuple[dict[str, Any], list[Any]]:
        return backups.load(self, path)

    def _require_built(self, verb: str) -> None:
        if not self._has_its_weights():
            raise ValueError(
                f"The model {self.name!r} is not built, so it has no weights to {verb} yet."
                " Give it an Input, call build(input_shape), or run it on some data first"
            )

    def export(
        self, filepath: Destination, format: str = "onnx", verbose: Any = None, input_signature: Any = None
    ) -> None:
        """Writes the model for inference, as ONNX with a free batch size. It needs the `onnx` package.

        Args:
            filepath: The file to write.
            format: "onnx", the only one.
            verbose: If true, says what was written.
            input_signature: An `InputSpec` with a shape and a type for each input, if the model has no `Input`.

        Examples:
            >>> from layerkit import models
            >>> models.Sequential([layers.Input((3,)), layers.Dense(2)]).export("model.onnx", verbose=True)
            Wrote model.onnx
        """
        from layerkit.models.onnx.export import export

        check_choice("format", format, ("onnx",))
        with _turn_to_write(path := as_path(filepath), True) as is_writer:
            if is_writer:
                export(self, path, input_signature)
        if verbose:
            ranks.say(f"Wrote {path}")

    # Reading.

    def load_weights(
        self,
        filepath: Source,
        skip_mismatch: bool = False,
        *,
        by_name: bool = False,
        objects_to_skip: Iterable[Any] | None = None,
        source_backend: str | None = None,
        source_version: str | None = None,
        **kwargs: Any,
    ) -> loading.LoadReport:
        """Takes the weights from a file of layerkit's or of any Keras. If it fails, nothing has changed.

        Args:
            filepath: A path, or the file's contents as bytes or as a binary stream.
            skip_mismatch: Whether to leave out the layers that do not fit, and not raise.
            by_name: Whether to pair layers by their names, and not by position.
            objects_to_skip: Layers and optimizers that keep what they have. Not for Keras 2's layout.
            source_backend: "theano", "tensorflow" or "cntk", for an old file that does not tell, or tells wrongly.
            source_version: The release of Keras 1 that wrote a file of weights alone, such as "1.0.5".
            **kwargs: Refused, with advice for the names of older Keras.

        Returns:
            The names of the layers that were `loaded` and `skipped`, and of the file's that went `unused`.

        Examples:
            >>> from layerkit import models
            >>> models.Sequential([layers.Input((3,)), layers.Dense(4, name="body")]).save_weights("body.weights.h5")
            >>> model = models.Sequential([layers.Input((3,)), layers.Dense(4, name="body"), layers.Softmax()])
            >>> model.load_weights("body.weights.h5", by_name=True).loaded
            ['body']
        """
        checks.refuse_arguments(Persistent.load_weights, kwargs)
        self._require_built("load")
        options = loading.Options(source_backend, source_version, by_name, skip_mismatch, tuple(objects_to_skip or ()))
        with open_file(filepath) as contents, transaction.permanent(), transaction.Transaction():
            if contents.is_architecture_only:
                raise ValueError(f"it is an {contents.kind}, and holds no weights")
            with reporting_malformed("the file"):
                report, _ = loading.load(self, contents, options)
            # As in Keras, an optimizer that has not taken a step stays as it was compiled.
            is_whole = not (by_name or report.skipped or options.skipped)
            if contents.layers is None and is_whole and getattr(self.optimizer, "built", False):
                opening.restore_training(self, contents, [])
        return report


class _PickleReader(configs.ReferringReader):
    """A reference is a value and False, or the name of one of the model's methods and True."""

    model: Configured | None = None

    def find(self, name: str, description: Any, *modules: str) -> Any:
        found = super().find(name, description, *modules)
        if "reference" not in description:
            return found
        return getattr(self.model, found[0]) if found[1] else found[0]


@named_in_pickles
def _model_from_pickle(archive: bytes, references: list[Any], attributes: list[Any]) -> Configured:
    with open_file(archive) as contents, _PickleReader(references).active() as reader:
        model = reader.model = opening.make_model(contents, reader, None)
        opening.restore(model, contents, True, None)
    restore_data_attributes(model._flatten_layers(), attributes)
    return model


def _check_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    if not path.name.endswith(suffixes):
        raise ValueError(f"Expected a file name that ends in {' or '.join(suffixes)}, got {str(path)!r}")


@contextlib.contextmanager
def _turn_to_write(path: Path, overwrite: bool) -> Iterator[bool]:
    """Whether this process is the one to write. Any others wait for it."""
    with ranks.writing() as is_writer:
        if is_writer and not overwrite and os.path.lexists(path):
            raise FileExistsError(f"{path} exists, and overwrite is False")
        yield is_writer
