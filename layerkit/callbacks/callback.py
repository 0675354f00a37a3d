"""The base class of callbacks, and the list that calls them in turn."""

from collections.abc import Iterable
from typing import Any

Logs = dict[str, Any] | None


class Callback:
    """Override the methods for the moments that matter to you. `self.model.stop_training = True` ends `fit`."""

    params: Any = None
    _model: Any = None

    @property
    def model(self) -> Any:
        return self._model

    @model.setter
    def model(self, model: Any) -> None:
        self._model = model

    def set_model(self, model: Any) -> None:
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

    def _stops_quietly(self, error: FloatingPointError) -> bool:
        """Told of a step that was not finite. True ends `fit` without the error."""
        return False


class CallbackList(Callback):
    """Several callbacks as one."""

    def __init__(
        self, callbacks: Iterable[Callback] | Callback | None = None, model: Any = None, **params: Any
    ) -> None:
        self.callbacks = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks] if callbacks else []
        for callback in self.callbacks:
            if not isinstance(callback, Callback):
                raise ValueError(f"callbacks must be a list of Callback objects, got {callback!r}")
        if model is not None:
            self.set_model(model)
        if params:
            self.set_params(params)

    def append(self, callback: Callback) -> None:
        self.callbacks.append(callback)

    def _listens_to_batches(self) -> bool:
        """If none does, no step's figures need to be computed, or fetched from a GPU."""
        hooks = [name for name in vars(Callback) if "batch" in name]
        return any(
            getattr(getattr(callback, hook), "__func__", None) is not vars(Callback)[hook]
            for callback in self.callbacks
            for hook in hooks
        )

    def _stops_quietly(self, error: FloatingPointError) -> bool:
        return any([callback._stops_quietly(error) for callback in self.callbacks])  # noqa: C419 (all must be told)


def _forward(name: str) -> None:
    def to_each(self: CallbackList, *args: Any, **kwargs: Any) -> None:
        if name.startswith("set_"):
            getattr(Callback, name)(self, *args, **kwargs)
        for callback in self.callbacks:
            getattr(callback, name)(*args, **kwargs)

    setattr(CallbackList, name, to_each)


for _name in vars(Callback):
    if _name.startswith(("on_", "set_")):
        _forward(_name)
