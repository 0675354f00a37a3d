"""Times real checkpoints at 224 pixels beside timm and ONNX Runtime, and prints a Markdown table. Use a quiet machine.

    pip install ".[pretrained]" torch==2.13.0 timm onnx onnxruntime
    python benchmarks/pretrained.py [NAME ...] [--tasks TASK ...]

`fine-tune` is a step of Adam on all weights, and `frozen` one on a new classifier alone. `predict` is a batch, and
`latency` one picture. `start` is a new process, from its first import to its first prediction from a cached checkpoint.
timm runs channels-last, with fused Adam. ONNX Runtime runs the file that PyTorch exports.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import timing  # isort: skip
import numpy as np
from contestants import peak_megabytes

CHECKPOINTS = ["resnet50.a1_in1k", "mobilenetv3_small_100.lamb_in1k", "convnext_atto.d2_in1k"]
PEERS = {"fine-tune": "timm", "frozen": "timm", "predict": "onnxruntime", "latency": "onnxruntime", "start": "timm"}
BATCH, CLASSES = 16, 10

# torchvision's wheel is built for CUDA. Beside a CPU PyTorch it cannot declare two ops that its import needs.
IMPORT_TIMM = """
import importlib.metadata, torch
if "+cpu" in torch.__version__ and "+cpu" not in importlib.metadata.version("torchvision"):
    for op in "nms", "qnms":
        torch.library.define(f"torchvision::{op}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
import timm
"""
FIRST_PREDICTION = {
    "layerkit": "import numpy, layerkit\n"
    "layerkit.applications.from_pretrained(NAME).predict(numpy.zeros((1, 224, 224, 3)), verbose=0)",
    "timm": IMPORT_TIMM + "with torch.inference_mode():\n"
    "    timm.create_model(NAME, pretrained=True).eval()(torch.zeros(1, 3, 224, 224))",
}

Job = Callable[[], object]


def _data(task: str) -> tuple[np.ndarray, np.ndarray]:
    rng, count = np.random.default_rng(0), 1 if task == "latency" else BATCH
    return rng.uniform(0, 255, (count, 224, 224, 3)).astype("float32"), rng.integers(CLASSES, size=count)


def _layerkit(name: str, task: str, _: Path) -> Job:
    import layerkit as keras

    x, y = _data(task)
    if task in ("predict", "latency"):
        return functools.partial(keras.applications.from_pretrained(name).predict_on_batch, x)
    model = keras.applications.from_pretrained(name, classes=CLASSES)
    for layer in model.layers[:-1]:
        layer.trainable = task == "fine-tune"
    model.compile(keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy")
    return lambda: model.fit(x, y, BATCH, verbose=0)


def _timm_model(name: str, **arguments: Any) -> Any:
    exec(IMPORT_TIMM, {})
    return sys.modules["timm"].create_model(name, pretrained=True, **arguments)


def _timm(name: str, task: str, _: Path) -> Job:
    import torch

    model = _timm_model(name, num_classes=CLASSES).to(memory_format=torch.channels_last)
    model.train(task == "fine-tune").requires_grad_(task == "fine-tune").get_classifier().requires_grad_(True)
    x, y = map(torch.from_numpy, _data(task))
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], 1e-4, fused=True)

    def step() -> None:
        torch.nn.functional.cross_entropy(model((x.permute(0, 3, 1, 2) - 115) / 58), y).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def _export(name: str, folder: Path) -> None:
    import torch

    warnings.simplefilter("ignore")
    model = torch.nn.Sequential(_timm_model(name), torch.nn.Softmax(-1)).eval()
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "opset_version": 20, "dynamo": False}
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), folder / "model.onnx", **options)


def _onnxruntime(_: str, task: str, folder: Path) -> Job:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = os.cpu_count() or 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
    x = np.ascontiguousarray(_data(task)[0].transpose(0, 3, 1, 2) - 115) / 58
    return lambda: session.run(None, {"x": x})


@functools.cache
def _warm_job(contestant: str, name: str, task: str, folder: Path) -> Job:
    job = {"layerkit": _layerkit, "timm": _timm, "onnxruntime": _onnxruntime}[contestant](name, task, folder)
    for _ in range(2):
        job()
    return job


def _round(*setting: Any) -> float:
    return 1e3 * timing.seconds_per_call(_warm_job(*setting), 0.5)


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _start(contestant: str, name: str) -> float:
    """Offline, so that timm does not spend time asking for a newer checkpoint."""
    script, start = f"NAME = {name!r}\n{FIRST_PREDICTION[contestant]}", time.perf_counter()
    root = Path(__file__).resolve().parent.parent
    subprocess.run([sys.executable, "-c", script], check=True, cwd=root, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    return 1e3 * (time.perf_counter() - start)


def race(name: str, task: str, folder: Path, rounds: int) -> list[str]:
    """A row's cells: both times, the speed-up, and both peaks of memory."""
    contestants, peaks = ("layerkit", PEERS[task]), ["", ""]
    if task == "start":
        times = timing.in_turns({each: functools.partial(_start, each, name) for each in contestants}, rounds)
    else:
        with contextlib.ExitStack() as stack:
            pools = {each: stack.enter_context(_process()) for each in contestants}
            turns = {
                each: lambda each=each: pools[each].submit(_round, each, name, task, folder).result() for each in pools
            }
            times = timing.in_turns(turns, rounds)
            peaks = [f"{pool.submit(peak_megabytes).result():.0f}" for pool in pools.values()]
    ours, theirs = times.values()
    return [f"{ours:.4g}", PEERS[task], f"{theirs:.4g}", f"{theirs / ours:.2f}", *peaks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=CHECKPOINTS, help=f"default: {' '.join(CHECKPOINTS)}")
    parser.add_argument("--tasks", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ.update(CUDA_VISIBLE_DEVICES="", LAYERKIT_DEVICE="cpu")
    print(
        f"| Checkpoint | Task | layerkit, ms | Peer | ms | Speed-up | Peak MB | Peer's |\n|---|---|--:|---{'|--:' * 4}|"
    )
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            with _process() as pool:  # which also downloads the checkpoint
                pool.submit(_export, name, Path(folder)).result()
            for task in options.tasks:
                print("|", " | ".join([name, task, *race(name, task, Path(folder), options.rounds)]), "|", flush=True)


if __name__ == "__main__":
    main()
