"""Objects that `fit`, `evaluate` and `predict` tell of their progress."""

from layerkit.callbacks.callback import Callback, CallbackList
from layerkit.callbacks.history import History

__all__ = ["Callback", "CallbackList", "History"]
