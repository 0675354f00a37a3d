"""The file behind `BackupAndRestore`: a `.weights.h5` that also holds the metrics and where the run stood."""

from pathlib import Path
from typing import Any

import numpy as np

from layerkit._common import config as configs
from layerkit._common import transaction
from layerkit.formats import writing
from layerkit.formats.contents import reporting_malformed
from layerkit.formats.reading import open_file
from layerkit.models.storage import loading, training_state, tree
from layerkit.models.storage.assignment import replace_value
from layerkit.models.storage.configured import Configured

_METRICS, _EXTRAS = "backup/metrics/", "backup/metrics_and_callbacks"  # loading takes no such path for a layer's


def save(model: Configured, path: Path, run: dict[str, Any], extras: list[np.ndarray]) -> None:
    groups = {f"{_METRICS}{index}": [v.on_host() for v in each.variables] for index, each in enumerate(model.metrics)}
    stores = {
        key: ("", dict(zip(map(str, range(len(a))), a, strict=True))) for key, a in {**groups, _EXTRAS: extras}.items()
    }
    state = {**training_state.capture(model), "run": run, "build_config": configs.serialize(model.get_build_config())}
    writing.write_files(path.parent, {path.name: writing.encode_tree({**tree.gather(model), **stores}, state)})


def load(model: Configured, path: Path) -> tuple[dict[str, Any], list[np.ndarray]]:
    """Unlike other loads, it raises if the optimizer's state does not fit: the run would not be the same one."""
    with open_file(path) as contents, reporting_malformed("the backup"):
        if not model.built:
            model._finish_building(contents.state["build_config"])
        with transaction.Transaction():
            loading.load(model, contents, loading.Options())
            for where, optimizer, stored in training_state.stored_optimizers(model, contents):
                training_state.restore_optimizer(model, where, optimizer, stored, contents, [])
            training_state.restore_rest(model, contents.state)
            for index, metric in enumerate(model.metrics):
                arrays = getattr(contents.tree.get(f"{_METRICS}{index}"), "arrays", [])
                # A metric that makes its variables from the first batch has none yet, and starts again.
                if [each.shape for each in metric.variables] == [each.shape for each in arrays]:
                    for variable, array in zip(metric.variables, arrays, strict=True):
                        replace_value(variable, array.read())
            return contents.state["run"], [array.read() for array in contents.tree[_EXTRAS].arrays]
