"""Networks with branches, gates, attention and recurrence, which the CPU benchmarks time beside the plain stacks."""

from typing import Any, NamedTuple

import numpy as np
from graph_builders import Body, keras_model, torch_model


class Graph(NamedTuple):
    shape: tuple[int, ...]
    batch_size: int
    steps: int  # in one call of `fit`
    body: Body
    is_subclassed: bool = False
    classes: int = 10

    def data(self, samples: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        return rng.random((samples, *self.shape), "float32"), rng.integers(0, self.classes, samples, "int32")

    def build(self, api: Any = None) -> Any:
        """With Keras's API, or without one in PyTorch."""
        if api is None:
            return torch_model(self.body, self.data(2)[0], self.classes)
        return keras_model(api, self.body, self.data(2)[0], self.classes, self.is_subclassed)


def unit(net: Any, x: Any, filters: int, size: int, stride: int = 1, groups: int = 1, act: str = "relu") -> Any:
    return net.act(net.norm(net.conv(x, filters, size, stride, groups)), act)


def bottlenecks(net: Any, x: Any) -> Any:
    x = net.pool(unit(net, x, 32, 3, 2), "max")
    for stride, width in (1, 32), (1, 32), (2, 64), (1, 64), (2, 128), (1, 128):
        y = net.norm(net.conv(unit(net, unit(net, x, width, 1), width, 3, stride), 4 * width, 1))
        x = net.act(y + (x if net.width(x) == 4 * width else net.norm(net.conv(x, 4 * width, 1, stride))), "relu")
    return net.mean(x)


def gated_mobile(net: Any, x: Any) -> Any:
    x = unit(net, x, 16, 3, 2, act="hard_silu")
    for stride, size, wide, narrow in (2, 3, 72, 24), (1, 3, 88, 24), (2, 5, 96, 40), (1, 5, 240, 40), (2, 5, 288, 96):
        y = unit(net, unit(net, x, wide, 1, act="hard_silu"), wide, size, stride, wide, "hard_silu")
        gate = net.conv(net.act(net.conv(net.mean(y, True), wide // 4, 1), "relu"), wide, 1)
        y = net.norm(net.conv(y * net.act(gate, "hard_sigmoid"), narrow, 1))
        x = x + y if stride == 1 else y
    return net.mean(unit(net, x, 576, 1, act="hard_silu"))


def dense_blocks(net: Any, x: Any) -> Any:
    def reading(x: Any, filters: int, size: int) -> Any:
        return net.conv(net.act(net.norm(x), "relu"), filters, size)

    x = net.conv(x, 32, 3)
    for _ in range(3):
        for _ in range(4):
            x = net.join(x, reading(reading(x, 64, 1), 16, 3))
        x = net.pool(reading(x, net.width(x) // 2, 1), "mean")
    return net.mean(x)


def denoiser(net: Any, x: Any) -> Any:
    def block(x: Any, filters: int) -> Any:
        y = net.conv(net.act(net.norm(x, "Group"), "silu"), filters, 3)
        return net.conv(x, filters, 1) + net.conv(net.act(net.norm(y, "Group"), "silu"), filters, 3)

    fine = block(net.conv(x, 32, 3), 32)
    middle = block(net.pool(fine, "mean"), 64)
    x = block(net.join(net.pool(block(net.pool(middle, "mean"), 128), "up"), middle), 64)
    return net.mean(block(net.join(net.pool(x, "up"), fine), 32))


def mixer(net: Any, x: Any) -> Any:
    x = net.norm(net.act(net.conv(x, 128, 4, 4), "gelu"))
    for _ in range(4):
        x = x + net.norm(net.act(net.conv(x, 128, 5, groups=128), "gelu"))
        x = net.norm(net.act(net.conv(x, 128, 1), "gelu"))
    return net.mean(x)


def vision_transformer(net: Any, x: Any) -> Any:
    x = net.sequence(net.conv(x, 192, 8, 8))
    for _ in range(3):
        x = x + net.attend(net.norm(x, "Layer"), 3)
        x = x + net.dense(net.act(net.dense(net.norm(x, "Layer"), 768), "gelu"), 192)
    return net.mean(net.norm(x, "Layer"))


def speech(net: Any, x: Any) -> Any:
    return net.gru(net.sequence(unit(net, unit(net, x, 64, 5, 2), 96, 5)), 128)


GRAPHS = {
    "bottleneck": Graph((128, 128, 3), 16, 3, bottlenecks),
    "subclassed": Graph((128, 128, 3), 16, 3, bottlenecks, is_subclassed=True),
    "gated-mobile": Graph((160, 160, 3), 16, 3, gated_mobile),
    "densenet": Graph((32, 32, 3), 32, 3, dense_blocks),
    "denoiser": Graph((32, 32, 3), 16, 3, denoiser),
    "mixer": Graph((64, 64, 3), 32, 3, mixer),
    "vit": Graph((64, 64, 3), 16, 3, vision_transformer),
    "speech": Graph((200, 40), 32, 6, speech),
}
