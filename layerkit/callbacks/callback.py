"""The base class of callbacks, and the list that calls them in turn."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from layerkit._common import nest

Logs = dict[str, Any] | None


class Callback:
    """Override the methods for the moments that matter to you. `self.model.stop_training = True` ends `fit`."""

    params: Any = None
    _model: Any = None
    _peers: Sequence["Callback"] = ()  # all the callbacks of the run
    _goes_last = False  # for one that saves or restores the others
    _state_names: tuple[str, ...] = ()  # the attributes that a resumed run needs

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

    def _state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._state_names}

    def _restore(self, state: Mapping[str, Any]) -> None:
        """Takes back what `_state` gave, after `on_train_begin`."""
        vars(self).update({name: state[name] for name in self._state_names})


class CallbackList(Callback):
    """Several callbacks as one. `add_history` fills `model.history`; `add_progbar` is ignored."""

    def __init__(
        self,
        callbacks: Iterable[Callback] | Callback | None = None,
        add_history: bool = False,
        add_progbar: bool = False,
        model: Any = None,
        **params: Any,
    ) -> None:
        self.callbacks: list[Callback] = []
        for callback in nest.flatten(list(callbacks) if isinstance(callbacks, Iterable) else callbacks or []):
            self.append(callback)
        if add_history and model is not None:
            from layerkit.callbacks.history import History

            model.history = History()
            self.append(model.history)
        if model is not None:
            self.set_model(model)
        if params:
            self.set_params(params)

    def append(self, callback: Callback) -> None:
        if not isinstance(callback, Callback):
            raise ValueError(f"callbacks must be a list of Callback objects, got {callback!r}")
        self.callbacks.append(callback)
        self.callbacks.sort(key=lambda each: each._goes_last)
        callback._peers = self.callbacks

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
