"""The base class of callbacks."""

from collections.abc import Mapping, Sequence
from typing import Any

from layerkit._common.docstrings import Documented

Logs = dict[str, Any] | None


class Callback(Documented):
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
