"""Layers that give each string or integer its id in a vocabulary."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing.adapting import host_array
from layerkit.layers.preprocessing.encoding import encoded_shape
from layerkit.layers.preprocessing.vocabulary import VocabularyLayer
from layerkit.ops.basic.core import as_tensor

__all__ = ["StringLookup", "IntegerLookup"]


def _whole_numbers(values: Any) -> np.ndarray:
    array = host_array(values)
    if array.dtype.kind not in "iubf" or (
        array.dtype.kind == "f" and not (np.isfinite(array) & (array % 1 == 0)).all()
    ):
        raise ValueError(f"expected integers, got {array!r:.100}")
    return array.astype("int64")


class Lookup(VocabularyLayer):
    def _describe(self, num_oov_indices: int, mask_token: Any, oov_token: Any, invert: bool) -> None:
        self.num_oov_indices = checks.integer("num_oov_indices", num_oov_indices, 0)
        self.mask_token, self.oov_token, self.invert = mask_token, oov_token, invert
        if invert and self.output_mode != "int":
            raise ValueError(f"invert goes only with output_mode='int', got {self.output_mode!r}")

    def call(self, inputs: Any) -> Tensor:
        self._require_vocabulary()
        if self.invert:
            ids = _whole_numbers(inputs)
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
    """Maps strings to ids, or with `invert` ids to strings. The other output modes are `TextVectorization`'s.

    With `num_oov_indices=0` an unknown string is an error.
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
        salt: None = None,
        **kwargs: Any,
    ) -> None:
        check_choice("vocabulary_dtype", kwargs.pop("vocabulary_dtype", "string"), ("string",))
        kwargs.pop("oov_method", None)  # in Keras's configs, though it says nothing about strings
        super().__init__(max_tokens, output_mode, pad_to_max_tokens, name=name, **kwargs)
        checks.unsupported(sparse=sparse, salt=salt)
        self._describe(num_oov_indices, mask_token, oov_token, invert)
        if num_oov_indices > 1:
            raise ValueError(f"strings are not hashed, so num_oov_indices must be 0 or 1, got {num_oov_indices}")
        self.encoding = encoding
        self._start_with(vocabulary, idf_weights)


class IntegerLookup(Lookup):
    """`StringLookup` for integers. An unknown one gets the id of its remainder by `num_oov_indices`."""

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
        salt: None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(max_tokens, output_mode, pad_to_max_tokens, name=name, **kwargs)
        checks.unsupported(sparse=sparse, salt=salt)
        check_choice("vocabulary_dtype", vocabulary_dtype, ("int64",))
        check_choice("oov_method", oov_method, ("floormod",))
        self._describe(num_oov_indices, mask_token, oov_token, invert)
        self._start_with(vocabulary, idf_weights)

    def _tokens(self, values: Any) -> np.ndarray:
        return _whole_numbers(values)

    def _from_lines(self, lines: list[str]) -> list[Any]:
        return [int(line) for line in lines]
