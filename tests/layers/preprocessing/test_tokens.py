"""Vocabularies as people have them, text in any script, hashes and bins."""

import json

import numpy as np
import pytest

from layerkit import Input, Sequential, layers, saving
from tests.layers.cases import assert_close
from tests.support import require


def copied(layer):
    return layers.deserialize(json.loads(json.dumps(layers.serialize(layer))))


@pytest.mark.parametrize(
    "texts",
    [
        ["Été", "été", "ÉTÉ", "e\u0301te\u0301"],
        ["МОСКВА", "Москва", "«москва»"],  # noqa: RUF001
        ["ΟΔΟΣ", "οδος"],
        ["İstanbul", "istanbul"],
        ["don't", "Don\u2019t", "“dont”…", "¿dont?"],
        ["one two", "one\u00a0two", "one\u3000two"],
    ],
)
def test_a_word_is_one_token_however_it_is_typed(texts):
    layer = layers.TextVectorization()
    layer.adapt(texts)
    ids = layer(texts).numpy()
    assert (ids == ids[0]).all() and layer.vocabulary_size() == 2 + ids.shape[1] and ids.min() > 1
    assert copied(layer)(texts).tolist() == ids.tolist()


def test_a_config_without_our_argument_keeps_the_rules_of_ascii():
    config = {"vocabulary": ["", "[UNK]", "Été", "été", "[UNK]", "London", "a\u00a0b"]}
    layer = layers.TextVectorization.from_config(config)
    for each in (layer, copied(layer)):
        assert each(["Été été London a\u00a0b “été”"]).tolist() == [[2, 3, 1, 6, 1]]
        assert "keras_rules" not in each.get_config()
    layer.adapt(["Été été"])
    assert layer.get_vocabulary(False) == ["été"]


@pytest.mark.parametrize(("texts", "is_for_keras"), [(["The cat."], True), (["The “cat”"], False)])
def test_keras_opens_what_it_would_compute_alike(texts, is_for_keras):
    layer = layers.TextVectorization()
    layer.adapt(texts)
    assert ("keras_rules" not in layer.get_config()) == is_for_keras


@pytest.mark.parametrize(
    ("arguments", "text", "ids"),
    [
        ({"vocabulary": list("ACGT"), "split": "character"}, "GATC", [4, 2, 5, 3]),
        ({"vocabulary": ["in", "London", "don't", ","]}, "Don't, in LONDON", [4, 2, 3]),
        ({"vocabulary": ["The", "the"]}, "The", [3]),
        ({"vocabulary": ["New York", "in"], "ngrams": 2}, "new york", [1, 1, 2]),
        ({"vocabulary": ["été"]}, "ÉTÉ", [2]),
        ({"vocabulary": ["été"], "standardize": str.lower, "split": str.split}, "ÉTÉ", [2]),
    ],
)
def test_a_given_vocabulary_can_be_reached(arguments, text, ids, tmp_path):
    layer = layers.TextVectorization(**arguments)
    Sequential([Input((), dtype="string"), layer]).save(tmp_path / "m.keras")
    for each in (layer, saving.load_model(tmp_path / "m.keras").layers[0]):
        assert each([text]).tolist() == [ids] and each.get_vocabulary(False) == arguments["vocabulary"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("TextVectorization", {"vocabulary": ["new york", "los angeles"]}, "no text can give 2"),
        ("TextVectorization", {"vocabulary": ["the", "cat"], "split": "character"}, "no text can give"),
        ("TextVectorization", {"vocabulary": ["the", "cat"], "ngrams": (2,)}, "no text can give"),
        ("TextVectorization", {"vocabulary": ["+", "-"]}, "no text can give"),
        ("TextVectorization", {"vocabulary": ["A", "B"], "keras_rules": True}, "no text can give"),
        ("TextVectorization", {"vocabulary": ["the", "[UNK]"]}, "only at the vocabulary's start"),
        ("TextVectorization", {"vocabulary": {"a", "b"}}, "no order"),
        ("StringLookup", {"vocabulary": ["", "[UNK]", "a"]}, "mask_token=''"),
        ("IntegerLookup", {"salt": 1}, "oov_method='farmhash'"),
    ],
)
def test_refused_vocabularies(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(layers, name)(**arguments)


@pytest.mark.parametrize("name", ["TextVectorization", "StringLookup", "IntegerLookup"])
@pytest.mark.parametrize(
    "content",
    [
        "the\t9\ncat\t5\n",
        "the 9\ncat 5",
        "word,count\nthe,9\ncat,5\n",
        "the;0.5\r\ncat;0.2",
        "     10 the\n      5 cat\n",
    ],
)
def test_a_file_with_counts_is_refused(name, content, tmp_path):
    (tmp_path / "words.txt").write_text(content)
    with pytest.raises(ValueError, match="second column"):
        getattr(layers, name)(vocabulary=tmp_path / "words.txt")


def test_a_file_of_names_that_end_in_numbers(tmp_path):
    (tmp_path / "rooms.txt").write_text("Room 1 \nRoom 2\nRoom 3\n", "utf-16")
    with pytest.raises(ValueError, match=r"rooms\.txt.*encoding='utf-8'"):
        layers.StringLookup(vocabulary=tmp_path / "rooms.txt")
    assert layers.StringLookup(vocabulary=tmp_path / "rooms.txt", encoding="utf-16")(["Room 1"]).tolist() == [1]


def test_special_tokens_of_another_mode_keep_their_weights_in_line():
    layer = layers.TextVectorization(output_mode="tf_idf", vocabulary=["", "[UNK]", "a"], idf_weights=[9, 2, 3])
    assert layer(["a b"]).tolist() == copied(layer)(["a b"]).tolist() == [[2, 3]]


def test_more_ngrams_than_tokens_cost_nothing():
    assert layers.TextVectorization(ngrams=10**12, vocabulary=["a b"])(["a b"]).tolist() == [[1, 1, 2]]


@pytest.mark.parametrize("column", [[5] * 3, [0.1] * 3, [0.1 + 0.2, 0.3, 0.3], [0] * 3])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_constant_column_is_only_centred(column, dtype):
    x = np.array([[1e-3, 2e-3, 3e-3], column], dtype).T
    adapted, loaded = layers.Normalization(), layers.Normalization()
    adapted.adapt(x)
    loaded.build((None, 2))
    loaded.set_weights([x.mean(0), [x[:, 0].var(), 0], 0])
    for layer in (adapted, loaded, layers.Normalization(mean=x.mean(0), variance=[x[:, 0].var(), 0])):
        assert_close(layer(x[2:] + np.array([0, 2])), [[1.5**0.5, 2]], 1e-5)


def test_one_vector_is_no_table():
    with pytest.raises(ValueError, match="axis=None"):
        layers.Normalization().adapt([1.0, 2.0, 3.0])


@pytest.mark.parametrize("salt", [None, (133, 2**40)])
def test_hashes_of_every_length_are_tensorflows(salt):
    tf, bins = require("tensorflow"), 2**62 - 57
    texts = np.array([np.random.default_rng(size).bytes(size) for size in range(270)], object)
    expected = (
        tf.strings.to_hash_bucket_strong(texts, bins, salt) if salt else tf.strings.to_hash_bucket_fast(texts, bins)
    )
    assert_close(layers.Hashing(bins, salt=salt)(texts), expected, 0)
    numbers = np.arange(270) * -(10**12) + 10**14
    expected = tf.sparse.cross_hashed(
        [tf.constant(each[:, None]) for each in (texts, numbers, texts[::-1])], bins
    ).values
    assert_close(layers.HashedCrossing(bins)([texts, numbers, texts[::-1]]), expected, 0)


@pytest.mark.parametrize("count", [1000, 3 * 10**5])
def test_bins_hold_equal_shares(count):
    x = np.sort(np.random.default_rng(0).lognormal(size=count))
    layer = layers.Discretization(num_bins=5, epsilon=0.1)
    layer.adapt(iter(np.array_split(x, 30)))
    assert_close(np.bincount(copied(layer)(x).numpy()) / count, np.full(5, 0.2), 0.005)


@pytest.mark.parametrize(
    ("layer", "x", "message"),
    [
        (layers.Hashing(3), [1.5], "expected integers"),
        (layers.HashedCrossing(3), [np.arange(2), np.arange(3)], "one shape"),
        (layers.HashedCrossing(3), np.arange(2), "two or more"),
        (layers.HashedCrossing(3), [np.arange(2), np.ones(2)], "got floats"),
        (layers.Discretization([1]), [np.nan], "NaN"),
        (layers.Discretization(num_bins=2), [1.0], "call adapt"),
    ],
)
def test_refused_values(layer, x, message):
    with pytest.raises(ValueError, match=message):
        layer(x)
