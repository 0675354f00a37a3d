"""The plain stacks that the CPU benchmarks time, each written once for either kind of framework."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from graphs import GRAPHS

VOCABULARY = 10_000


class KerasBuilder:
    """Builds with Keras's API, which is also layerkit's."""

    def __init__(self, api: Any, shape: tuple[int, ...], dtype: str) -> None:
        self._api, self._rank = api, max(len(shape) - 1, 1)
        self._model = api.Sequential([api.Input(shape, dtype=dtype)])

    def _add(self, name: str, *args: Any, **kwargs: Any) -> None:
        self._model.add(getattr(self._api.layers, name.format(self._rank))(*args, **kwargs))

    def embed(self, width: int) -> None:
        self._add("Embedding", VOCABULARY, width)

    def dense(self, units: int) -> None:
        self._add("Dense", units, "relu")

    def conv(self, filters: int, size: int, stride: int = 1, same: bool = False, relu: bool = True) -> None:
        self._add("Conv{}D", filters, size, stride, "same" if same else "valid", activation="relu" if relu else None)

    def normalised_conv(self, filters: int, stride: int = 1, separable: bool = False) -> None:
        self._add("SeparableConv{}D" if separable else "Conv{}D", filters, 3, stride, "same", use_bias=False)
        self._add("BatchNormalization")
        self._add("ReLU")

    def pool(self) -> None:
        self._add("MaxPooling{}D", 2)

    def k_max_tanh(self, k: int) -> None:
        ops = self._api.ops

        def select(x: Any) -> Any:
            lines = ops.transpose(x, (0, 2, 1))
            return ops.transpose(ops.take_along_axis(lines, ops.sort(ops.top_k(lines, k)[1]), -1), (0, 2, 1))

        if hasattr(self._api.layers, "KMaxPooling1D"):
            self._add("KMaxPooling1D", k)
        else:
            self._add("Lambda", select, (k, self._model.output_shape[-1]))
        self._add("Activation", "tanh")

    def reduce(self, how: str) -> None:
        self._add({"max": "GlobalMaxPooling{}D", "mean": "GlobalAveragePooling{}D", "flatten": "Flatten"}[how])

    def dropout(self) -> None:
        self._add("Dropout", 0.5)

    def finish(self, classes: int) -> Any:
        self._add("Dense", classes, "softmax")
        self._model.compile("adam", "sparse_categorical_crossentropy")
        return self._model


class TorchBuilder:
    """Builds a model that takes the same arrays and gives logits. Images stay channels-last, which is faster."""

    def __init__(self, example: np.ndarray) -> None:
        import torch

        class Function(torch.nn.Module):
            def __init__(self, function: Callable[[Any], Any]) -> None:
                super().__init__()
                self.function = function

            def forward(self, x: Any) -> Any:
                return self.function(x)

        self._torch, self._nn, self._function = torch, torch.nn, Function
        self._model, self._value = torch.nn.Sequential(), torch.from_numpy(example)
        if example.ndim > 2:
            self._channels_first()

    def _add(self, *modules: Any) -> None:
        for module in modules:
            self._value = module(self._value)
            self._model.append(module)

    def _channels_first(self) -> None:
        self._add(self._function(lambda x: x.movedim(x.ndim - 1, 1)))

    def _sized(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._nn, f"{name}{self._value.ndim - 2}d")(*args, **kwargs)

    @property
    def _width(self) -> int:
        return self._value.shape[1]

    def embed(self, width: int) -> None:
        self._add(self._nn.Embedding(VOCABULARY, width))
        self._channels_first()

    def dense(self, units: int) -> None:
        self._add(self._nn.Linear(self._width, units), self._nn.ReLU(inplace=True))

    def conv(self, filters: int, size: int, stride: int = 1, same: bool = False, relu: bool = True) -> None:
        self._add(self._sized("Conv", self._width, filters, size, stride, size // 2 * same))
        self._add(*[self._nn.ReLU(inplace=True)] * relu)

    def normalised_conv(self, filters: int, stride: int = 1, separable: bool = False) -> None:
        width = self._width
        self._add(
            self._sized(
                "Conv",
                width,
                width if separable else filters,
                3,
                stride,
                1,
                groups=width if separable else 1,
                bias=False,
            )
        )
        if separable:
            self._add(self._sized("Conv", width, filters, 1, bias=False))
        self._add(self._sized("BatchNorm", filters), self._nn.ReLU(inplace=True))

    def pool(self) -> None:
        self._add(self._sized("MaxPool", 2))

    def k_max_tanh(self, k: int) -> None:
        self._add(self._function(lambda x: x.gather(-1, x.topk(k).indices.sort().values).tanh()))

    def reduce(self, how: str) -> None:
        if how == "max":
            self._add(self._function(lambda x: x.flatten(2).max(-1).values))
        elif how == "mean":
            self._add(self._sized("AdaptiveAvgPool", 1))
        self._add(self._nn.Flatten())

    def dropout(self) -> None:
        self._add(self._nn.Dropout(0.5))

    def finish(self, classes: int) -> Any:
        self._add(self._nn.Linear(self._width, classes))
        return self._model.to(memory_format=self._torch.channels_last)


class Network(NamedTuple):
    shape: tuple[int, ...]
    batch_size: int
    classes: int
    steps: int  # in one call of `fit`
    body: Callable[[Any], None]
    reads_tokens: bool = False

    def data(self, samples: int) -> tuple[np.ndarray, np.ndarray]:
        rng, shape = np.random.default_rng(0), (samples, *self.shape)
        x = rng.integers(1, VOCABULARY, shape, "int32") if self.reads_tokens else rng.random(shape, "float32")
        return x, rng.integers(0, self.classes, samples, "int32")

    def build(self, api: Any = None) -> Any:
        """With Keras's API, or without one in PyTorch."""
        example = self.data(2)[0]
        builder = TorchBuilder(example) if api is None else KerasBuilder(api, self.shape, example.dtype.name)
        self.body(builder)
        return builder.finish(self.classes)


def mlp(net: Any, widths: tuple[int, ...] = (256, 128)) -> None:
    for units in widths:
        net.dense(units)


def convnet(net: Any, widths: tuple[int, ...] = (32, 64), size: int = 3) -> None:
    for filters in widths:
        net.conv(filters, size)
        net.pool()
    net.reduce("flatten")
    net.dropout()


def strided(net: Any, windows: tuple[tuple[int, ...], ...] = ((16, 8, 4), (32, 4, 2)), units: int = 256) -> None:
    for filters, size, stride in windows:
        net.conv(filters, size, stride)
    net.reduce("flatten")
    net.dense(units)


def vgg(net: Any, widths: tuple[int, ...] = (64, 128)) -> None:
    for filters in widths:
        net.normalised_conv(filters)
        net.normalised_conv(filters)
        net.pool()
    net.reduce("mean")


def mobile(net: Any, widths: tuple[int, ...] = (32, 64, 128)) -> None:
    net.normalised_conv(widths[0], stride=2)
    net.normalised_conv(widths[1], separable=True)
    net.pool()
    for _ in range(2):
        net.normalised_conv(widths[2], separable=True)
    net.reduce("mean")


def signal(net: Any, depth: int = 3) -> None:
    for _ in range(depth):
        net.normalised_conv(64)
    net.reduce("mean")


def text(net: Any) -> None:
    net.embed(128)
    net.conv(128, 5)
    net.reduce("max")
    net.dense(64)


def kmax(net: Any) -> None:
    net.embed(48)
    for filters, size, k in ((144, 7, 29), (168, 5, 4)):
        net.conv(filters, size, same=True, relu=False)
        net.k_max_tanh(k)
    net.reduce("flatten")


STANDARD = {
    "mlp": Network((784,), 32, 10, 500, mlp),
    "convnet": Network((28, 28, 1), 128, 10, 20, convnet),
    "atari": Network((84, 84, 4), 32, 6, 40, strided),
    "vgg": Network((32, 32, 3), 64, 10, 4, vgg),
    "mobile": Network((64, 64, 3), 32, 10, 10, mobile),
    "signal": Network((500, 1), 32, 2, 25, signal),
    "text": Network((100,), 64, 2, 25, text, reads_tokens=True),
    "kmax": Network((58,), 50, 6, 20, kmax, reads_tokens=True),
}
# Widths that fill no vector, odd sizes, and large and strided windows.
AWKWARD = {
    "odd-mlp": Network((333,), 50, 7, 500, lambda net: mlp(net, (100, 50, 20))),
    "lenet": Network((31, 29, 1), 100, 10, 20, lambda net: convnet(net, (20, 50), 5)),
    "odd-strided": Network((97, 113, 3), 20, 5, 20, lambda net: strided(net, ((20, 11, 3), (50, 7, 2)), 100)),
    "odd-vgg": Network((37, 37, 3), 30, 10, 6, lambda net: vgg(net, (50, 100))),
    "odd-mobile": Network((75, 75, 3), 24, 10, 10, lambda net: mobile(net, (20, 50, 100))),
}
NETWORKS: dict[str, Any] = STANDARD | AWKWARD | GRAPHS
