import collections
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


class Lowest(metrics.Metric):
    def __init__(self):
        super().__init__()
        self.low = self.add_weight(initializer=keras.initializers.Constant(100))

    def update_state(self, values):
        self.low.assign(ops.minimum(self.low, min(values)))

    def result(self):
        return self.low + 0


class OldReset(Lowest):
    def reset_states(self):
        super().reset_states()
        self.low.assign(4)


class InLists(metrics.Metric):
    def __init__(self):
        super().__init__()
        self.totals, self.inner, self.scale = {"all": [keras.Variable(0.0)]}, [OldReset()], keras.Variable(1.0)

    def update_state(self, values):
        self.totals["all"][0].assign_add(sum(values))
        self.inner[0].update_state(values)

    def result(self):
        return (self.totals["all"][0] + self.inner[0].result()) * self.scale


class InPython(metrics.Metric):
    def __init__(self):
        super().__init__()
        self.count, self.seen, self.table, self.scale = 0, [], np.zeros(2), 1
        self.by_size, self.is_built = collections.defaultdict(list), False

    def update_state(self, values):
        if not self.is_built:
            self.total, self.is_built = self.add_weight(), True
        self.total.assign_add(1)
        self.count += 1
        self.seen += values
        self.table[0] += 1
        self.by_size[len(values)].append(values)

    def result(self):
        return (self.total + self.count + len(self.seen) + self.table[0] + len(self.by_size[2])) * self.scale


@pytest.mark.parametrize(("kind", "expected"), [(Lowest, 5), (OldReset, 4), (InLists, 32), (InPython, 12)])
def test_a_users_metric_forgets_its_state_and_keeps_its_settings(kind, expected):
    metric = kind()
    metric.update_state([1, 2])
    metric.scale = keras.Variable(2.0) if kind is InLists else 2
    for _ in range(2):
        metric.update_state([3, 9])
        metric.reset_state()
        assert float(metric([5, 7])) == expected
    assert len(metric.variables) == (3 if kind is InLists else 1)


def test_stateless_calls_change_nothing():
    metric = metrics.Mean()
    metric.update_state([10])
    state = metric.stateless_update_state(metric.stateless_reset_state(), [1, 3])
    assert (float(metric.stateless_result(state)), float(metric.result())) == (2, 10)


@pytest.mark.parametrize("make", [metrics.AUC, lambda: metrics.AUC(multi_label=True)])
def test_auc_ranks_scores_of_any_size(make):
    metric, (y, logits) = make(), sample("binary logits", (400, 1))
    batches = [1 / (1 + np.exp(-logits - y)), logits + y, (logits + y) * 30]
    for scores in batches:
        metric.update_state(y, scores)
    assert float(metric.result()) == pytest.approx(pairs_in_order(np.tile(y, (3, 1)), np.concatenate(batches)), 1e-3)
    metric.reset_state()
    assert metric(y, batches[0]) == make()(y, batches[0]) and len(metric.true_positives) == 200


@pytest.mark.parametrize(
    ("metric", "y_true"),
    [
        ("sparse_categorical_accuracy", [1, 255, -1]),
        (metrics.SparseTopKCategoricalAccuracy(1), [1, 255, -1]),
        ("categorical_accuracy", [[0, 1], [0, 0], [0, 0]]),
        (metrics.OneHotMeanIoU(2), [[0, 1], [0, 0], [0, 0]]),
    ],
)
def test_a_void_label_is_neither_right_nor_wrong(metric, y_true):
    assert float(metrics.get(metric)(y_true, [[0.1, 0.9]] * 3)) == 1


def test_an_adjusted_score_of_too_few_samples_is_nan():
    assert np.isnan(metrics.R2Score(num_regressors=2)([0, 1, 2], [0, 1, 3]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: metrics.get("precison"), "'precision'"),
        (lambda: metrics.Precision(1.5), "threshold"),
        (lambda: metrics.Precision()(*sample("binary logits")), "thresholds=0 for logits"),
        (lambda: setattr(metrics.Precision(), "thresholds", [0.9]), "Make a new one"),
        (lambda: setattr(metrics.AUC(), "curve", "pr!"), "curve"),
        (lambda: metrics.categorical_accuracy([[1]], [[0.2]]), "binary_accuracy"),
        (lambda: metrics.sparse_categorical_accuracy([0], [[0.9]]), "binary_accuracy"),
        (lambda: metrics.MeanIoU(2, sparse_y_pred=False)([1], [[0.9]]), "BinaryIoU"),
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
