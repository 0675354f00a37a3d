"""Makes a model from a file's config, and gives it the file's state."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from layerkit._common import config as configs
from layerkit._common import transaction
from layerkit.formats import translation
from layerkit.formats.budget import Budget
from layerkit.formats.contents import Contents, Damaged, reporting_malformed
from layerkit.formats.old import training
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.models.storage import assets, layer_state, loading, training_state
from layerkit.models.storage.assignment import Placed
from layerkit.models.storage.configured import Configured
from layerkit.models.storage.file_config import restore_mask_defaults


class FileReader(configs.ConfigReader):
    def __init__(self) -> None:
        super().__init__()
        self._build_configs: list[tuple[Any, Any]] = []  # Keras writes one for each layer

    def make(self, cls: Any, config: dict[str, Any], description: Mapping[str, Any]) -> Any:
        # In a file, a layer that does not say that it respects masks is Keras's, which does not.
        if issubclass(cls, MaskAware) and "respect_mask" in configs.parameters_of(cls):
            config.setdefault("respect_mask", False)
        value = super().make(cls, config, description)
        if description.get("build_config"):
            self._build_configs.append((value, description["build_config"]))
        return value

    def finish(self, model: Configured) -> None:
        for layer, build_config in self._build_configs:
            if not layer.built and layer is not model:
                layer.build_from_config(build_config)
        restore_mask_defaults(model)


def make_model(contents: Contents, reader: configs.ConfigReader, source_backend: str | None) -> Configured:
    assert contents.config is not None
    has_weights = not contents.is_architecture_only
    config, provenance = translation.translate(
        contents.config, contents.writer if has_weights else None, source_backend, contents.format_version is not None
    )
    budget = Budget(sum(array.size for array in contents.arrays()) if has_weights else None)
    with reporting_malformed("the model's config"), budget.active(), reader.active():
        model = reader.read(config)
        if not isinstance(model, Configured):
            raise ValueError(f"expected the config of a model, got that of a {config['class_name']}")
        layer_state.build(model, config.get("build_config"), contents.state)
        if isinstance(reader, FileReader):
            reader.finish(model)
        layer_state.freeze(model, contents.state)
    model._provenance = provenance
    for note in provenance.notes:
        warnings.warn(note, stacklevel=3)
    return model


def restore(model: Configured, contents: Contents, compile: bool, source_backend: str | None) -> None:
    """The rest of `load_model`, once the model has been made from the file's config."""
    with reporting_malformed("the file"):
        _, placed = loading.load(model, contents, loading.Options(source_backend), is_own_file=True)
        assets.restore(model, contents)
        if compile and contents.training_config:
            compile_as_saved(model, contents.training_config, contents.writer.generation)
        restore_training(model, contents, placed)


def compile_as_saved(model: Configured, stored: Any, generation: int) -> None:
    with _refusing_training_on_failure(model, "The model was loaded, but not compiled"):
        settings = training.compile_config(stored, generation)
        try:
            model.compile_from_config(settings)
        except ValueError as error:
            model.compile_from_config({**settings, "metrics": None, "weighted_metrics": None})
            warnings.warn(f"The model was compiled without its metrics: {error}", stacklevel=4)


def restore_training(model: Configured, contents: Contents, placed: Sequence[Placed]) -> None:
    lost = "The optimizer's state was not restored"
    if contents.optimizer_problem and model.optimizer is not None:
        _refuse_training(model, f"{lost}: {contents.optimizer_problem}")
    for path, optimizer, stored in training_state.stored_optimizers(model, contents):
        with _refusing_training_on_failure(model, lost):
            training_state.restore_optimizer(model, path, optimizer, stored, contents, placed)
    with _refusing_training_on_failure(model, "The random and recurrent state was not restored"):
        training_state.restore_rest(model, contents.state)


def _refuse_training(model: Configured, cause: str) -> None:
    message = f"{cause}. The model can predict. To train it, with an optimizer that starts afresh, call compile()"
    transaction.change(model, "_training_refusal", message)
    warnings.warn(message, stacklevel=6)


@contextlib.contextmanager
def _refusing_training_on_failure(model: Configured, consequence: str) -> Iterator[None]:
    """For the parts of a file that a model can predict without."""
    try:
        with reporting_malformed("the saved state"):
            yield
    except Damaged:
        raise
    except ValueError as error:
        _refuse_training(model, f"{consequence}: {error}")
