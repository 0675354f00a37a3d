"""`fit`, `evaluate` and `predict`: what they take, what they compute and what they refuse."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops
from tests.models.helpers import LABELS, SPARSE, X, assert_same_arrays, classifier, fit


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "lists": np.ndarray.tolist,
    "rows": list,
    "tensors": ops.convert_to_tensor,
    "read-only": read_only,
    "strided": lambda array: np.repeat(array, 2, 0)[::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    **{
        dtype: lambda array, dtype=dtype: array.astype(dtype)
        for dtype in ("float16", "float64", "uint8", "bool", ">f4")
    },
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("start", [[keras.Input((5,))], []], ids=["built", "unbuilt"])
def test_every_form_of_data_trains_the_same(engine, form, start):
    def trained(convert):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([*start, layers.Dense(2, activation="softmax")])
        model.compile("adam", SPARSE)
        x, y = convert((X > 0).astype("float32")), convert(LABELS % 2)
        fit(model, x, y, batch_size=7)
        return [*model.get_weights(), model.evaluate(x, y, verbose=0), model.predict(x, verbose=0)]

    assert_same_arrays(trained(FORMS[form]), trained(np.asarray))


def test_a_step_is_the_gradient_step_worked_out_by_hand():
    model, weights = classifier(optimizer=keras.optimizers.SGD(0.5)), np.linspace(0, 2, 24)
    kernel, bias = model.get_weights()
    probabilities = np.exp(X @ kernel) / np.exp(X @ kernel).sum(1, keepdims=True)
    errors = (probabilities - np.eye(3)[LABELS]) * weights[:, None] / 24
    loss = model.train_on_batch(X, LABELS, weights)
    assert loss == pytest.approx(np.mean(-np.log(probabilities[range(24), LABELS]) * weights))
    np.testing.assert_allclose(model.get_weights()[0], kernel - 0.5 * X.T @ errors, atol=1e-6)
    np.testing.assert_allclose(model.get_weights()[1], bias - 0.5 * errors.sum(0), atol=1e-6)


def test_class_weights_are_sample_weights():
    by_class = fit(classifier(), class_weight={0: 3, 2: 0.5}, epochs=2)
    assert by_class == fit(classifier(), sample_weight=np.array([3, 1, 0.5])[LABELS], epochs=2)
    one_hot = fit(classifier("categorical_crossentropy"), X, np.eye(3)[LABELS], class_weight={0: 3, 2: 0.5}, epochs=2)
    assert one_hot["loss"] == pytest.approx(by_class["loss"])


@pytest.mark.parametrize("loss", ["mse", lambda y, prediction: ops.mean((y - prediction) ** 2)])
def test_flat_targets_meet_a_column_of_outputs_row_by_row(loss):
    model = classifier(loss, 1, None)
    expected = np.mean((model.predict(X, verbose=0)[:, 0] - LABELS) ** 2)
    assert model.evaluate(X, LABELS, verbose=0) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "activation", "units", "target"), [(SPARSE, "softmax", 2, 1), ("binary_crossentropy", "sigmoid", 1, 0)]
)
@pytest.mark.parametrize("apart", [False, True])
def test_cross_entropy_comes_from_the_logits(loss, activation, units, target, apart):
    ending = [layers.Dense(units), layers.Activation(activation)] if apart else [layers.Dense(units, activation)]
    model = keras.Sequential([keras.Input((1,)), *ending])
    model.set_weights([np.eye(1, units), np.zeros(units)])
    model.compile("sgd", loss)
    assert model.train_on_batch([[200.0]], [target]) == pytest.approx(200)
    assert model.get_weights()[0][0, 0] == pytest.approx(-1)


def test_uneven_batches_give_the_mean_over_samples():
    model = classifier(metrics=["accuracy"])
    assert model.evaluate(X, LABELS, batch_size=23, verbose=0) == pytest.approx(model.test_on_batch(X, LABELS))


class Recorder(keras.Model):
    """Its data are the samples' numbers."""

    def __init__(self):
        super().__init__()
        self.trained, self.tested = [], []
        self.compile("sgd")

    def train_step(self, data):
        self.trained += data.tolist()
        return {"steps": len(data)}

    def test_step(self, data):
        self.tested += data.tolist()
        return {"steps": len(data)}


def test_each_epoch_shuffles_anew_and_validation_takes_the_tail():
    model = Recorder()
    history = fit(model, np.arange(40), validation_split=0.25, batch_size=8, epochs=2)
    first, second = model.trained[:30], model.trained[30:]
    assert sorted(first) == sorted(second) == list(range(30)) != first != second
    assert model.tested == list(range(30, 40)) * 2
    assert history == {"steps": [6, 6], "val_steps": [2, 2]}


def test_epochs_steps_and_the_frequency_of_validation():
    model, numbers = Recorder(), np.arange(12)
    options = {"initial_epoch": 3, "epochs": 7, "steps_per_epoch": 2, "validation_freq": 3, "validation_steps": 1}
    history = model.fit(numbers, None, 2, verbose=0, shuffle=False, validation_data=(numbers,), **options)
    assert (history.epoch, model.trained, model.tested) == ([3, 4, 5, 6], [*range(12), *range(4)], [0, 1])


def test_two_short_fits_equal_one_long_fit():
    short, long = (classifier(optimizer="adam", hidden=[layers.Dropout(0.5, seed=1)]) for _ in range(2))
    fit(long, batch_size=5, epochs=3)
    fit(short, batch_size=5)
    fit(short, batch_size=5, epochs=2)
    assert_same_arrays(short.get_weights(), long.get_weights())


def test_a_generator_trains_as_the_arrays_do():
    batches = ((X[start : start + 8], LABELS[start : start + 8]) for _ in range(2) for start in (0, 8, 16))
    expected = fit(classifier(), batch_size=8, epochs=2, shuffle=False)
    assert fit(classifier(), batches, steps_per_epoch=3, epochs=2) == expected


def test_trainable_takes_effect_without_compiling_again():
    model = classifier(optimizer="adam", hidden=[layers.Dense(4), layers.BatchNormalization()])
    for flags in (False, False, True), (True, True, False), (True, False, True):
        before = [layer.get_weights() for layer in model.layers]
        for layer, flag in zip(model.layers, flags, strict=True):
            layer.trainable = flag
        fit(model)
        moved = [
            any((a != b).any() for a, b in zip(layer.get_weights(), old, strict=True))
            for layer, old in zip(model.layers, before, strict=True)
        ]
        assert tuple(moved) == flags


class OwnSteps(keras.Sequential):
    """In the style of Keras's guide for its TensorFlow backend."""

    def train_step(self, data):
        x, y = data
        with keras.GradientTape() as tape:
            y_pred = self(x, training=True)
            loss = self.compute_loss(y=y, y_pred=y_pred)
        self.optimizer.apply_gradients(
            zip(tape.gradient(loss, self.trainable_variables), self.trainable_variables, strict=True)
        )
        for metric in self.metrics:
            if metric.name == "loss":
                metric.update_state(loss)
            else:
                metric.update_state(y, y_pred)
        return {metric.name: metric.result() for metric in self.metrics}


def test_an_own_train_step_and_an_own_loop_do_what_fit_does():
    def make(cls):
        keras.utils.set_random_seed(0)
        hidden = (
            layers.Dense(4, use_bias=False, activity_regularizer=ops.sum),
            layers.BatchNormalization(),
            layers.Dropout(0.2),
        )
        return cls([*hidden, layers.Dense(3, activation="softmax")])

    histories, weights = [], []
    for cls in keras.Sequential, OwnSteps:
        model = make(cls)
        model.compile("adam", SPARSE, metrics=["accuracy"])
        histories.append(list(fit(model, batch_size=8, shuffle=False).values()))
        weights.append(model.get_weights())
    model, optimizer, loss_of = (
        make(keras.Sequential),
        keras.optimizers.Adam(),
        keras.losses.SparseCategoricalCrossentropy(),
    )
    for x, y in zip(np.split(X, 3), np.split(LABELS, 3), strict=True):
        with keras.GradientTape() as tape:
            loss = loss_of(y, model(x, training=True)) + sum(model.losses)
        optimizer.apply_gradients(
            zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables, strict=True)
        )
    np.testing.assert_allclose(*histories, rtol=1e-5)
    for from_fit, *others in zip(*weights, model.get_weights(), strict=True):
        np.testing.assert_allclose(others, [from_fit] * 2, atol=1e-6)


def test_a_models_own_metrics_are_reset_for_each_epoch_and_for_validation():
    class Counting(keras.Model):
        def __init__(self):
            super().__init__()
            self.seen = keras.metrics.Sum(name="seen")

        def train_step(self, data):
            self.seen.update_state(len(data))
            return {"seen": self.seen.result()}

        test_step = train_step

    model = Counting()
    model.compile("sgd")
    assert fit(model, X, batch_size=5, epochs=2, validation_data=(X[:7],)) == {"seen": [24, 24], "val_seen": [7, 7]}


def test_results_come_in_the_order_of_keras_3():
    x = keras.Input((5,))
    model = keras.Model(x, [layers.Dense(1, name=name)(x) for name in "ba"])
    model.compile("sgd", "mse", metrics=[["mae"], ["mae"]], weighted_metrics=[["mse"], []])
    by_name = model.test_on_batch(X, [LABELS, LABELS], return_dict=True)
    order = "loss", "b_loss", "a_loss", "a_mae", "b_mae", "b_mse"
    assert model.test_on_batch(X, [LABELS, LABELS]) == [by_name[name] for name in order]


def test_float64_is_kept_throughout():
    model = keras.Sequential(
        [keras.Input((1,), dtype="float64"), layers.Dense(1, kernel_initializer="ones", dtype="float64")]
    )
    assert model.predict(np.array([[1 + 1e-12]]), verbose=0)[0, 0] == 1 + 1e-12


def spoiled(array, value):
    return np.concatenate([array[:-1], np.full_like(array[-1:], value)])


@pytest.mark.parametrize(
    ("loss", "data", "options", "message"),
    [
        (SPARSE, (X, LABELS[:5]), {}, "x has 24, y has 5"),
        (SPARSE, (X[:0], LABELS[:0]), {}, "empty"),
        (SPARSE, (X,), {}, "needs targets"),
        (SPARSE, (X[:, :4], LABELS), {}, r"\(None, 5\), got \(\d+, 4\)"),
        (SPARSE, (X, spoiled(LABELS, 3)), {}, "0 to 2, got 3"),
        (SPARSE, (X, spoiled(LABELS, -1)), {}, "0 to 2, got -1"),
        (SPARSE, (X, np.eye(3)[LABELS]), {}, "use categorical_crossentropy"),
        ("categorical_crossentropy", (X, LABELS), {}, "use sparse_categorical_crossentropy"),
        ("mse", (X, X), {}, r", 3\), got \(\d+, 5\)"),
        (SPARSE, (), {"validation_data": (X, spoiled(LABELS, 7))}, "0 to 2, got 7"),
        (SPARSE, (), {"validation_data": (X, LABELS[:4])}, "x has 24, y has 4"),
        (SPARSE, (), {"validation_data": (X[:, :4], LABELS)}, r"\(None, 5\), got \(24, 4\)"),
        (SPARSE, (), {"validation_data": (X,)}, "needs targets"),
        (SPARSE, (), {"sample_weight": LABELS[:4]}, "sample_weight has 4"),
        (SPARSE, (), {"epoch": 2}, "'epoch'.*'epochs'"),
        (SPARSE, (), {"validation_split": 1.5}, "validation_split.*1.5"),
    ],
)
def test_bad_data_is_refused_before_the_first_step(loss, data, options, message):
    model = classifier(loss)
    with pytest.raises(ValueError, match=message):
        fit(model, *data, batch_size=4, shuffle=False, **options)
    assert_same_arrays(model.get_weights(), classifier().get_weights())


def test_a_bad_token_id_is_refused_before_the_first_step():
    model = classifier(hidden=[layers.Embedding(9, 2), layers.Flatten()])
    with pytest.raises(ValueError, match=r"Embedding.*0 to 8, got 9"):
        fit(model, spoiled(np.ones((24, 5), int), 9), LABELS, batch_size=4, shuffle=False)
    assert int(model.optimizer.iterations) == 0


def test_an_ignored_class_and_an_own_loss_may_have_any_label():
    model = classifier(keras.losses.SparseCategoricalCrossentropy(ignore_class=-1))
    expected = model.test_on_batch(X[:-1], LABELS[:-1])
    assert fit(model, X, spoiled(LABELS, -1))["loss"] == pytest.approx([expected])
    own = classifier(lambda y, prediction: ops.mean(y) + ops.sum(prediction, -1))
    assert fit(own, X, np.full((24, 7), -9))["loss"] == pytest.approx([-8])


def test_training_needs_compile_an_optimizer_and_a_loss():
    with pytest.raises(ValueError, match=r"compile\(\).*before fit"):
        fit(keras.Sequential([layers.Dense(3)]))
    with pytest.raises(ValueError, match="expected an optimizer"):
        fit(classifier(optimizer=None))
    with pytest.raises(ValueError, match="has no loss"):
        fit(classifier(None))


@pytest.mark.parametrize("hook", ["on_epoch_begin", "on_train_batch_begin", "on_train_batch_end"])
def test_evaluating_from_a_callback_leaves_the_epochs_figures(hook):
    model, twin, seen = classifier(metrics=["accuracy"]), classifier(metrics=["accuracy"]), []

    def look(*_):
        seen.append((model.evaluate(X * 9, LABELS, verbose=0), model.test_on_batch(X * 9, LABELS)))

    history = fit(model, batch_size=8, epochs=2, callbacks=keras.callbacks.LambdaCallback(**{hook: look}))
    assert history == fit(twin, batch_size=8, epochs=2)
    assert seen[0][0] == pytest.approx(seen[0][1])
