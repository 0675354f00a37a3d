import copy
import pickle
import signal

import numpy as np
import pytest

import layerkit as keras
from layerkit import optimizers
from layerkit.optimizers import schedules
from tests.optimizers.table import OPTIMIZERS, SCHEDULES

GRADIENTS = np.random.default_rng(0).normal(size=(5, 37))
every_optimizer = pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)


def descend(optimizer, gradients=GRADIENTS, dtype="float32"):
    variable = keras.Variable(np.ones(gradients.shape[1:]), dtype=dtype)
    for gradient in gradients:
        optimizer.apply([gradient], [variable])
    return variable.numpy()


def snapshot(optimizer):
    return [variable.numpy() for variable in optimizer._trainable_variables + optimizer.variables]


@pytest.mark.parametrize(("momentum", "nesterov"), [(0, False), (0.9, False), (0.9, True)])
def test_sgd_follows_its_formula(engine, momentum, nesterov):
    weight, speed = 1, 0
    for gradient in GRADIENTS:
        speed = momentum * speed - 0.1 * gradient
        weight = weight + (momentum * speed - 0.1 * gradient if nesterov else speed)
    np.testing.assert_allclose(descend(optimizers.SGD(0.1, momentum, nesterov)), weight, atol=1e-6)


@pytest.mark.parametrize("decay", [0, 0.3])
def test_adam_follows_the_paper(engine, decay):
    weight, mean, square = 1, 0, 0
    for step, gradient in enumerate(GRADIENTS, 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weight = weight * (1 - 0.1 * decay) - 0.1 * (mean / (1 - 0.9**step)) / np.sqrt(square / (1 - 0.999**step))
    np.testing.assert_allclose(descend(optimizers.AdamW(0.1, decay, epsilon=0)), weight, atol=1e-6)


def test_rmsprop_follows_its_formula():
    weight, square = 1, 0
    for gradient in GRADIENTS:
        square = 0.9 * square + 0.1 * gradient**2
        weight = weight - 0.125 * gradient / np.sqrt(square + 1e-7)
    np.testing.assert_allclose(descend(optimizers.RMSprop(0.125), dtype="float64"), weight, atol=1e-12)


def test_centered_rmsprop_survives_a_constant_gradient():
    assert np.isfinite(descend(optimizers.RMSprop(rho=0.3, centered=True), GRADIENTS[[0] * 40] * 100)).all()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"clipvalue": 2}, [2, -2, 2]),
        ({"clipnorm": 1}, [0.6, -0.8, 1]),
        ({"global_clipnorm": 1}, [3 / 13, -4 / 13, 12 / 13]),
    ],
)
@pytest.mark.parametrize("size", [1, 1e30])
def test_clipping(options, expected, size):
    variables = [keras.Variable([0.0, 0.0]), keras.Variable([0.0])]
    optimizers.SGD(1, **options).apply([np.array([3, -4]) * size, np.array([12]) * size], variables)
    np.testing.assert_allclose(-np.concatenate(variables), expected, rtol=1e-6)


def test_accumulation_equals_one_step_on_the_mean():
    accumulated = descend(optimizers.Adam(0.1, gradient_accumulation_steps=2), GRADIENTS)
    np.testing.assert_allclose(
        accumulated, descend(optimizers.Adam(0.1), GRADIENTS[:4].reshape(2, 2, -1).mean(1)), 1e-5
    )


def test_weight_decay_spares_the_excluded():
    variables = [keras.Variable([1.0], name=name) for name in ("kernel", "bias", "gamma")]
    optimizer = optimizers.SGD(0.5, weight_decay=0.5)
    optimizer.exclude_from_weight_decay([variables[2]], ["bias"])
    optimizer.apply([[0.0]] * 3, variables)
    assert list(map(float, variables)) == [0.75, 1, 1]


@every_optimizer
def test_a_step_that_is_not_finite_changes_nothing(name, options):
    optimizer = getattr(optimizers, name)(**options)
    descend(optimizer)
    before = snapshot(optimizer)
    with pytest.raises(FloatingPointError, match="not finite"):
        optimizer.apply([np.where(np.arange(37) == 36, np.inf, 1)])
    np.testing.assert_equal(snapshot(optimizer), before)


@every_optimizer
def test_a_copy_carries_on_alike(name, options):
    optimizer = getattr(optimizers, name)(**options)
    descend(optimizer)
    rebuilt = optimizers.deserialize(optimizers.serialize(optimizer))
    rebuilt.build(copy.deepcopy(optimizer._trainable_variables))
    rebuilt.set_weights([variable.numpy() for variable in optimizer.variables])
    twins = [rebuilt, pickle.loads(pickle.dumps(optimizer))]
    for each in [optimizer, *twins]:
        each.apply([GRADIENTS[0]])
    for twin in twins:
        np.testing.assert_equal(snapshot(twin), snapshot(optimizer))


SETTINGS = [
    ("SGD", "learning_rate", 0.1, 0.4),
    ("SGD", "momentum", 0.0, 0.5),
    ("SGD", "momentum", 0.9, 0.0),
    ("SGD", "weight_decay", 0.0, 0.5),
    ("SGD", "clipnorm", 9.0, 0.5),
    ("RMSprop", "momentum", 0.0, 0.5),
    ("RMSprop", "centered", False, True),
    ("Adam", "beta_1", 0.9, 0.5),
    ("Adam", "amsgrad", False, True),
    ("Adam", "use_ema", False, True),
    ("AdamW", "weight_decay", 0.1, 0.5),
    ("Nadam", "beta_2", 0.9, 0.5),
    ("Lamb", "epsilon", 0.1, 0.5),
    ("Ftrl", "l1_regularization_strength", 0.0, 0.5),
]


@pytest.mark.parametrize(("name", "setting", "first", "then"), SETTINGS)
@pytest.mark.parametrize("is_variable", [False, True])
def test_a_changed_setting_takes_effect_and_is_saved(name, setting, first, then, is_variable):
    held = keras.Variable(first, trainable=False) if is_variable and type(first) is float else None
    changed = getattr(optimizers, name)(**{setting: first if held is None else held})
    changed.build([weight := keras.Variable(np.ones(37, "float32"))])
    setattr(changed, setting, then) if held is None else held.assign(then)
    for gradient in GRADIENTS:
        changed.apply([gradient])
    fresh = getattr(optimizers, name)(**{setting: then}, name=changed.name)
    np.testing.assert_allclose(weight, descend(fresh), rtol=1e-5)
    assert changed.get_config() == pytest.approx(fresh.get_config())
    assert [each.shape for each in changed.variables] == [each.shape for each in fresh.variables]


def test_a_plan_follows_settings_that_change_between_steps():
    def train(run_eagerly):
        rate, momentum, strength = (keras.Variable(each, trainable=False) for each in (0.1, 0.0, 0.0))
        penalty = keras.regularizers.L1L2(l2=strength)
        dense = keras.layers.Dense(1, kernel_initializer="ones", kernel_regularizer=penalty, use_bias=False)
        model = keras.Sequential([keras.Input((1,)), dense])
        model.compile(optimizers.SGD(rate, momentum), "mse", run_eagerly=run_eagerly)
        for step in range(6):
            rate.assign(0.1 + step / 100), momentum.assign(step / 10), strength.assign(step / 20)
            penalty.l1 = step / 50
            model.train_on_batch(np.ones((1, 1)), np.full((1, 1), 3))
        return float(dense.kernel)

    weight, speed = 1, 0
    for step in range(6):
        speed = speed * step / 10 - (0.1 + step / 100) * (2 * (weight - 3) + 2 * weight * step / 20 + step / 50)
        weight += speed
    assert [train(False), train(True)] == pytest.approx([weight, weight], rel=1e-5)


def test_another_optimizers_learning_rate_is_copied():
    second = optimizers.SGD((first := optimizers.SGD(0.5)).learning_rate)
    second.lr = 0.25
    assert (float(first.lr), float(second.learning_rate)) == (0.5, 0.25)


def test_a_variable_with_a_bad_value_changes_nothing():
    descend(optimizer := optimizers.AdamW(beta_1=(beta := keras.Variable(0.5))))
    before = snapshot(optimizer)
    beta.assign(1.0)
    with pytest.raises(ValueError, match="beta_1"):
        optimizer.apply([GRADIENTS[0]])
    np.testing.assert_equal(snapshot(optimizer), before)


@every_optimizer
def test_stateless_apply_gives_the_next_values_and_changes_nothing(name, options):
    descend(optimizer := getattr(optimizers, name)(**options), GRADIENTS[:, :36].reshape(5, 4, 9))
    before, gradients = snapshot(optimizer), [np.ones((4, 9))]
    weights, state = optimizer.stateless_apply(before[1:], gradients, before[:1])
    np.testing.assert_equal(snapshot(optimizer), before)
    optimizer.apply(gradients)
    np.testing.assert_equal([each.numpy() for each in weights + state], snapshot(optimizer))


@pytest.mark.parametrize(
    "optimizer",
    [optimizers.Adafactor(), optimizers.Ftrl(initial_accumulator_value=0), optimizers.Ftrl(0.0), optimizers.Muon(),
     optimizers.Lamb()],
    ids=type,
)  # fmt: skip
def test_idle_rows_and_columns_stay_finite(optimizer):
    assert np.isfinite(descend(optimizer, np.array([np.zeros((2, 2)), np.diag([0, 1]), np.diag([0, 1])]))).all()


def test_ctrl_c_waits_for_the_step():
    variables, optimizer = [keras.Variable([1.0]), keras.Variable([1.0])], optimizers.SGD(0.5)
    optimizer.build(variables)
    variables[0].constraint = lambda w: signal.raise_signal(signal.SIGINT) or w
    variables[1].constraint = lambda w: w * 4
    with pytest.raises(KeyboardInterrupt):
        optimizer.apply([[1.0], [1.0]])
    assert (list(map(float, variables)), int(optimizer.iterations)) == ([0.5, 2], 1)


def test_a_subclass_that_raises_halfway_changes_nothing():
    class Fragile(optimizers.Optimizer):
        def update_step(self, gradient, variable, learning_rate):
            variable.assign_sub(gradient[1] * learning_rate)

    variables = [keras.Variable([1.0, 1.0]), keras.Variable([1.0])]
    with pytest.raises((IndexError, ValueError)):
        Fragile(0.1, weight_decay=1).apply([[1.0, 1.0], [1.0]], variables)
    assert np.concatenate(variables).tolist() == [1, 1, 1]


def test_a_constraint_that_cannot_work_changes_nothing():
    variable = keras.Variable([1.0])
    variable.constraint = keras.constraints.MaxNorm(axis=3)
    with pytest.raises(ValueError, match="axis"):
        optimizers.SGD().apply([[1.0]], [variable])
    assert float(variable) == 1


def test_steps_write_in_place_but_spare_a_value_read_before():
    variable, optimizer = keras.Variable([1.0]), optimizers.AdamW()
    held = variable.value
    optimizer.apply([[1.0]], [variable])
    address = id(variable.data)
    optimizer.apply([[1.0]])
    assert (float(held), id(variable.data)) == (1, address)


def test_files_get_the_state_in_the_models_order_after_a_thaw():
    first, second = keras.Variable([0.0], name="first"), keras.Variable([0.0], name="second")
    optimizer = optimizers.SGD(momentum=0.5)
    optimizer.apply([[1.0]], [second])
    optimizer.apply([[1.0], [1.0]], [first, second])
    assert [each.name for each in optimizer._variables_for([first, second])[2:]] == [
        "first_momentum",
        "second_momentum",
    ]


def test_a_missing_gradient_draws_a_warning():
    variables = [keras.Variable([1.0], name="used"), keras.Variable([1.0], name="idle")]
    with pytest.warns(UserWarning, match="idle"):
        optimizers.SGD(1).apply([[1.0], None], variables)
    assert list(map(float, variables)) == [0, 1]


def test_a_users_schedule_and_a_function_set_the_rate():
    class Inverse(schedules.LearningRateSchedule):
        def __call__(self, step):
            return 1 / keras.ops.cast(step + 1, "float32")

    np.testing.assert_allclose(descend(optimizers.SGD(Inverse()), np.ones((2, 1))), -0.5)
    np.testing.assert_allclose(descend(optimizers.SGD(lambda: 0.25), np.ones((2, 1))), 0.5)


@pytest.mark.parametrize(("name", "arguments"), SCHEDULES, ids=str)
def test_a_schedule_survives_a_config(name, arguments):
    schedule = getattr(schedules, name)(*arguments)
    optimizer = optimizers.deserialize(optimizers.serialize(optimizers.SGD(schedule)))
    np.testing.assert_allclose(descend(optimizer, np.ones((9, 1))), 1 - np.sum(schedule(np.arange(9)).numpy()), 1e-5)


def test_fit_uses_rmsprop_by_default_and_undoes_the_loss_scale():
    results = []
    for options in ({}, {"optimizer": optimizers.RMSprop(loss_scale_factor=1024)}):
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
        model.compile(loss="mse", **options)
        model.fit([[1e-3]], [0], verbose=0)
        results.append(model.get_weights())
    np.testing.assert_equal(*results)
    assert results[0][1] < 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda v: optimizers.SGD(-1), "learning_rate"),
        (lambda v: optimizers.SGD("0.1"), "learning_rate"),
        (lambda v: optimizers.Adam(beta_1=1), "beta_1 must be at least 0 and below 1"),
        (lambda v: optimizers.Adam(clip_norm=1), "clipnorm"),
        (lambda v: optimizers.Adam(clipnorm=1, clipvalue=1), "one kind of clipping"),
        (lambda v: optimizers.Adam(gradient_accumulation_steps=1), "at least 2"),
        (lambda v: setattr(optimizers.Adam(clipnorm=1), "clipvalue", 1), "one kind of clipping"),
        (lambda v: setattr(optimizers.Adam(), "beta_2", 2), "beta_2"),
        (lambda v: ((o := optimizers.SGD()).build([v]), setattr(o, "gradient_accumulation_steps", 2)), "new one"),
        (lambda v: optimizers.SGD(momentum=keras.Variable([0.5, 0.5])), "one number"),
        (lambda v: optimizers.get("adm"), "'adam'"),
        (lambda v: optimizers.SGD().apply([[1.0, 2.0]], [v]), r"shape \(1,\)"),
        (lambda v: optimizers.SGD().apply([None], [v]), "No variable has a gradient"),
        (lambda v: optimizers.SGD().apply([[1.0], [1.0]], [v, v]), "twice"),
        (lambda v: optimizers.SGD().apply_gradients([(v, v + 1)]), "Expected a Variable"),
        (lambda v: optimizers.Adam().set_weights([0, 0.1, [0.0], [0.0]]), "build"),
        (lambda v: setattr(optimizers.SGD(schedules.CosineDecay(1, 2)), "learning_rate", 1), "CosineDecay"),
        (lambda v: schedules.CosineDecay(0.1, 0), "decay_steps"),
        (lambda v: schedules.PiecewiseConstantDecay([1, 2], [1, 2]), "3 values"),
    ],
)
def test_bad_input(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(keras.Variable([1.0]))
