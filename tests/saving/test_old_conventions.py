"""Old conventions of which there is no recording, held against plain loops and Keras's documented layouts."""

import json
import shutil

import h5py
import numpy as np
import pytest

import layerkit as lk
from layerkit import layers
from layerkit.models import load_model, model_from_json
from tests.layers.cases import randomize
from tests.saving.models import assert_same, data
from tests.saving.test_old_files import recording

pytestmark = pytest.mark.filterwarnings("ignore:Keras 0.x")


def sequential(version, shape, *entries):
    configs = [{"class_name": kind, "config": {"name": f"l{i}", **config}} for i, (kind, config) in enumerate(entries)]
    configs[0]["config"]["batch_input_shape"] = [None, *shape]
    return {"class_name": "Sequential", "config": configs, **({"keras_version": version} if version else {})}


def write(path, groups, suffix="", **attributes):
    """Weights alone. Names that end in ":0" are TensorFlow's."""
    with h5py.File(path, "w") as file:
        file.attrs.update({"layer_names": np.array([f"l{i}" for i in range(len(groups))], "S"), **attributes})
        for index, arrays in enumerate(groups):
            group = file.create_group(f"l{index}")
            group.attrs["weight_names"] = np.array([f"w{i}{suffix}" for i in range(len(arrays))], "S")
            group.update({f"w{i}{suffix}": array for i, array in enumerate(arrays)})
    return path


def loaded(config, path, **options):
    model = model_from_json(json.dumps(config))
    model.load_weights(path, **options)
    return model


@pytest.mark.parametrize(
    "version, suffix, divisor",
    [
        (None, "", lambda spread, e: spread + e),
        ("1.0.5", ":0", lambda spread, e: spread + e),
        ("1.0.6", "", lambda spread, e: spread + e),
        ("1.0.6", ":0", lambda spread, e: np.sqrt(spread + e)),
        ("1.0.7", "", lambda spread, e: np.sqrt(spread) + e),
        ("1.0.7", ":0", lambda spread, e: np.sqrt(spread + e)),
        ("1.0.8", "", lambda spread, e: np.sqrt(spread + e)),
    ],
)
def test_batch_normalization_by_release(version, suffix, divisor, tmp_path):
    gamma, beta, mean, spread = arrays = np.abs(data(4, 3))
    config = sequential(version, [3], ("BatchNormalization", {"epsilon": 0.05, "mode": 0, "input_dtype": "float32"}))
    model, x = loaded(config, write(tmp_path / "w.h5", [arrays], suffix)), data(2, 3)
    np.testing.assert_allclose(model(x).numpy(), (x - mean) / divisor(spread, 0.05) * gamma + beta, rtol=1e-5)


def test_the_earliest_batch_normalization_had_statistics_for_each_element(tmp_path):
    gamma, beta, mean, spread = arrays = np.abs(data(4, 2, 3))
    layer = {"name": "BatchNormalization", "input_shape": [2, 3], "epsilon": 0.05, "mode": 0, "momentum": 0.9}
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.attrs["nb_layers"], file.create_group("layer_0").attrs["nb_params"] = 1, 4
        file["layer_0"].update({f"param_{index}": array for index, array in enumerate(arrays)})
    model, x = loaded({"name": "Sequential", "layers": [layer]}, tmp_path / "w.h5"), data(5, 2, 3)
    np.testing.assert_allclose(model(x).numpy(), (x - mean) / (spread + 0.05) * gamma + beta, rtol=1e-5)


@pytest.mark.parametrize("version", ["1.0.8", "1.2.2"])
@pytest.mark.parametrize(
    "suffix, given, is_theano",
    [("", None, True), (":0", None, False), ("", "tensorflow", False), (":0", "theano", True)],
)
def test_the_weights_tell_the_backend_unless_the_caller_does(version, suffix, given, is_theano, tmp_path):
    convolution = {"nb_filter": 1, "filter_length": 2, "border_mode": "same", "subsample_length": 1, "bias": False}
    config = sequential(version, [3, 1], ("Convolution1D", convolution))
    path = write(
        tmp_path / "w.h5", [[np.reshape([1.0, 10.0], (1, 1, 2, 1) if version < "1.1" else (2, 1, 1, 1))]], suffix
    )
    model = loaded(config, path, source_backend=given)
    model.save(tmp_path / "m.keras")
    for each in (model, load_model(tmp_path / "m.keras")):
        y = each(np.reshape([1.0, 2.0, 3.0], (1, 3, 1))).numpy().ravel().tolist()
        assert y == ([1, 12, 23] if is_theano else [21, 32, 3])


@pytest.mark.filterwarnings("error")
def test_weights_whose_names_tell_the_backend_need_no_word(old_files):
    for file in ("1.2.2/volume.h5", "1.2.2/recurrent.h5", "2.2.4/image_last.h5"):
        load_model(old_files / file)
    with pytest.raises(ValueError, match="source_backend"):
        load_model(old_files / "1.2.2/volume.h5", source_backend="torch")


@pytest.mark.parametrize("name, shape", [("param_0", (2, 1, 1, 1)), ("l0/kernel", (2, 1, 1))])
def test_a_backend_that_cannot_be_told_is_asked_for(name, shape, tmp_path):
    with h5py.File(path := tmp_path / "w.h5", "w") as file:
        file.attrs["layer_names"], file[f"l0/{name}"] = ["l0"], np.reshape([1.0, 10.0], shape)
        file["l0"].attrs["weight_names"] = [name]
    model = lk.Sequential([lk.Input((2, 1)), layers.Conv1D(1, 2, use_bias=False, kernel_initializer="zeros")])
    with pytest.raises(ValueError, match="Pass source_backend"):
        model.load_weights(path)
    assert not model.get_weights()[0].any()
    model.load_weights(path, source_backend="theano")
    assert model.get_weights()[0].ravel().tolist() == [10, 1]


@pytest.mark.parametrize("version, divisor", [("1.0.5", 4.0), ("1.2.2", 2.0)])
@pytest.mark.parametrize("suffix", ["", ":0"])
def test_so_is_the_release_that_decides_batch_normalization(suffix, version, divisor, tmp_path):
    model = lk.Sequential([lk.Input((1,)), layers.BatchNormalization(epsilon=1e-9)])
    path = write(tmp_path / "w.h5", [np.array([[1.0], [0], [0], [4]])], suffix)
    with pytest.raises(ValueError, match="Pass source_version"):
        model.load_weights(path)
    model.load_weights(path, source_version=version)
    assert model(np.ones((1, 1))).item() == pytest.approx(1 / divisor)


def test_old_weights_go_into_a_model_written_today(old_files):
    model = lk.Sequential([lk.Input((2, 3, 4, 3)), layers.Conv3D(2, (2, 3, 2), data_format="channels_first")])
    model.load_weights(old_files / "1.2.2/volume_weights.h5")
    x, recorded = recording(old_files / "1.2.2/volume.h5")
    np.testing.assert_allclose(model(x).numpy(), recorded["y"], atol=1e-5)


@pytest.mark.parametrize(
    "then, now, advice",
    [
        ({"activation": "hard_sigmoid"}, {"activation": "keras2_hard_sigmoid"}, "keras2_hard_sigmoid"),
        ({"padding": "same"}, {"padding": [[1, 0]]}, r"\[\[1, 0\]\]"),
    ],
)
def test_such_a_model_is_refused_if_it_would_compute_something_else(then, now, advice, tmp_path):
    path = write(tmp_path / "w.h5", [[data(2, 1, 1), data(1)]], keras_version="2.1.0", backend="theano")
    with pytest.raises(ValueError, match=advice):
        lk.Sequential([lk.Input((4, 1)), layers.Conv1D(1, 2, **then)]).load_weights(path)
    assert lk.Sequential([lk.Input((4, 1)), layers.Conv1D(1, 2, **now)]).load_weights(path).loaded


@pytest.mark.parametrize("kind, gates", [("LSTM", 4), ("GRU", 3)])
def test_cudnn_layers(kind, gates, tmp_path):
    plain = lk.Sequential([lk.Input((5, 3)), getattr(layers, kind)(2)])
    kernel, recurrent, bias = randomize(plain)
    # cuDNN holds each gate's matrix as (units, inputs), and Keras only reshaped that memory.
    kernel, recurrent = (np.hstack([g.T.reshape(g.shape) for g in np.hsplit(w, gates)]) for w in (kernel, recurrent))
    bias = np.concatenate([bias * 0.25, bias * 0.75]) if kind == "LSTM" else bias.ravel()
    path = write(tmp_path / "w.h5", [[kernel, recurrent, bias]], keras_version="2.2.4", backend="tensorflow")
    assert_same(plain, loaded(sequential("2.2.4", [5, 3], (f"CuDNN{kind}", {"units": 2})), path), data(2, 5, 3), 1e-6)


@pytest.mark.parametrize("size, before", [(6, 0), (5, 1)])
def test_a_deconvolution_on_tensorflow_keeps_its_size(size, before, tmp_path):
    settings = {"nb_filter": 1, "nb_row": 3, "nb_col": 3, "subsample": [2, 2], "border_mode": "same", "bias": False}
    layer = "Deconvolution2D", {**settings, "dim_ordering": "tf", "output_shape": [None, size, size, 1]}
    kernel, x, full = data(3, 3, 1, 1), data(1, 3, 3, 1, seed=1), np.zeros((7, 7))
    for row, column in np.ndindex(3, 3):
        full[2 * row : 2 * row + 3, 2 * column : 2 * column + 3] += x[0, row, column, 0] * kernel[:, :, 0, 0]
    model = loaded(sequential("1.2.2", [3, 3, 1], layer), write(tmp_path / "w.h5", [[kernel]], ":0"))
    np.testing.assert_allclose(model(x).numpy()[0, :, :, 0], full[before:, before:][:size, :size], atol=1e-6)


def test_long_lists_of_names_come_in_pieces(old_files, tmp_path):
    with h5py.File(shutil.copy(old_files / "2.2.4/trained.h5", tmp_path / "m.h5"), "r+") as file:
        attributes = file["model_weights"].attrs
        names = attributes.pop("layer_names")
        attributes["layer_names0"], attributes["layer_names1"] = names[:1], names[1:]
    assert_same(load_model(old_files / "2.2.4/trained.h5"), load_model(tmp_path / "m.h5"), data(2, 4, 2))


@pytest.mark.parametrize("path", ["layers\\dense", "_layer_checkpoint_dependencies/dense"])
def test_other_spellings_of_a_path(path, tmp_path):
    with h5py.File(tmp_path / "m.weights.h5", "w") as file:
        file[f"{path}/vars/0"] = [[2.0]]
    model = lk.Sequential([lk.Input((1,)), layers.Dense(1, use_bias=False)])
    model.load_weights(tmp_path / "m.weights.h5")
    assert model.get_weights()[0].tolist() == [[2]]


def functional(version, *entries):
    first = {"class_name": "InputLayer", "name": "x", "config": {"batch_input_shape": [None, 2]}, "inbound_nodes": []}
    wiring = {"input_layers": [["x", 0, 0]], "output_layers": [[entries[-1]["name"], 0, 0]]}
    return json.dumps(
        {"class_name": "Model", "keras_version": version, "config": {"layers": [first, *entries], **wiring}}
    )


def test_the_op_layers_of_early_tf_keras():
    def node(name, op, source, constants, **attributes):
        config = {"node_def": {"op": op, "attr": attributes}, "constants": constants}
        return {
            "class_name": "TensorFlowOpLayer",
            "name": name,
            "config": config,
            "inbound_nodes": [[[source, 0, 0, {}]]],
        }

    steps = node("a", "Sub", "x", {"0": 10.0}), node("b", "Mean", "a", {"1": [1]}, keep_dims={"b": True})
    assert model_from_json(functional("2.3.0-tf", *steps))(np.array([[1.0, 3.0]])).numpy().tolist() == [[8]]
    with pytest.raises(ValueError, match=r"'c'.*Svd has no translation"):
        model_from_json(functional("2.3.0-tf", node("c", "Svd", "x", {})))


def test_someone_s_own_k_max_is_not_taken_for_ours():
    with pytest.raises(ValueError, match=r"custom_objects=\{'KMaxPooling1D'"):
        model_from_json(json.dumps(sequential("2.2.4", [5, 3], ("KMaxPooling1D", {"k": 2}))))


def test_a_default_that_early_keras_3_recorded_does_not_switch_dropout_off():
    model = lk.Model(x := lk.Input((50,)), layers.Dropout(0.5)(x, training=False))
    for text, drops in ((model.to_json(), False), (model.to_json().replace('"3.16.0"', '"3.5.0"'), True)):
        assert (model_from_json(text)(np.ones((1, 50)), training=True).numpy() == 0).any() == drops


def test_an_optimizer_s_decay_becomes_a_schedule():
    layer, optimizer = {"name": "Dense", "output_dim": 1, "input_dim": 2}, {"name": "SGD", "lr": 0.5, "decay": 0.25}
    model = model_from_json(
        json.dumps({"name": "Sequential", "layers": [layer], "optimizer": optimizer, "loss": "mse"})
    )
    model.fit(data(4, 2), data(4, 1), batch_size=1, verbose=0)
    assert float(model.optimizer.learning_rate) == 0.25


def test_a_slash_in_a_name(tmp_path):
    config = {"name": "block/dense", "units": 1, "use_bias": False}
    layer = {"class_name": "Dense", "name": "block/dense", "config": config, "inbound_nodes": [[["x", 0, 0, {}]]]}
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.attrs.update(layer_names=["block/dense"], keras_version="2.2.4")
        file["block/dense/block/dense/kernel:0"] = [[1.0], [2.0]]
        file["block/dense"].attrs["weight_names"] = ["block/dense/kernel:0"]
    model = model_from_json(functional("2.2.4", layer))
    assert model.load_weights(tmp_path / "w.h5", by_name=True).loaded == ["block_dense"]


def test_nor_does_one_switch_augmentation_on():
    text = lk.Model(x := lk.Input((2, 2, 1)), layers.RandomFlip()(x, training=True)).to_json()
    model, images = model_from_json(text.replace('"3.16.0"', '"3.5.0"')), data(20, 2, 2, 1)
    np.testing.assert_array_equal(model.predict(images, verbose=0), images)
