"""The base class of callbacks."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, cast

from layerkit._common.docstrings import Documented
from layerkit._common.names import suggest
from layerkit.autodiff.variable import Variable
from layerkit.metrics import Metric
from layerkit.optimizers import Optimizer

Logs = dict[str, Any] | None


class Trainee(Protocol):
    """What callbacks ask of a model."""

    stop_training: bool
    optimizer: Any
    history: Any

    @property
    def metrics(self) -> Sequence[Metric]: ...
    @property
    def weights(self) -> Sequence[Variable]: ...
    @property
    def trainable_weights(self) -> Sequence[Variable]: ...
    def get_weights(self) -> list[Any]: ...
    def set_weights(self, weights: list[Any]) -> None: ...


class Callback(Documented):
    """Override the methods for the moments that matter to you. `self.model.stop_training = True` ends `fit`.

    The moments are `on_train_begin(logs)`, `on_epoch_begin(epoch, logs)` and `on_train_batch_begin(batch, logs)`, the
    same with `_end`, and those for the whole and the batches with `test` or `predict` in place of `train`.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> class Herald(callbacks.Callback):
        ...     def on_epoch_end(self, epoch, logs=None): print(epoch, logs)
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> _ = model.fit(np.zeros((4, 1)), np.zeros(4), verbose=0, callbacks=[Herald()])
        0 {'loss': 0.0}
    """

    params: Any = None
    _model: Trainee | None = None
    _peers: Sequence["Callback"] = ()  # all the callbacks of the run
    _goes_last = False  # for one that saves or restores the others
    _state_names: tuple[str, ...] = ()  # the attributes that a resumed run needs

    @property
    def model(self) -> Trainee:
        return cast(Trainee, self._model)

    @model.setter
    def model(self, model: Trainee) -> None:
        self._model = model

    def set_model(self, model: Trainee) -> None:
        self._model = model

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def on_train_begin(self, logs: Logs = None) -> None: ...
    def on_train_end(self, logs: Logs = None) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None: ...
    def on_batch_begin(self, batch: int, logs: Logs = None) -> None: ...
    def on_batch_end(self, batch: int, logs: Logs = None) -> None: ...
    def on_test_begin(self, logs: Logs = None) -> None: ...
    def on_test_end(self, logs: Logs = None) -> None: ...
    def on_test_batch_begin(self, batch: int, logs: Logs = None) -> None: ...
    def on_test_batch_end(self, batch: int, logs: Logs = None) -> None: ...
    def on_predict_begin(self, logs: Logs = None) -> None: ...
    def on_predict_end(self, logs: Logs = None) -> None: ...
    def on_predict_batch_begin(self, batch: int, logs: Logs = None) -> None: ...
    def on_predict_batch_end(self, batch: int, logs: Logs = None) -> None: ...

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self.on_batch_end(batch, logs)

    def _optimizers(self) -> dict[str, Optimizer]:
        """Those that have a learning rate, by its name in the logs."""
        parts = self.model.optimizer._parts
        return {"learning_rate" + f"_{part.name}" * (len(parts) > 1): part for part in parts}

    def _rates(self) -> dict[str, float]:
        return {name: float(optimizer.learning_rate) for name, optimizer in self._optimizers().items()}

    def _overrides(self, hook: str) -> bool:
        return getattr(getattr(self, hook), "__func__", None) is not vars(Callback)[hook]

    def _runs_users_code(self) -> bool:
        """Such a callback may log any figure, and change the model."""
        return not type(self).__module__.startswith("layerkit.")

    def _refuse_if_idle(self) -> None:
        """Raises before training if this callback can never act."""
        strays = [name for name in dir(self) if name.startswith("on_") and name not in HOOKS]
        if strays and not any(map(self._overrides, HOOKS)):
            raise ValueError(
                f"{type(self).__name__} can never act: nothing calls {strays[0]}. {suggest(strays[0], HOOKS)}"
            )

    def _stops_quietly(self, error: FloatingPointError) -> bool:
        """Told of a step that was not finite. True ends `fit` without the error."""
        return False

    def _state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._state_names}

    def _restore(self, state: Mapping[str, Any]) -> None:
        """Takes back what `_state` gave, after `on_train_begin`."""
        vars(self).update({name: state[name] for name in self._state_names})


HOOKS = tuple(name for name in vars(Callback) if name.startswith("on_"))
