"""What `fit` returns."""

from typing import Any

from layerkit.callbacks.callback import Callback, Logs


class History(Callback):
    """`history` maps each figure's name to its value in each of the epochs listed in `epoch`."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: list[int] = []

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)
