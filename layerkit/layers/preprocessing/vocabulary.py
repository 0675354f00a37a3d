"""The base of layers that number tokens: learning a vocabulary, being given one, and keeping it."""

import codecs
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, MutableMapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from layerkit._common import checks
from layerkit._common.settings import FLOAT_TYPES, floatx
from layerkit.autodiff.symbolic import is_rehearsal
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.calling import blaming
from layerkit.layers.base.layer import Layer
from layerkit.layers.preprocessing.adapting import batches_of, host_array
from layerkit.layers.preprocessing.encoding import check_output_mode, encode
from layerkit.ops.basic.core import as_tensor

_ASSET = "vocabulary.txt"


def read_lines(path: str | os.PathLike[str], encoding: str) -> list[str]:
    """A file's lines, whatever ends them, without a byte order mark or the empty lines at the end."""
    data = Path(path).read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise ValueError(f"expected {os.fspath(path)!r} to be text in encoding={encoding!r}: {error}") from None
    line_end = "\n" if "\n" in text else "\r"
    lines = [line.removesuffix("\r") for line in text.split(line_end)]
    while lines and not lines[-1]:
        lines.pop()
    return lines


def as_strings(values: Any, encoding: str) -> np.ndarray:
    """An array of `str` objects, from strings or bytes."""
    array = np.array(values.on_host() if isinstance(values, Tensor) else values, dtype=object)
    if all(type(value) is str for value in array.flat):
        return array
    for index, value in np.ndenumerate(array):
        if not isinstance(value, (str, bytes)):
            raise ValueError(f"expected strings, got {value!r:.80} at index {list(index)}")
        try:
            array[index] = value.decode(encoding) if isinstance(value, bytes) else str(value)
        except UnicodeDecodeError as error:
            raise ValueError(f"expected text in encoding={encoding!r} at index {list(index)}: {error}") from None
    return array


class VocabularyLayer(Layer):
    """Ids go first to the mask token (for `output_mode="int"` alone), then to unknown tokens, then to known ones."""

    _token_type: ClassVar[str] = "string"
    mask_token: Any
    oov_token: Any
    num_oov_indices = 1
    encoding = "utf-8"

    def __init__(self, max_tokens: int | None, output_mode: str, pad_to_max_tokens: bool, **kwargs: Any) -> None:
        # Keras's configs have these: the size is all they say of a vocabulary that is kept in a file beside them.
        self._promised_size = kwargs.pop("vocabulary_size", None)
        kwargs.pop("has_input_vocabulary", None)
        super().__init__(**{**kwargs, "dtype": kwargs.get("dtype") or self._token_type, "autocast": False})
        self.max_tokens = None if max_tokens is None else checks.integer("max_tokens", max_tokens, 2)
        self.output_mode = check_output_mode(output_mode, ("int", "one_hot", "multi_hot", "count", "tf_idf"))
        if pad_to_max_tokens and max_tokens is None:
            raise ValueError("pad_to_max_tokens needs max_tokens, got None")
        self.pad_to_max_tokens = pad_to_max_tokens
        self._ids: dict[Any, int] = {}
        self._idf: np.ndarray | None = None

    def _start_with(self, vocabulary: Any, idf_weights: Any) -> None:
        if vocabulary is not None:
            self.set_vocabulary(vocabulary, idf_weights)
        elif idf_weights is not None:
            raise ValueError("idf_weights go with a vocabulary, got none")

    def _tokens(self, values: Any) -> np.ndarray:
        return as_strings(values, self.encoding)

    def _documents(self, batch: Any) -> Iterable[list[Any]]:
        """The tokens of each sample."""
        tokens = self._tokens(batch)
        return tokens.reshape(-1, tokens.shape[-1] if tokens.ndim > 1 and tokens.size else 1).tolist()

    # The vocabulary.

    @property
    def _special_tokens(self) -> list[Any]:
        has_mask = self.mask_token is not None and self.output_mode == "int"
        return [self.mask_token] * has_mask + [self.oov_token] * self.num_oov_indices

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[Any]:
        """The token for each id."""
        return [*(self._special_tokens if include_special_tokens else ()), *self._ids]

    def vocabulary_size(self) -> int:
        """The number of ids, with those of the special tokens."""
        return len(self._special_tokens) + len(self._ids)

    def set_vocabulary(self, vocabulary: Any, idf_weights: Any = None) -> None:
        """Sets the tokens, from a list or from a file with one on each line. The special ones may be left out."""
        with blaming(self):
            if isinstance(vocabulary, (str, os.PathLike)):
                vocabulary = self._from_lines(read_lines(vocabulary, self.encoding))
            given = self._tokens(list(vocabulary) if isinstance(vocabulary, Mapping) else vocabulary)
            if given.ndim != 1:
                raise ValueError(f"expected a vocabulary that is a list of tokens, got shape {given.shape}")
            special, tokens = self._special_tokens, given.tolist()
            missing = 0 if tokens[: len(special)] == special else len(special)
            tokens = tokens[len(special) - missing :]
            self._check_tokens(tokens)
            self._install(tokens, self._padded_idf(idf_weights, len(given), missing))

    def _from_lines(self, lines: list[str]) -> list[Any]:
        return lines

    def _check_tokens(self, tokens: list[Any]) -> None:
        size = len(self._special_tokens) + len(tokens)
        if not tokens:
            raise ValueError("expected a vocabulary of at least one token, got none")
        if self.max_tokens is not None and size > self.max_tokens:
            raise ValueError(f"expected at most max_tokens={self.max_tokens} tokens with the special ones, got {size}")
        if repeated := [token for token, count in Counter(tokens).items() if count > 1]:
            raise ValueError(f"expected each token once in the vocabulary, got several of {repeated[:5]}")
        if self.mask_token is not None and self.mask_token in tokens:
            raise ValueError(
                f"expected the mask token {self.mask_token!r} only among the special tokens {self._special_tokens} at"
                f" the vocabulary's start, got it as token {tokens.index(self.mask_token) + 1}"
            )

    def _padded_idf(self, weights: Any, count: int, missing: int) -> np.ndarray | None:
        """A special token that was left out gets the mean weight."""
        if (weights is None) == (self.output_mode == "tf_idf"):
            raise ValueError(f"expected idf_weights for output_mode='tf_idf' alone, got {self.output_mode!r}")
        if weights is None:
            return None
        if (idf := host_array(weights).astype(float)).shape != (count,):
            raise ValueError(f"expected one of idf_weights for each of {count} tokens, got shape {idf.shape}")
        return np.concatenate([np.full(missing, idf.mean()), idf])

    def _install(self, tokens: list[Any], idf: np.ndarray | None) -> None:
        first = len(self._special_tokens)
        is_fixed = self._inbound_nodes and self.output_mode != "int" and not self.pad_to_max_tokens
        if is_fixed and first + len(tokens) != self._depth():
            raise ValueError(
                f"a model is built on outputs of width {self._depth()}, and this vocabulary would make that"
                f" {first + len(tokens)}. Use pad_to_max_tokens=True"
            )
        self._ids, self._idf = dict(zip(tokens, itertools.count(first), strict=False)), idf

    def adapt(self, data: Any, steps: int | None = None) -> None:
        """Learns the most frequent tokens of a list, an array, or the first `steps` batches of a dataset."""
        with blaming(self):
            counts, in_documents, documents = Counter[Any](), Counter[Any](), 0
            for document in itertools.chain.from_iterable(map(self._documents, batches_of(data, steps))):
                counts.update(document)
                if self.output_mode == "tf_idf":
                    in_documents.update(set(document))
                    documents += 1
            # Of equally frequent tokens the greatest comes first, as in Keras.
            ranked = sorted(counts.keys() - {self.mask_token, self.oov_token}, key=lambda t: (counts[t], t))[::-1]
            special = len(self._special_tokens)
            if not (tokens := ranked[: None if self.max_tokens is None else max(self.max_tokens - special, 0)]):
                raise ValueError(f"adapt found {len(ranked)} tokens, and max_tokens={self.max_tokens} keeps none")
            idf = np.log(1 + documents / (1 + np.array([in_documents[token] for token in tokens])))
            self._install(tokens, self._padded_idf(idf if documents else None, len(tokens), special))

    # Looking up.

    def _depth(self) -> int:
        size = self.vocabulary_size() if self._ids else self._promised_size
        if not (depth := self.max_tokens if self.pad_to_max_tokens else size):
            raise ValueError(f"output_mode={self.output_mode!r} needs a vocabulary first: call adapt or set_vocabulary")
        return depth

    def _require_vocabulary(self) -> None:
        if not (self._ids or is_rehearsal()):
            raise ValueError("there is no vocabulary yet: call adapt or set_vocabulary first")

    def _look_up(self, tokens: Iterable[Any]) -> list[int]:
        """The ids of some tokens. In any other mode than "int" the mask token gets -1."""
        known, mask_id = self._ids.get, 0 if self.output_mode == "int" else -1
        return [
            mask_id if t == self.mask_token else self._unknown_id(t) if (i := known(t)) is None else i for t in tokens
        ]

    def _unknown_id(self, token: Any) -> int:
        if not (self.num_oov_indices or is_rehearsal()):
            raise ValueError(f"with num_oov_indices=0 each token must be in the vocabulary, got {token!r}")
        first = len(self._special_tokens) - self.num_oov_indices
        return first + token % self.num_oov_indices if self.num_oov_indices > 1 else first

    def _output_dtype(self, inputs: Any) -> str:
        return "int64" if self.output_mode == "int" else self.dtype if self.dtype in FLOAT_TYPES else floatx()

    def _encode(self, ids: np.ndarray) -> Tensor:
        if self.output_mode == "int":
            return as_tensor(ids)
        vectors = encode(ids, self.output_mode, self._depth(), self._output_dtype(None))
        if self._idf is not None:
            vectors[..., : len(self._idf)] *= self._idf.astype(vectors.dtype)
        return as_tensor(vectors)

    # Saving. The vocabulary travels in the config, so that a copy made from one is complete.

    def get_config(self) -> dict[str, Any]:
        config = {name: value for name, value in super().get_config().items() if name != "autocast"}
        idf = None if self._idf is None or not self._ids else self._idf.tolist()
        vocabulary = self.get_vocabulary() if self._ids else None
        size = self.vocabulary_size() if self._ids else self._promised_size
        return config | {"vocabulary": vocabulary, "idf_weights": idf, "vocabulary_size": size}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        if isinstance(path := config.get("vocabulary"), str):
            raise ValueError(f"A config may not name a file to read, and that of {cls.__name__} names {path!r}")
        return super().from_config(config)

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        if self._idf is not None:
            store["idf_weights"] = np.pad(self._idf, (0, self._depth() - len(self._idf))).astype(
                self._output_dtype(None)
            )

    def load_own_variables(self, store: Mapping[str, Any]) -> None:
        if self.output_mode == "tf_idf":
            with blaming(self):
                if (idf := np.array(store.get("idf_weights", ()), float)).shape != (self._depth(),):
                    raise ValueError(f"expected idf_weights of shape ({self._depth()},), got {idf.shape}")
            self._idf = idf[: self.vocabulary_size()] if self._ids else idf

    def load_assets(self, dir_path: str | os.PathLike[str]) -> None:
        """Reads the vocabulary from the folder in which Keras has saved it, unless the config held it."""
        if not self._ids:
            tokens = self._from_lines(read_lines(Path(dir_path, _ASSET), "utf-8"))
            self.set_vocabulary(tokens, None if self._idf is None else self._idf[: len(tokens)])
