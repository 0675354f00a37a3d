import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, optimizers

X = np.random.default_rng(0).normal(size=(8, 3))


def small_model(optimizer):
    keras.utils.set_random_seed(0)
    stack = [layers.Dense(units, name=name) for units, name in ((4, "base"), (4, "neck"), (3, "head"))]
    model = keras.Sequential([keras.Input((3,)), *stack])
    model.compile(optimizer, "mse")
    return model


def trained(model):
    model.fit(X, X, batch_size=2, verbose=0)
    return model.get_weights()


def by_layer(slow=0.01):
    shared = optimizers.SGD(slow, momentum=0.5)
    patterns = {".*base/.*": shared, ".*neck/.*": shared}
    return optimizers.MultiOptimizer(optimizers.OptimizerMap(optimizers.Adam(0.1), patterns))


def scaled(inner):
    return optimizers.LossScaleOptimizer(inner, 8, dynamic_growth_steps=3)


def test_each_weight_has_its_own_optimizer():
    frozen = small_model(optimizers.Adam(0.1))
    frozen.layers[0].trainable = frozen.layers[1].trainable = False
    np.testing.assert_equal(trained(small_model(by_layer(slow=0.0))), trained(frozen))


def test_a_scale_that_is_a_power_of_two_changes_no_bit():
    model = small_model(scaled(optimizers.Adam(use_ema=True)))
    np.testing.assert_equal(trained(model), trained(small_model(optimizers.Adam(use_ema=True))))
    assert float(model.optimizer.dynamic_scale) == 16


@pytest.mark.parametrize(
    "make",
    [by_layer, lambda: scaled(by_layer()), lambda: scaled(optimizers.Adam()), optimizers.Muon, optimizers.Adafactor],
)
def test_a_run_resumes_from_its_file(make, tmp_path):
    trained(model := small_model(make()))
    model.save(tmp_path / "m.keras")
    np.testing.assert_equal(trained(keras.models.load_model(tmp_path / "m.keras")), trained(model))


def test_an_overflow_is_skipped_until_the_scale_is_gone():
    optimizer, weight = scaled(optimizers.SGD(1.0)), keras.Variable(1.0)
    for _ in range(3):
        optimizer.apply([np.inf], [weight])
    assert (float(optimizer.dynamic_scale), float(weight), int(optimizer.iterations)) == (1, 1, 0)
    with pytest.raises(FloatingPointError):
        optimizer.apply([np.inf], [weight])


def test_one_bad_gradient_stops_every_inner_optimizer():
    weights = [keras.Variable(1.0, name=name) for name in "ab"]
    optimizer = optimizers.MultiOptimizer(lambda weight: optimizers.SGD())
    with pytest.raises(FloatingPointError):
        optimizer.apply([1.0, np.nan], weights)
    assert list(map(float, weights)) == [1, 1] and len(optimizer.optimizers) == 2


def edit_after_use():
    trained(model := small_model(by_layer()))
    model.optimizer.optimizer_map[".*head/.*"] = optimizers.SGD()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (edit_after_use, "already"),
        (lambda: setattr(by_layer(), "clipnorm", 1), "optimizer inside"),
        (lambda: optimizers.LossScaleOptimizer(optimizers.SGD(), use_ema=True), "optimizer inside"),
        (lambda: optimizers.LossScaleOptimizer("sgd"), "inner_optimizer"),
        (lambda: optimizers.OptimizerMap(by_layer()), "no other inside"),
        (lambda: by_layer().optimizer_map["base/neck/kernel"], "one pattern"),
    ],
)
def test_bad_input(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
