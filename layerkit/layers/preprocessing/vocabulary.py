"""The base of layers that number tokens: learning a vocabulary, being given one, and keeping it."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, KeysView, Mapping, MutableMapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from layerkit._common import checks
from layerkit._common.config import deserialize
from layerkit._common.settings import FLOAT_TYPES, floatx
from layerkit.autodiff.symbolic import is_rehearsal
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.calling import blaming
from layerkit.layers.base.layer import Layer
from layerkit.layers.preprocessing.adapting import batches_of, host_array
from layerkit.layers.preprocessing.encoding import check_output_mode, encode
from layerkit.layers.preprocessing.vocabulary_files import read_lines, read_tokens
from layerkit.ops.basic.core import as_tensor

_ASSET = "vocabulary.txt"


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
    """Ids go first to the mask token (for `output_mode="int"` alone), then to unknown tokens, then to known ones.

    Args:
        max_tokens: The most ids that there may be, with those of the special tokens. None is no limit.
        output_mode: "int" for ids, "one_hot" for a vector for each token, or for one vector for each sample
            "multi_hot", "count" or "tf_idf".
        pad_to_max_tokens: Whether vectors are `max_tokens` long, however few tokens there are.
        vocabulary: The tokens, or the path of a file with one on each line. Without it, call `adapt`.
        idf_weights: For "tf_idf", a weight for each token of `vocabulary`.
        encoding: That of a vocabulary file, and of inputs that are bytes.
        sparse: Only False.
    """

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
        self._vocabulary: tuple[Any, ...] = ()
        self._ids: dict[Any, int] = {}
        self._idf: np.ndarray | None = None

    def _start_with(self, vocabulary: Any, idf_weights: Any) -> None:
        self._was_given_tokens = vocabulary is not None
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
        return [self.mask_token] * (self._first_id - self.num_oov_indices) + [self.oov_token] * self.num_oov_indices

    @property
    def _first_id(self) -> int:
        """The number of special tokens, which are not listed for this, since a config may ask for any number."""
        return (self.mask_token is not None and self.output_mode == "int") + self.num_oov_indices

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[Any]:
        """The token for each id."""
        return [*(self._special_tokens if include_special_tokens else ()), *self._vocabulary]

    def vocabulary_size(self) -> int:
        """The number of ids, with those of the special tokens."""
        return self._first_id + len(self._vocabulary)

    def set_vocabulary(self, vocabulary: Any, idf_weights: Any = None) -> None:
        """Sets the tokens, from a list or from a file with one on each line. The special ones may be left out."""
        with blaming(self):
            if isinstance(vocabulary, (str, os.PathLike)):
                vocabulary = self._from_lines(read_tokens(vocabulary, self.encoding))
            given = self._listed(vocabulary)
            masks = int(self.mask_token is not None and given[:1] == [self.mask_token])
            unknowns = len(list(itertools.takewhile(lambda token: token == self.oov_token, given[masks:])))
            tokens = given[masks + min(unknowns, self.num_oov_indices) :]
            self._check_tokens(tokens)
            self._adopt(tokens, self._padded_idf(idf_weights, len(given), len(tokens)))

    def _adopt(self, tokens: list[Any], idf: np.ndarray | None) -> None:
        """Installs tokens that a person has given."""
        if self._token_type == "string" and self.num_oov_indices and self.oov_token in tokens:
            advice = "pass mask_token=''" if tokens[:2] == ["", self.oov_token] else "move it there, or leave it out"
            raise ValueError(
                f"expected the unknown token {self.oov_token!r} only at the vocabulary's start, got it as token"
                f" {tokens.index(self.oov_token) + 1}, where no unknown text would get its id: {advice}"
            )
        self._install(tokens, idf)

    def _restore(self, vocabulary: Any, idf_weights: Any) -> None:
        """Installs saved tokens with the ids that they had, even where `set_vocabulary` would not."""
        with blaming(self):
            given, first = self._listed(vocabulary), self._first_id
            tokens = given[first:] if len(given) >= first and given[:first] == self._special_tokens else given
            self._check_tokens(tokens)
            self._install(tokens, self._padded_idf(idf_weights, len(given), len(tokens)))

    def _listed(self, vocabulary: Any) -> list[Any]:
        if isinstance(vocabulary, (set, frozenset)):
            raise ValueError("expected a vocabulary that is a list of tokens, got a set, which has no order. Sort it")
        given = self._tokens(list(vocabulary) if isinstance(vocabulary, (Mapping, KeysView)) else vocabulary)
        if given.ndim != 1:
            raise ValueError(f"expected a vocabulary that is a list of tokens, got shape {given.shape}")
        return given.tolist()

    def _from_lines(self, lines: list[str]) -> list[Any]:
        return lines

    def _check_tokens(self, tokens: list[Any]) -> None:
        size = self._first_id + len(tokens)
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

    def _padded_idf(self, weights: Any, count: int, ordinary: int) -> np.ndarray | None:
        """A weight for each id, from those of `count` tokens. A special token that was left out gets their mean."""
        if (weights is None) == (self.output_mode == "tf_idf"):
            raise ValueError(f"expected idf_weights for output_mode='tf_idf' alone, got {self.output_mode!r}")
        if weights is None:
            return None
        if (idf := host_array(weights).astype(float)).shape != (count,):
            raise ValueError(f"expected one of idf_weights for each of {count} tokens, got shape {idf.shape}")
        special = self._first_id
        return np.concatenate([np.full(special, idf.mean()), idf])[-special - ordinary :]

    def _install(self, tokens: list[Any], idf: np.ndarray | None) -> None:
        first = self._first_id
        is_fixed = self._inbound_nodes and self.output_mode != "int" and not self.pad_to_max_tokens
        if is_fixed and first + len(tokens) != self._depth():
            raise ValueError(
                f"a model is built on outputs of width {self._depth()}, and this vocabulary would make that"
                f" {first + len(tokens)}. Use pad_to_max_tokens=True"
            )
        self._vocabulary, self._idf = tuple(tokens), idf
        self._ids = dict(zip(tokens, itertools.count(first), strict=False))

    def adapt(self, data: Any, steps: int | None = None) -> None:
        """Learns the most frequent tokens of a list, an array, or the first `steps` batches of a dataset."""

        def documents() -> Iterator[list[Any]]:
            for batch in batches_of(data, steps):
                yield from self._documents(batch)

        self._learn(documents())

    def _learn(self, samples: Iterable[list[Any]]) -> None:
        with blaming(self):
            counts, in_documents, documents = Counter[Any](), Counter[Any](), 0
            for document in samples:
                counts.update(document)
                if self.output_mode == "tf_idf":
                    in_documents.update(set(document))
                    documents += 1
            # Of equally frequent tokens the greatest comes first, as in Keras.
            ranked = sorted(counts.keys() - {self.mask_token, self.oov_token}, key=lambda t: (counts[t], t))[::-1]
            special = self._first_id
            if not (tokens := ranked[: None if self.max_tokens is None else max(self.max_tokens - special, 0)]):
                raise ValueError(f"adapt found {len(ranked)} tokens, and max_tokens={self.max_tokens} keeps none")
            idf = np.log(1 + documents / (1 + np.array([in_documents[token] for token in tokens])))
            self._install(tokens, self._padded_idf(idf if documents else None, len(tokens), len(tokens)))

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
        first = self._first_id - self.num_oov_indices
        return first + self._spread(token) % self.num_oov_indices if self.num_oov_indices > 1 else first

    def _spread(self, token: Any) -> int:
        """The number that chooses among the ids for unknown tokens."""
        return 0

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
        needs_special = idf is not None or self._vocabulary[:1] == (self.oov_token,)
        vocabulary = self.get_vocabulary(needs_special) if self._ids else None
        size = self.vocabulary_size() if self._ids else self._promised_size
        return config | {"vocabulary": vocabulary, "idf_weights": idf, "vocabulary_size": size}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        if isinstance(path := config.get("vocabulary"), str):
            raise ValueError(f"A config may not name a file to read, and that of {cls.__name__} names {path!r}")
        layer = super().from_config({**config, "vocabulary": None, "idf_weights": None})
        if config.get("vocabulary") is not None:
            layer._restore(deserialize(config["vocabulary"]), deserialize(config.get("idf_weights")))
        return layer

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
            self._restore(tokens, None if self._idf is None else self._idf[: len(tokens)])
