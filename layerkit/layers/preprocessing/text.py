"""TextVectorization."""

import re
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing.vocabulary import VocabularyLayer

__all__ = ["TextVectorization"]

# As in Keras, only ASCII's letters, punctuation and white space count as such, so that vocabularies carry over.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_STRIP = str.maketrans("", "", string.punctuation)
_TABLES: dict[str, Any] = {"lower_and_strip_punctuation": _LOWER | _STRIP, "lower": _LOWER, "strip_punctuation": _STRIP}
_SPLITS: dict[str, Callable[[str], list[str]]] = {"whitespace": re.compile(r"\S+", re.ASCII).findall, "character": list}


def _name_or_function(argument: str, value: Any, names: Any) -> Any:
    return value if value is None or callable(value) else check_choice(argument, value, names)


class TextVectorization(VocabularyLayer):
    """Turns strings, `(batch,)` or `(batch, 1)`, into numbers. Call `adapt`, or give it a `vocabulary`.

    Each string is standardised, split into tokens, and joined again into `ngrams`. `standardize` may be a function of
    a string or of an array of them, and `split` a function from a string to a list.

    `output_mode="int"` gives ids, with 0 for padding and 1 for an unknown token, as many as `output_sequence_length`
    or as the batch's longest text has. "one_hot" gives a vector for each token, and "multi_hot", "count" and "tf_idf"
    one for each text; in those, place 0 is for unknown tokens.
    """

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
        **kwargs: Any,
    ) -> None:
        super().__init__(max_tokens, output_mode, pad_to_max_tokens, name=name, **kwargs)
        checks.unsupported(sparse=sparse, ragged=ragged)
        self.standardize = _name_or_function("standardize", standardize, _TABLES)
        self.split, self.ngrams, self.encoding = _name_or_function("split", split, _SPLITS), ngrams, encoding
        if isinstance(ngrams, (list, tuple)):
            self._widths = checks.integers("ngrams", ngrams, len(ngrams))
        else:
            self._widths = tuple(range(1, 2 if ngrams is None else checks.integer("ngrams", ngrams) + 1))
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
        return "\n".join(line.strip(string.whitespace) for line in lines).rstrip("\n").split("\n") if lines else []

    def _standardized(self, texts: np.ndarray) -> np.ndarray:
        if not callable(self.standardize):
            table = _TABLES.get(self.standardize, {})
            return self._tokens([text.translate(table) for text in texts.flat])
        try:
            results = [self.standardize(text) for text in texts.flat]
            return self._tokens([np.asarray(result, object).reshape(()).item() for result in results]).reshape(-1)
        except (TypeError, AttributeError, ValueError):
            # It is no function from a string to a string, so it may be one of arrays, which is what Keras passes.
            whole = self._tokens(self.standardize(texts.astype(str)))
        if whole.size != texts.size:
            raise ValueError(f"expected standardize to give a string for each of {texts.size}, got {whole.size}")
        return whole.reshape(-1)

    def _split(self, text: str) -> list[str]:
        if not callable(self.split):
            return _SPLITS[self.split](text)
        if (tokens := self._tokens(np.asarray(self.split(text), object).tolist())).ndim != 1:
            raise ValueError(f"expected split to give a list of strings, got {tokens.tolist()!r:.100}")
        return tokens.tolist()

    def _samples_shape(self, shape: Shape) -> Shape:
        """The axes that count texts. Without `split`, a last axis after the batch's holds a text's tokens."""
        if len(shape) > 1 and self.split is not None and shape[-1] not in (1, None):
            raise ValueError(f"expected one string for each sample, in shape (batch,) or (batch, 1), got {shape}")
        return shape[:-1] if len(shape) > 1 else shape

    def _documents(self, batch: Any) -> list[list[str]]:
        texts = self._tokens(batch)
        count = int(np.prod(self._samples_shape(texts.shape)))
        if not texts.size:
            return [[]] * count
        rows = self._standardized(texts).reshape(count, -1).tolist()
        if self.split is not None:
            rows = [self._split(text) for (text,) in rows]
        if self._widths == (1,):
            return rows
        return [[" ".join(row[i : i + n]) for n in self._widths for i in range(len(row) - n + 1)] for row in rows]

    def adapt(self, data: Any, batch_size: int | None = None, steps: int | None = None) -> None:  # type: ignore[override]
        """Learns the most frequent tokens of a list, an array, or the first `steps` batches of a dataset."""
        super().adapt(data, steps)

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
