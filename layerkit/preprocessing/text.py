"""Keras 2's way from texts to numbers. `layers.TextVectorization` is the newer one, and is saved with the model."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice

__all__ = ["Tokenizer", "tokenizer_from_json", "text_to_word_sequence", "one_hot", "hashing_trick"]

_FILTERS = '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n'
_OPTIONS = ("num_words", "filters", "lower", "split", "char_level", "oov_token", "document_count")
_TABLES = ("word_counts", "word_docs", "index_docs", "index_word", "word_index")
Analyzer = Callable[[str], Iterable[str]]


def text_to_word_sequence(input_text: str, filters: str = _FILTERS, lower: bool = True, split: str = " ") -> list[str]:
    """The words of a text.

    Args:
        input_text: One text.
        filters: Characters that part words, and are left out.
        lower: Whether to make the text lower case.
        split: What stands between words.

    Examples:
        >>> from layerkit.preprocessing.text import text_to_word_sequence
        >>> text_to_word_sequence("Don't stop, now!")
        ["don't", 'stop', 'now']
    """
    if not isinstance(input_text, str):
        raise ValueError(f"Each text must be a str, got {type(input_text).__name__}: {input_text!r:.80}")
    text = (input_text.lower() if lower else input_text).translate(dict.fromkeys(map(ord, filters), split))
    return [word for word in text.split(split) if word]


def _md5(word: str) -> int:
    return int.from_bytes(hashlib.md5(word.encode(), usedforsecurity=False).digest())


@shares_arguments(text_to_word_sequence)
def hashing_trick(
    text: str,
    n: int,
    hash_function: Any = None,
    filters: str = _FILTERS,
    lower: bool = True,
    split: str = " ",
    analyzer: Analyzer | None = None,
) -> list[int]:
    """A number from 1 to `n - 1` for each word. Different words may get the same.

    Args:
        text: One text.
        n: The size of the table, 2 or more.
        hash_function: A function from a word to an integer, or "md5", the default, which is the same in every process.
        analyzer: A function from a text to its words, in place of `filters`, `lower` and `split`.

    Examples:
        >>> from layerkit.preprocessing.text import hashing_trick
        >>> hashing_trick("a bb a", 5, hash_function=len)
        [2, 3, 2]
    """
    n = checks.integer("n", n, 2)
    if not callable(hash_function):
        check_choice("hash_function", hash_function or "md5", ["md5"])
        hash_function = _md5
    words = analyzer(text) if analyzer else text_to_word_sequence(text, filters, lower, split)
    return [hash_function(word) % (n - 1) + 1 for word in words]


@shares_arguments(hashing_trick, text_to_word_sequence)
def one_hot(
    input_text: str,
    n: int,
    filters: str = _FILTERS,
    lower: bool = True,
    split: str = " ",
    analyzer: Analyzer | None = None,
) -> list[int]:
    """`hashing_trick` with its default hash. Despite the name, it gives numbers and not one-hot rows.

    Examples:
        >>> from layerkit.preprocessing.text import one_hot
        >>> one_hot("to be or not to be", 1000)[::4] == one_hot("To, to", 1000)
        True
    """
    return hashing_trick(input_text, n, None, filters, lower, split, analyzer)


class Tokenizer:
    """Numbers words from 1, the commonest first. Its attributes are Keras's, so Keras's pickles and JSON open.

    Args:
        num_words: Only numbers below this are used. `word_index` still has every word.
        filters: Characters that part words, and are left out.
        lower: Whether to make texts lower case.
        split: What stands between words.
        char_level: Whether each character is a word.
        oov_token: The word, numbered 1, for those that are unknown or too rare. Without it they are left out.
        analyzer: A function from a text to its words, in place of `filters`, `lower` and `split`.
        document_count: How many texts have been counted already.

    Examples:
        >>> from layerkit.preprocessing.text import Tokenizer
        >>> tokenizer = Tokenizer(oov_token="?")
        >>> tokenizer.fit_on_texts(["the cat", "the dog"])
        >>> tokenizer.texts_to_sequences(["The bird, the dog"])
        [[2, 1, 2, 4]]
    """

    analyzer: Analyzer | None = None  # the pickles of older versions of Keras have none

    def __init__(
        self,
        num_words: int | None = None,
        filters: str = _FILTERS,
        lower: bool = True,
        split: str = " ",
        char_level: bool = False,
        oov_token: Any = None,
        analyzer: Analyzer | None = None,
        document_count: int = 0,
    ) -> None:
        self.num_words = None if num_words is None else checks.integer("num_words", num_words, 0)
        self.filters, self.lower, self.split, self.char_level = filters, lower, split, char_level
        self.oov_token, self.analyzer, self.document_count = oov_token, analyzer, document_count
        self.word_counts: dict[Any, int] = {}
        self.word_docs: dict[Any, int] = defaultdict(int)
        self.index_docs: dict[int, int] = defaultdict(int)
        self.word_index: dict[Any, int] = {}
        self.index_word: dict[int, Any] = {}

    def _words(self, texts: Iterable[Any]) -> Iterator[list[Any]]:
        if isinstance(texts, str) and not self.char_level:
            raise ValueError(f"Expected a list of texts, got the one text {texts!r:.80}. Put it in a list")
        for text in texts:
            if isinstance(text, list):
                yield [word.lower() for word in text] if self.lower else text
            elif self.char_level and isinstance(text, str):
                yield list(text.lower() if self.lower else text)
            elif self.analyzer:
                yield list(self.analyzer(text))
            else:
                yield text_to_word_sequence(text, self.filters, self.lower, self.split)

    def fit_on_texts(self, texts: Iterable[Any]) -> None:
        """Counts the words of more texts, each a string or a list of words, and numbers all the words anew."""
        counts, documents, total = Counter(self.word_counts), Counter(self.word_docs), self.document_count
        for words in self._words(texts):
            counts.update(words)
            documents.update(dict.fromkeys(words, 1))
            total += 1
        self.word_counts, self.word_docs, self.document_count = dict(counts), defaultdict(int, documents), total
        ranked = [word for word, _ in counts.most_common() if word != self.oov_token]
        self.index_word = dict(enumerate(ranked if self.oov_token is None else [self.oov_token, *ranked], 1))
        self.word_index = {word: index for index, word in self.index_word.items()}
        self.index_docs = defaultdict(int, {self.word_index[word]: count for word, count in documents.items()})

    def fit_on_sequences(self, sequences: Iterable[Iterable[int]]) -> None:
        """Counts the sequences that each number is in, which the mode "tfidf" needs."""
        for sequence in sequences:
            self.document_count += 1
            for index in set(map(int, sequence)):
                self.index_docs[index] += 1

    def _used(self, indices: Iterable[int | None]) -> list[int]:
        if not self.word_index:
            raise ValueError("This Tokenizer knows no words. Call fit_on_texts first")
        unknown, limit = self.word_index.get(self.oov_token), self.num_words or np.inf
        found = (index if index is not None and index < limit else unknown for index in indices)
        return [index for index in found if index is not None]

    def texts_to_sequences_generator(self, texts: Iterable[Any]) -> Iterator[list[int]]:
        """The numbers of each text's words, one text at a time."""
        return (self._used(map(self.word_index.get, words)) for words in self._words(texts))

    def texts_to_sequences(self, texts: Iterable[Any]) -> list[list[int]]:
        """The numbers of each text's words."""
        return list(self.texts_to_sequences_generator(texts))

    def sequences_to_texts_generator(self, sequences: Iterable[Iterable[int]]) -> Iterator[str]:
        """The words of each sequence joined by spaces, one sequence at a time."""
        for sequence in sequences:
            indices = self._used(index if index in self.index_word else None for index in map(int, sequence))
            yield " ".join(self.index_word[index] for index in indices)

    def sequences_to_texts(self, sequences: Iterable[Iterable[int]]) -> list[str]:
        """The words of each sequence joined by spaces."""
        return list(self.sequences_to_texts_generator(sequences))

    def texts_to_matrix(self, texts: Iterable[Any], mode: str = "binary") -> np.ndarray:
        """`sequences_to_matrix` of the texts' numbers."""
        return self.sequences_to_matrix(self.texts_to_sequences(texts), mode)

    def sequences_to_matrix(self, sequences: Sequence[Sequence[int]], mode: str = "binary") -> np.ndarray:
        """A row for each sequence and a column for each number: "binary", "count", "freq" or "tfidf"."""
        check_choice("mode", mode, ("binary", "count", "freq", "tfidf"))
        if not (self.num_words or self.word_index):
            raise ValueError("The width of the matrix is not known. Give num_words, or call fit_on_texts first")
        if mode == "tfidf" and not self.document_count:
            raise ValueError("The mode 'tfidf' needs counts. Call fit_on_texts or fit_on_sequences first")
        width = self.num_words or max(self.word_index.values()) + 1
        matrix = np.zeros((len(sequences), width))
        documents = np.array([self.index_docs.get(index, 0) for index in range(width)])
        rarity = np.log1p(self.document_count / (1 + documents))
        for row, sequence in zip(matrix, sequences, strict=True):
            indices = np.asarray(sequence, int)
            indices, counts = np.unique(indices[indices < width], return_counts=True)
            checks.indices("word's number", indices, width)
            if mode == "tfidf":
                row[indices] = (1 + np.log(counts)) * rarity[indices]
            else:
                row[indices] = 1 if mode == "binary" else counts if mode == "count" else counts / len(sequence)
        return matrix

    def get_config(self) -> dict[str, Any]:
        """The options, and the tables as JSON strings."""
        options = {name: getattr(self, name) for name in _OPTIONS}
        return options | {name: json.dumps(getattr(self, name)) for name in _TABLES}

    def to_json(self, **kwargs: Any) -> str:
        """What `tokenizer_from_json` reads. The arguments are those of `json.dumps`."""
        if self.analyzer:
            raise ValueError(
                "JSON cannot hold this Tokenizer's analyzer, and it would split texts otherwise. Pickle it"
            )
        return json.dumps({"class_name": type(self).__name__, "config": self.get_config()}, **kwargs)


def tokenizer_from_json(json_string: str) -> Tokenizer:
    """The tokenizer that `to_json` wrote, here or in Keras.

    Args:
        json_string: The JSON itself, not a file's name.

    Examples:
        >>> from layerkit.preprocessing.text import Tokenizer, tokenizer_from_json
        >>> tokenizer_from_json(Tokenizer(num_words=9).to_json()).num_words
        9
    """
    try:
        config = json.loads(json_string)["config"]
        tables = {name: json.loads(config[name]) for name in _TABLES}
        tokenizer = Tokenizer(**{name: config[name] for name in _OPTIONS})
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"Expected what Tokenizer.to_json returns, got {json_string!r:.80} ({error!r})") from None
    tokenizer.word_counts, tokenizer.word_index = tables["word_counts"], tables["word_index"]
    tokenizer.word_docs.update(tables["word_docs"])
    for name in "index_docs", "index_word":
        getattr(tokenizer, name).update((int(index), value) for index, value in tables[name].items())
    if tokenizer.oov_token is not None and 1 in tokenizer.index_word:
        tokenizer.word_index.setdefault(tokenizer.oov_token, 1)  # JSON has made a string of a key such as True
    return tokenizer
