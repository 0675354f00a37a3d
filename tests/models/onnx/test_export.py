"""Exported models, under ONNX Runtime."""

import re

import numpy as np
import pytest

import layerkit as lk
from layerkit import layers, ops
from tests.layers.cases import randomize
from tests.layers.table import CASES
from tests.saving.models import GRAPHS, data, outputs, subclassed
from tests.support import require

onnx, onnxruntime = require("onnx"), require("onnxruntime")

# These must go. Any other row must either go, or be refused by name.
ESSENTIAL = re.compile(
    r"(?!.*(Cell|ConvLSTM|Einsum)).*(Conv|Pool|Local|Normaliz|Dropout|Noise|Crop|Padding|Sampling|Random|Res|LU$|Fold).*"
    r"|.*Attention|EinsumDense|Dense|Embedding|Activation|Flatten|Permute|Add|Dot|LSTM|GRU|SimpleRNN|Bidirectional|TimeDistributed|Masking"
)


def check(model, path, *batches, **options):
    model.export(path, format="onnx", **options)
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, settings)
    for x in batches:
        feed = x if isinstance(x, dict) else dict(zip((each.name for each in session.get_inputs()), x, strict=True))
        given = x if isinstance(x, dict) or len(x) > 1 else x[0]
        for got, expected in zip(session.run(None, feed), outputs(model, given), strict=True):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_every_layer(name, tmp_path):
    case = CASES[name]
    model = case.model()
    randomize(model)
    try:
        check(model, tmp_path / "m.onnx", case.arrays(3), case.arrays(1, seed=1))
    except ValueError as error:
        assert re.match(r"The layer '.*cannot be exported", str(error)) and not ESSENTIAL.fullmatch(case.name), error
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("make", [*GRAPHS, subclassed])
def test_every_kind_of_model(make, tmp_path):
    model, x = make(lk)
    randomize(model)
    calls = [len(layer._inbound_nodes) for layer in model.layers]
    check(model, tmp_path / "m.onnx", x if isinstance(x, (dict, list)) else [x])
    assert [len(layer._inbound_nodes) for layer in model.layers] == calls


@pytest.mark.parametrize(
    "name", sorted(set(lk.activations.__all__) - {"get", "serialize", "deserialize", "threshold", "sparsemax"})
)
def test_every_activation(name, tmp_path):
    check(lk.Sequential([lk.Input((6,)), layers.Activation(name)]), tmp_path / "m.onnx", [data(9, 6) * 3])


def token_ids(width):
    """Padded at either end, with holes, and with nothing at all."""
    ids = np.random.default_rng(width).integers(1, 9, (6, width)).astype("int32")
    ids[0, 2:] = ids[1, : width // 2] = ids[2] = ids[3, 1:-1:2] = ids[4, 1:] = 0
    return ids


@pytest.mark.parametrize("mask_zero", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        lambda: [
            layers.RowwiseConv1D(2, 3),
            layers.Folding(),
            layers.DynamicKMaxPooling1D(0.6, 2),
            layers.Activation("tanh"),
            layers.RowwiseConv1D(3, 2),
            layers.KMaxPooling1D(7),
        ],
        lambda: [
            layers.Conv1D(3, 4, strides=2, padding="same"),
            layers.MaxPooling1D(3, 2, "same"),
            layers.GlobalMaxPooling1D(),
        ],
        lambda: [
            layers.Conv1D(3, 2, padding="causal"),
            layers.AveragePooling1D(3, 2, "same"),
            layers.Dense(2),
            layers.Bidirectional(layers.LSTM(2)),
        ],
    ],
    ids=["dynamic CNN", "strided", "recurrent"],
)
def test_sentences_of_any_length(body, mask_zero, tmp_path):
    model = lk.Sequential([lk.Input((None,), dtype="int32"), layers.Embedding(9, 4, mask_zero=mask_zero), *body()])
    randomize(model)
    check(model, tmp_path / "m.onnx", *([token_ids(width)] for width in (3, 8, 25)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.sum(x * ops.softmax(x, 1), 1),
        lambda x: ops.max(x, 1) + ops.min(x, 1),
        lambda x: x[:, -1],
        lambda x: ops.matmul(np.ones((2, 8), "float32"), x),
        lambda x: ops.mean(x, -1),
    ],
)
def test_ops_along_padded_steps(function, tmp_path):
    x = layers.Embedding(9, 4, mask_zero=True)(ids := lk.Input((8,), dtype="int32"))
    check(lk.Model(ids, function(x)), tmp_path / "m.onnx", [token_ids(8)])
    with pytest.raises(ValueError, match="'median' works along the steps"):
        lk.Model(ids, ops.median(x, 1)).export(tmp_path / "m.onnx", format="onnx")


@pytest.mark.parametrize("settings", [{}, {"sliding_window": 2, "dropout": 0.1}])
@pytest.mark.parametrize("other_is_masked", [False, True])
def test_attention_over_sentences_of_any_length(settings, other_is_masked, tmp_path):
    ids = [lk.Input((None,), dtype="int32") for _ in range(2)]
    x, other = (
        layers.Embedding(9, 4, mask_zero=masks)(each) for each, masks in zip(ids, (True, other_is_masked), strict=True)
    )
    y = layers.MultiHeadAttention(2, 3, **settings)(x, other, use_causal_mask=True)
    model = lk.Model(ids, layers.GlobalAveragePooling1D()(layers.Attention()([y, x], use_causal_mask=True)))
    randomize(model)
    check(model, tmp_path / "m.onnx", *([token_ids(5), token_ids(width)[::-1].copy()] for width in (5, 8)))


def test_k_max_takes_the_earliest_at_a_tie(tmp_path):
    x = np.random.default_rng(0).integers(0, 3, (4, 40, 3)).astype("float32")
    check(lk.Sequential([lk.Input((40, 3)), layers.KMaxPooling1D(20)]), tmp_path / "m.onnx", [x])


def test_an_input_signature_says_what_a_subclass_takes(tmp_path):
    model = subclassed(lk)[0]
    check(model, tmp_path / "m.onnx", [data(2, 5, 3)], input_signature=[lk.InputSpec(shape=(None, 5, 3))])


class Noisy(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.generator = lk.random.SeedGenerator(1)

    def call(self, x):
        return x + lk.random.normal((3,), seed=self.generator)


@pytest.mark.parametrize(
    "layer",
    [
        lambda name: layers.Lambda(lambda x: ops.sort(x), name=name),
        lambda name: layers.Lambda(lambda x: x * float(ops.sum(x)), name=name),
        lambda name: Noisy(name=name),
    ],
)
def test_a_layer_that_cannot_go_is_named(layer, tmp_path):
    model = lk.Sequential([lk.Input((3,)), lk.Sequential([layer("culprit")])])
    with pytest.raises(ValueError, match=r"layer 'culprit'.*cannot be exported"):
        model.export(tmp_path / "m.onnx")
