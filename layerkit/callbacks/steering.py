"""Small callbacks that steer a run."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from layerkit._common.names import check_choice
from layerkit._common.printing import printable
from layerkit.callbacks.callback import HOOKS, Callback, Logs
from layerkit.distribution import ranks

Hook = Callable[..., Any] | None


class LearningRateScheduler(Callback):
    """Sets the learning rate at the start of each epoch.

    Args:
        schedule: A function `(epoch, rate)` or `(epoch)` that gives the new rate. Epochs count from 0.
        verbose: 1 prints each rate.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> halve = callbacks.LearningRateScheduler(lambda epoch: 0.5**epoch)
        >>> model.fit(np.zeros((4, 1)), np.zeros(4), epochs=3, verbose=0, callbacks=[halve]).history["learning_rate"]
        [1.0, 0.5, 0.25]
    """

    def __init__(self, schedule: Callable[..., Any], verbose: int = 0) -> None:
        if not callable(schedule):
            raise ValueError(f"schedule must be a function of the epoch and the learning rate, got {schedule!r}")
        self.schedule, self.verbose = schedule, verbose

    def _runs_users_code(self) -> bool:
        return True

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        for name, optimizer in self._optimizers().items():
            arguments: tuple[float, ...] = epoch, float(optimizer.learning_rate)
            try:
                inspect.signature(self.schedule).bind(*arguments)
            except TypeError:
                arguments = (epoch,)
            optimizer.learning_rate = rate = self.schedule(*arguments)
            if self.verbose:
                ranks.say(f"Epoch {epoch + 1}: LearningRateScheduler sets {printable(name)} to {rate:g}")

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if logs is not None:
            logs |= self._rates()


class LambdaCallback(Callback):
    """A callback made of functions, each given under the name of the method that it stands for.

    Args:
        on_epoch_begin: Called with `(epoch, logs)`.
        on_epoch_end: Called with `(epoch, logs)`. It may add figures to `logs`.
        on_train_begin: Called with `(logs)`.
        on_train_end: Called with `(logs)`.
        on_train_batch_begin: Called with `(batch, logs)`.
        on_train_batch_end: Called with `(batch, logs)`.
        **kwargs: The other methods of `Callback`.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> score = callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(score=7))
        >>> model.fit(np.zeros((4, 1)), np.zeros(4), verbose=0, callbacks=[score]).history
        {'loss': [0.0], 'score': [7]}
    """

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
                check_choice("callback method", name, HOOKS)
            if value is not None:
                setattr(self, name, value)

    def _runs_users_code(self) -> bool:
        return True


class NotFiniteError(FloatingPointError, RuntimeError):
    """Programs written for layerkit catch the first, and those written for Keras the second."""


class TerminateOnNaN(Callback):
    """Ends `fit` at a step that is not finite, keeping the weights from before it, instead of raising an error.

    Args:
        raise_error: Whether to raise after all: an error that is both a `FloatingPointError` and a `RuntimeError`.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> _ = model.fit([[np.nan]], [1], verbose=0, callbacks=[callbacks.TerminateOnNaN()])  # doctest: +ELLIPSIS
        Training stops. Epoch 1, batch 1: ...
    """

    def __init__(self, raise_error: bool = False) -> None:
        self.raise_error = raise_error

    def _stops_quietly(self, error: FloatingPointError) -> bool:
        if self.raise_error:
            raise NotFiniteError(*error.args) from None
        ranks.say(f"Training stops. {error}")
        return True

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        """Catches a loss that a user's `train_step` reports but that the optimizer never saw."""
        if not self.model.stop_training and not math.isfinite(loss := (logs or {}).get("loss", 0)):
            self.model.stop_training = self._stops_quietly(FloatingPointError(f"Epoch {epoch + 1}: the loss is {loss}"))


class SwapEMAWeights(Callback):
    """Validates, evaluates and predicts with the moving average that an optimizer with `use_ema=True` keeps.

    Args:
        swap_on_epoch: Whether the callbacks after this one, such as a checkpoint, see the average at each epoch's end.

    Examples:
        >>> from layerkit import Sequential, callbacks, optimizers
        >>> (model := Sequential([layers.Dense(1)])).compile(optimizers.SGD(use_ema=True), "mse")
        >>> x, swap = np.ones((4, 1)), callbacks.SwapEMAWeights()
        >>> history = model.fit(x, x, epochs=3, verbose=0, callbacks=[swap], validation_data=(x, x)).history
        >>> history["val_loss"][-1] == model.evaluate(x, x, verbose=0)
        True
    """

    _state_names = ("_own_weights",)

    def __init__(self, swap_on_epoch: bool = False) -> None:
        self.swap_on_epoch = swap_on_epoch
        self._own_weights: list[Any] | None = None  # while the model holds the average

    def _refuse_if_idle(self) -> None:
        if not self.model.optimizer.use_ema:
            raise ValueError("SwapEMAWeights can never act: expected an optimizer with use_ema=True, got one without")

    def _swap_in(self) -> None:
        self._refuse_if_idle()
        if self._own_weights is None:
            self._own_weights = [variable.numpy() for variable in self.model.trainable_weights]
            self.model.optimizer.finalize_variable_values(self.model.trainable_weights)

    def _swap_out(self) -> None:
        if self._own_weights is not None:
            for variable, values in zip(self.model.trainable_weights, self._own_weights, strict=True):
                variable.assign(values)
        self._own_weights = None

    def on_train_begin(self, logs: Logs = None) -> None:
        self._own_weights = None

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._swap_out()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.swap_on_epoch:
            self._swap_in()

    def on_test_begin(self, logs: Logs = None) -> None:
        self._swap_in()

    def on_test_end(self, logs: Logs = None) -> None:
        self._swap_out()

    on_train_end, on_predict_begin, on_predict_end = on_train_begin, on_test_begin, on_test_end
