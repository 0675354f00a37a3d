"""Bad arguments and inputs get an error that names the layer and says what was wrong."""

import numpy as np
import pytest

from layerkit import Input, layers


def on(*shapes):
    return lambda layer: layer([Input(shape) for shape in shapes] if len(shapes) > 1 else Input(shapes[0]))


def given(*inputs, **arguments):
    return lambda layer: layer(*inputs, **arguments)


def adapted(data):
    return lambda layer: layer.adapt(data)


ONES = np.ones((2, 5, 3), "float32")
WORDS = {"vocabulary": ["a", "b"]}
BACKWARDS = layers.GRU(3, go_backwards=True)
# The layer, its arguments, what is then done with it, and a part of the message.
CASES = [
    ("Add", {}, on((5, 3), (4, 3)), "broadcast together, got [(None, 5, 3), (None, 4, 3)]"),
    ("Add", {}, given(ONES), "a list of tensors"),
    ("Subtract", {}, given([ONES] * 3), "2 inputs, got 3"),
    ("Concatenate", {}, on((5, 3), (4, 3)), "agree except along axis -1"),
    ("Dot", {"axes": 1}, on((5,), (4,)), "along axes=1"),
    ("Dot", {"axes": 0}, given([ONES, ONES]), "along axes=0"),
    ("LeakyReLU", {"negative_slope": -1}, None, "negative_slope must be"),
    ("PReLU", {}, on((None, 3)), "unknown size"),
    ("Dropout", {"rate": 1.5}, None, "got 1.5"),
    ("GaussianDropout", {"rate": 1}, None, "below 1"),
    ("SpatialDropout2D", {"rate": 0.5}, on((5, 3)), "4 axes, got 3"),
    ("LayerNormalization", {"axis": [1, -2]}, on((5, 3)), "each axis once"),
    ("LayerNormalization", {}, lambda layer: (layer(ONES), layer(ONES[..., :1])), "size 3 along axis -1"),
    ("GroupNormalization", {"groups": 4}, on((5, 6)), "groups=4 must divide the 6 channels"),
    ("UnitNormalization", {"axis": 3}, on((5, 6)), "got 3"),
    ("Permute", {"dims": (0, 1)}, None, "dims must be"),
    ("Permute", {"dims": (1, 3)}, None, "each of 1 to 2 once"),
    ("RepeatVector", {"n": 2}, on((5, 3)), "2 axes, got 3"),
    ("Lambda", {"function": "abs"}, None, "callable"),
    ("Rescaling", {"scale": [1, 2]}, given(ONES[..., :1]), "broadcast to shape (2, 5, 1)"),
    ("Normalization", {"mean": 0}, None, "both mean and variance"),
    ("Normalization", {"mean": [0, 0], "variance": [1, 1]}, on((3,)), "of shape (3,)"),
    ("Normalization", {}, adapted(ONES * np.nan), "NaN"),
    ("Normalization", {}, adapted(ONES[:0]), "at least one sample"),
    ("Resizing", {"height": 0, "width": 2}, None, "height must be"),
    ("CenterCrop", {"height": 2, "width": 2}, given(ONES[0]), "3 axes or a batch with 4, got shape (5, 3)"),
    ("RandomFlip", {"mode": "horizontl"}, None, "Did you mean 'horizontal'"),
    ("RandomFlip", {}, given({"images": ONES, "bounding_boxes": ONES}), "need the layer's bounding_box_format"),
    ("RandomRotation", {"factor": 20}, None, "from -1 to 1, got 20"),
    ("RandomZoom", {"height_factor": (0.1, 0.2, 0.3)}, None, "a pair"),
    ("LSTM", {"units": 0}, None, "units must be"),
    ("LSTM", {"units": 2}, on((5,)), "3 axes, got 2"),
    ("LSTM", {"units": 2}, given(ONES, initial_state=[np.ones((2, 2))]), "[(2, 2), (2, 2)], got [(2, 2)]"),
    ("GRU", {"units": 2}, given(ONES, initial_state=np.ones((1, 2))), "[(2, 2)], got [(1, 2)]"),
    ("GRU", {"units": 2}, given(ONES, mask=np.ones((2, 4), bool)), "a mask of shape (2, 5)"),
    ("GRU", {"units": 2}, given(ONES[:, :0]), "at least one step"),
    ("RNN", {"cell": layers.Dense(2)}, None, "expected a cell"),
    ("Bidirectional", {"layer": layers.Dense(2)}, None, "a recurrent layer"),
    ("Bidirectional", {"layer": BACKWARDS, "backward_layer": BACKWARDS}, None, "differ in go_backwards"),
    ("Bidirectional", {"layer": layers.GRU(1), "merge_mode": "sum", "backward_layer": BACKWARDS}, on((5, 3)), "(1,)"),
    ("ConvLSTM2D", {"filters": 2, "kernel_size": 2}, on((3, None, 4, 1)), "to be known"),
    ("EinsumDense", {"equation": "ab->b", "output_shape": 2}, None, "equation must be"),
    ("EinsumDense", {"equation": "abc,cd->abd", "output_shape": (4, 2)}, on((5, 3)), "output_shape=(4, 2)"),
    ("Attention", {}, on((5, 3), (5, 2)), "as many features"),
    ("MultiHeadAttention", {"num_heads": 1, "key_dim": 2}, given(ONES, ONES, ONES[:, :4]), "the same steps"),
    ("TextVectorization", {}, given(["a"]), "call adapt"),
    ("TextVectorization", {}, adapted(["", "?"]), "found 0 tokens"),
    ("TextVectorization", {}, adapted(["a", None]), "got None at index [1]"),
    ("TextVectorization", {}, adapted([b"\xe9"]), "encoding='utf-8'"),
    ("TextVectorization", WORDS, given(np.arange(3)), "expected strings, got 0"),
    ("TextVectorization", WORDS, given([["a", "b"]]), "got (1, 2)"),
    ("TextVectorization", {"vocabulary": ["a", "a"]}, None, "several of ['a']"),
    ("TextVectorization", {"vocabulary": ["a", "", "b"]}, None, "as token 2"),
    ("TextVectorization", {"max_tokens": 3, **WORDS}, None, "max_tokens=3"),
    ("TextVectorization", {"output_mode": "tf_idf", **WORDS}, None, "idf_weights"),
    ("TextVectorization", {"ragged": True}, None, "ragged is not supported"),
    ("StringLookup", {"num_oov_indices": 0, **WORDS}, given(["c"]), "got 'c'"),
    ("IntegerLookup", {"vocabulary": [1]}, given([1.5]), "expected integers"),
    ("CategoryEncoding", {"num_tokens": 3}, given([0, 3]), "from 0 to 2, got 3"),
]


@pytest.mark.parametrize(("name", "arguments", "use", "message"), CASES, ids=[case[0] for case in CASES])
def test_refused(name, arguments, use, message):
    with pytest.raises(ValueError) as caught:
        layer = getattr(layers, name)(**arguments)
        if use:
            use(layer)
    assert str(caught.value).startswith(name) and message in str(caught.value)


def test_a_lambda_is_never_read_from_its_config():
    config = layers.Lambda(lambda x: x + 1, name="shift").get_config()
    for function in (config["function"], {"class_name": "__lambda__", "config": {"code": "4wEA"}}, ["4wEA", None]):
        with pytest.raises(ValueError, match=r"custom_objects=\{'shift': function\}"):
            layers.Lambda.from_config(config | {"function": function})
    assert layers.Lambda.from_config(config, {"shift": lambda x: x + 2})(ONES).numpy().max() == 3


def test_a_config_cannot_name_a_vocabulary_file(tmp_path):
    (path := tmp_path / "words.txt").write_text("a\n")
    with pytest.raises(ValueError, match="may not name a file"):
        layers.TextVectorization.from_config({"vocabulary": str(path)})


def test_token_ids_that_float32_would_round():
    layer, ids = layers.Embedding(2**24 + 2, 1, "zeros"), np.array([[2**24 + 1]])
    assert layer(ids).shape == (1, 1, 1)
    with pytest.raises(ValueError, match=r"Embedding.*float32 rounds.*int32"):
        layer(ids.astype("float32"))


@pytest.mark.parametrize("shape", [np.array([2, 3]), range(2, 4)])
def test_a_shape_may_be_any_sequence_of_sizes(shape):
    assert layers.Reshape(shape)(Input(shape)).shape == (None, 2, 3)
