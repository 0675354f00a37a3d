"""Callbacks that watch one figure, and act when it improves or stops improving."""

import math
import re
from collections.abc import Callable, Collection
from typing import Any, NoReturn

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice, suggest
from layerkit._common.printing import printable
from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks


def logged_name(wanted: str, names: Collection[str]) -> str | None:
    """The one name that stands for `wanted`. A second model's AUC is `auc_1`, and old scripts say `acc`."""
    if wanted in names:
        return wanted
    stem = re.sub(r"(?<![^_])acc(uracy)?$", "acc(uracy)?", re.escape(wanted))
    found = [name for name in names if re.fullmatch(rf"{stem}(_\d+)?", str(name))]
    return found[0] if len(found) == 1 else None


class Monitor(Callback):
    """Keeps the best value of one figure.

    Args:
        monitor: The figure's name in the logs. One that is never logged is refused.
        mode: Whether the best value is the "min" or the "max". "auto" asks the metric.
        min_delta: The least change that counts as an improvement.
        patience: How many epochs without improvement to wait for.
        verbose: 1 prints a line when the callback acts.
    """

    _is_found: bool | None = None  # whether this run has logged the figure. None until it is looked for

    def _watch(self, monitor: str, mode: str, min_delta: float = 0, best: float | None = None) -> None:
        if not isinstance(monitor, str):
            raise ValueError(f"monitor must be the name of one figure, such as 'val_loss', got {monitor!r}")
        self.monitor, self.mode = monitor, check_choice("mode", mode, ("auto", "min", "max"))
        self.min_delta, self.best = abs(checks.number("min_delta", min_delta)), best

    def _refuse(self, reason: str) -> NoReturn:
        raise ValueError(f"{type(self).__name__} can never act: it monitors {self.monitor!r}, but {reason}")

    def _lacks_validation(self) -> bool:
        return self.monitor.startswith("val_") and (self.params or {}).get("do_validation") is False

    def _refuse_if_idle(self) -> None:
        self._is_found = None
        if self._lacks_validation() and not any(peer._runs_users_code() for peer in self._peers):
            self._refuse(
                "no epoch is validated. Give fit validation_data or validation_split, with a validation_freq within"
                f" its epochs, or monitor {self.monitor.removeprefix('val_')!r}"
            )

    def _current(self, logs: Logs) -> float | None:
        """The figure, or None in an epoch that goes without it."""
        logs = logs or {}
        if (name := logged_name(self.monitor, logs)) is None:
            is_validation_to_come = self.monitor.startswith("val_") and not self._lacks_validation()
            if not self._is_found and (any(str(each).startswith("val_") for each in logs) or not is_validation_to_come):
                self._refuse(
                    f"that is not logged. {suggest(self.monitor, map(str, logs))} A callback that adds a figure must"
                    " come earlier in the list, and log it, if only as None, from the first epoch on"
                )
            self._is_found = bool(self._is_found)
            return None
        self._is_found = True
        if (value := logs[name]) is not None and np.size(value) != 1:
            raise ValueError(f"{type(self).__name__} expects {self.monitor!r} to be one number, got {value}")
        return None if value is None else float(np.asarray(value).item())

    def on_train_end(self, logs: Logs = None) -> None:
        # A loop that is not `fit` does not say beforehand whether it will validate.
        if self._is_found is False and "do_validation" not in (self.params or {}) and not self.model.stop_training:
            self._refuse("no epoch was validated")

    def _wants_more(self) -> bool:
        if self.mode != "auto":
            return self.mode == "max"
        name = self.monitor.removeprefix("val_")
        directions = {metric.name: metric._direction for metric in getattr(self.model, "metrics", ())}
        if direction := directions.get(logged_name(name, directions)):
            return direction == "up"
        if name.endswith(("loss", "acc", "accuracy", "auc")):
            return not name.endswith("loss")
        raise ValueError(
            f"{type(self).__name__} cannot tell whether {self.monitor!r} should rise or fall. Pass mode='max' or 'min'"
        )

    @property
    def monitor_op(self) -> Callable[..., Any]:
        """`ops.greater` or `ops.less`: whether its first argument is the better."""
        return ops.greater if self._wants_more() else ops.less

    def _is_improvement(self, value: float, reference: float | None) -> bool:
        sign = 1 if self._wants_more() else -1
        return not math.isnan(value) if reference is None else sign * (value - reference) > self.min_delta


class EarlyStopping(Monitor):
    """Ends `fit` when a figure has stopped improving.

    Args:
        baseline: An improvement that does not beat this value buys no more patience.
        restore_best_weights: Whether the model ends with the weights of its best epoch.
        start_from_epoch: How many epochs to pass over at first.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> stop = callbacks.EarlyStopping("loss", patience=2)
        >>> model.fit(np.zeros((4, 1)), np.zeros(4), epochs=99, verbose=0, callbacks=[stop]).epoch
        [0, 1, 2]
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
        if epoch < self.start_from_epoch or (current := self.get_monitor_value(logs)) is None:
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
        super().on_train_end(logs)
        if self.verbose and self.stopped_epoch:
            ranks.say(f"Epoch {self.stopped_epoch + 1}: early stopping")
        if self.best_weights is not None:
            if self.verbose:
                ranks.say(f"Restoring the weights of epoch {self.best_epoch + 1}, the best")
            self.model.set_weights(self.best_weights)


class ReduceLROnPlateau(Monitor):
    """Lowers the learning rate when a figure has stopped improving.

    Args:
        factor: What the rate is multiplied by, below 1.
        cooldown: How many epochs to rest after that.
        min_lr: The lowest rate.
        **kwargs: Refused. An argument of an old Keras gets advice.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> lower = callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=1)
        >>> _ = model.fit(np.zeros((4, 1)), np.zeros(4), epochs=3, verbose=0, callbacks=[lower])
        >>> f"{float(model.optimizer.learning_rate):g}"
        '0.0025'
    """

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

    def _refuse_if_idle(self) -> None:
        super()._refuse_if_idle()
        for optimizer in self._optimizers().values():
            if hasattr(optimizer._learning_rate, "get_config"):
                optimizer.learning_rate = self.min_lr  # raises now, and not at a plateau, that a schedule cannot be set
        rate = max(self._rates().values())
        # A rate may have come down to the floor in an earlier run, and the user's code may raise it.
        may_change = int(self.model.optimizer.iterations) or any(peer._runs_users_code() for peer in self._peers)
        if np.float32(rate) <= np.float32(self.min_lr) and not may_change:
            raise ValueError(
                f"ReduceLROnPlateau can never act: min_lr={self.min_lr:g} is not below the learning rate, {rate:g}"
            )

    def on_train_begin(self, logs: Logs = None) -> None:
        self.best, self.wait, self.cooldown_counter = None, 0, 0

    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if logs is not None:
            logs |= self._rates()
        if (current := self._current(logs)) is None:
            return
        if self.in_cooldown():
            self.wait, self.cooldown_counter = 0, self.cooldown_counter - 1
        if self._is_improvement(current, self.best):
            self.best, self.wait = current, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience:
                self._reduce(epoch)

    def _reduce(self, epoch: int) -> None:
        for name, optimizer in self._optimizers().items():
            if np.float32(rate := float(optimizer.learning_rate)) > np.float32(self.min_lr):
                optimizer.learning_rate = rate = max(rate * self.factor, self.min_lr)
                self.wait, self.cooldown_counter = 0, self.cooldown
                if self.verbose:
                    ranks.say(f"Epoch {epoch + 1}: ReduceLROnPlateau reduces {printable(name)} to {rate:g}")
