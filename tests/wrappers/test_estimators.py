import numpy as np
import pytest

import layerkit as keras
from tests.support import require

require("sklearn")

from sklearn.base import clone  # noqa: E402
from sklearn.ensemble import AdaBoostClassifier  # noqa: E402
from sklearn.model_selection import GridSearchCV  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402
from sklearn.preprocessing import StandardScaler  # noqa: E402
from sklearn.utils.estimator_checks import estimator_checks_generator  # noqa: E402

from layerkit.wrappers import SKLearnClassifier, SKLearnRegressor, SKLearnTransformer  # noqa: E402

X = np.random.default_rng(0).normal(size=(90, 2))
X += np.sign(X)
NAMES = np.where(X[:, 0] > 0, "east", "west")
QUIET = {"verbose": 0, "epochs": 10}


def build(X, y, loss="mse", activation=None, units=None, rate=0.1):
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(units or y.shape[1], activation)])
    model.compile(keras.optimizers.Adam(rate), loss)
    return model


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


SOFTMAX = {"loss": "categorical_crossentropy", "activation": "softmax"}


ESTIMATORS = [
    SKLearnClassifier(build, model_kwargs=SOFTMAX, fit_kwargs={"verbose": 0}),
    SKLearnRegressor(build, fit_kwargs={"verbose": 0}),
    SKLearnTransformer(build, fit_kwargs={"verbose": 0}),
]


@pytest.mark.parametrize(
    ("estimator", "check"),
    [pair for estimator in ESTIMATORS for pair in estimator_checks_generator(estimator)],
    ids=lambda value: value.func.__name__ if hasattr(value, "func") else type(value).__name__,
)
def test_scikit_learn_s_checks(estimator, check, request):
    if "sample_weight_equivalence" in check.func.__name__:  # it compares to 1e-7
        keras.config.set_floatx("float64")
        request.addfinalizer(lambda: keras.config.set_floatx("float32"))
    check(estimator)


def test_a_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), SKLearnClassifier(build, fit_kwargs=QUIET))
    grid = {"sklearnclassifier__model_kwargs": [SOFTMAX | {"rate": rate} for rate in (0.0, 0.1)]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss").fit(X * 100, NAMES)
    assert search.best_index_ == 1
    assert search.best_estimator_[-1].epoch_ == 10
    np.testing.assert_array_equal(search.predict(X * 100), NAMES)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "sparse_categorical_crossentropy", "activation": "softmax"},
        {"loss": keras.losses.SparseCategoricalCrossentropy(from_logits=True)},
        {"loss": "binary_crossentropy", "activation": "sigmoid", "units": 1},
        {"loss": keras.losses.BinaryCrossentropy(from_logits=True), "units": 1},
    ],
)
def test_any_usual_output_and_loss_on_images(options):
    images = X[:, :, None, None]
    classifier = SKLearnClassifier(build, model_kwargs=options).fit(images, NAMES, **QUIET)
    assert classifier.score(images, NAMES) == 1
    np.testing.assert_allclose(classifier.predict_proba(images)[:, 0], NAMES == "east", atol=0.3)


def test_a_model_is_copied_unless_it_is_a_warm_start():
    model = build(X, X)
    model.build((None, 2))
    before = model.get_weights()[0]
    assert clone(SKLearnRegressor(model, fit_kwargs=QUIET)).fit(X, X).score(X, X) > 0.9
    SKLearnRegressor(model, fit_kwargs=QUIET).fit(X, X)
    np.testing.assert_array_equal(model.get_weights()[0], before)
    SKLearnRegressor(model, warm_start=True, fit_kwargs=QUIET).fit(X, X).fit(X, X)
    assert int(model.optimizer.iterations) == 60


def test_refusals():
    with pytest.raises(ValueError, match="compiled"):
        SKLearnRegressor(keras.Sequential()).fit(X, X)
    with pytest.raises(ValueError, match="each of the 2 classes, got 3"):
        SKLearnClassifier(build, model_kwargs={"units": 3}).fit(X, NAMES)
    with pytest.raises(ValueError, match="north"):
        SKLearnClassifier(build, True, SOFTMAX, QUIET).fit(X, NAMES).fit(X[:2], ["east", "north"])


def test_only_the_ratios_of_sample_weights_count():
    def by_descent(X, y):
        (model := build(X, y)).compile("sgd", "mse")
        return model

    regressor, weights = SKLearnRegressor(by_descent, fit_kwargs=QUIET, random_state=1), np.arange(90.0)
    plain, small, large = (regressor.fit(X, X, each).predict(X) for each in (None, weights / 4005, weights))
    np.testing.assert_allclose(small, large, atol=1e-5)
    assert not np.allclose(plain, large, atol=1e-3)
    boosted = AdaBoostClassifier(SKLearnClassifier(build, False, SOFTMAX, QUIET), n_estimators=2, random_state=0)
    assert boosted.fit(X, NAMES).score(X, NAMES) == 1


def test_random_state_leaves_the_programs_seeds_alone():
    expected = keras.random.normal((3,)).tolist()
    keras.utils.set_random_seed(0)
    SKLearnRegressor(build, fit_kwargs=QUIET, random_state=1).fit(X, X)
    assert keras.random.normal((3,)).tolist() == expected
