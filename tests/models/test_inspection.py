"""`summary`, `explain`, `profile`, autotuning, and a kernel from outside the project."""

import re
import time

import numpy as np
import pytest

import layerkit as keras
from layerkit import backend, layers
from layerkit._common.context import ALWAYS_EAGER
from layerkit.backend import dispatch
from tests import references
from tests.models.helpers import X, assert_same_arrays

IMAGES = np.random.default_rng(0).random((4, 8, 8, 2), "float32")


def convnet():
    return keras.Sequential(
        [
            keras.Input((None, None, 2)),
            layers.Conv2D(3, 1, name="narrow"),
            layers.Conv2D(4, 3, name="wide"),
            layers.BatchNormalization(name="norm"),
            layers.GlobalMaxPooling2D(name="pool"),
        ],
        name="net",
    )


def rows(text):
    """The cells of a table's rows."""
    return [re.split(r"\s{2,}", line.strip()) for line in re.split(r"\n-+\n", text)[1].splitlines()]


def summary(model, **options):
    model.summary(print_fn=(texts := []).append, **options)
    return "\n".join(texts)


def test_summary_gives_shapes_and_counts(capsys):
    convnet().summary()
    text = capsys.readouterr().out
    assert rows(text)[1::2] == [
        ["wide (Conv2D)", "(None, None, None, 4)", "112"],
        ["pool (GlobalMaxPooling2D)", "(None, 4)", "0"],
    ]
    assert re.findall(r"(\S+) params: (\d+)", text) == [("Total", "137"), ("Trainable", "129"), ("Non-trainable", "8")]


def test_summary_of_branches_and_nested_models():
    x, inner = keras.Input((8, 8, 2), name="image"), convnet()
    inner.get_layer("wide").trainable = False
    model = keras.Model(x, layers.Concatenate(name="join")([inner(x), layers.Flatten(name="flat")(x)]))
    found = rows(summary(model, expand_nested=True, show_trainable=True))
    assert found[1] == ["net (Sequential)", "(None, 4)", "137", "image", "Y"]
    assert found[3] == ["wide (Conv2D)", "(None, None, None, 4)", "112", "narrow", "N"]
    assert found[-1] == ["join (Concatenate)", "(None, 132)", "0", "net, flat", "-"]
    assert len(rows(summary(inner, layer_range=["wide", "norm"]))) == 2


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.head = layers.Dense(2, name="head")

    def call(self, x):
        return self.head(x)


def test_a_subclassed_model_is_described_once_it_has_seen_data():
    model = Subclassed()
    assert rows(summary(model)) == [["head (Dense)", "?", "0 (unbuilt)"]]
    with pytest.raises(ValueError, match="example batch"):
        model.explain()
    assert rows(model.explain(X))[0][0] == "head (Dense)"
    assert rows(summary(model)) == [["head (Dense)", "(24, 2)", "12"]]


def test_explain_names_the_engine_that_runs(engine, capsys):
    text = convnet().explain()
    assert capsys.readouterr().out == text + "\n"
    assert any(row[:3] == ["wide (Conv2D)", "cpu", engine] and "conv*" in row[3] for row in rows(text))


def test_explain_says_why_native_was_passed_over():
    model = keras.Sequential([keras.Input((5,)), layers.Dense(2, dtype="float64")])
    with backend.use(None):
        _, _, engine, _, reason = rows(model.explain())[0]
    assert engine == "matmul"
    assert re.match("native: .*(float32|float64|built)", reason)


@pytest.mark.parametrize("training", [False, True])
def test_profile_accounts_for_every_layer_and_changes_nothing(training):
    model = convnet()
    before = model.get_weights()
    found = rows(model.profile(IMAGES, training))
    assert [row[0].split()[0] for row in found] == ["narrow", "wide", "norm", "pool"]
    assert sum(float(row[4].rstrip("%")) for row in found) == pytest.approx(100, abs=0.3)
    assert [row[5] != "-" for row in found] == [True, True, False, False]
    assert_same_arrays(model.get_weights(), before)


@pytest.fixture
def own_engines(monkeypatch):
    """Engines that a test registers are gone after it."""
    monkeypatch.setattr(dispatch, "_engines", dict(dispatch._engines))
    with backend.use(None):
        yield


def test_a_users_kernel_takes_the_cases_that_it_supports(own_engines):
    model, seen = convnet(), []
    expected = model.predict_on_batch(IMAGES)

    @backend.register_kernel("conv", "mine", supports=lambda spec, dtype: spec.window == (3, 3) or "only 3x3")
    def conv(spec, x, kernel):
        seen.append(x.shape)
        return references.conv(x, kernel)[0].astype(x.dtype)

    np.testing.assert_allclose(model.predict_on_batch(IMAGES), expected, atol=1e-5)
    assert seen == [(4, 8, 8, 3)]
    found = rows(model.explain(IMAGES))
    assert ["wide (Conv2D)", "cpu", "mine", "conv"] in found
    assert found[0][0] == "narrow (Conv2D)" and "mine: only 3x3" in found[0][4]


def test_autotune_picks_each_pass_on_its_own_and_remembers(own_engines, monkeypatch):
    clock, runs = [0], []
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    costs = {"one": (1, 5, 1), "two": (5, 1, 5), "banned": (0, 0, 0)}
    for engine, each in costs.items():
        for name, cost in zip(("conv", "conv_input_gradient", "conv_kernel_gradient"), each, strict=True):

            def kernel(spec, *arrays, engine=engine, name=name, cost=cost):
                clock[0] += cost
                runs.append(engine)
                return np.zeros(spec.kernel_shape if "kernel" in name else (24, 5), "float32")

            backend.register_kernel(name, engine)(kernel)
    model = keras.Sequential([keras.Input((5,)), layers.Dense(5, use_bias=False)])
    with backend.autotune(include=costs, exclude=["banned"]):
        model.explain(X)
        runs.clear()
        found = rows(model.explain(X))
    assert [row[2:4] for row in found] == [["one", "conv*"], ["two", "conv_input_gradient"]]
    assert sorted(runs) == ["one", "one", "one", "two"]


class Doubling(keras.Layer):
    def call(self, x):
        return x * 2


@pytest.mark.skipif(not backend.engines()["native"] or ALWAYS_EAGER, reason="segments need the native engine")
def test_explain_names_numpys_work_and_what_ends_a_segment():
    x = keras.Input((5,))
    inner = keras.Sequential([layers.Dense(4, "gelu", name="dense"), Doubling(name="own")])
    with backend.use(None):
        text = keras.Model(x, keras.ops.sin(inner(x))).explain()
        assert convnet().explain().endswith("It is one segment.")
    engines = {(row[0], row[2]) for row in rows(text) if len(row) > 2}
    assert engines == {
        ("dense (Dense)", "native"),
        ("own (Doubling)", "native"),
        ("sin (op)", "NumPy"),
        ("sin (op)", "native"),
    }
    assert re.findall("A segment ends at (.*)", text) == [
        "own (Doubling): a user's code",
        "sin (op): work that runs in NumPy",
    ]


def test_explain_names_the_work_between_a_subclassed_models_layers():
    class Waving(Subclassed):
        def call(self, x):
            return keras.ops.sin(self.head(x))

    assert ["waves (Waving)", "cpu", "NumPy", "array operations"] in rows(Waving(name="waves").explain(X))
