"""Saving the model as it trains."""

import os
import string
from typing import Any, Protocol, cast

from layerkit._common import checks
from layerkit._common.printing import printable
from layerkit.callbacks.callback import Logs
from layerkit.callbacks.monitoring import Monitor, logged_name
from layerkit.distribution import ranks


class _Savable(Protocol):
    def save(self, filepath: str, overwrite: bool) -> None: ...
    def save_weights(self, filepath: str, overwrite: bool) -> None: ...


class ModelCheckpoint(Monitor):
    """Saves the model as it trains. The best value carries over to another `fit` that writes the same file.

    Args:
        filepath: It may hold `{epoch}`, `{batch}` and any figure, as in "model-{epoch:02d}-{val_loss:.2f}.keras".
        save_best_only: Whether to save only when `monitor` has improved.
        save_weights_only: Whether to write just the weights, to a `.weights.h5` file.
        save_freq: "epoch", or a number of batches.
        initial_value_threshold: The value to beat before anything is saved.
        **kwargs: Refused. An argument of an old Keras gets advice.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> keep = callbacks.ModelCheckpoint("{epoch}.keras", "loss", verbose=1, save_best_only=True)
        >>> _ = model.fit(np.zeros((4, 1)), np.zeros(4), epochs=2, verbose=0, callbacks=[keep])
        Epoch 1: saving to 1.keras
        Epoch 2: loss did not improve from 0.0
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
        self.initial_value_threshold = initial_value_threshold
        self._saved: tuple[Any, str] | None = None  # the settings and the file of the best so far
        self._epoch = self._batches_since_saving = 0
        if save_freq != "epoch":  # only then, because a listener to batches has every step's figures computed
            vars(self)["on_batch_end"] = self._count_batch

    def _refuse_if_idle(self) -> None:
        if not self.save_best_only:
            return
        super()._refuse_if_idle()
        if self.save_freq != "epoch" and self.monitor.startswith("val_"):
            self._refuse(f"save_freq={self.save_freq} saves after batches, which are not validated. Use 'epoch'")
        if self._saved is None:
            return
        settings, path = self._saved
        if settings != (self.filepath, self.monitor) or not os.path.exists(path):
            self.best, self._saved = self.initial_value_threshold, None
        elif not int(self.model.optimizer.iterations):
            raise ValueError(
                f"This ModelCheckpoint has saved an earlier run to {path}, which this new run may never replace. Make a"
                f" new one, with initial_value_threshold={self.best} if the file is to hold the best of all runs"
            )

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch

    def _count_batch(self, batch: int, logs: Logs = None) -> None:
        self._batches_since_saving = (self._batches_since_saving + 1) % self.save_freq
        if not self._batches_since_saving:
            self._save(self._epoch, {"batch": batch + 1, **(logs or {})})

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.save_freq == "epoch":
            self._save(epoch, logs or {})

    def _path(self, figures: dict[str, Any]) -> str:
        template = os.fspath(self.filepath)
        for _, field, _, _ in string.Formatter().parse(template):
            if field and (name := logged_name(field, figures)):
                figures[field] = figures[name]
        try:
            return template.format_map(figures)
        except KeyError as error:
            raise ValueError(f"filepath {template!r} names {error}, but only {list(figures)} are logged") from None

    def _save(self, epoch: int, logs: dict[str, Any]) -> None:
        best = self.best
        if self.save_best_only:
            if (best := self._current(logs)) is None:
                return
            if not self._is_improvement(best, self.best):
                self._say(epoch, f"{self.monitor} did not improve from {self.best}")
                return
        path, model = self._path({**logs, "epoch": epoch + 1}), cast(_Savable, self.model)
        self._say(epoch, f"saving to {path}")
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        (model.save_weights if self.save_weights_only else model.save)(path, overwrite=True)
        self.best, self._saved = best, ((self.filepath, self.monitor), path)

    def _say(self, epoch: int, message: str) -> None:
        if self.verbose:
            ranks.say(f"Epoch {epoch + 1}: {printable(message)}")
