"""Small callbacks that steer a run."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from layerkit._common.names import check_choice
from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks

Hook = Callable[..., Any] | None


class LearningRateScheduler(Callback):
    """Sets the learning rate at the start of each epoch to `schedule(epoch, rate)`, or to `schedule(epoch)`."""

    def __init__(self, schedule: Callable[..., Any], verbose: int = 0) -> None:
        if not callable(schedule):
            raise ValueError(f"schedule must be a function of the epoch and the learning rate, got {schedule!r}")
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        arguments: tuple[float, ...] = epoch, float(self.model.optimizer.learning_rate)
        try:
            inspect.signature(self.schedule).bind(*arguments)
        except TypeError:
            arguments = (epoch,)
        self.model.optimizer.learning_rate = rate = self.schedule(*arguments)
        if self.verbose:
            ranks.say(f"Epoch {epoch + 1}: LearningRateScheduler sets the learning rate to {rate:g}")

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if logs is not None:
            logs["learning_rate"] = float(self.model.optimizer.learning_rate)


class LambdaCallback(Callback):
    """A callback made of functions, each given under the name of the method that it stands for."""

    def __init__(
        self,
        on_epoch_begin: Hook = None,
        on_epoch_end: Hook = None,
        on_train_begin: Hook = None,
        on_train_end: Hook = None,
        on_train_batch_begin: Hook = None,
        on_train_batch_end: Hook = None,
        **kwargs: Any,
    ) -> None:
        kwargs |= {"on_epoch_begin": on_epoch_begin, "on_epoch_end": on_epoch_end}
        kwargs |= {"on_train_begin": on_train_begin, "on_train_end": on_train_end}
        kwargs |= {"on_train_batch_begin": on_train_batch_begin, "on_train_batch_end": on_train_batch_end}
        for name, value in kwargs.items():
            if name.startswith("on_"):
                check_choice("callback method", name, [hook for hook in vars(Callback) if hook.startswith("on_")])
            if value is not None:
                setattr(self, name, value)


class TerminateOnNaN(Callback):
    """Ends `fit` at a step that is not finite, keeping the weights from before it, instead of raising an error."""

    def __init__(self, raise_error: bool = False) -> None:
        self.raise_error = raise_error

    def _stops_quietly(self, error: FloatingPointError) -> bool:
        if not self.raise_error:
            ranks.say(f"Training stops. {error}")
        return not self.raise_error

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        """Catches a loss that a user's `train_step` reports but that the optimizer never saw."""
        if not self.model.stop_training and not math.isfinite(loss := (logs or {}).get("loss", 0)):
            if not self._stops_quietly(error := FloatingPointError(f"Epoch {epoch + 1}: the loss is {loss}")):
                raise error
            self.model.stop_training = True
