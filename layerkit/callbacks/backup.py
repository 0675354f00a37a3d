"""Going on from where a killed `fit` had got to."""

import contextlib
import os
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from layerkit._common import checks, nest
from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks

_NAME = "backup.weights.h5"


class _Resumable(Protocol):
    """What a backup asks of a model, besides what every callback does."""

    _resume_at: tuple[int, int] | None  # the epoch and the step at which `fit` is to go on

    def _save_backup(self, path: Path, run: dict[str, Any], extras: list[np.ndarray]) -> None: ...
    def _load_backup(self, path: Path) -> tuple[dict[str, Any], list[np.ndarray]]: ...


class BackupAndRestore(Callback):
    """Saves the run as it goes, and resumes from there if it can.

    Run the same script again after a crash: the result has the bits of a run that never stopped. The backup holds the
    weights, the optimizer, the random state, the metrics and the built-in callbacks' state.

    Args:
        backup_dir: The folder for the backup. Give each run its own.
        save_freq: "epoch", or a number of batches after which to save as well.
        double_checkpoint: Changes nothing, since the backup is one file that is replaced whole.
        delete_checkpoint: Whether to delete the backup when `fit` ends.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> x, backup = np.zeros((4, 1)), callbacks.BackupAndRestore("backup", delete_checkpoint=False)
        >>> [model.fit(x, x, epochs=epochs, verbose=0, callbacks=[backup]).epoch for epochs in (2, 3)]
        [[0, 1], [2]]
    """

    _goes_last = True

    def __init__(
        self,
        backup_dir: str | os.PathLike[str],
        save_freq: str | int = "epoch",
        double_checkpoint: bool = False,
        delete_checkpoint: bool = True,
    ) -> None:
        if not isinstance(backup_dir, (str, os.PathLike)) or not os.fspath(backup_dir):
            raise ValueError(f"backup_dir must name a folder, got {backup_dir!r}")
        if save_freq != "epoch" and not (checks.is_integer(save_freq) and save_freq > 0):
            raise ValueError(f"save_freq must be 'epoch' or a positive number of batches, got {save_freq!r}")
        self.backup_dir, self.save_freq = backup_dir, save_freq
        self.double_checkpoint, self.delete_checkpoint = double_checkpoint, delete_checkpoint
        self._path = Path(backup_dir) / _NAME
        self._epoch, self._batches, self._resumes_mid_epoch = 0, 0, False
        if save_freq != "epoch":  # `fit` skips the work for each batch when no callback has this method
            self.on_train_batch_end = self._count_batch  # type: ignore[method-assign]

    @property
    def _resumable(self) -> _Resumable:
        return cast(_Resumable, self.model)

    def on_train_begin(self, logs: Logs = None) -> None:
        self._batches = 0
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._resumes_mid_epoch = self._path.exists() and self._resume() > 0

    def _resume(self) -> int:
        """Returns the step within its epoch at which the run goes on."""
        run, arrays = self._resumable._load_backup(self._path)
        self._resumable._resume_at, self.model.stop_training = (run["epoch"], run["step"]), run["stop_training"]
        self._batches = run["batches"]
        saved = {name: _with_arrays(state, arrays) for name, state in run["callbacks"].items()}
        for name, callback in self._others().items():
            if name in saved:
                callback._restore(saved[name])
        return run["step"]

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch
        if self._resumes_mid_epoch:
            # The other callbacks have now begun this epoch twice, and may have lowered the learning rate again.
            self._resume()
            self._resumes_mid_epoch, self._resumable._resume_at = False, None

    def _count_batch(self, batch: int, logs: Logs = None) -> None:
        self._batches += 1
        # A run that is stopping is saved at the end of its epoch: from here, it would resume without that end.
        if self._batches % int(self.save_freq) == 0 and not self.model.stop_training:
            self._save(self._epoch, batch + 1)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._save(epoch + 1, 0)

    def on_train_end(self, logs: Logs = None) -> None:
        if self.delete_checkpoint and ranks.is_first():
            for path in [self._path, *self._path.parent.glob(f".{_NAME}.*.tmp")]:  # a kill may have left a draft
                path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                self._path.parent.rmdir()  # only if nothing else is in it

    def _others(self) -> dict[str, Callback]:
        """The callbacks that have state, by class and number."""
        others: dict[str, Callback] = {}
        for callback in self._peers:
            if callback._state_names:
                kind = type(callback).__name__
                others[f"{kind}/{sum(name.startswith(f'{kind}/') for name in others)}"] = callback
        return others

    def _save(self, epoch: int, step: int) -> None:
        arrays: list[np.ndarray] = []

        def plain(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            arrays.append(value)
            return {"__array__": len(arrays) - 1}

        states = {name: nest.map_leaves(plain, callback._state()) for name, callback in self._others().items()}
        run = {"epoch": epoch, "step": step, "batches": self._batches, "stop_training": self.model.stop_training}
        self._resumable._save_backup(self._path, {**run, "callbacks": states}, arrays)


def _with_arrays(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, dict):
        if "__array__" in value:
            return arrays[value["__array__"]]
        return {key: _with_arrays(each, arrays) for key, each in value.items()}
    return [_with_arrays(each, arrays) for each in value] if isinstance(value, list) else value
