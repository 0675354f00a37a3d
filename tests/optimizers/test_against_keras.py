import numpy as np
import pytest

import layerkit
from tests.optimizers.table import OPTIMIZERS, SCHEDULES
from tests.support import require

keras = require("keras")
SHAPES = {"kernel": (3, 5), "bias": (5,), "scale": ()}


def train(framework, optimizer, steps=7):
    """The weights, the optimizer's state, and the weights once finalised."""
    random = np.random.default_rng(0)
    variables = [framework.Variable(random.normal(size=s), dtype="float32", name=n) for n, s in SHAPES.items()]
    variables[0].constraint = framework.constraints.MaxNorm(1.5)
    for _ in range(steps):
        gradients = [framework.ops.convert_to_tensor(random.normal(size=s), "float32") for s in SHAPES.values()]
        optimizer.apply(gradients, variables)
    is_scaled = isinstance(optimizer, framework.optimizers.LossScaleOptimizer)  # whose own count Keras leaves at 0
    values = [variable.numpy() for variable in variables + optimizer.variables[is_scaled:]]
    optimizer.finalize_variable_values(variables)
    return [*values, *(variable.numpy() for variable in variables), np.array(optimizer.iterations)]


def assert_same_training(make):
    for ours, theirs in zip(train(layerkit, make(layerkit)), train(keras, make(keras)), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_weights_and_state(name, options):
    assert_same_training(lambda framework: getattr(framework.optimizers, name)(**options))


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_configs_go_both_ways(name, options):
    ours = getattr(layerkit.optimizers, name)(**options)
    theirs = keras.optimizers.deserialize(layerkit.optimizers.serialize(ours))
    assert theirs.get_config() == ours.get_config()
    assert layerkit.optimizers.deserialize(keras.optimizers.serialize(theirs)).get_config() == ours.get_config()


@pytest.mark.parametrize(("name", "arguments"), SCHEDULES, ids=str)
def test_schedule(name, arguments):
    ours, theirs = (getattr(each.optimizers.schedules, name)(*arguments) for each in (layerkit, keras))
    np.testing.assert_allclose(ours(np.arange(40)), [theirs(step) for step in range(40)], rtol=1e-4, atol=1e-7)
    assert ours.get_config() == theirs.get_config()


def test_schedule_with_accumulation_and_decay_that_spares_the_bias():
    def make(framework):
        rate = framework.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)
        optimizer = framework.optimizers.AdamW(rate, weight_decay=0.5, gradient_accumulation_steps=2)
        optimizer.exclude_from_weight_decay(var_names=["^bi"])
        return optimizer

    assert_same_training(make)


def test_a_subclass_written_for_keras():
    def make(framework):
        class Signs(framework.optimizers.Optimizer):
            def build(self, variables):
                super().build(variables)
                self.means = [self.add_variable_from_reference(variable, "mean") for variable in variables]
                self.counts, self.spare = self.add_optimizer_variables(variables, ["count", "spare"], "ones")

            def update_step(self, gradient, variable, learning_rate):
                index = self._get_variable_index(variable)
                self.assign(self.means[index], 0.5 * self.means[index] + gradient)
                self.assign_add(self.counts[index], framework.ops.abs(gradient))
                self.assign_sub(variable, learning_rate * framework.ops.sign(self.means[index]) / self.counts[index])

        return Signs(0.1, weight_decay=0.2, clipvalue=1.0, use_ema=True)

    assert_same_training(make)


@pytest.mark.parametrize("name", ["Nadam", "RMSprop"])
def test_a_subclass_that_wraps_a_built_in_step(name):
    def make(framework):
        class Centralised(getattr(framework.optimizers, name)):
            def update_step(self, gradient, variable, learning_rate):
                super().update_step(gradient - framework.ops.mean(gradient), variable, learning_rate)

        return Centralised(0.1)

    assert_same_training(make)


WRAPPERS = {
    "scaled": lambda module: module.LossScaleOptimizer(module.Adam(0.1, beta_2=0.7), 4.0, dynamic_growth_steps=3),
    "several": lambda module: module.MultiOptimizer(
        module.OptimizerMap(module.SGD(momentum=0.5), {"kernel": module.RMSprop(0.1)})
    ),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_an_optimizer_around_others(kind):
    with require("jax").disable_jit():  # Keras's loss scaling assigns to variables inside a traced branch
        assert_same_training(lambda framework: WRAPPERS[kind](framework.optimizers))
    theirs = keras.optimizers.deserialize(layerkit.optimizers.serialize(ours := WRAPPERS[kind](layerkit.optimizers)))
    assert layerkit.optimizers.deserialize(keras.optimizers.serialize(theirs)).get_config() == ours.get_config()
