"""Each epoch's figures as a row of a file."""

import csv
import os
from typing import Any

import numpy as np

from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks


class CSVLogger(Callback):
    """Writes a row for each epoch. With `append`, the rows go under the columns that the file already has."""

    def __init__(self, filename: str | os.PathLike[str], separator: str = ",", append: bool = False) -> None:
        if not isinstance(separator, str) or len(separator) != 1:
            raise ValueError(f"separator must be one character, got {separator!r}")
        self.filename, self.sep, self.append = os.fspath(filename), separator, append
        self._columns: list[str] = []

    def on_train_begin(self, logs: Logs = None) -> None:
        if not ranks.is_first():
            return
        with open(self.filename, "a+" if self.append else "w+", newline="", encoding="utf-8") as file:
            file.seek(0)
            self._columns = next(csv.reader(file, delimiter=self.sep), [])

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if not ranks.is_first():
            return
        row = {**(logs or {}), "epoch": epoch}
        with open(self.filename, "a", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter=self.sep)
            if not self._columns:
                names = sorted(row.keys() - {"epoch"})
                if not any(name.startswith("val_") for name in names):  # validation may come in a later epoch
                    names += [f"val_{name}" for name in names]
                self._columns = ["epoch", *names]
                writer.writerow(self._columns)
            writer.writerow(_cell(row.get(name, "NA")) for name in self._columns)


def _cell(value: Any) -> Any:
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value
