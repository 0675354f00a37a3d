"""The progress bar. In a terminal or a notebook it moves; in a log file each epoch is one plain line."""

import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

from layerkit._common import printing
from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks

_REFRESH_SECONDS = 0.1
_LOG_SECONDS = 60  # how often a log hears of a long epoch
_FORMAT = "{desc} {n_fmt}/{total_fmt} |{bar:20}| {elapsed}<{remaining}{postfix}"
_FORMAT_WITHOUT_TOTAL = "{desc} {n_fmt} steps {elapsed}{postfix}"


def checked_verbosity(verbose: Any) -> int:
    if verbose not in ("auto", 0, 1, 2, None):
        raise ValueError(f"verbose must be 'auto', 0, 1 or 2, got {verbose!r}")
    return 1 if verbose == "auto" else int(verbose or 0)


def _figures(logs: Mapping[str, Any]) -> str:
    numbers = {printing.printable(name): value for name, value in logs.items() if isinstance(value, (int, float))}
    return " - ".join(
        f"{name}: {value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{name}: {value:.4e}"
        for name, value in numbers.items()
    )


class Progress:
    """Shows one pass over the data."""

    def __init__(self, title: str, steps: int | None, verbose: int) -> None:
        self._title, self._steps, self._verbose = title, steps, verbose if ranks.is_first() else 0
        self._done, self._start = 0, time.perf_counter()
        self._shown, self._seconds = self._start, 0.0
        self._bar: Any = None

    def __enter__(self) -> Self:
        is_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        is_watched = is_notebook or getattr(sys.stdout, "isatty", bool)()
        if self._verbose == 1 and is_watched and printing.is_interactive_logging_enabled():
            from tqdm import tqdm

            layout = _FORMAT if self._steps else _FORMAT_WITHOUT_TOTAL
            self._bar = tqdm(
                desc=self._title, total=self._steps, file=sys.stdout, bar_format=layout, leave=False, mininterval=0
            )
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, done: int, logs: Callable[[], Mapping[str, Any]]) -> None:
        """`logs` is called only when there is something to show."""
        self._done, now = done, time.perf_counter()
        self._seconds = now - self._start
        if self._verbose != 1 or now - self._shown < (_LOG_SECONDS if self._bar is None else _REFRESH_SECONDS):
            return
        self._shown = now
        if self._bar is None:
            self._print(logs())
        else:
            self._bar.set_postfix_str(_figures(logs()), refresh=False)
            self._bar.update(done - self._bar.n)

    def finish(self, logs: Mapping[str, Any]) -> None:
        """Leaves the final figures, which are those that `History` gets."""
        self.__exit__()
        if self._verbose:
            self._steps = self._steps or self._done
            self._print(logs)

    def _print(self, logs: Mapping[str, Any]) -> None:
        pace = f"{time.perf_counter() - self._start:.1f}s, {self._seconds / max(self._done, 1) * 1e3:.1f} ms/step"
        parts = f"{self._title} {self._done}/{self._steps or '?'}", pace, _figures(logs)
        printing.show(" - ".join(filter(None, parts)))


class ProgbarLogger(Callback):
    """The progress bar of `fit`, as a callback. Its `params` give `steps`, `epochs` and `verbose`.

    Examples:
        >>> from layerkit import callbacks
        >>> (bar := callbacks.CallbackList([callbacks.ProgbarLogger()], epochs=9, steps=1)).on_epoch_begin(0)
        >>> bar.on_train_batch_end(0); bar.on_epoch_end(0, {"loss": 2})  # doctest: +ELLIPSIS
        Epoch 1/9 1/1 - ... - loss: 2.0000
    """

    _progress: Progress | None = None
    _is_training = False  # the validation within an epoch has no bar

    def _open(self, title: str) -> None:
        params = self.params or {}
        self._progress = Progress(title, params.get("steps"), checked_verbosity(params.get("verbose", 1))).__enter__()

    def _advance(self, batch: int, logs: Logs) -> None:
        if self._progress is not None:
            self._progress.update(batch + 1, lambda: logs or {})

    def _finish(self, logs: Logs) -> None:
        if self._progress is not None:
            self._progress.finish(logs or {})
        self._progress, self._is_training = None, False

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._is_training = True
        self._open(f"Epoch {epoch + 1}/{(self.params or {}).get('epochs', '?')}")

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._advance(batch, logs)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._finish(logs)

    def on_test_begin(self, logs: Logs = None) -> None:
        if not self._is_training:
            self._open("Evaluating")

    def on_test_batch_end(self, batch: int, logs: Logs = None) -> None:
        if not self._is_training:
            self._advance(batch, logs)

    def on_test_end(self, logs: Logs = None) -> None:
        if not self._is_training:
            self._finish(logs)

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._open("Predicting")

    def on_predict_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._advance(batch, None)

    def on_predict_end(self, logs: Logs = None) -> None:
        self._finish(None)
