"""Times layerkit's cudnn and matmul engines beside PyTorch on a GPU, each in a process of its own.

    python benchmarks/gpu.py [MODEL ...] [--tf32] [--peer-python PYTHON]

Prints the median milliseconds for a training step and for predicting a batch, and the kernels that each engine ran.
The data is random, so nothing is downloaded. Each contestant starts from NumPy arrays and uploads every batch.
All compute in true float32 unless --tf32, but for torch-default, which has PyTorch's own settings.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

CLASSES = 10
# matmul is the slowest, and comes last so that a time limit costs the least.
CONTESTANTS = ("cudnn", "torch-nhwc", "torch-nchw", "torch-default", "cudnn-float16", "matmul")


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


class Jobs(NamedTuple):
    """An epoch of training, and the prediction of one batch. Each returns only when the device has finished."""

    train: Callable[[], Any]
    predict: Callable[[], Any]
    engines: Callable[[], str] = str


def layerkit_jobs(network: Network, x: np.ndarray, y: np.ndarray, options: argparse.Namespace) -> Jobs:
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    import layerkit
    from layerkit import layers

    layerkit.backend.set_device(options.device)
    engine, _, half = options.contestant.partition("-")
    layerkit.backend.use(engine)
    layerkit.mixed_precision.set_global_policy(f"mixed_{half}" if half else "float32")
    rank = len(network.input_shape) - 1
    stack = [layerkit.Input(network.input_shape)]
    for stage in network.stages:
        for filters in stage:
            convolution = getattr(layers, f"Conv{rank}D")(filters, 3, padding="same", use_bias=False)
            stack += [convolution, layers.BatchNormalization(), layers.ReLU()]
        stack.append(getattr(layers, f"MaxPooling{rank}D")(2))
    model = layerkit.Sequential([*stack, layers.Flatten(), layers.Dense(CLASSES, activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")

    def engines() -> str:
        """Forcing an engine does not make it take a case, so this says which did."""
        with layerkit.backend.dispatch.Trace() as calls:
            model.train_on_batch(x[: network.batch_size], y[: network.batch_size])
        convolutions = Counter(call.engine for call in calls if call.name.startswith("conv") and call.spec.axes)
        return f"convolutions {dict(convolutions)}, all kernels {dict(Counter(call.engine for call in calls))}"

    return Jobs(
        lambda: model.fit(x, y, network.batch_size, shuffle=False, verbose=0),
        lambda: model.predict_on_batch(x[: network.batch_size]),
        engines,
    )


def torch_jobs(network: Network, x: np.ndarray, y: np.ndarray, options: argparse.Namespace) -> Jobs:
    import torch
    from torch import nn

    if options.contestant != "torch-default":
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
    x = np.moveaxis(x, -1, 1)  # a view, whose channels still lie last
    if options.contestant != "torch-nhwc":
        x = np.ascontiguousarray(x)
    elif rank > 1:
        model.to(memory_format=torch.channels_last if rank == 2 else torch.channels_last_3d)
    optimizer = torch.optim.Adam(model.parameters(), fused=None if options.contestant == "torch-default" else True)
    inputs, labels = (torch.from_numpy(each).split(network.batch_size) for each in (x, y.astype("int64")))

    def train() -> float:
        model.train()
        for batch, targets in zip(inputs, labels, strict=True):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(batch.to(device)), targets.to(device))
            loss.backward()
            optimizer.step()
        return loss.item()

    @torch.inference_mode()
    def predict() -> np.ndarray:
        return model.eval()(inputs[0].to(device)).softmax(-1).cpu().numpy()

    return Jobs(train, predict)


def median_milliseconds(job: Callable[[], Any], rounds: int) -> float:
    job()  # compiles kernels and picks algorithms
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def measure(network: Network, options: argparse.Namespace) -> str:
    network = network._replace(batch_size=options.batch_size or network.batch_size)
    rng, samples = np.random.default_rng(0), network.batch_size * options.steps
    x, y = rng.random((samples, *network.input_shape), "float32"), rng.integers(0, CLASSES, samples, "int32")
    jobs = (torch_jobs if options.contestant.startswith("torch") else layerkit_jobs)(network, x, y, options)
    step = median_milliseconds(jobs.train, options.rounds) / options.steps
    return f"{step:10.2f}{median_milliseconds(jobs.predict, options.rounds * options.steps):12.2f}  {jobs.engines()}"


def run_here(names: list[str], options: argparse.Namespace) -> int:
    """Prints each row as it comes. A failure costs only its own."""
    failed = False
    for name in names:
        try:
            row = measure(NETWORKS[name], options)
        except Exception as error:
            traceback.print_exc()
            row, failed = f"failed: {error!r:.200}", True
        print(f"{options.contestant:15}{name:8}{row}", flush=True)
    return int(failed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", help=f"default: all of {', '.join(NETWORKS)}")
    parser.add_argument("--tf32", action="store_true", help="let every contestant use TF32")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has PyTorch")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--steps", type=int, default=20, help="in a round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--contestant", choices=CONTESTANTS, help="run only this one, in this process")
    options = parser.parse_args()
    names = options.models or list(NETWORKS)
    if unknown := set(names) - set(NETWORKS):
        parser.error(f"unknown models {sorted(unknown)}")
    if options.contestant:
        return run_here(names, options)

    environment, failed = os.environ | dict.fromkeys(("LAYERKIT_TF32", "CUPY_TF32"), str(int(options.tf32))), False
    print(f"{'':15}{'model':8}{'train ms':>10}{'predict ms':>12}  engines", flush=True)
    for contestant in CONTESTANTS:
        python = options.peer_python if contestant.startswith("torch") else sys.executable
        failed |= subprocess.call([python, __file__, *sys.argv[1:], "--contestant", contestant], env=environment) != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
