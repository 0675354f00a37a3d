"""Each epoch's figures as a row of a file."""

import csv
import io
import os
import re
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from layerkit._common.atomic import replacing
from layerkit._common.printing import printable
from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks

# What a spreadsheet would work out, unless it is just a number.
_FORMULA = re.compile(r"\s*(?![-+]?\d*\.?\d+([eE][-+]?\d+)?$)[-+=@]")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+([eE][-+]?\d+)?")
_BYTES_KEPT: dict[str, Any] = {"encoding": "utf-8", "errors": "surrogateescape"}  # notes typed in any code page


def _cell(value: Any) -> str:
    value = np.asarray(value).tolist() if hasattr(value, "__array__") else value
    if value is None or isinstance(value, Number):
        return "NA" if value is None else str(value)
    text = printable(value)
    return f"'{text}" if _FORMULA.match(text) else text


def _plain_name(name: str) -> str:
    return "_".join(name.lower().split())


class _Table:
    """A log, as an earlier run, an editor or a spreadsheet has saved it."""

    def __init__(self, path: Path, separator: str, content: bytes) -> None:
        self._path, self._separator = path, separator
        text = content.decode(**_BYTES_KEPT)
        self._mark = "\ufeff" * text.startswith("\ufeff")
        self._line_end = found[0] if (found := re.search("\r\n|\n|\r", text)) else "\r\n"
        self._rows: list[list[str]] = []
        self._header = 0
        # A spreadsheet saves with the separator and the decimal mark of its country.
        if text.strip("\ufeff \r\n") and not any(
            self._parse(text.removeprefix(self._mark), each) for each in separator + ",;\t"
        ):
            raise ValueError(
                f"CSVLogger cannot append to {path}: expected a table with the column 'epoch' and closed quotes, got"
                f" one that starts {content[:40]!r}. Pass the file's separator, or save it as UTF-8 CSV"
            )
        self._has_decimal_commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in self._rows for cell in row)
        self._size = len(content) if content and content == self._encoded(self._rows, self._mark) else None

    def _parse(self, text: str, separator: str) -> bool:
        try:
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True))
        except csv.Error:
            return False
        while rows and not "".join(rows[-1]).strip():
            rows.pop()
        # A title may stand above the names. Of logs that were joined, the last goes on.
        if headers := [index for index, row in enumerate(rows) if "epoch" in map(_plain_name, row)]:
            self._rows, self._header, self._separator = rows, headers[-1], separator
        return bool(headers)

    def _encoded(self, rows: list[list[str]], mark: str = "") -> bytes:
        csv.writer(text := io.StringIO(), delimiter=self._separator, lineterminator=self._line_end).writerows(rows)
        return (mark + text.getvalue()).encode(**_BYTES_KEPT)

    def add(self, figures: dict[str, str]) -> None:
        """Writes one more row. A figure that has no column gets one."""
        if not self._rows:
            names = sorted(figures.keys() - {"epoch"})
            if not any(name.startswith("val_") for name in names):  # validation may come in a later epoch
                names += [f"val_{name}" for name in names]
            self._rows = [["epoch", *names]]
        header, *body = self._rows[self._header :]
        by_plain_name = {_plain_name(name): name for name in figures}
        columns = [name if name in figures else by_plain_name.get(_plain_name(name)) for name in header]
        if new := [name for name in figures if name not in columns]:
            width = max(map(len, [header, *body]))  # people type notes beyond the last column
            for row in filter(None, [header, *body]):
                row += [""] * (width - len(row)) + (new if row is header else ["NA"] * len(new))
            columns += [*[None] * (width - len(columns)), *new]
            self._size = None
        cells = [figures.get(name or "", "NA") for name in columns]
        if self._has_decimal_commas:
            cells = [turned if _DECIMAL_COMMA.fullmatch(turned := cell.replace(".", ",")) else cell for cell in cells]
        self._rows.append(cells)
        if self._size is None:
            with replacing(self._path) as file:
                file.write(content := self._encoded(self._rows, self._mark))
            self._size = len(content)
        else:
            self._size += self._append(self._encoded(self._rows[-1:]))

    def _append(self, line: bytes) -> int:
        """In place, for those who follow the file. A full disk leaves no half of a row."""
        try:
            with open(self._path, "ab") as file:
                return file.write(line)
        except OSError as error:
            os.truncate(self._path, self._size or 0)
            raise OSError(error.errno, error.strerror, str(self._path)) from None


class CSVLogger(Callback):
    """Writes a row of figures for each epoch. Text that a spreadsheet would take for a formula starts with `'`.

    Args:
        filename: The file. An older one is replaced when the first epoch ends.
        separator: The character between cells. A file that is continued keeps its own.
        append: Whether to go on under the file's columns instead, adding any that it lacks.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> _ = model.fit(np.zeros((4, 1)), np.zeros(4), epochs=2, verbose=0, callbacks=[callbacks.CSVLogger("a.csv")])
        >>> np.loadtxt("a.csv", str, delimiter=",").tolist()
        [['epoch', 'loss', 'val_loss'], ['0', '0.0', 'NA'], ['1', '0.0', 'NA']]
    """

    _state_names = ("_goes_on",)

    def __init__(self, filename: str | os.PathLike[str], separator: str = ",", append: bool = False) -> None:
        if not isinstance(separator, str) or len(separator) != 1:
            raise ValueError(f"separator must be one character, got {separator!r}")
        self.filename, self.sep, self.append = os.fspath(filename), separator, append
        self._goes_on = append
        self._written: tuple[_Table, object] | None = None  # with the file's stamp, which shows if others changed it

    def _stamp(self) -> object:
        path = Path(self.filename)
        return path.exists() and (path, (found := path.stat()).st_mtime_ns, found.st_size)

    def _table(self) -> _Table:
        if self._written and self._written[1] == self._stamp():
            return self._written[0]
        path = Path(self.filename)
        return _Table(path, self.sep, path.read_bytes() if self._goes_on and path.exists() else b"")

    def on_train_begin(self, logs: Logs = None) -> None:
        self._goes_on, self._written = self.append, None
        if ranks.is_first():  # a file that cannot be written or continued is refused before any training
            open(self.filename, "ab").close()
            self._table()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if ranks.is_first():
            table, self._written = self._table(), None
            table.add({_cell(name): _cell(value) for name, value in {**(logs or {}), "epoch": epoch}.items()})
            self._written = table, self._stamp()
        self._goes_on = True
