"""Whole models on a GPU."""

import pickle

import numpy as np
import pytest

import layerkit
from layerkit import backend, layers, optimizers
from layerkit.backend import devices
from tests.gpu.helpers import assert_close, normal, on_cpu
from tests.gpu.networks import NETWORKS, build

pytestmark = pytest.mark.gpu


def train(name, optimizer):
    model, x, y = build(name, optimizer)
    history = model.fit(x, y, batch_size=5, epochs=2, validation_data=(x, y), verbose=0).history
    return [np.array(list(history.values())), model.predict(x, verbose=0), *model.get_weights()]


@pytest.mark.parametrize("name", NETWORKS)
def test_training_gives_the_cpus_model(name, engine):
    with on_cpu():
        expected = train(name, optimizers.SGD(0.1, momentum=0.5))
    for actual, wanted in zip(train(name, optimizers.SGD(0.1, momentum=0.5)), expected, strict=True):
        assert type(actual) is np.ndarray
        assert_close(actual, wanted, 1e-4)


@pytest.mark.parametrize("name", NETWORKS)
def test_training_twice_gives_the_same_bits(name):
    for one, other in zip(train(name, "adam"), train(name, "adam"), strict=True):
        np.testing.assert_array_equal(one, other)


def test_state_is_on_the_device():
    model, x, y = build("images")
    model.fit(x, y, verbose=0)
    totals = [variable for metric in model.metrics for variable in metric.variables]
    state = [variable for variable in model.optimizer.variables if not variable.lives_on_host]
    assert totals and len(state) == 2 * len(model.trainable_weights)
    assert not any(isinstance(variable.data, np.ndarray) for variable in model.weights + state + totals)


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_cupy_arrays_go_in_and_numpy_comes_out(device):
    cupy = devices.namespace()
    backend.set_device(device)
    (model, x, y), (twin, _, _) = build("images"), build("images")
    model.fit(cupy.asarray(x), cupy.asarray(y), verbose=0)
    twin.fit(x, y, verbose=0)
    for outputs in (model.predict(cupy.asarray(x), verbose=0), model.predict_on_batch(cupy.asarray(x))):
        assert type(outputs) is np.ndarray
        assert_close(outputs, twin.predict(x, verbose=0))
    assert_close(model(cupy.asarray(x)).numpy(), outputs)


def test_a_model_follows_the_device_in_the_middle_of_training():
    (model, x, y), (twin, _, _) = build("images", "sgd"), build("images", "sgd")
    for device in ("gpu", "cpu", "gpu"):
        backend.set_device(device)
        model.train_on_batch(x, y)
        model.predict_on_batch(x)
    for _ in range(3):
        twin.train_on_batch(x, y)
    assert_close(model.predict_on_batch(x), twin.predict_on_batch(x), 1e-4)


def test_a_value_that_was_read_survives_the_step():
    model, x, y = build("images")
    kernel = model.trainable_weights[0]
    before, held = kernel.numpy(), layerkit.ops.reshape(kernel, -1)
    model.train_on_batch(x, y)
    assert (held.numpy() == before.ravel()).all() and (kernel.numpy() != before).any()


def test_a_step_that_is_not_finite_changes_nothing(engine):
    model, x, y = build("images")
    before, x[3, 2, 2] = model.get_weights(), np.nan
    with pytest.raises(FloatingPointError, match="inputs contain NaN"):
        model.train_on_batch(x, y)
    np.testing.assert_equal(model.get_weights(), before)


def test_ids_and_labels_out_of_range_are_refused():
    model, x, y = build("sentences")
    with pytest.raises(ValueError, match="got 3"):
        model.train_on_batch(x, y + 1)
    with pytest.raises(ValueError, match="got 20"):
        model.predict_on_batch(np.full_like(x, 20))


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_file_from_either_device_loads_on_the_other(suffix, tmp_path):
    def state(model):
        return [variable.numpy() for variable in model.weights + model.optimizer.variables]

    model, x, y = build("images")
    model.train_on_batch(x, y)
    model.save(tmp_path / f"gpu{suffix}")
    with on_cpu():
        loaded = layerkit.models.load_model(tmp_path / f"gpu{suffix}")
        np.testing.assert_equal(state(loaded), state(model))
        loaded.save(tmp_path / f"cpu{suffix}")
    back = layerkit.models.load_model(tmp_path / f"cpu{suffix}")
    np.testing.assert_equal(state(back), state(model))
    np.testing.assert_array_equal(back.predict_on_batch(x), model.predict_on_batch(x))


def test_a_pickle_holds_no_device():
    variable = layerkit.Variable(normal(3), name="v")
    with on_cpu():
        expected = pickle.dumps(layerkit.Variable(normal(3), name="v"))
    assert pickle.dumps(variable) == expected


def test_explain_says_why_cudnn_was_passed_over():
    stack = [layers.AveragePooling1D(2, ignore_border=False), layers.LocallyConnected1D(2, 2), layers.KMaxPooling1D(2)]
    rows = layerkit.Sequential([layerkit.Input((9, 2)), *stack]).explain().splitlines()
    for layer, reason in zip(stack, ("ignore_border=False", "unshared weights", "k-max"), strict=True):
        assert any(all(text in row for text in (layer.name, "gpu:0", "matmul", reason)) for row in rows)
