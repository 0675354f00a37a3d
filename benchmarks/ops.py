"""Times k-max and the less common convolutions, forward and backward, beside several ways to write each in PyTorch.

    python benchmarks/ops.py [PART OF A NAME]

PyTorch gets its data already in the layout that each way likes, and that change is not timed. The last column is for
a caller whose arrays are in layerkit's layout, where it is. The results are compared before anything is timed.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import timing  # isort: skip
import numpy as np
import torch
from torch.nn import functional

import layerkit
from layerkit import ops


class Way(NamedTuple):
    """A way to write a case in PyTorch, with the changes of layout that are made beforehand and not timed."""

    compute: Callable[..., Any]
    layouts: list[Callable[[Any], Any]]  # for each argument, and last for the result


class Case(NamedTuple):
    name: str
    shapes: list[tuple[int, ...]]
    compute: Callable[..., Any]
    ways: dict[str, Way]


def k_max(k: int) -> Case:
    def pool(axis: int, x: Any) -> Any:
        return x.gather(axis, x.detach().topk(k, axis, sorted=False).indices.sort(axis).values)

    def masked(x: Any) -> Any:
        kept = x.detach() >= x.detach().kthvalue(x.shape[-1] - k + 1, -1, keepdim=True).values
        return x.masked_select(kept & (kept.cumsum(-1) <= k)).view(*x.shape[:-1], k)

    steps_last = [lambda x: x.movedim(1, -1).contiguous()] * 2
    ways = {
        "topk": Way(functools.partial(pool, 1), [torch.Tensor.contiguous] * 2),
        "topk, steps last": Way(functools.partial(pool, -1), steps_last),
        "kthvalue": Way(masked, steps_last),
    }
    return Case(f"k-max, k = {k}", [(50, 58, 16, 300)], lambda x: ops.k_max_pool(x, k), ways)


def rowwise() -> Case:
    def by_row(x: Any) -> Any:
        return x.permute(0, 3, 2, 1).flatten(1, 2).contiguous()

    def filters(kernel: Any) -> Any:
        return kernel.permute(3, 2, 1, 0).flatten(0, 1).contiguous()

    def as_image(layout: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda x: layout(x)[:, :, None].contiguous(memory_format=torch.channels_last)

    def by_products(x: Any, kernel: Any) -> Any:
        windows = functional.pad(x, (0, 0, 6, 6)).flatten(2).unfold(2, 7 * 16, 16)
        return torch.bmm(windows.flatten(1, 2), kernel).view(300, 100, -1, 4)

    def rows_first(x: Any) -> Any:
        return x.movedim(-1, 0).contiguous()

    images = [as_image(by_row), as_image(filters), as_image(by_row)]
    ways = {
        "grouped conv1d": Way(lambda x, w: functional.conv1d(x, w, padding=6, groups=300), [by_row, filters, by_row]),
        "grouped, channels last": Way(lambda x, w: functional.conv2d(x, w, padding=(0, 6), groups=300), images),
        "bmm": Way(by_products, [rows_first, lambda w: rows_first(w).flatten(1, 2), rows_first]),
    }
    return Case("row-wise", [(100, 58, 16, 300), (7, 16, 4, 300)], ops.rowwise_conv, ways)


def convolution(name: str, x: tuple[int, ...], kernel: tuple[int, ...], stride: int, transposed: bool = False) -> Case:
    rank, padding = len(x) - 2, (kernel[0] - 1) // 2
    theirs = getattr(functional, f"conv_transpose{rank}d" if transposed else f"conv{rank}d")
    compute = functools.partial(theirs, stride=stride, padding=padding, groups=1 if transposed else x[-1] // kernel[-2])
    formats = {"channels first": torch.contiguous_format}
    formats["channels last"] = torch.channels_last if rank == 2 else torch.channels_last_3d

    def way(memory_format: Any) -> Way:
        def data(x: Any) -> Any:
            return x.movedim(-1, 1).contiguous(memory_format=memory_format)

        return Way(compute, [data, lambda w: data(w.movedim(-1, 0)), data])

    ours = functools.partial(ops.conv_transpose if transposed else ops.conv, strides=stride, padding=padding)
    return Case(name, [x, kernel], ours, {label: way(each) for label, each in formats.items()})


def cases() -> Iterator[Case]:
    yield from (k_max(4), k_max(29), rowwise())
    yield convolution("depthwise, MobileNetV2 56x56x144", (16, 56, 56, 144), (3, 3, 1, 144), 1)
    yield convolution("depthwise, MobileNetV2 112x112x96 stride 2", (16, 112, 112, 96), (3, 3, 1, 96), 2)
    yield convolution("depthwise, ConvNeXt 14x14x384 7x7", (16, 14, 14, 384), (7, 7, 1, 384), 1)
    yield convolution("grouped, AlexNet 27x27x96 in 2", (16, 27, 27, 96), (5, 5, 48, 256), 1)
    yield convolution("grouped, ResNeXt 56x56x128 in 32", (16, 56, 56, 128), (3, 3, 4, 128), 1)
    yield convolution("grouped, ResNeXt 28x28x256 in 32", (16, 28, 28, 256), (3, 3, 8, 256), 1)
    yield convolution("grouped, ResNeXt 14x14x512 in 32", (16, 14, 14, 512), (3, 3, 16, 512), 1)
    yield convolution("transposed, DCGAN 8x8x256 to 128", (32, 8, 8, 256), (4, 4, 128, 256), 2, transposed=True)
    yield convolution("transposed, DCGAN 32x32x64 to 3", (32, 32, 32, 64), (4, 4, 3, 64), 2, transposed=True)
    yield convolution("transposed, U-Net 64x64x128 to 64", (4, 64, 64, 128), (2, 2, 64, 128), 2, transposed=True)
    yield convolution("3-D, C3D 8x28x28x128 to 256", (1, 8, 28, 28, 128), (3, 3, 3, 128, 256), 1)
    yield convolution("3-D, 3D U-Net 32x32x32x32 to 32", (2, 32, 32, 32, 32), (3, 3, 3, 32, 32), 1)


def jobs_for(case: Case) -> dict[str, Callable[[], Any]]:
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, "float32") for shape in case.shapes]
    inputs = [layerkit.Variable(array) for array in arrays]
    expected = case.compute(*inputs).numpy()
    upstream = layerkit.Variable(rng.standard_normal(expected.shape, "float32")).value

    def ours() -> Any:
        with layerkit.GradientTape() as tape:
            y = case.compute(*inputs)
        return tape.gradient(y, inputs, upstream)

    def theirs(way: Way) -> Callable[[], Any]:
        *leaves, seed = (f(torch.tensor(a)) for f, a in zip(way.layouts, [*arrays, upstream.numpy()], strict=True))
        leaves = [leaf.requires_grad_() for leaf in leaves]
        is_close = torch.isclose(way.compute(*leaves), way.layouts[-1](torch.tensor(expected)), 1e-3, 1e-3)
        assert is_close.float().mean() > 0.9999, case.name  # k-max may break a tie another way
        return lambda: torch.autograd.grad(way.compute(*leaves), leaves, seed)

    def converting(way: Way) -> Callable[[], Any]:
        leaves, seed = [torch.tensor(array, requires_grad=True) for array in arrays], torch.tensor(upstream.numpy())
        return lambda: torch.autograd.grad(
            way.compute(*(f(leaf) for f, leaf in zip(way.layouts, leaves, strict=False))), leaves, way.layouts[-1](seed)
        )

    prepared = {label: theirs(way) for label, way in case.ways.items()}
    return {"layerkit": ours} | prepared | {f"{label}, converting": converting(way) for label, way in case.ways.items()}


def main() -> None:
    print("| Case | layerkit, ms | PyTorch, ms | Its fastest way | Speed-up | On the same arrays |")
    print("|---|--:|--:|---|--:|--:|")
    for case in cases():
        if all(part in case.name for part in sys.argv[1:]):
            seconds = timing.median_seconds(jobs_for(case), rounds=3)
            ours, way = seconds["layerkit"], min(case.ways, key=seconds.__getitem__)
            converting = min(seconds[f"{label}, converting"] for label in case.ways)
            cells = f"{ours * 1e3:.1f}", f"{seconds[way] * 1e3:.1f}", way, f"{seconds[way] / ours:.1f}"
            print("|", " | ".join([case.name, *cells, f"{converting / ours:.1f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
