"""The list that calls several callbacks in turn."""

from collections.abc import Iterable
from typing import Any

from layerkit._common import nest
from layerkit.callbacks.callback import Callback
from layerkit.callbacks.history import History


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
