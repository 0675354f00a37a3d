"""What crosses between the host and the device in training, and what happens when memory runs out."""

import itertools
import runpy
import threading

import numpy as np
import pytest

import layerkit
from layerkit import backend, layers
from layerkit.metrics.confusion import Confusion
from tests.gpu.helpers import assert_close
from tests.gpu.networks import build
from tests.gpu.simulator import device
from tests.gpu.test_losses_and_metrics import loss_and_gradient, update, updated_metric
from tests.gpu.test_optimizers import ROWS, STEPS, descend
from tests.losses.table import LOSSES
from tests.metrics.table import METRICS
from tests.support import shared

pytestmark = pytest.mark.gpu
WORKLOADS = runpy.run_path(str(shared("yardstick/workloads.py")))["WORKLOADS"]


def traffic_of(function, *arguments, **options):
    with device.watching() as traffic:
        function(*arguments, **options)
    return traffic


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_step_uploads_its_batch_and_reads_one_flag(name, engine, monkeypatch):
    work = WORKLOADS[name]
    backend.engines()
    monkeypatch.setattr(device, "computes", False)  # CuPy still refuses to mix host and device arrays
    stack = [getattr(layers, kind)(**arguments) for kind, arguments in work.layers]
    x, y = work.batch(work.batch_size * 2)
    head = layers.Dense(work.classes, activation="softmax")
    model = layerkit.Sequential([layerkit.Input(work.input_shape, dtype=x.dtype.name), *stack, head])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    one, two = (x[: work.batch_size], y[: work.batch_size]), (x, y)
    model.fit(*one, work.batch_size, verbose=0)

    short, long = (traffic_of(model.fit, *data, work.batch_size, verbose=0) for data in (one, two))
    assert long.uploads == short.uploads + [array.nbytes for array in one]
    assert sum(short.uploads[:-2]) < 100  # an epoch starts by resetting the metrics
    assert len(long.reads) == len(short.reads) + 1 and max(long.reads) <= 8
    assert len(short.reads) <= 3  # the flag, and the epoch's two figures
    if engine == "cudnn":
        fused = ("optimizer_step", "find_non_finite", "softmax_crossentropy")
        assert [short.launches.count(kernel) for kernel in fused] == [1, 1, 1]
        assert ("cudnnConvolutionForward" in short.launches) == any("Conv" in kind for kind, _ in work.layers)

    assert len(traffic_of(model.evaluate, x, y, work.batch_size, verbose=0).reads) <= 2
    assert traffic_of(model.predict, x, work.batch_size, verbose=0).reads == [work.batch_size * work.classes * 4] * 2


@pytest.mark.parametrize(("name", "options"), ROWS)
def test_every_optimizer_reads_one_flag_a_step(name, options):
    backend.engines()
    assert traffic_of(descend, name, options).reads == [4] * STEPS


@pytest.mark.parametrize(("name", "options", "kind"), LOSSES)
def test_losses_read_back_only_to_check(name, options, kind):
    backend.engines()
    # Outputs that no sigmoid or softmax is known to have made are checked for their range.
    checks = ("crossentropy" in name.lower() or name == "KLDivergence") and not options.get("from_logits")
    reads = traffic_of(loss_and_gradient, name, options, kind).reads
    assert sum(reads) <= 16 * checks


@pytest.mark.parametrize(("name", "options", "kind"), METRICS)
def test_metrics_read_back_only_to_check(name, options, kind):
    backend.engines()
    metric = updated_metric(name, options, kind)
    # These check what was computed: class numbers and bare probabilities for their range, and the count of samples.
    checks = name == "IoU" or isinstance(metric, Confusion) or "num_regressors" in options
    most = 4 if name == "Accuracy" else 2 * checks  # it looks whether it was given classes or their scores
    assert len(traffic_of(lambda: update(metric, kind).result()).reads) <= most


def test_masks_are_not_read_back(engine):
    model, x, y = build("sentences")
    assert len(traffic_of(model.fit, x, y, 3, verbose=0).reads) == len(x) // 3 + 2


def test_running_out_of_memory_anywhere_in_a_step_changes_nothing(engine, monkeypatch):
    (model, x, y), (twin, _, _) = build("images"), build("images")
    x, y = x[:2], y[:2]
    for each in (model, twin):
        each.train_on_batch(x, y)
    for allowed in itertools.count(0, 5):
        monkeypatch.setattr(device, "allocations_left", allowed)
        try:
            model.train_on_batch(x, y)
            break
        except MemoryError as error:
            assert "smaller batch_size" in error.__notes__[0]
    monkeypatch.undo()
    twin.train_on_batch(x, y)
    assert allowed > 50
    for one, other in zip(
        model.weights + model.optimizer.variables, twin.weights + twin.optimizer.variables, strict=True
    ):
        np.testing.assert_array_equal(one.numpy(), other.numpy())


def test_the_second_gpu_serves_every_thread():
    model, x, y = build("images")
    expected, results = model.predict_on_batch(x), []
    backend.set_device("gpu:1")
    thread = threading.Thread(target=lambda: results.append(model.predict_on_batch(x)))
    thread.start()
    thread.join()
    assert_close(results[0], expected)
    model.train_on_batch(x, y)
    assert {weight.data.device.id for weight in model.weights} == {1}
    with pytest.raises(RuntimeError, match=r"there is no GPU 2\. Choose a number below 2"):
        backend.set_device("gpu:2")
