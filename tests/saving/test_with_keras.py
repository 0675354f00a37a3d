"""Files going both ways between layerkit and Keras 3."""

import numpy as np
import pytest

import layerkit as lk
from layerkit import layers
from tests.layers.cases import randomize
from tests.layers.table import CASES
from tests.saving.models import GRAPHS, assert_same, branched, data, sequential, subclassed, with_ops
from tests.saving.test_round_trips import functions_of
from tests.support import require

keras = require("keras")
TOLERANCE = 1e-4
FILES = ["m.keras", "m.h5", "m.weights.h5"]
# Keras has these, but does not compute what its manual says. The layer table tells how.
KERAS_ERRS = [name for name, case in CASES.items() if not case.in_keras and case.name in ("LSTM", "RandomCrop")]


def carry(model, framework, path, make, custom_objects=None):
    """The model, in `framework`, by way of a file."""
    if "weights" not in path.name:
        model.save(path)
        return framework.models.load_model(path, custom_objects)
    model.save_weights(path)
    twin = make(framework)
    twin.load_weights(path)
    return twin


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.in_keras])
def test_every_layer_goes_there_and_back(name, tmp_path):
    """The layers' own tests hold what they compute against Keras, so here Keras need only read and write them."""
    case = CASES[name]
    model, x = case.model(), case.arrays()
    weights = randomize(model)
    for file in FILES:
        theirs = carry(model, keras, tmp_path / file, case.model, functions_of(case))
        if "lora_rank" in case.arguments:  # a file holds the adapted weight, and not its factors
            assert_same(model, theirs, x, TOLERANCE)
            continue
        np.testing.assert_equal([each.numpy() for each in theirs.weights], weights)
        if file == "m.h5" and not keras_can_reload(theirs, tmp_path / file, functions_of(case)):
            continue
        back = carry(theirs, lk, tmp_path / file, case.model, functions_of(case))
        assert_same(lk.models.model_from_json(model.to_json(), functions_of(case)) if not weights else model, back, x)


def keras_can_reload(model, path, custom_objects):
    try:
        model.save(path)
        keras.models.load_model(path, custom_objects)
    except (ValueError, TypeError, NotImplementedError):
        return False
    return True


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.in_keras and name not in KERAS_ERRS])
@pytest.mark.parametrize("file", FILES[:2])
def test_keras_never_computes_something_else(name, file, tmp_path):
    case = CASES[name]
    model, x = case.model(), case.arrays()
    randomize(model)
    model.save(tmp_path / file)
    try:
        theirs = keras.models.load_model(tmp_path / file, functions_of(case))
        theirs(x)
    except (ValueError, TypeError, AttributeError):
        return
    assert_same(model, theirs, x, TOLERANCE)


@pytest.mark.parametrize("make", [*GRAPHS, subclassed])
@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("writer, reader", [(lk, keras), (keras, lk)], ids=["to keras", "from keras"])
def test_every_kind_of_model(make, file, writer, reader, tmp_path):
    if file == "m.h5" and (make is subclassed or (make is with_ops and reader is keras)):
        pytest.skip("Keras cannot read this model from HDF5")
    model, x = make(writer)
    randomize(model)
    classes = {"Net": type(make(reader)[0])}
    assert_same(model, carry(model, reader, tmp_path / file, lambda each: make(each)[0], classes), x, TOLERANCE)


@pytest.mark.parametrize("file, writer, reader", [("m.keras", lk, keras), ("m.keras", keras, lk), ("m.h5", keras, lk)])
def test_training_goes_on_in_the_other(file, writer, reader, tmp_path):
    """Keras cannot go on from an .h5 file, even its own."""
    model, x, y = (
        writer.Sequential([writer.Input((4,)), writer.layers.Dense(3), writer.layers.Dense(2)]),
        data(5, 4),
        data(5, 2),
    )
    model.compile(writer.optimizers.Adam(0.05), "mse", metrics=["mae", writer.metrics.MeanSquaredError()])
    model.train_on_batch(x, y)
    other = carry(model, reader, tmp_path / file, None)
    for each in (model, other):
        each.train_on_batch(x, -y)
    assert_same(model, other, x, TOLERANCE)


def test_keras_reads_our_keras_2_layout_and_json(tmp_path):
    model, x = branched(lk)
    randomize(model)
    model.save_weights(tmp_path / "m.h5")
    theirs = keras.models.model_from_json(model.to_json())
    theirs.load_weights(tmp_path / "m.h5")
    assert_same(model, theirs, x, TOLERANCE)


def test_shards_and_folders_from_keras(tmp_path):
    theirs, x = sequential(keras)
    randomize(theirs)
    theirs.save_weights(tmp_path / "m.weights.json", max_shard_size=3e-7)
    assert len(list(tmp_path.glob("*.h5"))) > 1
    model = sequential(lk)[0]
    model.load_weights(tmp_path / "m.weights.json")
    assert_same(theirs, model, x, TOLERANCE)
    theirs.save(tmp_path / "folder", zipped=False)
    assert_same(theirs, lk.models.load_model(tmp_path / "folder"), x, TOLERANCE)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_a_mixed_policy_goes_both_ways(policy, tmp_path):
    stack = [keras.layers.Dense(4, "tanh", dtype=policy), keras.layers.Dense(2, dtype="float32")]
    theirs, x = keras.Sequential([keras.Input((3,)), *stack]), np.float32([[1, -2, 0.5]])
    theirs.save(tmp_path / "theirs.keras")
    (ours := lk.models.load_model(tmp_path / "theirs.keras")).save(tmp_path / "ours.keras")
    for model in (ours, keras.models.load_model(tmp_path / "ours.keras")):
        assert [layer.dtype_policy.name for layer in model.layers] == [policy, "float32"]
        np.testing.assert_allclose(model.predict_on_batch(x), theirs.predict_on_batch(x), atol=2**-5)


def test_bfloat16_weights_are_widened(tmp_path):
    theirs = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, dtype="bfloat16")])
    theirs.save(tmp_path / "m.keras")
    model = lk.models.load_model(tmp_path / "m.keras")
    assert model.layers[0].compute_dtype == "bfloat16"
    np.testing.assert_array_equal(model.get_weights()[0], theirs.get_weights()[0].astype("float32"))


@pytest.mark.parametrize(
    "layer, is_keras",
    [
        (lambda: layers.Conv1D(2, 3, padding="half"), True),
        (lambda: layers.Conv1D(2, 3, padding=(2, 0)), True),
        (lambda: layers.Conv1D(2, 3, strides=2, padding=(0, 1)), True),
        (lambda: layers.AveragePooling1D(2, ignore_border=False, count_include_pad=True), True),
        (lambda: layers.Conv1D(2, 3, strides=2, padding="half"), False),
        (lambda: layers.Conv1D(2, 3, padding="full"), False),
        (lambda: layers.KMaxPooling1D(2), False),
        (lambda: lk.Sequential([layers.Masking(), layers.Conv1D(2, 3)]), False),
    ],
)
@pytest.mark.parametrize("file", FILES[:2])
def test_our_own_arguments_stop_keras_only_where_they_matter(layer, is_keras, file, tmp_path):
    model = lk.Sequential([lk.Input((8, 2)), layer()])
    model.save(tmp_path / file)
    if is_keras:
        assert_same(model, keras.models.load_model(tmp_path / file), data(2, 8, 2), TOLERANCE)
    else:
        with pytest.raises((ValueError, TypeError)):
            keras.models.load_model(tmp_path / file)


def test_a_masked_model_from_keras_keeps_its_meaning(tmp_path):
    body = [keras.layers.Embedding(5, 2, mask_zero=True), keras.layers.Conv1D(2, 2), keras.layers.GlobalMaxPooling1D()]
    theirs = keras.Sequential([keras.Input((4,), dtype="int32"), *body])
    randomize(theirs)
    assert_same(
        theirs, carry(theirs, lk, tmp_path / "m.keras", None), np.array([[1, 0, 0, 0], [0, 2, 3, 0]]), TOLERANCE
    )


def test_each_op_that_we_write_as_keras_s_class_is_one():
    import importlib
    import inspect

    from layerkit.autodiff.operators import OPS
    from layerkit.models.storage.op_config import _keras_classes

    for op, (name, module, count) in _keras_classes().items():
        cls = getattr(importlib.import_module(f"keras.src.ops.{module}"), name)
        required = [each for each in inspect.signature(cls.call).parameters.values() if each.default is each.empty]
        assert len(required) - 1 <= count < len(inspect.signature(cls.call).parameters), name
        assert op in OPS or hasattr(lk.ops, op), name


@pytest.mark.parametrize("mode", ["int", "tf_idf"])
def test_a_vocabulary_that_keras_learned(mode, tmp_path):
    require("tensorflow")
    texts, layer = np.array(["the cat sat", "the dog"]), keras.layers.TextVectorization(output_mode=mode)
    layer.adapt(texts)
    keras.Sequential([keras.Input((), dtype="string"), layer]).save(tmp_path / "m.keras")
    got = lk.models.load_model(tmp_path / "m.keras").predict(texts, verbose=0)
    np.testing.assert_allclose(got, np.asarray(layer(texts)), rtol=1e-6)
