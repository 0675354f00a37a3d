"""Times layerkit's cudnn and matmul engines beside PyTorch on a GPU, each in a process of its own.

    python benchmarks/gpu.py [MODEL ...] [--tf32] [--peer-python PYTHON]

Prints the median milliseconds for a training step and for predicting a batch. The data is random, so nothing is
downloaded. Each contestant starts from NumPy arrays, uploads every batch, and computes in true float32 unless --tf32.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

CLASSES = 10
CONTESTANTS = ("cudnn", "matmul", "torch")


class Network(NamedTuple):
    """Stages of 3-wide convolutions, each with batch normalisation and ReLU. A stage ends in max pooling."""

    input_shape: tuple[int, ...]
    batch_size: int
    stages: list[list[int]]  # the filters of each convolution


NETWORKS = {
    "small": Network((28, 28, 1), 128, [[32], [64]]),
    "vgg": Network((32, 32, 3), 256, [[64, 64], [128, 128], [256, 256]]),
    "large": Network((128, 128, 3), 64, [[64], [128, 128], [256, 256], [512, 512]]),
    "signal": Network((1000, 1), 128, [[64, 64], [128, 128]]),
    "volume": Network((32, 32, 32, 1), 16, [[32], [64]]),
}
# An epoch of training, and the prediction of one batch. Each returns only when the device has finished.
Jobs = tuple[Callable[[], Any], Callable[[], Any]]


def layerkit_jobs(network: Network, x: np.ndarray, y: np.ndarray, options: argparse.Namespace) -> Jobs:
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    import layerkit
    from layerkit import layers

    layerkit.backend.set_device(options.device)
    layerkit.backend.use(options.contestant)
    rank = len(network.input_shape) - 1
    stack = [layerkit.Input(network.input_shape)]
    for stage in network.stages:
        for filters in stage:
            convolution = getattr(layers, f"Conv{rank}D")(filters, 3, padding="same", use_bias=False)
            stack += [convolution, layers.BatchNormalization(), layers.ReLU()]
        stack.append(getattr(layers, f"MaxPooling{rank}D")(2))
    model = layerkit.Sequential([*stack, layers.Flatten(), layers.Dense(CLASSES, activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    return (
        lambda: model.fit(x, y, network.batch_size, shuffle=False, verbose=0),
        lambda: model.predict_on_batch(x[: network.batch_size]),
    )


def torch_jobs(network: Network, x: np.ndarray, y: np.ndarray, options: argparse.Namespace) -> Jobs:
    import torch
    from torch import nn

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = options.tf32
    device, rank = options.device.replace("gpu", "cuda"), len(network.input_shape) - 1
    model, channels = nn.Sequential(), network.input_shape[-1]
    for stage in network.stages:
        for filters in stage:
            convolution = getattr(nn, f"Conv{rank}d")(channels, filters, 3, padding=1, bias=False)
            model.extend([convolution, getattr(nn, f"BatchNorm{rank}d")(filters), nn.ReLU(inplace=True)])
            channels = filters
        model.append(getattr(nn, f"MaxPool{rank}d")(2))
    area = int(np.prod([size >> len(network.stages) for size in network.input_shape[:-1]]))
    model.extend([nn.Flatten(), nn.Linear(area * channels, CLASSES)]).to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    inputs, labels = (torch.from_numpy(each).split(network.batch_size) for each in (x, y.astype("int64")))

    def train() -> float:
        model.train()
        for batch, targets in zip(inputs, labels, strict=True):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(batch.to(device).movedim(-1, 1)), targets.to(device))
            loss.backward()
            optimizer.step()
        return loss.item()

    @torch.inference_mode()
    def predict() -> np.ndarray:
        return model.eval()(inputs[0].to(device).movedim(-1, 1)).softmax(-1).cpu().numpy()

    return train, predict


def median_milliseconds(job: Callable[[], Any], rounds: int) -> float:
    job()  # compiles kernels and picks algorithms
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def measure(network: Network, options: argparse.Namespace) -> list[float]:
    network = network._replace(batch_size=options.batch_size or network.batch_size)
    rng, samples = np.random.default_rng(0), network.batch_size * options.steps
    x, y = rng.random((samples, *network.input_shape), "float32"), rng.integers(0, CLASSES, samples, "int32")
    train, predict = (torch_jobs if options.contestant == "torch" else layerkit_jobs)(network, x, y, options)
    step = median_milliseconds(train, options.rounds) / options.steps
    return [step, median_milliseconds(predict, options.rounds * options.steps)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", help=f"default: all of {', '.join(NETWORKS)}")
    parser.add_argument("--tf32", action="store_true", help="let every contestant use TF32")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has PyTorch")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--steps", type=int, default=20, help="in a round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--contestant", choices=CONTESTANTS, help="run only this one, here, and print JSON")
    options = parser.parse_args()
    names = options.models or list(NETWORKS)
    if unknown := set(names) - set(NETWORKS):
        parser.error(f"unknown models {sorted(unknown)}")
    if options.contestant:
        print(json.dumps({name: measure(NETWORKS[name], options) for name in names}))
        return 0

    environment, failed = os.environ | dict.fromkeys(("LAYERKIT_TF32", "CUPY_TF32"), str(int(options.tf32))), False
    print(f"{'':8}{'model':8}{'train ms':>10}{'predict ms':>12}")
    for contestant in CONTESTANTS:
        python = options.peer_python if contestant == "torch" else sys.executable
        command = [python, __file__, *sys.argv[1:], "--contestant", contestant]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            failed = True
            print(f"{contestant:8}failed: {(done.stderr.splitlines() or [done.returncode])[-1]}")
            continue
        sys.stderr.write(done.stderr)  # such as the warning that an engine was set aside
        for name, (train, predict) in json.loads(done.stdout).items():
            print(f"{contestant:8}{name:8}{train:10.2f}{predict:12.2f}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
