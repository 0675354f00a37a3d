"""Saving the model as it trains."""

import os
from typing import Any

from layerkit._common import checks
from layerkit.callbacks.callback import Logs
from layerkit.callbacks.monitoring import Monitor
from layerkit.distribution import ranks


class ModelCheckpoint(Monitor):
    """Saves after each epoch, or every `save_freq` batches; with `save_best_only`, only if `monitor` has improved.

    `filepath` may hold `{epoch}`, `{batch}` and any logged figure, as in "model-{epoch:02d}-{val_loss:.2f}.keras".
    """

    _state_names = "best", "_batches_since_saving"

    def __init__(
        self,
        filepath: str | os.PathLike[str],
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: Any = "epoch",
        initial_value_threshold: float | None = None,
        **kwargs: Any,
    ) -> None:
        checks.refuse_arguments(ModelCheckpoint, kwargs)
        self._watch(monitor, mode, best=initial_value_threshold)
        self.filepath, self.verbose = os.fspath(filepath), verbose
        self.save_best_only, self.save_weights_only = save_best_only, save_weights_only
        self.save_freq = save_freq if save_freq == "epoch" else checks.integer("save_freq, unless 'epoch',", save_freq)
        endings = (".weights.h5",) if save_weights_only else (".keras", ".h5", ".hdf5")
        if not self.filepath.endswith(endings):
            raise ValueError(
                f"With {save_weights_only=}, filepath must end in {' or '.join(endings)}, got {filepath!r}"
            )
        self._epoch = self._batches_since_saving = 0
        if save_freq != "epoch":  # only then, because a listener to batches has every step's figures computed
            vars(self)["on_batch_end"] = self._count_batch

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch

    def _count_batch(self, batch: int, logs: Logs = None) -> None:
        self._batches_since_saving = (self._batches_since_saving + 1) % self.save_freq
        if not self._batches_since_saving:
            self._save(self._epoch, {"batch": batch + 1, **(logs or {})})

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.save_freq == "epoch":
            self._save(epoch, logs or {})

    def _save(self, epoch: int, logs: dict[str, Any]) -> None:
        best = self.best
        if self.save_best_only:
            best = self._current(logs)
            # Without the figure, saving is better than having no file, but must not replace a model known to be good.
            if self.best is not None if best is None else not self._is_improvement(best, self.best):
                self._say(epoch, f"{self.monitor} did not improve from {self.best}")
                return
        try:
            path = self.filepath.format_map({**logs, "epoch": epoch + 1})
        except KeyError as error:
            raise ValueError(
                f"filepath {self.filepath!r} names {error}, but only {['epoch', *logs]} are logged"
            ) from None
        self._say(epoch, f"saving to {path}")
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        (self.model.save_weights if self.save_weights_only else self.model.save)(path, overwrite=True)
        self.best = best

    def _say(self, epoch: int, message: str) -> None:
        if self.verbose:
            ranks.say(f"Epoch {epoch + 1}: {message}")
