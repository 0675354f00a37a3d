"""What layerkit saves, it loads to the bit."""

import copy
import functools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit import layers
from tests.layers.cases import randomize
from tests.layers.table import CASES
from tests.saving.models import GRAPHS, assert_same, data, sequential, subclassed


def functions_of(case):
    return {each.__name__: each for each in case.arguments.values() if callable(each) and hasattr(each, "__name__")}


@pytest.mark.parametrize("name", CASES)
def test_every_layer(name, tmp_path):
    case = CASES[name]
    model, x = case.model(), case.arrays()
    randomize(model)
    for file in ("m.keras", "m.h5"):
        model.save(tmp_path / file)
        loaded = lk.models.load_model(tmp_path / file, functions_of(case))
        assert_same(copy.deepcopy(model), loaded, x)
    model.save_weights(tmp_path / "m.weights.h5")
    twin = lk.models.model_from_json(model.to_json(), functions_of(case))
    twin.load_weights(tmp_path / "m.weights.h5")
    assert_same(model, twin, x)


@pytest.mark.parametrize("make", [*GRAPHS, subclassed])
@pytest.mark.parametrize("file", ["m.keras", "m.h5", "m.weights.h5", "weights.hdf5"])
def test_every_kind_of_model(make, file, tmp_path):
    model, x = make(lk)
    randomize(model)
    if "weights" in file:
        model.save_weights(str(tmp_path / file))
        loaded = make(lk)[0]
        loaded.load_weights(str(tmp_path / file))
    else:
        model.save(tmp_path / file)
        loaded = lk.saving.load_model(tmp_path / file, {"Net": type(model)})
        assert loaded.to_json() == model.to_json()
    assert_same(model, loaded, x)
    assert [each.trainable for each in loaded.weights] == [each.trainable for each in model.weights]


@pytest.mark.parametrize("make", GRAPHS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_equal_and_apart(make, duplicate):
    model, x = make(lk)
    weights = randomize(model)
    model(x)
    twin = duplicate(model)
    assert_same(model, twin, x)
    assert twin.to_json() == model.to_json()
    assert twin.layers[-1].output is not model.layers[-1].output
    randomize(twin, seed=1)
    np.testing.assert_equal(model.get_weights(), weights)


def test_a_copy_trains_as_the_original_does():
    model, x = sequential(lk)
    model.compile("adam", "mse", metrics=["accuracy"])
    model.fit(x, data(3, 2), batch_size=2, verbose=0)
    twin = pickle.loads(pickle.dumps(model))
    for each in (model, twin):
        each.fit(x, data(3, 2), batch_size=2, epochs=2, verbose=0)
    np.testing.assert_equal(twin.get_weights(), model.get_weights())


def test_depth_is_no_limit(tmp_path):
    y = x = lk.Input((2,))
    for _ in range(1100):
        y = layers.ReLU()(y)
    model = lk.Model(x, y)
    model.save(tmp_path / "m.keras")
    for twin in (lk.models.load_model(tmp_path / "m.keras"), pickle.loads(pickle.dumps(model))):
        assert len(twin.layers) == 1101


@pytest.mark.parametrize("make", [*GRAPHS, subclassed])
@pytest.mark.parametrize("arguments", [{}, {"clone_function": lambda layer: layer.from_config(layer.get_config())}])
def test_clone_has_new_weights(make, arguments):
    model, x = make(lk)
    weights = randomize(model)
    if arguments and make is subclassed:
        with pytest.raises(ValueError, match="only be cloned as a whole"):
            lk.models.clone_model(model, **arguments)
        return
    clone = lk.models.clone_model(model, **arguments)
    clone(x)
    assert all((new != old).any() for new, old in zip(clone.get_weights(), weights, strict=True))
    clone.set_weights(weights)
    assert_same(model, clone, x)


def test_clone_can_change_calls_inside_nested_models():
    x = lk.Input((2,))
    inner = lk.Model(x, layers.Activation("linear")(x))
    model = lk.Model(y := lk.Input((2,)), inner(y))
    clone = lk.models.clone_model(model, call_function=lambda op, *args: op(*args) + 1, recursive=True)
    assert clone(np.zeros((1, 2))).numpy().tolist() == [[2, 2]]


@pytest.mark.parametrize("file", ["m.keras", "m.h5"])
def test_a_layer_in_two_inner_models_stays_one(file, tmp_path):
    shared, x = layers.Dense(2), lk.Input((2,))
    model = lk.Model(x, [lk.Sequential([shared])(x), lk.Sequential([layers.ReLU(), shared])(x)])
    model.save(tmp_path / file)
    loaded = lk.models.load_model(tmp_path / file)
    assert len(loaded.weights) == 2
    assert_same(model, loaded, data(2, 2))


def test_a_model_cut_from_the_middle_of_another(tmp_path):
    whole = sequential(lk)[0]
    model = lk.Model(whole.layers[1].output, whole.output)
    model.save(tmp_path / "m.keras")
    assert_same(model, lk.models.load_model(tmp_path / "m.keras"), data(2, 6, 6, 3))


def test_the_name_of_a_file_does_not_matter(tmp_path):
    model, x = sequential(lk)
    for saved, renamed in (("a.keras", "b.h5"), ("a.h5", "b.keras"), ("a.keras", "c")):
        model.save(tmp_path / saved)
        assert_same(model, lk.models.load_model((tmp_path / saved).rename(tmp_path / renamed)), x)


def test_float64_keeps_every_bit(tmp_path):
    model = lk.Sequential([lk.Input((2,), dtype="float64"), layers.Dense(2, dtype="float64")])
    weights = randomize(model)
    model.save(tmp_path / "m.h5")
    np.testing.assert_equal(lk.models.load_model(tmp_path / "m.h5").get_weights(), weights)


@pytest.mark.parametrize("file", ["format-1.keras", "format-1.h5"])
def test_files_of_every_format_version_still_open(file):
    """These files are never written again."""
    folder = Path(__file__).with_name("files")
    recorded, model = np.load(folder / "format-1.npz"), lk.models.load_model(folder / file)
    np.testing.assert_allclose(model.predict(recorded["x"], verbose=0), recorded["y"], atol=1e-6)
    assert int(model.optimizer.iterations) == 2 and model.optimizer.variables[-1].numpy().all()
    assert model._shuffle_state == (1222356005, 1)
    assert model.layers[4].seed_generator.state == (288545018, 2)


class TestCustomObjects:
    def test_a_missing_class_is_named(self, tmp_path):
        subclassed(lk)[0].save(tmp_path / "m.keras")
        with pytest.raises(ValueError, match=r"m.keras.*custom_objects=\{'Net'"):
            lk.models.load_model(tmp_path / "m.keras")

    @pytest.mark.parametrize("file", ["m.keras", "m.h5"])
    def test_registered_ones_need_no_argument(self, file, tmp_path, monkeypatch):
        monkeypatch.setattr("layerkit._common.config.registry._registered", {})

        @lk.saving.register_keras_serializable("tests")
        def double(x):
            return x * 2

        @lk.saving.register_keras_serializable("tests", name="Wrapped")
        class Twice(layers.Layer):
            def __init__(self, inner, **kwargs):
                super().__init__(**kwargs)
                self.inner = inner

            def call(self, x):
                return self.inner(self.inner(x))

        model = lk.Sequential([lk.Input((2,)), Twice(layers.Dense(2, double))])
        model.save(tmp_path / file)
        assert_same(model, lk.models.load_model(tmp_path / file), data(2, 2))

    def test_one_is_never_taken_for_the_built_in_of_its_name(self):
        def relu(x):
            return x

        text = lk.Sequential([lk.Input((2,)), layers.Activation(relu)]).to_json()
        with pytest.raises(ValueError, match=r"custom_objects=\{'relu'"):
            lk.models.model_from_json(text)

    def test_a_graph_with_its_own_train_step_keeps_its_class(self):
        class Stepper(lk.Model):
            def train_step(self, data):
                return {}

        model = Stepper(x := lk.Input((2,)), layers.Dense(1)(x))
        assert type(lk.models.model_from_json(model.to_json(), {"Stepper": Stepper})) is Stepper

    @pytest.mark.parametrize("base", [lk.Model, lk.Sequential])
    def test_a_subclass_that_wires_itself_is_made_by_its_constructor(self, base):
        class Stack(base):
            def __init__(self, width, **kwargs):
                x, dense = lk.Input((2,)), layers.Dense(width)
                super().__init__(*([[x, dense]] if base is lk.Sequential else (x, dense(x))), **kwargs)

        assert lk.models.model_from_json(Stack(5).to_json(), {"Stack": Stack}).output_shape == (None, 5)

    @pytest.mark.parametrize("loss", [lambda a, b: a - b, functools.partial(lk.losses.binary_crossentropy, axis=-1)])
    def test_a_missing_loss_costs_a_warning(self, loss, tmp_path):
        model, x = sequential(lk)
        model.compile("adam", loss)
        model.save(tmp_path / "m.keras")
        with pytest.warns(UserWarning, match=r"not compiled.*custom_objects"):
            assert_same(model, lk.models.load_model(tmp_path / "m.keras"), x)

    def test_a_layer_can_store_what_it_likes(self, tmp_path):
        class Table(layers.Layer):
            def call(self, x):
                return x

            def save_own_variables(self, store):
                store["table"] = np.arange(3)

            def load_own_variables(self, store):
                self.table = store["table"][...]

            def save_assets(self, folder):
                Path(folder, "words.txt").write_text("a b")

            def load_assets(self, folder):
                self.words = Path(folder, "words.txt").read_text()

        lk.Sequential([lk.Input((2,)), Table()]).save(tmp_path / "m.keras")
        (layer,) = lk.models.load_model(tmp_path / "m.keras", {"Table": Table}).layers
        assert (layer.table.tolist(), layer.words) == ([0, 1, 2], "a b")


class TestRespectMask:
    @staticmethod
    def written(*body):
        text = lk.Sequential([lk.Input((6,), dtype="int32"), *body]).to_json()
        return text.count('"respect_mask": true'), text.count("respect_mask")

    def test_it_is_written_only_where_a_mask_arrives(self):
        def embedding():
            return layers.Embedding(5, 2, mask_zero=True)

        def inner(*before):
            return lk.Sequential([lk.Input((6, 2)), *before, layers.Conv1D(2, 2)])

        assert self.written(layers.Embedding(5, 2), layers.Conv1D(2, 2)) == (0, 0)
        assert self.written(embedding(), layers.Conv1D(2, 2), layers.MaxPooling1D()) == (2, 2)
        assert self.written(embedding(), layers.Conv1D(2, 2, respect_mask=False), layers.MaxPooling1D()) == (0, 0)
        assert self.written(embedding(), layers.GlobalAveragePooling1D()) == (0, 0)
        assert self.written(embedding(), inner()) == (1, 1)
        assert self.written(embedding(), inner(layers.Reshape((6, 2)))) == (2, 2)
        assert self.written(embedding(), layers.Flatten(), layers.Reshape((6, 2)), layers.Conv1D(2, 2)) == (0, 0)
        assert self.written(embedding(), layers.Bidirectional(layers.GRU(2, return_sequences=True))) == (0, 0)

    def test_its_absence_from_a_file_means_false(self):
        config = json.loads(lk.Sequential([lk.Input((6, 2)), layers.Masking(), layers.Conv1D(2, 2)]).to_json())
        del config["config"]["layers"][-1]["config"]["respect_mask"]
        assert lk.models.model_from_json(json.dumps(config)).layers[-1].respect_mask is False
