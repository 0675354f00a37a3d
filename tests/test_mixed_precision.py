import pickle

import numpy as np
import pytest

import layerkit
from layerkit import backend, layers, mixed_precision, ops, optimizers
from layerkit.backend import dispatch
from layerkit.backend.expression import single
from tests.layers.cases import flatten, randomize
from tests.layers.table import CASES
from tests.support import require

RNG = np.random.default_rng(0)
LABELS = np.arange(96) % 3
IMAGES = (RNG.normal(size=(96, 8, 8, 1)) + RNG.normal(size=(3, 8, 8, 1))[LABELS]).astype("float32")


@pytest.fixture(autouse=True)
def _float32_again():
    yield
    mixed_precision.set_global_policy("float32")


@pytest.fixture(params=["float16", "bfloat16"])
def half(request):
    if request.param == "bfloat16":
        require("ml_dtypes")
    mixed_precision.set_global_policy(f"mixed_{request.param}")
    return request.param


def convnet(optimizer="adam", **options):
    layerkit.utils.set_random_seed(0)
    stack = [layers.Conv2D(4, 3), layers.BatchNormalization(momentum=0.5), layers.ReLU(), layers.MaxPooling2D()]
    head = [layers.Flatten(), layers.Dropout(0.1), layers.Dense(3, "softmax")]
    model = layerkit.Sequential([layerkit.Input((8, 8, 1)), *stack, *head])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


def test_rounding_is_numpys(half, engine):
    ties = (np.arange(0x8000, dtype="uint32") << 16 | np.uint32([[0], [0x1000], [0x3000], [0x8000], [0x8001]])).view(
        "f"
    )
    x = np.concatenate([ties.ravel(), -ties.ravel(), np.float32([65519, 65520])])
    with np.errstate(all="ignore"):
        expected = x.astype(half).astype("float32")
        np.testing.assert_array_equal(dispatch.run("map", single(f"round_{half}", 1), x)[0], expected)


def test_only_results_are_halves(half):
    model = convnet()
    model.fit(IMAGES, LABELS, verbose=0)
    assert {layer.output.dtype for layer in model.layers} == {half} and model.inputs[0].dtype == "float32"
    assert {model.predict_on_batch(IMAGES).dtype.name for _ in range(3)} == {model(IMAGES).dtype} == {half}
    assert {each.dtype for each in model.weights + model.optimizer.variables} <= {"float32", "int64"}
    assert model.compute_loss(y=LABELS, y_pred=model(IMAGES)).dtype == "float32"
    assert isinstance(model.optimizer, optimizers.LossScaleOptimizer) == (half == "float16")
    assert type(convnet(auto_scale_loss=False).optimizer) is optimizers.Adam


def test_a_convnet_learns_as_in_float32(half):
    mixed = convnet(optimizers.Adam(0.01))
    mixed_precision.set_global_policy("float32")
    for model in (mixed, plain := convnet(optimizers.Adam(0.01))):
        model.fit(IMAGES, LABELS, epochs=8, verbose=0)
    results = [model.evaluate(IMAGES, LABELS, verbose=0) for model in (mixed, plain)]
    assert results[1][1] > 0.95 and results[0] != results[1]
    np.testing.assert_allclose(*results, atol=0.02)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_layer(case):
    def run(policy):
        mixed_precision.set_global_policy(policy)
        layerkit.utils.set_random_seed(0)
        randomize(model := case.model())
        with layerkit.GradientTape() as tape:
            outputs = flatten(model(case.arrays(), training=True))
        assert [y.dtype for y in outputs] == [y.dtype for y in model.outputs]
        floats = [y for y in outputs if "float" in y.dtype]
        return outputs + tape.gradient(floats, model.trainable_weights, unconnected_gradients="zero")

    for actual, expected in zip(run("mixed_float16"), run("float32"), strict=True):
        if expected.dtype == "float32":
            scale = np.abs(expected.numpy()).max(initial=1)
            np.testing.assert_allclose(actual.numpy().astype("float32"), expected.numpy(), atol=scale * 2**-8)


def test_a_users_layer_sees_halves(half):
    class Scaled(layers.Layer):
        def build(self, shape):
            self.scale = self.add_weight((2,), "ones")
            self.exact = self.add_weight((2,), "ones", autocast=False)
            self.inner = layers.Dense(2, dtype="float32")

        def call(self, x):
            seen[:] = [each.dtype for each in (x, x * (self.scale + 1), self.exact * 2, self.inner(x))]
            return x * self.scale

    seen, layer = [], Scaled()
    with layerkit.GradientTape() as tape:
        y = layer(np.float32([[1, 3]]))
    assert seen == [half, half, "float32", "float32"] and y.dtype == half
    np.testing.assert_array_equal(tape.gradient(y, layer.scale).numpy(), np.float32([1, 3]), strict=True)


def test_a_float32_layer_keeps_its_parts_in_float32(half):
    x, layer = np.ones((2, 3, 4), "float32"), layers.Bidirectional(layers.GRU(2), dtype="float32")
    assert layer(x).dtype == layers.TimeDistributed(layers.Dense(2, dtype="float32"))(x).dtype == "float32"


def test_symbolic_types_are_the_real_ones(half):
    x = np.ones((2, 3, 4), "float32")
    for layer in (
        layers.Dense(2),
        layers.Flatten(),
        layers.GRU(2),
        layers.Bidirectional(layers.GRU(2), dtype="float32"),
    ):
        assert layer(x).dtype == layer.compute_output_spec(layerkit.KerasTensor(x.shape, half)).dtype


def test_random_halves(half):
    drawn = layerkit.random.uniform((5000,), dtype=half, seed=1)
    assert drawn.dtype == layerkit.random.normal((2,), dtype=half).dtype == half
    assert 0.99 < drawn.numpy().astype("float32").max() < 1


def test_onnx_computes_in_float32(half, tmp_path):
    require("onnx"), require("onnxruntime")
    import onnxruntime

    (model := convnet()).export(tmp_path / "m.onnx", format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (y,) = session.run(None, {session.get_inputs()[0].name: IMAGES})
    np.testing.assert_allclose(y, model.predict_on_batch(IMAGES).astype("float32"), atol=2**-5, strict=True)


def test_the_loss_reads_logits_and_not_rounded_probabilities(half):
    model = layerkit.Sequential([layerkit.Input((1,)), layers.Dense(2, "softmax", use_bias=False)])
    model.set_weights([np.float32([[0, 30]])])
    model.compile(loss="sparse_categorical_crossentropy")
    assert [model.test_on_batch(np.ones((1, 1)), np.zeros(1)) for _ in range(3)] == [30] * 3


def test_an_overflow_skips_the_whole_step():
    mixed_precision.set_global_policy("mixed_float16")
    model = convnet(optimizers.LossScaleOptimizer(optimizers.Adam(), 2.0**40))
    before = model.get_weights()
    for step in range(1, 4):
        assert np.isfinite(model.train_on_batch(IMAGES, LABELS)).all()
        assert (float(model.optimizer.dynamic_scale), int(model.optimizer.iterations)) == (2.0 ** (40 - step), 0)
    np.testing.assert_equal(model.get_weights(), before)
    model.fit(IMAGES, LABELS, epochs=10, verbose=0)
    assert int(model.optimizer.iterations) > 0


@pytest.mark.parametrize("scales", [True, False])
@pytest.mark.parametrize("name", ["m.keras", "m.h5", "pickle"])
def test_a_file_keeps_the_policy(half, name, scales, tmp_path):
    model = convnet(auto_scale_loss=scales)
    model.train_on_batch(IMAGES, LABELS)
    mixed_precision.set_global_policy("float32")
    if name == "pickle":
        loaded = pickle.loads(pickle.dumps(model))
    else:
        model.save(tmp_path / name)
        loaded = layerkit.models.load_model(tmp_path / name)
    assert {layer.dtype_policy.name for layer in loaded.layers} == {f"mixed_{half}"}
    assert type(loaded.optimizer) is type(model.optimizer)
    np.testing.assert_array_equal(loaded.predict_on_batch(IMAGES), model.predict_on_batch(IMAGES))
    np.testing.assert_equal(*([each.numpy() for each in one.optimizer.variables] for one in (loaded, model)))


def test_a_float32_file_stays_so_under_a_global_policy(tmp_path):
    (model := convnet()).save(tmp_path / "m.keras")
    mixed_precision.set_global_policy("mixed_float16")
    loaded = layerkit.models.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded.predict_on_batch(IMAGES), model.predict_on_batch(IMAGES), strict=True)


def test_a_policy_can_be_set_on_a_layer():
    model = convnet()
    for _ in range(3):
        model.predict_on_batch(IMAGES)
    model.layers[-1].dtype_policy = "mixed_float16"
    assert model.predict_on_batch(IMAGES).dtype == "float16"
    with pytest.raises(ValueError, match="float64"):
        model.layers[0].dtype_policy = "float64"


def test_floatx_is_never_a_half(half):
    assert backend.floatx() == ops.ones(1).dtype == "float32"
    with pytest.raises(ValueError, match="set_global_policy"):
        backend.set_floatx(half)
    backend.clear_session()
    assert mixed_precision.global_policy().name == "float32"


def test_float64():
    assert layers.Dense(1, dtype=mixed_precision.Policy("float64")).get_config()["dtype"] == "float64"
    try:
        mixed_precision.set_global_policy(mixed_precision.Policy("float64"))
        assert layers.Dense(1).dtype == mixed_precision.global_policy().compute_dtype == "float64"
    finally:
        backend.set_floatx("float32")


@pytest.mark.parametrize("loss", ["sparse_categorical_crossentropy", "mse"])
def test_plans_give_the_bits_of_steps(half, loss):
    def train(is_planned):
        layerkit.utils.set_random_seed(0)
        stack = [layers.Flatten(), layers.Dense(8, "tanh", kernel_regularizer="l2" if loss == "mse" else None)]
        model = layerkit.Sequential(
            [layerkit.Input((8, 8, 1)), *stack, layers.Dense(3, None if loss == "mse" else "softmax")]
        )
        model.compile("adam", loss, run_eagerly=not is_planned)
        model.fit(IMAGES, np.eye(3)[LABELS] if loss == "mse" else LABELS, 16, verbose=0)
        return model.get_weights()

    np.testing.assert_equal(train(True), train(False))
