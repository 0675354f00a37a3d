import json

import numpy as np
import pytest

import layerkit as keras
from layerkit import metrics, ops
from tests.losses.table import sample
from tests.metrics.table import METRICS, batch

every_metric = pytest.mark.parametrize(("name", "options", "kind"), METRICS, ids=str)


def test_the_table_has_every_metric():
    classes = {name for name in metrics.__all__ if name[0].isupper()}
    assert {name for name, *_ in METRICS} == classes - {"Metric", "MeanMetricWrapper"}


def pairs_in_order(y, p):
    return (p[y == 1][:, None] > p[y == 0]).mean()


@pytest.mark.parametrize(
    ("metric", "kind", "formula"),
    [
        ("binary_accuracy", "binary", lambda y, p: ((p > 0.5) == y).mean()),
        ("categorical_accuracy", "one-hot", lambda y, p: (p.argmax(-1) == y.argmax(-1)).mean()),
        ("sparse_categorical_accuracy", "sparse", lambda y, p: (p.argmax(-1) == y).mean()),
        (metrics.SparseTopKCategoricalAccuracy(4), "sparse", lambda y, p: (p.argmin(-1) != y).mean()),
        ("mse", "real", lambda y, p: ((y - p) ** 2).mean()),
        ("root_mean_squared_error", "real", lambda y, p: np.sqrt(((y - p) ** 2).mean())),
        ("r2_score", "real", lambda y, p: np.mean(1 - ((y - p) ** 2).mean((0, 1)) / y.var((0, 1)))),
        ("precision", "binary", lambda y, p: y[p > 0.5].mean()),
        ("Recall", "binary", lambda y, p: (p[y == 1] > 0.5).mean()),
        (metrics.AUC(100_000), "binary", pairs_in_order),
        (metrics.BinaryIoU([1]), "binary", lambda y, p: (y & (p >= 0.5)).sum() / (y | (p >= 0.5)).sum()),
    ],
)
def test_formula(metric, kind, formula):
    np.testing.assert_allclose(metrics.get(metric)(*sample(kind)), formula(*sample(kind)), rtol=1e-5)


@every_metric
def test_uneven_shares_add_up_and_weights_are_repeats(name, options, kind):
    options = {key: value for key, value in options.items() if key != "num_regressors"}  # it counts rows
    whole, shared = (getattr(metrics, name)(**options) for _ in range(2))
    arguments, weights = batch(kind, 0)
    for rows in (slice(0), slice(3), slice(3, None)):
        shared.update_state(*(each[rows] for each in arguments), sample_weight=weights[rows])
    np.testing.assert_allclose(shared.result(), whole(*(np.repeat(each, weights, 0) for each in arguments)), 1e-6)
    assert {variable.dtype for variable in shared.variables} == {"float64"}


@every_metric
def test_a_config_and_a_reset_both_give_a_fresh_metric(name, options, kind):
    metric = getattr(metrics, name)(**options)
    assert not np.any(metric.result())
    metric.update_state(*batch(kind, 0)[0])
    rebuilt = metrics.deserialize(json.loads(json.dumps(metrics.serialize(metric))))
    metric.reset_state()
    np.testing.assert_array_equal(metric(*batch(kind, 1)[0]), rebuilt(*batch(kind, 1)[0]))


@pytest.mark.parametrize("name", ["binary_accuracy", "mae", "precision", "auc", "f1_score", "r2_score", "BinaryIoU"])
def test_masked_steps_are_left_out(name):
    (y_true, y_pred), mask = sample("binary"), np.arange(3) < np.arange(7)[:, None] % 4
    masked = ops.convert_to_tensor(y_pred).with_mask(ops.convert_to_tensor(mask))
    np.testing.assert_allclose(metrics.get(name)(y_true, masked), metrics.get(name)(y_true[mask], y_pred[mask]), 1e-6)


@pytest.mark.parametrize("name", ["binary_accuracy", "mae", "recall", "auc", "f1_score", "r2_score", "BinaryIoU"])
def test_a_vector_is_never_broadcast_against_a_column(name):
    y_true, y_pred = sample("binary", (17, 1))
    np.testing.assert_array_equal(metrics.get(name)(y_true[:, 0], y_pred), metrics.get(name)(y_true, y_pred))
    with pytest.raises(ValueError, match=r"\(17, 3\).*got \(17, 1\)"):
        metrics.get(name)(y_true, np.tile(y_pred, 3))


def test_counts_stay_exact_past_the_reach_of_float32():
    metric = metrics.TruePositives(dtype="float64")
    metric.update_state([1], [1.0], sample_weight=[2**24])
    assert float(metric([1], [1.0])) == 2**24 + 1


def test_f1_of_one_output_uses_a_threshold():
    assert float(metrics.F1Score("micro")([[1], [0]], [[0.9], [0.1]])) == 1


def test_an_ignored_class_is_left_out_of_the_mean():
    metric = metrics.SparseCategoricalCrossentropy(ignore_class=-1)
    assert float(metric([0, -1], [[0.5, 0.5], [0.1, 0.9]])) == pytest.approx(np.log(2))


def test_a_wrapped_function_keeps_its_options():
    metric = metrics.MeanMetricWrapper(metrics.top_k_categorical_accuracy, k=2)
    assert metrics.deserialize(metrics.serialize(metric))(*sample("one-hot")) == metric(*sample("one-hot")) < 1


def test_a_users_function_and_subclass_in_fit():
    class Seen(metrics.Metric):
        def __init__(self, name="seen"):
            super().__init__(name=name)
            self.total = self.add_weight(name="total", initializer="zeros")

        def update_state(self, y_true, y_pred, sample_weight=None):
            self.total.assign_add(ops.sum(y_true))

        def result(self):
            return self.total

    def gap(y_true, y_pred):
        return y_true - y_pred

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0), "mse", metrics=[Seen(), gap, "f1_score"])
    history = model.fit(np.ones((5, 1)), np.arange(5), batch_size=2, epochs=2, verbose=0).history
    assert (history["seen"], history["gap"]) == ([10, 10], [2, 2])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: metrics.get("precison"), "'precision'"),
        (lambda: metrics.Precision(1.5), "threshold"),
        (lambda: metrics.Precision(class_id=5)(*sample("binary")), "class_id=5"),
        (lambda: metrics.Recall()(*sample("sparse")), "one-hot"),
        (lambda: metrics.AUC(curve="precision"), "ROC"),
        (lambda: metrics.AUC(multi_label=True, num_labels=2)(*sample("binary")), "2 columns"),
        (lambda: metrics.MeanIoU(5)(*sample("sparse")), "sparse_y_pred=False"),
        (lambda: metrics.MeanIoU(5)([255], [1]), "got 255"),
        (lambda: metrics.IoU(2, [2]), "target_class_ids"),
        (lambda: metrics.TopKCategoricalAccuracy()(*sample("sparse")), "use sparse_top_k"),
    ],
)
def test_bad_input(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
