"""What is refused, and how clearly."""

import json
import pickle
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

import layerkit as lk
from layerkit import layers
from layerkit.models import load_model, model_from_json, model_from_yaml
from tests.layers.cases import randomize
from tests.saving.models import assert_same, data
from tests.support import ROOT, require

KERNEL = "model_weights/d/d/kernel"


@pytest.fixture
def model():
    model = lk.Sequential([lk.Input((3,)), layers.Dense(4, name="d")])
    randomize(model)
    return model


@pytest.fixture
def h5(model, tmp_path):
    model.save(tmp_path / "m.h5")
    return tmp_path / "m.h5"


def members_of(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def with_layer(entry, shape=(None, 3)):
    first = {"class_name": "InputLayer", "config": {"batch_shape": shape}}
    return json.dumps({"class_name": "Sequential", "config": {"layers": [first, entry]}})


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html><html></html>", "HTML"),
        (pickle.dumps({}), "pickle"),
        (b"\x89HDF", "truncated"),
        (b"{", "not valid JSON"),
        (b'{"class_name": "Sequential", "config": []}', "architecture in JSON"),
        (b"hello", "neither HDF5 nor"),
    ],
)
def test_it_says_what_a_file_is(content, message, model, tmp_path):
    (tmp_path / "m.h5").write_bytes(content)
    for load in (load_model, model.load_weights):
        with pytest.raises(ValueError, match=f"m.h5: .*{message}"):
            load(tmp_path / "m.h5")


def test_other_things_that_are_not_models(model, tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01")
    model.save_weights(tmp_path / "m.weights.h5")
    model.save_weights(tmp_path / "old.h5")
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["images"] = [1]
    zipped(tmp_path / "photos.keras", {"cat.jpg": ""})
    expected = {"": "SavedModel", "m.weights.h5": "weights only", "old.h5": "weights only", "data.h5": "it has: images"}
    for name, message in {**expected, "photos.keras": "without config.json"}.items():
        with pytest.raises(ValueError, match=message):
            load_model(tmp_path / name)
    with pytest.raises(FileNotFoundError, match=r"absent\.keras"):
        load_model(tmp_path / "absent.keras")


@pytest.mark.parametrize("name", ["m.h5", "m.keras"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_truncation(name, share, model, tmp_path):
    model.save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ValueError, match="truncated"):
        load_model(path)


def test_truncation_in_and_around_the_header(h5):
    content = h5.read_bytes()
    for length in range(1, 130):
        h5.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated"):
            load_model(h5)


@pytest.mark.parametrize("name", ["m.h5", "m.keras", "m.weights.h5"])
def test_a_flipped_bit_is_an_error(name, model, tmp_path):
    (model.save_weights if "weights" in name else model.save)(path := tmp_path / name)
    content = bytearray(path.read_bytes())
    content[content.index(model.get_weights()[1].tobytes())] ^= 1
    path.write_bytes(content)
    before = randomize(model, seed=1)
    with pytest.raises(ValueError, match="damaged"):
        model.load_weights(path)
    np.testing.assert_equal(model.get_weights(), before)


def test_a_flipped_bit_in_a_scalar_is_an_error_too(model, tmp_path):
    model.compile(lk.optimizers.SGD(0.123), "mse")
    model.save(path := tmp_path / "m.h5")
    content = bytearray(path.read_bytes())
    content[content.index(np.float32(0.123).tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        load_model(path)


def test_a_newer_format_is_refused(model, h5, tmp_path):
    with h5py.File(h5, "r+") as file:
        file.attrs["layerkit_format_version"] = 99
    members = members_of(model, tmp_path / "m.keras") | {"metadata.json": '{"layerkit_format_version": 99}'}
    for path in (h5, zipped(tmp_path / "m.keras", members)):
        with pytest.raises(ValueError, match=r"format version 99.*up to version 1"):
            load_model(path)


def virtual(file, other):
    layout = h5py.VirtualLayout((3, 4), "f4")
    layout[...] = h5py.VirtualSource(other, "kernel", (3, 4))
    file.create_virtual_dataset(KERNEL, layout)


@pytest.mark.parametrize(
    "replace, message",
    [
        (lambda file, other: file.__setitem__(KERNEL, h5py.ExternalLink(other, "kernel")), "external link"),
        (lambda file, other: file.__setitem__(KERNEL, h5py.SoftLink("/model_weights/d/d/bias")), "soft link"),
        (lambda file, other: file.__setitem__(KERNEL, file["model_weights"]), "hard link"),
        (lambda file, other: file.create_dataset(KERNEL, (3, 4), "f4", external=[(other, 0, 48)]), "external storage"),
        (virtual, "virtual storage"),
        (lambda file, other: file.create_dataset(KERNEL, (3, 4), "f4"), "never written"),
        (lambda file, other: file.create_dataset(KERNEL, (10**6, 10**6), "f4", chunks=(8, 8)), "max_weight_bytes"),
        (lambda file, other: file.create_dataset(KERNEL, (10**4, 10**4), "f4", chunks=(8, 8)), "max_expansion"),
        (lambda file, other: file.create_dataset(KERNEL, data=np.full((3, 4), b"a")), "expected numbers"),
        (lambda file, other: None, "does not hold"),
    ],
)
def test_an_array_must_be_in_the_file(replace, message, h5, tmp_path):
    with h5py.File(other := str(tmp_path / "other.h5"), "w") as file:
        file["kernel"] = np.ones((3, 4), "f4")
    with h5py.File(h5, "r+") as file:
        del file[KERNEL]
        replace(file, other)
    with pytest.raises(ValueError, match=message):
        load_model(h5)


def test_an_archive_s_paths_are_never_used(model, tmp_path):
    (folder := tmp_path / "inner").mkdir()
    members = members_of(model, folder / "m.keras") | {
        "../out": "x",
        "assets/../../out": "x",
        str(tmp_path / "out"): "x",
    }
    assert_same(model, load_model(zipped(folder / "m.keras", members)), data(2, 3))
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["inner", "m.keras"]


def test_an_archive_that_inflates_too_far(model, tmp_path):
    members = members_of(model, tmp_path / "m.keras") | {"model.weights.h5": bytes(20 * 2**20)}
    with pytest.raises(ValueError, match="max_expansion"):
        load_model(zipped(tmp_path / "m.keras", members))


def test_a_small_file_that_declares_a_huge_model(model, tmp_path):
    members = members_of(model, tmp_path / "m.keras")
    members["config.json"] = members["config.json"].replace(b'"units": 4', b'"units": 100000000')
    with pytest.raises(ValueError, match=r"Dense 'd'.*too large for its file"):
        load_model(zipped(tmp_path / "m.keras", members))


@pytest.mark.parametrize(
    "text, limit",
    [
        (with_layer({"class_name": "Dense", "config": {"units": 10**10}}), "max_architecture_bytes"),
        (with_layer({"class_name": "UpSampling1D", "config": {"size": 10**10}}, (None, 3, 3)), "max_tensor_size"),
        (with_layer({"class_name": "Flatten", "config": {}}, (None, 10**6, 10**6)), "max_tensor_size"),
        ('{"a":' * 200 + "1" + "}" * 200, "max_depth"),
        ('{"a":' * 100_000, "max_depth"),
        (json.dumps({"class_name": "Sequential", "config": {"layers": [{}] * 30_000}}), "max_layers"),
    ],
    ids=range(6),
)
def test_limits_on_an_architecture(text, limit):
    with pytest.raises(ValueError, match=f"layerkit.saving.limits.{limit}"):
        model_from_json(text)


def test_an_op_cannot_be_told_to_make_something_huge():
    text = lk.Model(x := lk.Input((3,)), lk.ops.tile(x, [1, 77])).to_json()
    with pytest.raises(ValueError, match="max_tensor_size"):
        model_from_json(text.replace("[1, 77]", "[1, 100000000]"))


def test_limits_can_be_changed(h5, monkeypatch):
    monkeypatch.setattr(lk.saving.limits, "max_weight_bytes", 10)
    with pytest.raises(ValueError, match="over the limit of 10"):
        load_model(h5)


def test_yaml_is_plain_data(tmp_path):
    require("yaml")
    with pytest.raises(ValueError, match="would run code"):
        model_from_yaml(f"name: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    assert not (tmp_path / "made").exists()
    doubling = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 300}]\n" for i in range(9))
    for text in (doubling, "a: &a [*a]"):
        with pytest.raises(ValueError, match="over the limit"):
            model_from_yaml(text)


def test_no_module_that_a_file_names_is_imported(tmp_path, monkeypatch):
    (tmp_path / "named_by_file.py").write_text("class Dense: ...")
    monkeypatch.syspath_prepend(tmp_path)
    function = {"module": "named_by_file", "class_name": "function", "config": "Dense"}
    for entry in (
        {"module": "named_by_file", "class_name": "Dense", "config": {"units": 1}},
        {"class_name": "Activation", "config": {"activation": function}},
    ):
        with pytest.raises(ValueError, match="custom_objects"):
            model_from_json(with_layer(entry))
    assert "named_by_file" not in sys.modules


@pytest.mark.parametrize(
    "version, config",
    [
        ("1.2.2", {"function": ["4wEAAAA=", None, None], "function_type": "lambda", "output_shape_type": "raw"}),
        ("2.2.4", {"function": "square", "function_type": "function", "module": "__main__"}),
        ("3.5.0", {"function": {"class_name": "__lambda__", "config": {"code": "4wEAAAA="}}}),
    ],
)
def test_a_lambda_takes_a_replacement(version, config):
    first = {"class_name": "InputLayer", "config": {"batch_shape" if version > "3" else "batch_input_shape": [None, 1]}}
    entries = [first, {"class_name": "Lambda", "config": {"name": "twice", **config}}]
    text = json.dumps({"class_name": "Sequential", "config": {"layers": entries}, "keras_version": version})
    with pytest.raises(ValueError, match=r"Lambda.*custom_objects=\{'twice'"):
        model_from_json(text)
    for replacement in (lambda x: x * 2, layers.Rescaling(2.0)):
        assert model_from_json(text, {"twice": replacement})(np.ones((1, 1))).numpy().tolist() == [[2]]


def test_a_graph_that_depends_on_itself():
    config = json.loads(lk.Model(x := lk.Input((3,)), layers.Dense(3, name="d")(x)).to_json())
    config["config"]["layers"][1]["inbound_nodes"][0]["args"][0]["config"]["keras_history"][0] = "d"
    with pytest.raises(ValueError, match="missing or depends on it"):
        model_from_json(json.dumps(config))


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda file: file.attrs.__setitem__("training_config", "{"), "not compiled"),
        (lambda file: file["optimizer_weights"].__delitem__("iteration"), "starts afresh"),
        (lambda file: file["optimizer_weights"].attrs.__setitem__("weight_names", ["iteration"]), "starts afresh"),
    ],
)
def test_bad_training_state_costs_only_a_warning(spoil, message, model, tmp_path):
    model.compile("adam", "mse")
    model.train_on_batch(data(2, 3), data(2, 4))
    model.save(tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5", "r+") as file:
        spoil(file)
    with pytest.warns(UserWarning, match=message):
        assert_same(model, load_model(tmp_path / "m.h5"), data(2, 3))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize("target", ["files", "configs"])
def test_fuzz(target, tmp_path):
    command = [sys.executable, "-m", "tests.saving.fuzz", target, str(tmp_path), "400"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    loaded, refused = map(int, result.stdout.split())
    assert loaded > 0 and refused > 0 and loaded + refused == 400
