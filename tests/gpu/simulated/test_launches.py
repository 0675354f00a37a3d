"""How many launches a step makes, how they fill the GPU, and what stays off it."""

import argparse
import runpy

import numpy as np
import pytest

import layerkit
from layerkit import backend, layers, ops
from layerkit.backend import devices, gpus
from tests.gpu.simulator import device
from tests.support import ROOT, require

pytestmark = pytest.mark.gpu
BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"))


@pytest.fixture
def _dry(monkeypatch):
    backend.engines()
    monkeypatch.setattr(device, "computes", False)


def launches_in_a_step(train):
    """`train` takes two steps."""
    train()
    with device.watching() as traffic:
        train()
    first, second = (index for index, name in enumerate(traffic.launches) if name == "optimizer_step")
    return traffic.launches[first:second]


@pytest.mark.parametrize(("name", "most"), [("small", 50), ("vgg", 110)])
def test_convolutional_networks(name, most, _dry):
    network = BENCHMARK["NETWORKS"][name]
    x, y = (
        np.zeros((2 * network.batch_size, *network.input_shape), "float32"),
        np.zeros(2 * network.batch_size, "int32"),
    )
    options = argparse.Namespace(device="gpu", contestant="cudnn")
    with backend.use("cudnn"):
        launches = launches_in_a_step(BENCHMARK["layerkit_jobs"](network, x, y, options).train)
    assert len(launches) <= most, launches


@pytest.mark.parametrize("layer", [layers.LSTM, layers.GRU])
def test_a_hundred_recurrent_steps(layer, _dry):
    model = layerkit.Sequential([layerkit.Input((100, 8)), layer(16), layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    assert len(launches_in_a_step(lambda: model.fit(np.zeros((8, 100, 8)), np.zeros(8, int), 4, verbose=0))) <= 700


def test_pointwise_work_is_one_launch():
    x, _ = ops.ones((3, 4)), backend.engines()
    with device.watching() as traffic:
        y = ops.where(x > 0.5, ops.tanh(x * 2 - 1), 0).numpy()
    assert traffic.launches == ["map"] and not traffic.uploads
    np.testing.assert_allclose(y, np.tanh(1), 1e-6)


@pytest.mark.parametrize(
    "total",
    [
        lambda x: ops.sum(x, (0, 1, 2)),
        lambda x: layers.GlobalAveragePooling2D()(x),
        lambda x: backend.dispatch.run("moments", None, x.data),
    ],
)
def test_a_sum_over_leading_axes_fills_the_gpu(total, _dry):
    x = ops.zeros((4, 128, 128, 64))
    with device.watching() as traffic:
        total(x)
    kernels = [name for name in traffic.launches if not name.startswith(("gemm", "cudnn"))]
    assert next(blocks for name, blocks in zip(kernels, traffic.blocks, strict=True) if "sum" in name) >= 132


def test_the_step_reads_the_verdict_on_indices_with_its_flag():
    variable, _ = layerkit.Variable(np.ones(3, "float32")), backend.engines()
    with device.watching() as traffic:
        layerkit.optimizers.SGD().apply([variable[ops.arange(3)]], [variable])
    assert len(traffic.reads) == 1 and "check_range" in " ".join(traffic.launches)


class _SaysWhere(layerkit.utils.PyDataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return np.full((1, 1), devices.is_on_gpu(ops.ones(1).data), "float32")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_process_leaves_cuda_alone():
    model = layerkit.Sequential([layerkit.Input((1,)), layers.Flatten()])
    assert model.predict(_SaysWhere(), verbose=0).all()
    assert not model.predict(_SaysWhere(workers=2, use_multiprocessing=True), verbose=0).any()


def test_pictures_are_resized_on_the_host(tmp_path):
    require("PIL")
    layerkit.utils.save_img(tmp_path / "one.png", np.arange(48).reshape(4, 4, 3))
    with device.watching() as traffic:
        (batch,) = layerkit.utils.image_dataset_from_directory(tmp_path, None, image_size=(3, 2), verbose=False)
    assert batch.shape == (1, 3, 2, 3) and not traffic.launches and not traffic.reads


def test_a_rank_opens_only_its_own_gpu(first_use, monkeypatch):
    opened = []
    monkeypatch.setattr(gpus, "first_use_checks", [lambda cupy, index: opened.append(index)])
    monkeypatch.delenv("LAYERKIT_DEVICE", raising=False)
    monkeypatch.setattr(devices, "_current", None)
    monkeypatch.setattr(devices, "_turn", 0)
    devices.take_turn(3)
    assert (devices.device(), opened) == ("gpu:1", [1])


def test_cudnn_and_cublas_are_given_halves(_dry):
    mixed = {"dtype": "mixed_float16"}
    x = layerkit.Input((4, 4, 8))
    y = layers.Reshape((4, 8), **mixed)(layers.Conv2D(8, 3, **mixed)(x))
    model = layerkit.Model(x, layers.Dense(1, **mixed)(layers.MultiHeadAttention(2, 4, **mixed)(y, y)))
    model.compile("sgd", "mse")
    with device.watching() as traffic:
        model.train_on_batch(np.zeros((2, 4, 4, 8)), np.zeros((2, 4, 1)))
    assert set(traffic.product_types) == {"float16"}


@pytest.mark.parametrize(("refuses", "expected"), [(False, "{'cudnn': 2}"), (True, "{'matmul': 1, 'cudnn': 1}")])
def test_the_benchmark_says_which_engine_ran(refuses, expected, first_use, replace_cudnn, _dry):
    if refuses:
        replace_cudnn("cudnnConvolutionForward", lambda *_: 3000)
    network, options = BENCHMARK["Network"]((4, 4, 1), 2, [[3]]), argparse.Namespace(device="gpu", contestant="cudnn")
    with backend.use("cudnn"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpus, "first_use_checks", [])  # it would find that nothing is computed
        jobs = BENCHMARK["layerkit_jobs"](network, np.zeros((2, 4, 4, 1)), np.zeros(2, int), options)
        assert f"convolutions {expected}" in jobs.engines()
