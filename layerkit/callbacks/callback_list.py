"""The list that calls several callbacks in turn."""

from collections.abc import Iterable
from typing import Any

from layerkit._common import nest
from layerkit.callbacks.callback import HOOKS, Callback, Logs, Trainee
from layerkit.callbacks.history import History
from layerkit.callbacks.progress import ProgbarLogger


class CallbackList(Callback):
    """Several callbacks as one, for a training loop of your own.

    Args:
        callbacks: The callbacks, in the order in which they are told.
        add_history: Whether to add a `History`, which becomes `model.history`.
        add_progbar: Whether to add a `ProgbarLogger`.
        model: What each callback gets as `self.model`.
        **params: What each gets as `self.params`: `epochs`, `steps` and `verbose`.

    Examples:
        >>> from layerkit import callbacks
        >>> callbacks.CallbackList([history := callbacks.History()]).on_epoch_end(0, {"loss": 2})
        >>> history.history
        {'loss': [2]}
    """

    def __init__(
        self,
        callbacks: Iterable[Callback] | Callback | None = None,
        add_history: bool = False,
        add_progbar: bool = False,
        model: Trainee | None = None,
        **params: Any,
    ) -> None:
        self.callbacks: list[Callback] = []
        for callback in nest.flatten(list(callbacks) if isinstance(callbacks, Iterable) else callbacks or []):
            self.append(callback)
        if add_progbar and not self._shows_progress:
            self.append(ProgbarLogger())
        if add_history and model is not None:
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

    def on_train_begin(self, logs: Logs = None) -> None:
        self._refuse_if_idle()
        for callback in self.callbacks:
            callback.on_train_begin(logs)

    def _refuse_if_idle(self) -> None:
        for callback in self.callbacks:
            callback._refuse_if_idle()

    def _runs_users_code(self) -> bool:
        return any(callback._runs_users_code() for callback in self.callbacks)

    @property
    def _shows_progress(self) -> bool:
        return any(isinstance(callback, ProgbarLogger) for callback in self.callbacks)

    def _listens_to_batches(self) -> bool:
        """If none does, no step's figures need to be computed, or fetched from a GPU."""
        return any(callback._overrides(hook) for callback in self.callbacks for hook in HOOKS if "batch" in hook)

    def _stops_quietly(self, error: FloatingPointError) -> bool:
        return any([callback._stops_quietly(error) for callback in self.callbacks])  # noqa: C419 (all must be told)


def _forward(name: str) -> None:
    def to_each(self: CallbackList, *args: Any, **kwargs: Any) -> None:
        if name.startswith("set_"):
            getattr(Callback, name)(self, *args, **kwargs)
        for callback in self.callbacks:
            getattr(callback, name)(*args, **kwargs)

    setattr(CallbackList, name, to_each)


for _name in (*HOOKS, "set_model", "set_params"):
    if _name not in vars(CallbackList):
        _forward(_name)
