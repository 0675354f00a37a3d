"""Logs for TensorBoard, written through tensorboardX."""

import json
import os
import textwrap
import time
from collections.abc import Callable, Iterable
from numbers import Real
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from layerkit._common import checks, extras
from layerkit._common.atomic import replacing
from layerkit._common.names import check_choice
from layerkit._common.printing import printable
from layerkit.callbacks.callback import Callback, Logs
from layerkit.distribution import ranks
from layerkit.layers import Embedding, Layer


class _Inspectable(Protocol):
    def summary(self, *, print_fn: Callable[[str], object]) -> None: ...
    def _flatten_layers(self) -> Iterable[Layer]: ...


def _picture(values: np.ndarray) -> np.ndarray:
    """A grey image `(1, height, width)` from 0 to 1. A convolution's windows lie side by side."""
    if values.ndim == 4:
        height, width, inputs, outputs = values.shape
        values = values.transpose(2, 0, 3, 1).reshape(inputs * height, outputs * width)
    values = np.atleast_2d(values)
    return ((values - values.min()) / (np.ptp(values) or 1)).reshape(1, -1, values.shape[-1])


class TensorBoard(Callback):
    """Writes each epoch's figures for TensorBoard, under Keras's tags.

    Args:
        log_dir: The folder, which gets the runs `train` and `validation`.
        histogram_freq: Adds the weights' histograms every so many epochs. 0 never does.
        write_graph: Whether to add the model's summary, as text.
        write_images: Whether to add a picture of each weight to its histogram.
        write_steps_per_second: Whether to add the speed.
        update_freq: "epoch", or "batch" or a number of batches to write the figures that often too.
        profile_batch: Must be 0. Use `model.profile(x)`.
        embeddings_freq: Writes each `Embedding`'s vectors for the projector every so many epochs. 0 never does.
        embeddings_metadata: The file in `log_dir` that labels the vectors, or a dict of them by layer name.

    Examples:
        >>> from layerkit import Sequential, callbacks
        >>> (model := Sequential([layers.Dense(1)])).compile("sgd", "mse")
        >>> _ = model.fit(np.zeros((4, 1)), np.zeros(4), verbose=0, callbacks=[callbacks.TensorBoard("logs")])
        >>> import os; os.listdir("logs")
        ['train']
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
        checks.unsupported(profile_batch=profile_batch or None)
        extras.require("tensorboardX", "tensorboard", "The TensorBoard callback")
        self.log_dir, self.histogram_freq = os.fspath(log_dir), checks.integer("histogram_freq", histogram_freq, 0)
        self.write_graph, self.write_steps_per_second = write_graph, write_steps_per_second
        self.write_images, self.embeddings_metadata = write_images, embeddings_metadata
        self.embeddings_freq = checks.integer("embeddings_freq", embeddings_freq, 0)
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

    def _speed(self) -> dict[str, float]:
        if not self.write_steps_per_second:
            return {}
        seconds = (self._end or time.perf_counter()) - self._start[0]
        return {"steps_per_second": (self._steps() - self._start[1]) / seconds}

    def _write_batch(self, batch: int, logs: Logs = None) -> None:
        if self._steps() % int(self.update_freq) == 0:
            self._write("train", "batch_{}", (logs or {}) | self._speed(), self._steps())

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
        self._write("train", "epoch_{}", self._rates() | figures | self._speed(), epoch)
        self._write("validation", "epoch_{}", held_out, epoch)
        if self.histogram_freq and epoch % self.histogram_freq == 0:
            for weight in self.model.weights:
                if weight.size and np.isfinite(values := weight.on_host().astype("float64")).all():
                    self._writer("train").add_histogram(f"{weight.path}/histogram", values, epoch)
                    if self.write_images:
                        self._writer("train").add_image(f"{weight.path}/image", _picture(values), epoch)
        if self.embeddings_freq and epoch % self.embeddings_freq == 0:
            self._write_embeddings()
        if self._owes_summary:  # not sooner, since a model may be built by its first step
            self._owes_summary = False
            cast(_Inspectable, self.model).summary(print_fn=self._write_summary)

    def _write_embeddings(self) -> None:
        layers = cast(_Inspectable, self.model)._flatten_layers()
        tables = {layer.name: layer.embeddings.on_host() for layer in layers if isinstance(layer, Embedding)}
        labels = self.embeddings_metadata
        labels = labels if isinstance(labels, dict) else dict.fromkeys(tables if labels else (), labels)
        for name in labels:
            check_choice("Embedding in embeddings_metadata", name, tables)
        config = ""
        for index, (name, table) in enumerate(tables.items()):
            with replacing(Path(self.log_dir, vectors := f"embeddings_{index}.tsv")) as file:
                np.savetxt(file, table, "%.8g", "\t")
            fields = {"tensor_name": name, "tensor_path": vectors, "metadata_path": labels.get(name)}
            texts = {key: json.dumps(printable(value), ensure_ascii=False) for key, value in fields.items() if value}
            config += "embeddings {\n" + "".join(f"  {key}: {text}\n" for key, text in texts.items()) + "}\n"
        with replacing(Path(self.log_dir, "projector_config.pbtxt")) as file:
            file.write(config.encode())

    def _write_summary(self, text: str) -> None:
        # Indented, it is a block of code to Markdown, in which no name can pass for markup.
        self._writer("train").add_text("model", textwrap.indent(text, "    "), 0)

    def on_train_end(self, logs: Logs = None) -> None:
        self._is_training = False
        self._close()
