"""Pairing a file's arrays with a model's layers."""

import tracemalloc

import numpy as np
import pytest

import layerkit as lk
from layerkit import layers
from tests.layers.cases import randomize
from tests.saving.models import assert_same, data, nested

LAYOUTS = pytest.mark.parametrize("file", ["m.weights.h5", "m.h5"])


def stack(**widths):
    return lk.Sequential([lk.Input((3,)), *(layers.Dense(units, name=name) for name, units in widths.items())])


def saved(model, path):
    weights = randomize(model)
    model.save_weights(path)
    return weights


@LAYOUTS
@pytest.mark.parametrize(
    "widths, message",
    [({"a": 3, "b": 5}, r"'b'.*\(3, 5\).*\(3, 2\)"), ({"a": 3}, "'b'"), ({"a": 3, "b": 2, "c": 2}, "'c'")],
)
def test_a_failure_names_the_layer_and_changes_nothing(file, widths, message, tmp_path):
    saved(stack(a=3, b=2), tmp_path / file)
    model = stack(**widths)
    before = model.get_weights()
    with pytest.raises(ValueError, match=f"{file}.*{message}"):
        model.load_weights(tmp_path / file)
    np.testing.assert_equal(model.get_weights(), before)


@LAYOUTS
def test_by_name_reports_what_it_did(file, tmp_path):
    weights = saved(stack(old=3, kept=3, head=2), tmp_path / file)
    model = stack(kept=3, new=3, head=4)
    before = model.get_weights()
    with pytest.warns(UserWarning, match=r"Skipped 'new'.*Skipped 'head'.*\(3, 4\).*\(3, 2\).*'old'"):
        report = model.load_weights(tmp_path / file, by_name=True, skip_mismatch=True)
    assert (report.loaded, list(report.skipped), report.unused) == (["kept"], ["new", "head"], ["old"])
    np.testing.assert_equal(model.get_weights(), weights[2:4] + before[2:])
    with pytest.raises(ValueError, match="'head'"):
        model.load_weights(tmp_path / file, by_name=True)


@LAYOUTS
def test_a_layer_is_skipped_whole(file, tmp_path):
    """Its bias would fit, and its kernel would not."""
    saved(stack(a=4, b=2, c=1), tmp_path / file)
    model = stack(a=5, b=2, c=1)
    with pytest.warns(UserWarning, match="Skipped 'b'"):
        assert model.load_weights(tmp_path / file, skip_mismatch=True).loaded == ["c"]
    assert not model.get_layer("b").bias.numpy().any()


@LAYOUTS
@pytest.mark.parametrize("widths, options", [({"z": 2}, {"by_name": True}), ({"a": 5}, {"skip_mismatch": True})])
def test_matching_nothing_is_an_error(file, widths, options, tmp_path):
    saved(stack(a=2), tmp_path / file)
    with pytest.raises(ValueError, match="none of its layers matches"):
        stack(**widths).load_weights(tmp_path / file, **options)


@pytest.mark.parametrize("file", ["m.keras", "m.h5"])
def test_a_whole_model_has_weights_too(file, tmp_path):
    model, twin = stack(a=2), stack(b=2)
    model.save(tmp_path / file)
    twin.load_weights(tmp_path / file)
    np.testing.assert_equal(twin.get_weights(), model.get_weights())


@pytest.mark.parametrize("is_frozen_when_saved", [True, False])
def test_freezing_an_inner_model_does_not_mix_up_its_weights(is_frozen_when_saved, tmp_path):
    (model, x), (twin, _) = nested(lk), nested(lk)
    (model if is_frozen_when_saved else twin).trainable = False
    saved(model, tmp_path / "m.h5")
    twin.load_weights(tmp_path / "m.h5")
    assert_same(model, twin, x)


def test_an_optimizer_that_has_not_stepped_stays_as_compiled(tmp_path):
    model, twin = stack(a=2), stack(a=2)
    model.compile(lk.optimizers.Adam(0.5), "mse")
    twin.compile(lk.optimizers.Adam(0.25), "mse")
    model.train_on_batch(data(2, 3), data(2, 2))
    model.save_weights(tmp_path / "m.weights.h5")
    twin.load_weights(tmp_path / "m.weights.h5")
    assert float(twin.optimizer.learning_rate) == 0.25
    twin.optimizer.build(twin.trainable_weights)
    twin.load_weights(tmp_path / "m.weights.h5")
    assert (float(twin.optimizer.learning_rate), int(twin.optimizer.iterations)) == (0.5, 1)


class Parts(lk.Model):
    """As in a GAN or a VAE, the step calls the parts and never the whole."""

    def __init__(self, part, **kwargs):
        super().__init__(**kwargs)
        self.part = part

    def train_step(self, x):
        with lk.GradientTape() as tape:
            loss = lk.ops.mean(self.part(x) ** 2)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file", ["m.weights.h5", "m.keras"])
def test_a_model_that_is_never_called_itself_saves_and_loads_its_parts(file, tmp_path):
    model, twin = Parts(stack(a=2)), Parts(stack(a=2))
    model.compile("sgd")
    checkpoint = lk.callbacks.ModelCheckpoint(tmp_path / file, save_weights_only=file.endswith(".h5"))
    model.fit(np.ones((4, 3), "float32"), callbacks=[checkpoint], verbose=0)
    twin.load_weights(tmp_path / file)
    np.testing.assert_equal(twin.get_weights(), model.get_weights())
    if file == "m.keras":
        loaded = lk.models.load_model(tmp_path / file, custom_objects={"Parts": Parts})
        np.testing.assert_equal(loaded.get_weights(), model.get_weights())

    twin.head = layers.Dense(1)
    with pytest.raises(ValueError, match="not built"):
        twin.load_weights(tmp_path / file)


def test_a_model_must_be_built(tmp_path):
    saved(stack(a=2), tmp_path / "m.weights.h5")
    for method in ("load_weights", "save_weights"):
        with pytest.raises(ValueError, match="not built"):
            getattr(lk.Sequential([layers.Dense(2)]), method)(tmp_path / "m.weights.h5")


@pytest.mark.parametrize("file", ["m.keras", "m.h5"])
def test_loading_needs_about_twice_the_weights(file, tmp_path):
    model = lk.Sequential([lk.Input((2000,)), layers.Dense(2000)])
    model.save(tmp_path / file)
    size = 4 * model.count_params()
    tracemalloc.start()
    try:
        lk.models.load_model(tmp_path / file).load_weights(tmp_path / file)
        assert size < tracemalloc.get_traced_memory()[1] < 2.2 * size
    finally:
        tracemalloc.stop()


def test_an_architecture_s_large_weights_are_initialized():
    model = lk.models.model_from_json(lk.Sequential([lk.Input((300,)), layers.Dense(300)]).to_json())
    assert model.get_weights()[0].std() == pytest.approx(300**-0.5, rel=0.02)
