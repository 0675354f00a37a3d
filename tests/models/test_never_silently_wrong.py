"""Changes to a model take effect or are refused, and gradients reach wherever users ask for them."""

import functools
import sys
import threading

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops
from layerkit.backend import dispatch

X = np.random.default_rng(0).normal(size=(2, 6, 6, 1)).astype("float32")


def small(**compiled):
    model = keras.Sequential([keras.Input((6, 6, 1)), layers.Conv2D(2, 3), layers.BatchNormalization(), layers.ReLU()])
    model.add(layers.GlobalAveragePooling2D())
    model.compile(**{"optimizer": keras.optimizers.SGD(0.5), "loss": "mse"} | compiled)
    for _ in range(3):  # so that it has plans
        model.train_on_batch(X, np.ones((2, 2)))
        model.predict_on_batch(X)
    return model


@pytest.mark.parametrize(
    ("cls", "name"),
    [(layers.Conv2D, "call"), (layers.ReLU, "call"), (layers.Layer, "__call__"), (keras.Sequential, "predict_step")],
)
def test_a_patched_method_always_runs(cls, name, monkeypatch):
    model, calls, original = small(), [], getattr(cls, name)

    @functools.wraps(original)
    def counted(self, *args, **kwargs):
        calls.append(self)
        return original(self, *args, **kwargs)

    monkeypatch.setattr(cls, name, counted)
    for _ in range(4):
        model.predict_on_batch(X)
    assert len(calls) == 4 * (5 if name == "__call__" else 1)


@pytest.mark.parametrize(
    "edit", [list.pop.__name__, "clear", "reverse", "append", "__delitem__", "__setitem__", "__iadd__", "insert"]
)
def test_editing_the_list_of_layers_is_refused(edit):
    x = keras.Input((2,))
    for model in keras.Model(x, layers.Dense(1)(x)), keras.Sequential([layers.Dense(1)]):
        with pytest.raises(ValueError, match="would not change the model"):
            getattr(model.layers, edit)()


def test_a_changed_loss_and_its_weight_take_effect():
    model, y = small(), np.full((2, 2), 5.0)
    error = model.predict_on_batch(X) - y
    model.loss, model.loss_weights = "mae", [3.0]
    assert model.loss == "mae"
    assert model.evaluate(X, y, verbose=0) == pytest.approx(3 * np.abs(error).mean(), 1e-5)


def nested(depth, is_sequential):
    inner = keras.Input((6, 6, 1))
    last = layers.Conv2D(2, 3, kernel_initializer="ones")
    base = keras.Model(inner, layers.ReLU()(last(inner)))
    for _ in range(depth - 1):
        base = keras.Sequential([keras.Input((6, 6, 1)), base, layers.Rescaling(1.0)])
    base.trainable = False
    head = [layers.GlobalAveragePooling2D(), layers.Dense(1, kernel_initializer="ones")]
    if is_sequential:
        return keras.Sequential([keras.Input((6, 6, 1)), layers.Rescaling(2.0), base, *head]), last
    x = keras.Input((6, 6, 1))
    return keras.Model(x, head[1](head[0](base(layers.Rescaling(2.0)(x), training=False)))), last


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("is_sequential", [False, True])
def test_grad_cam_reaches_into_a_nested_frozen_base(depth, is_sequential, tmp_path):
    (model, last), x = nested(depth, is_sequential), np.ones((1, 6, 6, 1), "float32")
    probe = keras.Model(model.inputs, [last.output, model.output])
    for _ in range(3):
        with keras.GradientTape() as tape:
            maps, score = probe(x)
        np.testing.assert_allclose(maps, 18)
        np.testing.assert_allclose(tape.gradient(score, maps), 1 / 16)
    np.testing.assert_allclose(keras.Model(model.inputs, last.output)(x), 18)
    model.save(tmp_path / "m.keras")
    np.testing.assert_allclose(keras.models.load_model(tmp_path / "m.keras")(x), 36)


def test_a_tensor_inside_a_base_that_is_used_twice_is_ambiguous():
    base, x = keras.Sequential([keras.Input((2,)), layers.Dense(2), layers.Dense(2)]), keras.Input((2,))
    with pytest.raises(ValueError, match="called 2 times"):
        keras.Model(x, [base.layers[0].output, base(base(x))])


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_frozen_base_runs_in_training_as_it_predicts(is_nested):
    base = small()
    base.trainable = False
    x = keras.Input((6, 6, 1)) if is_nested else base.input
    model = keras.Model(x, layers.Dense(1)(base(x) if is_nested else base.output))
    model.compile("sgd", "mse")
    with dispatch.Trace() as predicting:
        base(X)
    with dispatch.Trace() as training:
        model.train_on_batch(X, np.ones(2))
    assert [call[:2] for call in training[: len(predicting)]] == [call[:2] for call in predicting]


def test_a_frozen_weight_that_is_watched_has_a_gradient():
    base = small()
    base.trainable = False
    with keras.GradientTape() as tape:
        tape.watch(base.weights[0])
        y = base(X)
    assert tape.gradient(y, base.weights[0]) is not None


def test_a_model_that_is_all_frozen_is_refused():
    model = small()
    model.trainable = False
    with pytest.raises(ValueError, match=r"cannot learn.*frozen"):
        model.fit(X, np.ones((2, 2)), verbose=0)


def test_a_layer_that_the_model_does_not_hold_is_refused():
    stray = layers.Dense(2, name="stray")
    model = keras.Sequential([keras.Input((2,)), layers.Dense(2), layers.Lambda(lambda x: stray(x))])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"'stray/kernel'.*neither trained nor saved"):
        model.fit(np.ones((2, 2)), np.ones((2, 2)), verbose=0)
    stray.trainable = False
    assert len(model.fit(np.ones((2, 2)), np.ones((2, 2)), verbose=0).epoch) == 1


def test_numpy_in_a_loss_is_refused():
    with pytest.raises(ValueError, match="No gradient passes"):
        small(loss=lambda y, p: ops.square(y - p) + np.abs(p))


def test_predicting_during_a_step_leaves_nothing_stale():
    model = small()

    def predict_meanwhile(frame, event, argument):
        if event == "call" and "optimizers" in frame.f_back.f_code.co_filename:
            (thread := threading.Thread(target=model.predict_on_batch, args=(X,))).start()
            thread.join()

    sys.setprofile(predict_meanwhile)
    try:
        model.train_on_batch(X, np.zeros((2, 2)))
    finally:
        sys.setprofile(None)
    planned, model.run_eagerly = model.predict_on_batch(X), True
    np.testing.assert_allclose(planned, model.predict_on_batch(X), atol=1e-5)


@pytest.mark.parametrize("keys", ["za", "az"])
def test_a_list_for_a_dict_of_inputs_needs_one_order(keys):
    inputs = {key: keras.Input((1,)) for key in keys}
    model, given = keras.Model(inputs, inputs[keys[0]] - inputs[keys[1]]), [np.full((1, 1), 3.0), np.ones((1, 1))]
    if keys == "az":
        assert model.predict(given, verbose=0).tolist() == [[2]]
    else:
        with pytest.raises(ValueError, match=r"dict of the inputs \['z', 'a'\], got a list"):
            model.predict(given, verbose=0)


def test_a_misspelt_optional_input_is_refused():
    a, b = keras.Input((1,), name="a"), keras.Input((1,), name="extra", optional=True)
    with pytest.raises(ValueError, match="extar"):
        keras.Model([a, b], layers.Identity()(a))({"a": np.ones((1, 1)), "extar": np.ones((1, 1))})


def test_a_tagger_predicts_however_texts_fall_into_batches():
    words = [layers.TextVectorization(vocabulary=["up"]), layers.Embedding(3, 2, mask_zero=True)]
    model = keras.Sequential([keras.Input((), dtype="string"), *words, layers.Conv1D(2, 3, padding="same")])
    texts = ["up", "up", "up down up"]
    np.testing.assert_allclose(model.predict(texts, 2, verbose=0), model.predict(texts, 3, verbose=0), atol=1e-6)


def test_a_list_of_one_output_is_that_output():
    x = keras.Input((2,))
    assert keras.Sequential([keras.Model([x], [2 * x]), layers.Flatten()])(np.ones((1, 2))).tolist() == [[2, 2]]


def test_names_in_a_summary_stay_text():
    keras.Sequential([keras.Input((1,)), layers.Dense(1, name="a\x1b[2J\nb")], name="c\rd").summary(
        print_fn=(texts := []).append
    )
    assert r"a\x1b[2J\nb" in texts[0] and r"c\rd" in texts[0]


@pytest.mark.parametrize("stage", ["add", "plan"])
def test_work_is_linear_in_depth(stage):
    def count_calls(depth):
        model, x, calls = keras.Sequential([keras.Input((4,))]), np.ones((2, 4), "float32"), []

        def add():
            for _ in range(depth):
                model.add(layers.Dense(4, "tanh"))

        if stage == "plan":
            add()
            model.compile("sgd", "mse")
            model.train_on_batch(x, x)
        sys.setprofile(lambda *_: calls.append(None))
        try:
            add() if stage == "add" else model.train_on_batch(x, x)
        finally:
            sys.setprofile(None)
        return len(calls)

    assert count_calls(40) < 4.5 * count_calls(10)
