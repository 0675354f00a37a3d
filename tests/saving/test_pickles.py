"""Today's pickles, and the first release's."""

import functools
import pickle
import pickletools
import re
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit import layers
from layerkit.cli import main
from tests.layers.cases import randomize
from tests.saving import record_old_pickle
from tests.saving.models import assert_same, data, sequential

FILES = Path(__file__).with_name("files")


def again(value):
    return pickle.loads(pickle.dumps(value))


class Settings:
    gain = 3.0


class Scaled(layers.Layer):
    def __init__(self, settings, table):
        super().__init__()
        self.settings, self.table, self.shift, self.inner = settings, table, 0.0, layers.Dense(2)

    def call(self, x):
        return self.inner(x) * self.settings.gain * self.table[1][0] + self.shift


class Net(lk.Model):
    def __init__(self):
        super().__init__()
        self.scaled = Scaled(Settings(), {1: (2.0,)})

    def call(self, x):
        return self.scaled(x)

    def gap(self, y_true, y_pred):
        return abs(y_true - y_pred)


def test_a_pickle_names_no_source_file():
    model, x = sequential(lk)
    model.compile("adam", "mse", metrics=[lk.metrics.MeanAbsoluteError()])
    model.fit(x, data(3, 2), verbose=0)
    for value in (model, model.layers[0]):
        texts = [argument for _, argument, _ in pickletools.genops(pickle.dumps(value)) if isinstance(argument, str)]
        assert {text for text in texts if text.startswith("layerkit.")} == {"layerkit.saving"}


def test_the_user_s_classes_values_and_attributes_come_back():
    model, x = Net(), data(2, 3)
    model.compile("sgd", model.gap)
    model.train_on_batch(x, data(2, 2))
    model.scaled.shift, model.class_names, model.scaled.inner.trainable = 5.0, ["a", "b"], False
    twin = again(model)
    assert_same(model, twin, x)
    assert (twin.class_names, twin.trainable_weights, twin.loss) == (["a", "b"], [], twin.gap)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Scaled(Settings(), {1: (2.0,)}),
        lambda: layers.Bidirectional(layers.GRU(2, dropout=0.5)),
        lambda: layers.LSTM(2, stateful=True),
        lambda: layers.Lambda(functools.partial(lk.ops.multiply, 2.0)),
    ],
)
def test_a_layer_alone_goes_on_as_the_original_does(make):
    layer, x = make(), data(2, 4, 3)
    layer(x, training=True)
    randomize(layer)
    twin = again(layer)
    np.testing.assert_array_equal(twin(x, training=True), layer(x, training=True))


def test_the_first_release_s_pickle_is_upgraded_whole(tmp_path):
    assert (
        main(["upgrade", str(FILES / "release-1.pkl"), str(tmp_path / "m.keras"), "--main", record_old_pickle.__name__])
        == 0
    )
    model, recorded = (
        lk.models.load_model(tmp_path / "m.keras", vars(record_old_pickle)),
        np.load(FILES / "release-1.npz"),
    )
    x, y = record_old_pickle.batch()
    np.testing.assert_allclose(model.predict(x, verbose=0), recorded["y"], atol=1e-6)
    assert list(model.fit(x, y, verbose=0).history) == ["loss", "squared"]
    np.testing.assert_allclose(model.predict(x, verbose=0), recorded["y_after_one_step"], atol=1e-5)


class MakesFolder:
    def __reduce__(self):
        return Path.mkdir, (Path("made"),)


@pytest.mark.parametrize(
    "contents, message",
    [
        (lambda: (FILES / "release-1.pkl").read_bytes(), "__main__.Gated.*--main"),
        (lambda: (FILES / "release-1.pkl").read_bytes()[:5000], "not a whole pickle"),
        (lambda: pickle.dumps(sequential(lk)[0]), "pickle.load opens it"),
        (lambda: pickle.dumps(MakesFolder()), "expected one layerkit model"),
    ],
)
def test_what_cannot_be_upgraded_is_explained_and_never_run(contents, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("old.pkl").write_bytes(contents())
    assert main(["upgrade", "old.pkl", "m.keras"]) == 1
    assert re.search(message, capsys.readouterr().err)
    assert [each.name for each in tmp_path.iterdir()] == ["old.pkl"]
