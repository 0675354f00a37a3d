"""Each framework's way to train and run a network, and the process of its own in which it is timed."""

import contextlib
import importlib
import io
import multiprocessing
import os
import resource
import sys
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import timing  # isort: skip
from networks import NETWORKS, Network

Job = Callable[[], object]
_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def _keras_api(module: str) -> Callable[[Network, str], Job]:
    def job(network: Network, task: str) -> Job:
        model = network.build(importlib.import_module(module))
        x, y = _data(network, task)
        if task == "train":
            return lambda: model.fit(x, y, network.batch_size, verbose=0)
        return lambda: model.predict_on_batch(x)

    return job


def _data(network: Network, task: str) -> tuple[Any, Any]:
    return network.data(
        {"train": network.batch_size * network.steps, "predict": network.batch_size, "latency": 1}[task]
    )


def _torch(network: Network, task: str, compiles: bool = False) -> Job:
    import torch

    model, (x, y) = network.build(), map(torch.from_numpy, _data(network, task))
    run, labels = torch.compile(model) if compiles else model, y.long()
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    model.train(task == "train")

    def train() -> None:
        for batch in torch.randperm(len(x)).view(network.steps, -1):
            loss = torch.nn.functional.cross_entropy(run(x[batch]), labels[batch])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return train if task == "train" else torch.inference_mode()(lambda: run(x).softmax(-1).numpy())


def _exported(network: Network, task: str) -> tuple[bytes, Any]:
    """PyTorch's model in ONNX, and its input."""
    import torch

    if task == "train":
        raise ValueError("ONNX Runtime and OpenVINO do not train")
    x, exported = _data(network, task)[0], io.BytesIO()
    model = torch.nn.Sequential(network.build(), torch.nn.Softmax(-1)).eval()
    torch.onnx.export(model, (torch.from_numpy(x),), exported, input_names=["input"], dynamo=False)
    return exported.getvalue(), x


def _onnxruntime(network: Network, task: str) -> Job:
    import onnxruntime

    (model, x), settings = _exported(network, task), onnxruntime.SessionOptions()
    settings.intra_op_num_threads = os.cpu_count() or 1
    session = onnxruntime.InferenceSession(model, settings)
    return lambda: session.run(None, {"input": x})


def _openvino(network: Network, task: str) -> Job:
    import openvino

    (model, x), core = _exported(network, task), openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}  # it would choose bfloat16
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True)


# How to make the job, and the environment that it runs in.
CONTESTANTS: dict[str, tuple[Callable[[Network, str], Job], dict[str, str]]] = {
    "layerkit": (_keras_api("layerkit"), {}),
    "layerkit-1-thread": (_keras_api("layerkit"), {"LAYERKIT_NUM_THREADS": "1"}),
    "layerkit-avx2": (_keras_api("layerkit"), {"LAYERKIT_ISA": "avx2"}),
    "layerkit-eager": (_keras_api("layerkit"), {"LAYERKIT_EAGER": "1"}),
    "torch": (_torch, {}),
    "torch-avx2": (_torch, _AVX2),
    "torch-compile": (lambda network, task: _torch(network, task, compiles=True), {}),
    "keras-jax": (_keras_api("keras"), {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}),
    "keras-tf": (_keras_api("keras"), {"KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "3"}),
    "onnxruntime": (_onnxruntime, {}),
    "openvino": (_openvino, {}),
}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _serve(pipe: Connection, contestant: str, name: str, task: str) -> None:
    make, environment = CONTESTANTS[contestant]
    os.environ.update(environment, CUDA_VISIBLE_DEVICES="", LAYERKIT_DEVICE="cpu")
    warnings.simplefilter("ignore")
    job, steps = make(NETWORKS[name], task), NETWORKS[name].steps if task == "train" else 1
    for _ in range(1 if task == "train" else 3):
        job()
    pipe.send(None)
    while pipe.recv():
        pipe.send((timing.seconds_per_call(job, 0.2) / steps * 1e3, peak_megabytes()))


class Contestant:
    """A process that has built a network and warmed up, and then runs a round whenever it is asked."""

    def __init__(self, contestant: str, network: str, task: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, contestant, network, task), daemon=True)
        self._process.start()
        theirs.close()
        self.megabytes = 0.0

    def await_ready(self) -> None:
        self._pipe.recv()

    def start_round(self) -> None:
        self._pipe.send(True)

    def finish_round(self) -> float:
        milliseconds, self.megabytes = self._pipe.recv()
        return milliseconds

    def milliseconds(self) -> float:
        self.start_round()
        return self.finish_round()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # it may have failed, and said why
            self._pipe.send(False)
        self._process.join()
