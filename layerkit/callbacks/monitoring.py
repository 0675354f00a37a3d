"""Callbacks that watch one figure, and act when it improves or stops improving."""

import math
import warnings
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice, suggest
from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks


class Monitor(Callback):
    """Keeps the best value of the figure `monitor`. `mode` says whether that is its "min" or its "max"."""

    def _watch(self, monitor: str, mode: str, min_delta: float = 0, best: float | None = None) -> None:
        self.monitor, self.mode = monitor, check_choice("mode", mode, ("auto", "min", "max"))
        self.min_delta, self.best = abs(checks.number("min_delta", min_delta)), best

    def _current(self, logs: Logs) -> float | None:
        """The figure, or None with a warning if there is none."""
        if (value := (logs or {}).get(self.monitor)) is None:
            advice = suggest(self.monitor, logs or ())
            warnings.warn(
                f"{type(self).__name__} monitors {self.monitor!r}, which is not logged. {advice}", stacklevel=2
            )
            return None
        if np.size(value) != 1:
            raise ValueError(f"{type(self).__name__} expects {self.monitor!r} to be one number, got {value}")
        return float(np.asarray(value).item())

    def _wants_more(self) -> bool:
        if self.mode != "auto":
            return self.mode == "max"
        name = self.monitor.removeprefix("val_")
        for metric in getattr(self.model, "metrics", ()):
            if metric.name == name and metric._direction is not None:
                return metric._direction == "up"
        if name.endswith(("loss", "acc", "accuracy", "auc")):
            return not name.endswith("loss")
        raise ValueError(
            f"{type(self).__name__} cannot tell whether {self.monitor!r} should rise or fall. Pass mode='max' or 'min'"
        )

    def _is_improvement(self, value: float, reference: float | None) -> bool:
        sign = 1 if self._wants_more() else -1
        return not math.isnan(value) if reference is None else sign * (value - reference) > self.min_delta


class EarlyStopping(Monitor):
    """Ends `fit` after `patience` epochs in which `monitor` has not improved by more than `min_delta`.

    An improvement that does not beat `baseline` buys no more patience.
    """

    _state_names = "wait", "best", "best_epoch", "best_weights", "stopped_epoch"

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        self._watch(monitor, mode, min_delta)
        self.patience, self.verbose, self.baseline = checks.number("patience", patience, 0), verbose, baseline
        self.restore_best_weights, self.start_from_epoch = restore_best_weights, start_from_epoch
        self._reset()

    def _reset(self) -> None:
        self.wait = self.stopped_epoch = self.best_epoch = 0
        self.best = None
        self.best_weights: Any = None

    def on_train_begin(self, logs: Logs = None) -> None:
        self._reset()

    def get_monitor_value(self, logs: Logs) -> float | None:
        return self._current(logs)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if (current := self.get_monitor_value(logs)) is None or epoch < self.start_from_epoch:
            return
        self.wait += 1
        if self._is_improvement(current, self.best):
            self.best, self.best_epoch = current, epoch
            if self.restore_best_weights:
                self.best_weights = self.model.get_weights()
            if self._is_improvement(current, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience and epoch > 0:
            self.stopped_epoch, self.model.stop_training = epoch, True

    def on_train_end(self, logs: Logs = None) -> None:
        if self.verbose and self.stopped_epoch:
            ranks.say(f"Epoch {self.stopped_epoch + 1}: early stopping")
        if self.best_weights is not None:
            if self.verbose:
                ranks.say(f"Restoring the weights of epoch {self.best_epoch + 1}, the best")
            self.model.set_weights(self.best_weights)


class ReduceLROnPlateau(Monitor):
    """Multiplies the learning rate by `factor` after `patience` epochs with no improvement. It rests for `cooldown`."""

    _state_names = "wait", "best", "cooldown_counter"

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
        **kwargs: Any,
    ) -> None:
        checks.refuse_arguments(ReduceLROnPlateau, kwargs)
        self._watch(monitor, mode, min_delta)
        if checks.number("factor", factor, 0) >= 1:
            raise ValueError(f"factor must be less than 1, got {factor}")
        self.factor, self.patience, self.verbose = factor, checks.number("patience", patience, 0), verbose
        self.cooldown, self.min_lr = cooldown, min_lr
        self.wait = self.cooldown_counter = 0

    def on_train_begin(self, logs: Logs = None) -> None:
        self.best, self.wait, self.cooldown_counter = None, 0, 0

    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        rate = float(self.model.optimizer.learning_rate)
        if logs is not None:
            logs["learning_rate"] = rate
        if (current := self._current(logs)) is None:
            return
        if self.in_cooldown():
            self.wait, self.cooldown_counter = 0, self.cooldown_counter - 1
        if self._is_improvement(current, self.best):
            self.best, self.wait = current, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and np.float32(rate) > np.float32(self.min_lr):
                self.model.optimizer.learning_rate = rate = max(rate * self.factor, self.min_lr)
                self.wait, self.cooldown_counter = 0, self.cooldown
                if self.verbose:
                    ranks.say(f"Epoch {epoch + 1}: ReduceLROnPlateau reduces the learning rate to {rate:g}")
