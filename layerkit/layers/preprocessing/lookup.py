"""Layers that give each string or integer its id in a vocabulary."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing.adapting import whole_numbers
from layerkit.layers.preprocessing.encoding import encoded_shape
from layerkit.layers.preprocessing.fingerprints import checked_salt, fingerprint
from layerkit.layers.preprocessing.vocabulary import VocabularyLayer
from layerkit.ops.basic.core import as_tensor

__all__ = ["StringLookup", "IntegerLookup"]


class Lookup(VocabularyLayer):
    """Looks up each element of its input.

    Args:
        num_oov_indices: How many ids the unknown tokens share. With 0, such a token is an error.
        mask_token: The token that stands for padding: it gets id 0, and counts as nothing in vectors.
        oov_token: What `get_vocabulary` and `invert` give for the ids of unknown tokens.
        invert: Whether to go from ids to tokens.
        salt: An integer or two, which key the hash that spreads unknown tokens over their ids.
    """

    def _describe(self, num_oov_indices: int, mask_token: Any, oov_token: Any, invert: bool, salt: Any) -> None:
        self.salt = checked_salt(salt)
        self.num_oov_indices = checks.integer("num_oov_indices", num_oov_indices, 0)
        self.mask_token, self.oov_token, self.invert = mask_token, oov_token, invert
        if invert and self.output_mode != "int":
            raise ValueError(f"invert goes only with output_mode='int', got {self.output_mode!r}")

    def _spread(self, token: Any) -> int:
        return fingerprint(token, self.salt)

    def call(self, inputs: Any) -> Tensor:
        self._require_vocabulary()
        if self.invert:
            ids = whole_numbers(inputs)
            tokens = np.array([*self.get_vocabulary(), self.oov_token], object)
            found = tokens[np.where((ids >= 0) & (ids < len(tokens)), ids, -1).reshape(-1)]
            return as_tensor(found.reshape(ids.shape).astype(object if self._token_type == "string" else "int64"))
        tokens = self._tokens(inputs)
        y = self._encode(np.array(self._look_up(tokens.reshape(-1).tolist()), "int64").reshape(tokens.shape))
        return ops.reshape(y, self.compute_output_shape(tokens.shape))

    def _output_dtype(self, inputs: Any) -> str:
        return self._token_type if self.invert else super()._output_dtype(inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape if self.output_mode == "int" else encoded_shape(input_shape, self.output_mode, self._depth())


class StringLookup(Lookup):
    """Maps strings to ids, or with `invert` ids to strings.

    Shapes:
        Any shape to the same. "one_hot" adds an axis, in place of a last one of size 1. The other vectors replace the
        last axis.

    Examples:
        >>> layers.StringLookup(vocabulary=["cat", "dog"])(["dog", "emu", "cat"]).tolist()
        [2, 0, 1]
    """

    def __init__(
        self,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        mask_token: str | None = None,
        oov_token: str = "[UNK]",
        vocabulary: Any = None,
        idf_weights: Any = None,
        invert: bool = False,
        output_mode: str = "int",
        pad_to_max_tokens: bool = False,
        sparse: bool = False,
        encoding: str = "utf-8",
        name: str | None = None,
        salt: Any = None,
        **kwargs: Any,
    ) -> None:
        check_choice("vocabulary_dtype", kwargs.pop("vocabulary_dtype", "string"), ("string",))
        kwargs.pop("oov_method", None)  # in Keras's configs, though it says nothing about strings
        super().__init__(max_tokens, output_mode, pad_to_max_tokens, name=name, **kwargs)
        checks.unsupported(sparse=sparse)
        self._describe(num_oov_indices, mask_token, oov_token, invert, salt)
        self.encoding = encoding
        self._start_with(vocabulary, idf_weights)


class IntegerLookup(Lookup):
    """Maps integers, such as product numbers, to ids that start at 0 and have no gaps.

    Args:
        vocabulary_dtype: Only "int64".
        oov_method: What spreads unknown integers over their ids: their remainder ("floormod") or a hash ("farmhash").

    Shapes:
        As for `StringLookup`.

    Examples:
        >>> layers.IntegerLookup(vocabulary=[404, 200], output_mode="count")([[200, 200, 500]]).tolist()
        [[1.0, 0.0, 2.0]]
    """

    _token_type = "int64"

    def __init__(
        self,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        mask_token: int | None = None,
        oov_token: int = -1,
        vocabulary: Any = None,
        vocabulary_dtype: str = "int64",
        idf_weights: Any = None,
        invert: bool = False,
        output_mode: str = "int",
        sparse: bool = False,
        pad_to_max_tokens: bool = False,
        oov_method: str = "floormod",
        salt: Any = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(max_tokens, output_mode, pad_to_max_tokens, name=name, **kwargs)
        checks.unsupported(sparse=sparse)
        check_choice("vocabulary_dtype", vocabulary_dtype, ("int64",))
        self.oov_method = check_choice("oov_method", oov_method, ("floormod", "farmhash"))
        if salt is not None and oov_method != "farmhash":
            raise ValueError(f"salt goes only with oov_method='farmhash', got {oov_method!r}")
        self._describe(num_oov_indices, mask_token, oov_token, invert, salt)
        self._start_with(vocabulary, idf_weights)

    def _tokens(self, values: Any) -> np.ndarray:
        return whole_numbers(values)

    def _spread(self, token: Any) -> int:
        return token if self.oov_method == "floormod" else super()._spread(token)

    def _from_lines(self, lines: list[str]) -> list[Any]:
        try:
            return [int(line) for line in lines]
        except ValueError as error:
            raise ValueError(f"expected one integer on each line of the vocabulary file: {error}") from None
