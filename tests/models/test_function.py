"""`Operation`, `Function`, and a model's state as plain values."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops


class Scale(keras.Operation):
    def __init__(self, factor, offset=1, name=None):
        super().__init__(name=name)
        self.factor, self.offset = factor, offset

    def call(self, x):
        return x * self.factor + self.offset


def test_an_operation_is_a_node_that_saves(tmp_path):
    x = keras.Input((2,))
    assert Scale(3, name="s").get_config() == {"factor": 3, "offset": 1, "name": "s"}
    keras.Model(x, Scale(3)(x)).save(tmp_path / "m.keras")
    assert keras.models.load_model(tmp_path / "m.keras", {"Scale": Scale})(np.ones((1, 2))).tolist() == [[4, 4]]


def test_a_function_runs_on_values_and_on_symbols():
    a, b = keras.KerasTensor((None, 2)), keras.KerasTensor((None, 2))
    function = keras.Function({"a": a, "b": b}, [a + b, ops.sum(a, 1)])
    assert [y.tolist() for y in function({"a": np.ones((1, 2)), "b": np.ones((1, 2))})] == [[[2, 2]], [2]]
    assert function.compute_output_shape({"a": (5, 2), "b": (5, 2)}) == [(5, 2), (5,)]
    with pytest.raises(ValueError, match="shape"):
        function({"a": np.ones((1, 3)), "b": np.ones((1, 3))})


def test_a_stateless_call_changes_nothing_and_has_gradients():
    norm, x = layers.BatchNormalization(momentum=0), np.array([[1.0], [3.0]], "float32")
    norm.build(x.shape)
    gamma, beta = ops.full((1,), 2.0), ops.zeros(1)
    with keras.GradientTape() as tape:
        tape.watch(beta)
        y, (mean, _) = norm.stateless_call([gamma, beta], [ops.zeros(1), ops.ones(1)], x, training=True)
    np.testing.assert_allclose(y, [[-2], [2]], atol=2e-3)
    assert (mean.tolist(), tape.gradient(y, beta).tolist()) == ([2], [2])
    assert [each.tolist() for each in norm.get_weights()] == [[1], [0], [0], [1]]


def test_a_state_tree_is_assigned_whole_or_not_at_all():
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1, name="d", kernel_initializer="ones")])
    with pytest.raises(ValueError, match=r"'d/bais'.*d/bias"):
        model.set_state_tree({"trainable_variables": {"d": {"kernel": [[5.0]], "bais": [1.0]}}})
    model.set_state_tree({"trainable_variables": {"d": {"bias": [2.0]}}})
    values = model.get_state_tree("numpy_array")["trainable_variables"]["d"]
    assert (values["kernel"].tolist(), values["bias"].tolist()) == ([[1]], [2])


def test_a_step_written_for_keras_2_gives_the_standard_figures():
    class Old(keras.Sequential):
        def test_step(self, data):
            y_pred = self(data[0])
            self.compiled_metrics.update_state(data[1], y_pred)
            return {
                "own": self.compiled_loss(data[1], y_pred, regularization_losses=self.losses),
                "mae": self.metrics[1].result(),
            }

    model = Old([layers.Dense(1, kernel_initializer="ones", kernel_regularizer=keras.regularizers.L1(1))])
    model.compile(loss="mse", metrics=["mae"])
    assert model.evaluate(np.full((2, 1), 3.0), np.ones(2), return_dict=True, verbose=0) == {"own": 5, "mae": 2}


def test_a_state_tree_carries_the_optimizer_and_the_metrics():
    def trained(epochs):
        model = keras.Sequential([keras.Input((2,)), layers.Dense(2, name="a"), layers.Dense(1, name="b")])
        model.compile(keras.optimizers.Adam(name="adam"), "mse", metrics=["mae"])
        model.fit(np.ones((2, 2)), np.ones(2), epochs=epochs, verbose=0)
        return model

    source, target = trained(3), trained(1)
    target.set_state_tree(tree := source.get_state_tree("numpy_array"))
    assert tree["optimizer_variables"]["adam"]["iteration"] == int(target.optimizer.iterations) == 3
    assert set(tree["metrics_variables"]) == {"loss", "mae"}
    assert target.get_metrics_result() == source.get_metrics_result()


def test_a_layer_that_was_built_without_a_shape_is_loaded_built(tmp_path):
    (table := layers.Embedding(5, 4)).build()
    keras.Sequential([table]).save(tmp_path / "table.keras")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "table.keras").get_weights(), table.get_weights())
