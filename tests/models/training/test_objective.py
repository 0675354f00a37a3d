"""Losses and metrics count what they should, as `compile` joins them."""

import collections

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, losses, metrics, ops

RANDOM = np.random.default_rng(0)
LOG2 = np.log(2)


def compiled(shape, *stack, loss, **options):
    model = keras.Sequential([keras.Input(shape), *stack])
    model.compile(keras.optimizers.SGD(0.0), loss, **options)
    return model


def figures(model, *data, **options):
    return model.evaluate(*data, verbose=0, return_dict=True, **options)


def trained(model, *data, **options):
    """The figures of the last of three epochs, by which a plan has taken over."""
    return {name: values[-1] for name, values in model.fit(*data, epochs=3, verbose=0, **options).history.items()}


def adding(name=None):
    return layers.Dense(1, kernel_initializer="ones", name=name)


def two_heads(arrange=list):
    """Both outputs are the input."""
    x = keras.Input((1,))
    return keras.Model(x, arrange([adding("a")(x), adding("b")(x)]))


class Undecided(keras.Model):
    def __init__(self):
        super().__init__()
        self.head = layers.Dense(2, "softmax", kernel_initializer="zeros")

    def call(self, x):
        return self.head(x)


def own_sparse(y_true, y_pred):
    return losses.sparse_categorical_crossentropy(y_true, y_pred)


MAP = np.tile([0, 0, 0, 1], (2, 4, 1))  # each row looks one-hot
TAGS = np.array([[1, 1, 0, 0], [0, 0, 0, 0]])


@pytest.mark.parametrize(
    ("shape", "units", "loss", "y"),
    [
        ((4, 4, 1), 2, "sparse_categorical_crossentropy", MAP),
        ((4, 4, 1), 2, "sparse_categorical_crossentropy", MAP[..., None]),
        ((4, 4, 1), 2, "categorical_crossentropy", np.eye(2)[MAP]),
        ((4, 4, 1), 2, own_sparse, MAP),
        ((4, 4, 1), 1, "binary_crossentropy", MAP),
        ((4, 4, 1), 1, "binary_crossentropy", MAP[..., None]),
        ((4, 1), 2, "sparse_categorical_crossentropy", TAGS),
        ((4, 1), 2, "crossentropy", TAGS),
        ((2, 4, 4), 0, losses.CategoricalCrossentropy(True, axis=1), np.moveaxis(np.eye(2)[MAP], -1, 1)),
        ((2, 4, 4), 0, losses.SparseCategoricalCrossentropy(True, axis=1), MAP[:, None]),
    ],
)
def test_class_weights_go_to_each_pixel_and_step(shape, units, loss, y):
    activation = "softmax" if units == 2 else "sigmoid"
    last = layers.Dense(units, activation, kernel_initializer="zeros") if units else layers.Identity()
    found = trained(compiled(shape, last, loss=loss), np.zeros((2, *shape)), y, class_weight={1: 9})
    assert found["loss"] == pytest.approx((0.75 + 0.25 * 9) * LOG2)


@pytest.mark.parametrize(("loss", "y"), [("sparse_categorical_crossentropy", MAP), (own_sparse, TAGS)])
def test_class_weights_of_a_subclassed_model(loss, y):
    (model := Undecided()).compile(loss=loss)
    assert model.train_on_batch(np.zeros((*y.shape, 1)), y, class_weight={1: 9}) == pytest.approx(3 * LOG2)


def test_class_weights_that_are_ambiguous_are_refused():
    (model := Undecided()).compile(loss=own_sparse)
    with pytest.raises(ValueError, match="class numbers or one-hot"):
        model.train_on_batch(np.zeros((*MAP.shape, 1)), MAP, class_weight={1: 9})
    with pytest.raises(ValueError, match="rows with 2 ones"):
        trained(compiled((4,), layers.Activation("sigmoid"), loss="bce"), TAGS, TAGS, class_weight={1: 9})
    with pytest.raises(ValueError, match=r"key of class_weight.*got 2"):
        trained(compiled((4,), layers.Dense(1, "sigmoid"), loss="bce"), TAGS, TAGS[:, 0], class_weight={1: 1, 2: 9})


LENGTHS = np.array([5, 1, 3, 2, 4, 1])
IS_STEP = np.arange(5) < LENGTHS[:, None]
STEPS = (RANDOM.uniform(1, 2, (6, 5)) * IS_STEP)[..., None].astype("float32")


@pytest.mark.parametrize("batch_size", [1, 4, 6])
@pytest.mark.parametrize("run", [figures, trained])
def test_a_masked_loss_is_the_mean_over_all_steps(batch_size, run):
    x = keras.Input((5, 1))
    steps = layers.Dense(1, kernel_initializer="ones", kernel_regularizer="l2", name="a")(layers.Masking()(x))
    model = keras.Model(x, [steps, layers.GlobalMaxPooling1D(name="b")(x)])
    model.compile(keras.optimizers.SGD(0.0), "mae", loss_weights=[2, 3], metrics={"a": "mae"})
    a, b = STEPS[IS_STEP].mean(), STEPS.max(1).mean()
    expected = {"loss": 2 * a + 3 * b + 0.01, "a_loss": a, "b_loss": b, "a_mae": a}
    assert run(model, STEPS, [0 * STEPS, np.zeros(6)], batch_size=batch_size) == pytest.approx(expected)


def test_the_width_of_a_batch_changes_nothing():
    model = compiled((None, 1), layers.Masking(), adding(), loss="mae", metrics=["mae"])
    batches = ((x[None, :length], 0 * x[None, :length]) for x, length in zip(STEPS, LENGTHS, strict=True))
    assert figures(model, batches) == pytest.approx(dict.fromkeys(("loss", "mae"), STEPS[IS_STEP].mean()))


@pytest.mark.parametrize("batch_size", [1, 6])
def test_padding_is_left_out_of_an_output_with_the_classes_first(batch_size):
    x, labels = keras.Input((5, 1)), RANDOM.integers(3, size=(6, 5))
    scores = (dense := layers.Dense(3))(layers.Masking()(x))
    model = keras.Model(x, ops.transpose(scores, (0, 2, 1)))
    model.compile(loss=losses.SparseCategoricalCrossentropy(True, axis=1), metrics=["accuracy"])
    alone = compiled((1,), dense, loss=losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    expected = figures(alone, STEPS[IS_STEP], labels[IS_STEP])
    assert figures(model, STEPS, labels, batch_size=batch_size) == pytest.approx(expected)


def test_padding_is_left_out_of_an_output_with_one_number_a_step():
    x = keras.Input((5, 1))
    model = keras.Model(x, ops.squeeze(adding()(layers.Masking()(x)), -1))
    model.compile(loss="mae", metrics=["mae", "root_mean_squared_error"])
    by_sample, squares = (STEPS.sum((1, 2)) / LENGTHS).mean(), STEPS[IS_STEP] ** 2
    found = model.evaluate(STEPS, 9.0 * ~IS_STEP, batch_size=4, verbose=0)
    assert found == pytest.approx([by_sample, by_sample, np.sqrt(squares.mean())])


def test_a_loss_that_the_model_scales_is_still_a_mean_over_steps():
    class Scaled(keras.Sequential):
        def compute_loss(self, *args, **kwargs):
            return 0.01 * super().compute_loss(*args, **kwargs)

    (model := Scaled([layers.Masking(), adding()])).compile(loss="mae")
    assert figures(model, STEPS, 0 * STEPS, batch_size=1)["loss"] == pytest.approx(0.01 * STEPS[IS_STEP].mean())


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize(("reduction", "divisor"), [("mean_with_sample_weight", LENGTHS.sum()), (None, 6)])
def test_other_divisors_do_not_depend_on_the_batches(reduction, divisor, batch_size):
    model, x = compiled((1,), adding(), loss=losses.MeanAbsoluteError(reduction)), STEPS[:, 0]
    found = figures(model, x, 0 * x, sample_weight=LENGTHS, batch_size=batch_size)
    assert found["loss"] == pytest.approx(x[:, 0] @ LENGTHS / divisor)


LOGITS, BITS = np.float32([[-3], [-1], [0.2], [0.3], [4], [-0.1]]), np.array([0, 0, 1, 0, 1, 1])
OF_PROBABILITIES = [
    metrics.AUC, metrics.Precision, metrics.Recall, metrics.FalseNegatives, metrics.BinaryAccuracy, metrics.BinaryIoU,
    metrics.BinaryCrossentropy, metrics.Accuracy, lambda: metrics.F1Score("micro"), lambda: metrics.Recall(0.55),
    lambda: metrics.PrecisionAtRecall(0.9), lambda: metrics.binary_accuracy, lambda: "accuracy",
]  # fmt: skip


@pytest.mark.parametrize("make", OF_PROBABILITIES)
@pytest.mark.parametrize("run", [figures, trained])
def test_metrics_beside_a_loss_of_logits_get_probabilities(make, run):
    with_sigmoid = compiled((1,), adding(), layers.Activation("sigmoid"), loss="bce", metrics=[make()])
    without = compiled((1,), adding(), loss=losses.BinaryCrossentropy(from_logits=True), metrics=[make()])
    expected = list(figures(with_sigmoid, LOGITS, BITS).values())
    assert list(run(without, LOGITS, BITS).values()) == pytest.approx(expected) and expected[1] > 0


class OwnLogitLoss(losses.Loss):
    from_logits = True

    def call(self, y_true, y_pred):
        return ops.softplus(y_pred) - y_true * y_pred


@pytest.mark.parametrize(
    ("loss", "y", "metric", "expected"),
    [
        (losses.BinaryCrossentropy(from_logits=True), BITS, metrics.Recall(thresholds=0), 2 / 3),
        (losses.BinaryCrossentropy(from_logits=True), BITS, metrics.BinaryAccuracy(threshold=0), 4 / 6),
        (losses.BinaryCrossentropy(from_logits=True), BITS, metrics.AUC(from_logits=True), 7 / 9),
        (OwnLogitLoss(), BITS, "accuracy", 4 / 6),
        ("hinge", 2 * BITS - 1, "accuracy", 4 / 6),
        ("squared_hinge", 2 * BITS - 1, "recall", 2 / 3),
        ("mse", BITS, "auc", 7 / 9),
    ],
)
def test_metrics_of_scores(loss, y, metric, expected):
    model = compiled((1,), adding(), loss=loss, metrics=[metric])
    assert model.evaluate(LOGITS, y, verbose=0)[1] == pytest.approx(expected)


@pytest.mark.parametrize("void", [255, -1, 0])
@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_void_labels_count_for_nothing(void, axis, batch_size):
    scores, y = RANDOM.normal(size=(3, 4, 5, 3)), RANDOM.integers(3, size=(3, 4, 5))
    y[RANDOM.random(y.shape) < [[[0.0]], [[0.3]], [[0.8]]]] = void

    def measured(axis, ignored, x, y):
        watched = ["accuracy", metrics.SparseTopKCategoricalAccuracy(2), "sparse_categorical_accuracy"]
        watched += metrics.MeanIoU(3, sparse_y_pred=False, axis=axis), metrics.SparseCategoricalCrossentropy(axis=axis)
        loss = losses.SparseCategoricalCrossentropy(True, ignored, axis=axis)
        model = compiled(x.shape[1:], layers.Identity(), loss=loss, metrics=watched)
        return model.evaluate(x, y, batch_size, verbose=0)

    expected = measured(-1, None, scores[y != void], y[y != void])
    assert measured(axis, void, np.moveaxis(scores, -1, axis), y) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("stack", "loss", "y", "message"),
    [
        ([layers.Dense(1, "sigmoid")], "categorical_crossentropy", BITS, "binary_crossentropy"),
        ([layers.Dense(1)], losses.SparseCategoricalCrossentropy(True), 0 * BITS, "always 0"),
        ([layers.Dense(1, "sigmoid")], "categorical_focal_crossentropy", BITS, "always 0"),
        ([layers.Dense(1, "sigmoid"), layers.Reshape(())], "categorical_crossentropy", BITS, "samples .* for classes"),
        ([adding()], "cosine_similarity", BITS, "no gradient"),
        ([adding()], "binary_crossentropy", BITS, "from -3 to 4.*sigmoid.*from_logits=True"),
        ([adding()], "binary_focal_crossentropy", BITS, "from_logits=True"),
        ([adding()], lambda y, p: ops.binary_crossentropy(y, p), BITS, "from_logits=True"),
        ([layers.Dense(2, kernel_initializer="ones")], "sparse_categorical_crossentropy", BITS, "softmax"),
        ([layers.Dense(2, "sigmoid")], losses.SparseCategoricalCrossentropy(True), BITS, "Remove the sigmoid"),
        ([layers.Dense(1, "sigmoid")], "bce", np.array(["cat", "dog"])[BITS], "cat"),
    ],
)
def test_a_loss_that_cannot_teach_is_refused(stack, loss, y, message):
    model = compiled((1,), *stack, loss=loss)
    with pytest.raises(ValueError, match=message):
        model.fit(LOGITS, y, verbose=0)
    assert int(model.optimizer.iterations) == 0


ONES, ZEROS = np.ones((4, 1)), np.zeros((4, 1))


@pytest.mark.parametrize("kind", ["variable", "vector", "list", "dict"])
def test_changed_loss_weights_take_effect_and_are_saved(kind, tmp_path):
    share, vector, model = keras.Variable(1.0, trainable=False), keras.Variable([1.0, 1.0]), two_heads()
    weights = {"variable": [share, 1], "vector": vector, "list": [1, 1], "dict": {"a": 1}}[kind]
    model.compile(keras.optimizers.SGD(0.0), "mae", loss_weights=weights)
    assert trained(model, ONES, [ZEROS, ZEROS])["loss"] == 2
    share.assign(5.0), vector.assign([5.0, 1.0])
    if kind in ("list", "dict"):
        weights[0 if kind == "list" else "a"] = 5
    model.save(tmp_path / "m.keras")
    for each in (model, keras.models.load_model(tmp_path / "m.keras")):
        assert trained(each, ONES, [ZEROS, ZEROS])["loss"] == 6


def test_a_variable_weighs_the_only_loss_of_a_plan():
    share = keras.Variable(1.0, trainable=False)
    last = layers.Dense(2, "softmax", kernel_initializer="zeros")
    model = compiled((1,), last, loss="sparse_categorical_crossentropy", loss_weights=share)
    trained(model, LOGITS, BITS)
    share.assign(3.0)
    assert trained(model, LOGITS, BITS)["loss"] == pytest.approx(3 * LOG2)


def gap(y_true, y_pred):
    return sum(ops.abs(p - y) for y, p in zip(y_true.values(), y_pred.values(), strict=True))


def by_name(outputs):
    return dict(zip("ab", outputs, strict=True))


Pair = collections.namedtuple("Pair", "a b")


@pytest.mark.parametrize(
    ("arrange", "loss", "weights", "y", "expected"),
    [
        (list, {"a": "mse", "b": ["mae"]}, None, [-ONES, -ONES], {"loss": 6, "a_loss": 4, "b_loss": 2}),
        (tuple, ["mse", ["mae"]], [1, 3], {"b": -ONES, "a": ZEROS}, {"loss": 7, "a_loss": 1, "b_loss": 2}),
        (list, ["mse", ["mse", "mae"]], [1, [2, 3]], [ZEROS, -ONES], {"loss": 15, "a_loss": 1, "b_loss": 6}),
        (list, ["mse", None], None, -ONES, {"loss": 4}),
        (list, {"b": "mse"}, {"b": 2}, [-ONES], {"loss": 8}),
        (lambda pair: Pair(*pair), Pair("mse", "mae"), None, Pair(-ONES, ZEROS), {"loss": 5, "a_loss": 4, "b_loss": 1}),
        (by_name, [gap, {"a": "mse"}], [2, {"a": 3}], [-ONES, ZEROS], {"loss": 18, "a_b_loss": 3, "a_loss": 4}),
        (
            lambda pair: {"p": by_name(pair)}, {"p": ["mse", "mae"]}, {"p": {"b": 2}}, {"p": by_name([-ONES, ZEROS])},
            {"loss": 6, "p/a_loss": 4, "p/b_loss": 1},
        ),
    ],
)  # fmt: skip
@pytest.mark.parametrize("run", [figures, trained])
@pytest.mark.filterwarnings("ignore:The loss does not depend")
def test_losses_find_their_outputs(arrange, loss, weights, y, expected, run):
    (model := two_heads(arrange)).compile(keras.optimizers.SGD(0.0), loss, weights)
    assert run(model, ONES, y) == expected


def test_a_list_for_outputs_that_are_an_unsorted_dict_is_refused():
    model = two_heads(lambda pair: dict(zip("za", pair, strict=True)))
    model.compile(loss=["mse", "mae"])
    with pytest.raises(ValueError, match="loss is a list"):
        figures(model, ONES, {"z": ONES, "a": ONES})
    model.compile(loss=["mse", "mse"])
    with pytest.raises(ValueError, match="y is a list"):
        figures(model, ONES, [ONES, ZEROS])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": {"a": "mse", "c": "mse"}}, r"^loss names \['c'\], but the model's outputs are \['a', 'b'\]"),
        ({"loss": "mse", "metrics": {"c": "mae"}}, "metrics names"),
        ({"loss": ["mse"] * 3}, "one entry for each"),
        ({"loss": "mse", "loss_weights": [1, 2, 3]}, "loss_weights must have"),
        ({"loss": ["mse", None], "metrics": {"b": "mae"}}, "output 'b' need targets"),
    ],
)
def test_what_does_not_fit_the_outputs_is_refused_before_any_step(options, message):
    (model := two_heads()).compile(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(ONES, {"a": ONES} if options["loss"] == ["mse", None] else [ONES, ONES], verbose=0)
    assert int(model.optimizer.iterations) == 0


def test_one_metric_in_several_places_counts_each_apart():
    (model := two_heads()).compile(loss="mse", metrics={"a": (shared := metrics.MeanAbsoluteError("gap")), "b": shared})
    found = figures(model, ONES, [ZEROS, -ONES])
    assert (found["a_gap"], found["b_gap"]) == (1, 2)


@pytest.mark.parametrize(("units", "y"), [(1, BITS), (2, BITS), (2, np.eye(2)[BITS])])
def test_crossentropy_follows_the_shapes(units, y):
    last = layers.Dense(units, "sigmoid" if units == 1 else "softmax", kernel_initializer="zeros")
    assert figures(compiled((1,), last, loss="crossentropy"), LOGITS, y)["loss"] == pytest.approx(LOG2)
