"""Runs a network that is written as a function `body(net, x)` in either kind of framework."""

from collections.abc import Callable
from typing import Any

Body = Callable[[Any, Any], Any]


class Parts:
    """Makes each layer on the first pass through a body, and hands them out in the same order on later passes."""

    def __init__(self, layers: Any) -> None:
        self._layers, self._used = layers, 0

    def _next(self, make: Callable[[], Any]) -> Any:
        if self._used == len(self._layers):
            self._layers.append(make())
        self._used += 1
        return self._layers[self._used - 1]


class KerasParts(Parts):
    def __init__(self, api: Any, layers: list[Any]) -> None:
        super().__init__(layers)
        self._api = api

    def _apply(self, x: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        kind = getattr(self._api.layers, name.format(len(x.shape) - 2) if "{" in name else name)
        return self._next(lambda: kind(*args, **kwargs))(x)

    def width(self, x: Any) -> int:
        return x.shape[-1]

    def conv(self, x: Any, filters: int, size: int, stride: int = 1, groups: int = 1) -> Any:
        if groups == filters:
            return self._apply(x, "DepthwiseConv{}D", size, stride, "same")
        return self._apply(x, "Conv{}D", filters, size, stride, "same", groups=groups)

    def dense(self, x: Any, units: int) -> Any:
        return self._apply(x, "Dense", units)

    def norm(self, x: Any, kind: str = "Batch") -> Any:
        return self._apply(x, f"{kind}Normalization", **{"groups": 8} if kind == "Group" else {})

    def act(self, x: Any, name: str) -> Any:
        return self._apply(x, "Activation", name)

    def pool(self, x: Any, kind: str) -> Any:
        return self._apply(x, {"max": "MaxPooling{}D", "mean": "AveragePooling{}D", "up": "UpSampling{}D"}[kind], 2)

    def mean(self, x: Any, keepdims: bool = False) -> Any:
        return self._apply(x, "GlobalAveragePooling{}D", keepdims=keepdims)

    def join(self, *xs: Any) -> Any:
        return self._apply(list(xs), "Concatenate")

    def sequence(self, x: Any) -> Any:
        return self._apply(x, "Reshape", (-1, x.shape[-1]))

    def attend(self, x: Any, heads: int) -> Any:
        return self._next(lambda: self._api.layers.MultiHeadAttention(heads, x.shape[-1] // heads))(x, x)

    def gru(self, x: Any, units: int) -> Any:
        return self._apply(x, "GRU", units)


class TorchParts(Parts):
    """Convolutions have the channels second, in PyTorch's faster channels-last memory, until `sequence`."""

    def __init__(self, layers: Any) -> None:
        import torch

        super().__init__(layers)
        self._torch, self._nn, self._functions = torch, torch.nn, torch.nn.functional
        self._is_sequence = False

    def width(self, x: Any) -> int:
        return x.shape[-1 if self._is_sequence else 1]

    def conv(self, x: Any, filters: int, size: int, stride: int = 1, groups: int = 1) -> Any:
        kind, padding = getattr(self._nn, f"Conv{x.ndim - 2}d"), 0 if size == stride else size // 2
        return self._next(lambda: kind(x.shape[1], filters, size, stride, padding, groups=groups))(x)

    def dense(self, x: Any, units: int) -> Any:
        return self._next(lambda: self._nn.Linear(x.shape[-1], units))(x)

    def norm(self, x: Any, kind: str = "Batch") -> Any:
        name = f"BatchNorm{x.ndim - 2}d" if kind == "Batch" else f"{kind}Norm"
        return self._next(lambda: getattr(self._nn, name)(*[8] * (kind == "Group"), self.width(x)))(x)

    def act(self, x: Any, name: str) -> Any:
        return getattr(self._functions, {"hard_silu": "hardswish"}.get(name, name.replace("_", "")))(x)

    def pool(self, x: Any, kind: str) -> Any:
        if kind == "up":
            return self._functions.interpolate(x, scale_factor=2)
        return getattr(self._functions, f"{'max' if kind == 'max' else 'avg'}_pool{x.ndim - 2}d")(x, 2)

    def mean(self, x: Any, keepdims: bool = False) -> Any:
        return x.mean(1 if self._is_sequence else tuple(range(2, x.ndim)), keepdims)

    def join(self, *xs: Any) -> Any:
        return self._torch.cat(xs, 1)

    def sequence(self, x: Any) -> Any:
        self._is_sequence = True
        return x.flatten(2).transpose(1, 2)

    def attend(self, x: Any, heads: int) -> Any:
        attention = self._next(lambda: self._nn.MultiheadAttention(x.shape[-1], heads, batch_first=True))
        return attention(x, x, x, need_weights=False)[0]

    def gru(self, x: Any, units: int) -> Any:
        return self._next(lambda: self._nn.GRU(x.shape[-1], units, batch_first=True))(x)[1][0]


def keras_model(api: Any, body: Body, example: Any, classes: int, is_subclassed: bool) -> Any:
    def forward(layers: list[Any], x: Any) -> Any:
        net = KerasParts(api, layers)
        return net.act(net.dense(body(net, x), classes), "softmax")

    inputs, layers = api.Input(example.shape[1:]), []
    outputs = forward(layers, inputs)

    class Subclassed(api.Model):
        def __init__(self) -> None:
            super().__init__()
            self.parts = layers

        def call(self, x: Any) -> Any:
            return forward(self.parts, x)

    model = Subclassed() if is_subclassed else api.Model(inputs, outputs)
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def torch_model(body: Body, example: Any, classes: int) -> Any:
    import torch

    class Module(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.parts = torch.nn.ModuleList()

        def forward(self, x: Any) -> Any:
            net = TorchParts(self.parts)
            return net.dense(body(net, x.movedim(x.ndim - 1, 1)), classes)

    (model := Module())(torch.from_numpy(example))
    return model.to(memory_format=torch.channels_last)
