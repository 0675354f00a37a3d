"""What `fit` returns."""

from collections.abc import Sequence
from typing import Any

from layerkit.callbacks import curves
from layerkit.callbacks.callback import Callback, Logs


class History(Callback):
    """What `fit` returns. `history` maps each figure's name to its value in each of the epochs listed in `epoch`.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> model.fit(np.zeros((4, 1)), np.zeros(4), epochs=2, verbose=0).history
        {'loss': [0.0, 0.0]}
    """

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: list[int] = []
        self._epochs_of: dict[str, list[int]] = {}  # validation may skip some

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)
            self._epochs_of.setdefault(name, []).append(epoch)

    def plot(self, metrics: Sequence[str] | str | None = None, to_file: Any = None) -> Any:
        """Draws each figure, or those named, over the epochs. Returns matplotlib's figure, and saves it if asked."""

        def curve(name: str, values: list[Any]) -> dict[int, Any]:
            epochs = self._epochs_of.get(name, ())  # people join the histories of several calls by hand
            return dict(zip(epochs, values, strict=True) if len(epochs) == len(values) else enumerate(values))

        return curves.plot({name: curve(name, values) for name, values in self.history.items()}, metrics, to_file)
