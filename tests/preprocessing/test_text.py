import io
import pickle

import numpy as np
import pytest

from layerkit.preprocessing import text
from layerkit.preprocessing.text import Tokenizer
from tests.support import require

TEXTS = ["The cat sat; the DOG sat.", "Élan, the dog's bone\n", "", ["Pre", "split", "the"]]
NEW = ["the dog saw the cat's bone", "élan"]


def theirs():
    return require("keras.src.legacy.preprocessing.text")


@pytest.mark.parametrize(
    "options",
    [{}, {"num_words": 4}, {"num_words": 5, "oov_token": "<?>"}, {"char_level": True}, {"lower": False, "filters": ""}],
)
def test_a_tokenizer_is_keras(options):
    ours, expected = Tokenizer(**options), theirs().Tokenizer(**options)
    for tokenizer in ours, expected:
        tokenizer.fit_on_texts(TEXTS)
    for tokenizer in ours, text.tokenizer_from_json(expected.to_json()), theirs().tokenizer_from_json(ours.to_json()):
        assert list(tokenizer.word_index.items()) == list(expected.word_index.items())
        assert tokenizer.texts_to_sequences(NEW) == expected.texts_to_sequences(NEW)
        assert tokenizer.sequences_to_texts([[0, 1, 2, 6, 99]]) == expected.sequences_to_texts([[0, 1, 2, 6, 99]])
        for mode in "binary", "count", "freq", "tfidf":
            np.testing.assert_allclose(tokenizer.texts_to_matrix(NEW, mode), expected.texts_to_matrix(NEW, mode))


def test_a_tokenizer_that_keras_pickled_opens():
    class AsAfterReplaceKeras(pickle.Unpickler):
        def find_class(self, module, name):
            return super().find_class(module.replace("keras.src", "layerkit"), name)

    expected = theirs().Tokenizer(oov_token="?")
    expected.fit_on_texts(TEXTS)
    ours = AsAfterReplaceKeras(io.BytesIO(pickle.dumps(expected))).load()
    assert type(ours) is Tokenizer and ours.texts_to_sequences(NEW) == expected.texts_to_sequences(NEW)


def test_the_unknown_token_in_the_texts_leaves_no_gap():
    tokenizer = Tokenizer(oov_token="unk")
    tokenizer.fit_on_texts(["a unk a b"])
    assert tokenizer.word_index == {"unk": 1, "a": 2, "b": 3}


def test_rows_of_an_array_make_a_matrix():
    assert Tokenizer(3).sequences_to_matrix(np.array([[1, 1, 7], [0, 2, 2]]), "count").tolist() == [
        [0, 2, 0],
        [1, 0, 2],
    ]


def test_hashes_do_not_depend_on_the_process():
    assert text.one_hot("a", 2**16 + 1) == [0x2661 + 1]  # the end of the MD5 of "a" in RFC 1321


def test_a_bad_text_leaves_the_tokenizer_as_it_was():
    tokenizer = Tokenizer()
    with pytest.raises(ValueError, match="must be a str, got float: nan"):
        tokenizer.fit_on_texts(["a b", np.nan])
    assert (tokenizer.word_counts, tokenizer.document_count) == ({}, 0)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Tokenizer().fit_on_texts("one text"), "Put it in a list"),
        (lambda: Tokenizer().texts_to_sequences(["a"]), "fit_on_texts first"),
        (lambda: Tokenizer().sequences_to_matrix([[1]]), "Give num_words"),
        (lambda: Tokenizer(3).sequences_to_matrix([[1]], "tfidf"), "needs counts"),
        (lambda: Tokenizer(3).sequences_to_matrix([[-1]]), "from 0 to 2"),
        (lambda: Tokenizer(analyzer=str.split).to_json(), "analyzer"),
        (lambda: text.tokenizer_from_json("tokenizer.json"), "what Tokenizer.to_json returns"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(ValueError, match=message):
        action()
