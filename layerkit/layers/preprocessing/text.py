"""TextVectorization."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing import text_rules
from layerkit.layers.preprocessing.adapting import batches_of
from layerkit.layers.preprocessing.vocabulary import VocabularyLayer

__all__ = ["TextVectorization"]

# The functions that a config can name without help.
_OF_PYTHON = {each.__qualname__: each for each in (str.lower, str.casefold, str.upper, str.strip, str.split, list)}


def _name_or_function(argument: str, value: Any, names: Any) -> Any:
    return value if value is None or callable(value) else check_choice(argument, value, names)


class TextVectorization(VocabularyLayer):
    """Turns strings, `(batch,)` or `(batch, 1)`, into numbers. Call `adapt`, or give it a `vocabulary`.

    Each string is standardised, split into tokens, and joined again into `ngrams`. Id 0 is padding and id 1 an unknown
    token. In vectors, place 0 is for unknown tokens. A given vocabulary is standardised as the texts are.

    Args:
        standardize: "lower_and_strip_punctuation", "lower", "strip_punctuation", None, or a function of a string or of
            an array of them.
        split: "whitespace", "character", None, or a function from a string to a list of them.
        ngrams: The lengths of the runs of tokens to look up, or one number for all lengths up to it.
        output_sequence_length: For "int", the length to cut or pad to. None pads to the batch's longest text.
        ragged: Only False.
        keras_rules: True knows only ASCII's capitals, punctuation and spaces, and takes a vocabulary as it is spelt.
            None does so where that changes nothing for the vocabulary and the data of `adapt`, so that Keras opens the
            saved model.

    Shapes:
        `(batch,)` or `(batch, 1)` to `(batch, tokens)`; for "one_hot" to `(batch, tokens, ids)`, and for the other
        vectors to `(batch, ids)`.

    Examples:
        >>> vectorize = layers.TextVectorization(vocabulary=["the", "cat"])
        >>> vectorize(["The cat sat.", "Cat!"]).tolist()
        [[2, 3, 1], [3, 0, 0]]
    """

    _own_arguments = ("keras_rules",)
    mask_token, oov_token = "", "[UNK]"

    def __init__(
        self,
        max_tokens: int | None = None,
        standardize: Any = "lower_and_strip_punctuation",
        split: Any = "whitespace",
        ngrams: Any = None,
        output_mode: str = "int",
        output_sequence_length: int | None = None,
        pad_to_max_tokens: bool = False,
        vocabulary: Any = None,
        idf_weights: Any = None,
        sparse: bool = False,
        ragged: bool = False,
        encoding: str = "utf-8",
        name: str | None = None,
        keras_rules: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(max_tokens, output_mode, pad_to_max_tokens, name=name, **kwargs)
        checks.unsupported(sparse=sparse, ragged=ragged)
        self.standardize = _name_or_function("standardize", standardize, text_rules.STANDARDS)
        self.split = _name_or_function("split", split, ("whitespace", "character"))
        self.ngrams, self.encoding, self.keras_rules = ngrams, encoding, keras_rules
        self._is_ascii_only = bool(keras_rules)  # the rules that go with the present vocabulary
        self._widths: Sequence[int]
        if isinstance(ngrams, (list, tuple)):
            self._widths = checks.integers("ngrams", ngrams, len(ngrams))
        else:
            self._widths = range(1, 2 if ngrams is None else checks.integer("ngrams", ngrams) + 1)
        if output_sequence_length is not None:
            checks.integer("output_sequence_length", output_sequence_length)
            if self.output_mode != "int":
                raise ValueError(f"output_sequence_length goes only with output_mode='int', got {output_mode!r}")
        self.output_sequence_length = output_sequence_length
        self._start_with(vocabulary, idf_weights)

    def _from_lines(self, lines: list[str]) -> list[Any]:
        if self.split != "whitespace":
            return lines
        # No token can begin or end in white space, so any that a file has there is an accident.
        return "\n".join(line.strip(" \t") for line in lines).rstrip("\n").split("\n") if lines else []

    # From texts to tokens.

    def _standardized(self, texts: np.ndarray, is_ascii_only: bool) -> np.ndarray:
        if not callable(self.standardize):
            return self._tokens([text_rules.standardize(text, self.standardize, is_ascii_only) for text in texts.flat])
        try:
            results = [self.standardize(text) for text in texts.flat]
            return self._tokens([np.asarray(result, object).reshape(()).item() for result in results]).reshape(-1)
        except (TypeError, AttributeError, ValueError):
            # It is no function from a string to a string, so it may be one of arrays, which is what Keras passes.
            whole = self._tokens(self.standardize(texts.astype(str)))
        if whole.size != texts.size:
            raise ValueError(f"expected standardize to give a string for each of {texts.size}, got {whole.size}")
        return whole.reshape(-1)

    def _split(self, text: str, is_ascii_only: bool) -> list[str]:
        if not callable(self.split):
            return list(text) if self.split == "character" else text_rules.words(text, is_ascii_only)
        if (tokens := self._tokens(np.asarray(self.split(text), object).tolist())).ndim != 1:
            raise ValueError(f"expected split to give a list of strings, got {tokens.tolist()!r:.100}")
        return tokens.tolist()

    def _samples_shape(self, shape: Shape) -> Shape:
        """The axes that count texts. Without `split`, a last axis after the batch's holds a text's tokens."""
        if len(shape) > 1 and self.split is not None and shape[-1] not in (1, None):
            raise ValueError(f"expected one string for each sample, in shape (batch,) or (batch, 1), got {shape}")
        return shape[:-1] if len(shape) > 1 else shape

    def _documents(self, batch: Any, is_ascii_only: bool | None = None) -> list[list[str]]:
        is_ascii_only = self._is_ascii_only if is_ascii_only is None else is_ascii_only
        texts = self._tokens(batch)
        count = int(np.prod(self._samples_shape(texts.shape)))
        if not texts.size:
            return [[]] * count
        rows = self._standardized(texts, is_ascii_only).reshape(count, -1).tolist()
        if self.split is not None:
            rows = [self._split(text, is_ascii_only) for (text,) in rows]
        return rows if self.ngrams is None else list(map(self._ngrams, rows))

    def _ngrams(self, row: list[str]) -> list[str]:
        widths = self._widths[: len(row)] if isinstance(self._widths, range) else self._widths
        return [" ".join(row[i : i + n]) for n in widths for i in range(len(row) - n + 1)]

    # The vocabulary, and the rules that go with it.

    def _needs_unicode(self, text: str) -> bool:
        """Whether Keras's rules could give other tokens for this text, or for the same words in other capitals."""
        if text.isascii():
            return False
        is_split_otherwise = self.split == "whitespace" and text_rules.words(text, True) != text_rules.words(
            text, False
        )
        return isinstance(self.standardize, str) or is_split_otherwise

    def adapt(self, data: Any, batch_size: int | None = None, steps: int | None = None) -> None:  # type: ignore[override]
        """Learns the most frequent tokens of a list, an array, or the first `steps` batches of a dataset."""
        needs_unicode = self.keras_rules is False

        def documents() -> Iterator[list[str]]:
            nonlocal needs_unicode
            for texts in map(self._tokens, batches_of(data, steps)):
                needs_unicode = needs_unicode or any(map(self._needs_unicode, texts.flat))
                yield from self._documents(texts, bool(self.keras_rules))

        self._learn(documents())
        self._is_ascii_only = bool(self.keras_rules) or not needs_unicode

    def _spelling(self, token: str) -> str:
        """What a text that holds this token would be looked up as."""
        if not isinstance(self.standardize, str):
            return token
        spelt = text_rules.standardize(token, self.standardize, bool(self.keras_rules))
        return " ".join(text_rules.words(spelt, False)) if self.split == "whitespace" and spelt != token else spelt

    def _can_occur(self, token: str) -> bool:
        if self.split == "character":
            return len(token[::2]) in self._widths and " ".join(token[::2]) == token
        words = text_rules.words(token, bool(self.keras_rules))
        return len(words) in self._widths and " ".join(words) == token if self.split == "whitespace" else bool(token)

    def _adopt(self, tokens: list[Any], idf: np.ndarray | None) -> None:
        spellings = list(map(self._spelling, tokens))
        pairs = zip(tokens, spellings, strict=True)
        lost = [t for t, spelt in pairs if not self._can_occur(spelt) or (self.keras_rules and spelt != t)]
        if len(lost) > len(tokens) / 2:
            raise ValueError(
                f"no text can give {len(lost)} of the vocabulary's {len(tokens)} tokens, such as {lost[:3]!r:.100},"
                f" with standardize={self.standardize!r}, split={self.split!r} and ngrams={self.ngrams}"
            )
        super()._adopt(tokens, idf)
        if self.keras_rules:
            return
        self._add_spellings()
        is_plain = len(self._ids) == len(tokens) and not any(map(self._needs_unicode, tokens))
        self._is_ascii_only = is_plain and self.keras_rules is None

    def _add_spellings(self) -> None:
        """Lets "london" find the token "London", unless that is a token too."""
        ids = self._ids
        self._ids = {self._spelling(token): ids[token] for token in reversed(self._vocabulary)} | ids
        self._ids.pop("", None)

    def _restore(self, vocabulary: Any, idf_weights: Any) -> None:
        super()._restore(vocabulary, idf_weights)
        self._is_ascii_only = self.keras_rules is not False
        if not self._is_ascii_only:
            self._add_spellings()

    def _serialize_argument(self, name: str, value: Any) -> Any:
        is_pythons = any(value is function for function in _OF_PYTHON.values())
        return value.__qualname__ if is_pythons else super()._serialize_argument(name, value)

    def get_config(self) -> dict[str, Any]:
        """Keras refuses `keras_rules`, which is here only where Keras would compute something else."""
        config = super().get_config()
        if self._ids and "standardize" in config:
            config.pop("keras_rules", None)
            config |= {} if self._is_ascii_only else {"keras_rules": False}
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        names = {key: config[key] for key in ("standardize", "split") if isinstance(config.get(key), str)}
        return super().from_config({**config, **{key: _OF_PYTHON.get(name, name) for key, name in names.items()}})

    # Calling.

    def call(self, inputs: Any) -> Tensor:
        self._require_vocabulary()
        texts = self._tokens(inputs)
        documents = self._documents(texts)
        width = self.output_sequence_length or max([1, *map(len, documents)])
        ids = np.full((len(documents), width), 0 if self.output_mode == "int" else -1, "int64")
        for row, document in zip(ids, documents, strict=True):
            row[: len(document)] = self._look_up(document[:width])
        return ops.reshape(self._encode(ids), self._shape(texts.shape, width))

    def _shape(self, input_shape: Shape, width: int | None) -> Shape:
        samples = self._samples_shape(input_shape)
        if self.output_mode == "int":
            return (*samples, width)
        return (*samples, width, self._depth()) if self.output_mode == "one_hot" else (*samples, self._depth())

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self._shape(input_shape, self.output_sequence_length)
