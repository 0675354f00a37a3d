"""Logs for TensorBoard, written through tensorboardX."""

import os
import textwrap
import time
from numbers import Real
from typing import Any

import numpy as np

from layerkit._common import checks, extras
from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks


class TensorBoard(Callback):
    """Writes each epoch's figures to the folders `train` and `validation` in `log_dir`, under Keras's tags.

    `histogram_freq` adds the weights every so many epochs, and `update_freq` ("batch" or a number) the figures every
    so many batches. `write_graph` adds the model's summary, as text.
    """

    def __init__(
        self,
        log_dir: Any = "logs",
        histogram_freq: int = 0,
        write_graph: bool = True,
        write_images: bool = False,
        write_steps_per_second: bool = False,
        update_freq: str | int = "epoch",
        profile_batch: Any = 0,
        embeddings_freq: int = 0,
        embeddings_metadata: Any = None,
    ) -> None:
        checks.unsupported(
            write_images=write_images or None,
            profile_batch=profile_batch or None,
            embeddings_freq=embeddings_freq or None,
            embeddings_metadata=embeddings_metadata,
        )
        extras.require("tensorboardX", "tensorboard", "The TensorBoard callback")
        self.log_dir, self.histogram_freq = os.fspath(log_dir), checks.integer("histogram_freq", histogram_freq, 0)
        self.write_graph, self.write_steps_per_second = write_graph, write_steps_per_second
        self.update_freq = 1 if update_freq == "batch" else update_freq
        if self.update_freq != "epoch":
            checks.integer("update_freq, unless it is 'epoch' or 'batch',", self.update_freq)
            # Only now, since a callback that listens to batches makes every step compute its figures.
            vars(self)["on_train_batch_end"] = self._write_batch
        self._writers: dict[str, Any] = {}
        self._is_training = False
        self._end: float | None = None  # of the epoch's training, if validation follows

    def _writer(self, run: str) -> Any:
        if run not in self._writers:
            library = extras.require("tensorboardX", "tensorboard", "The TensorBoard callback")
            self._writers[run] = library.SummaryWriter(os.path.join(self.log_dir, run), flush_secs=5)
        return self._writers[run]

    def _write(self, run: str, tag: str, logs: Logs, step: int) -> None:
        for name, value in (logs or {}).items():
            if isinstance(value, Real) and ranks.is_first():
                self._writer(run).add_scalar(tag.format(name), value, step)

    def _close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()

    def _steps(self) -> int:
        return 0 if self.model.optimizer is None else int(self.model.optimizer.iterations)

    def on_train_begin(self, logs: Logs = None) -> None:
        self._close()  # an earlier `fit` may have ended in an error
        self._is_training, self._owes_summary = True, self.write_graph

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._start, self._end = (time.perf_counter(), self._steps()), None

    def _write_batch(self, batch: int, logs: Logs = None) -> None:
        if self._steps() % int(self.update_freq) == 0:
            self._write("train", "batch_{}", logs, self._steps())

    def on_test_begin(self, logs: Logs = None) -> None:
        self._end = time.perf_counter()

    def on_test_end(self, logs: Logs = None) -> None:
        self._write("validation", "evaluation_{}_vs_iterations", logs, self._steps())
        if not self._is_training:
            self._close()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if not ranks.is_first():
            return
        figures = {name: value for name, value in (logs or {}).items() if not name.startswith("val_")}
        held_out = {name[4:]: value for name, value in (logs or {}).items() if name.startswith("val_")}
        figures.setdefault("learning_rate", float(self.model.optimizer.learning_rate))
        if self.write_steps_per_second:
            seconds = (self._end or time.perf_counter()) - self._start[0]
            figures["steps_per_second"] = (self._steps() - self._start[1]) / seconds
        self._write("train", "epoch_{}", figures, epoch)
        self._write("validation", "epoch_{}", held_out, epoch)
        if self.histogram_freq and epoch % self.histogram_freq == 0:
            for weight in self.model.weights:
                if weight.size and np.isfinite(values := weight.on_host().astype("float64")).all():
                    self._writer("train").add_histogram(f"{weight.path}/histogram", values, epoch)
        if self._owes_summary:  # not sooner, since a model may be built by its first step
            self._owes_summary = False
            self.model.summary(print_fn=self._write_summary)

    def _write_summary(self, text: str) -> None:
        # Indented, it is a block of code to Markdown, in which no name can pass for markup.
        self._writer("train").add_text("model", textwrap.indent(text, "    "), 0)

    def on_train_end(self, logs: Logs = None) -> None:
        self._is_training = False
        self._close()
