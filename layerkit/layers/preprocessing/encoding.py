"""Turning ids into vectors that have a place for each id."""

import math
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.layer import Layer
from layerkit.ops.basic.core import as_tensor

__all__ = ["CategoryEncoding"]


def check_output_mode(output_mode: str, known: tuple[str, ...]) -> str:
    older = {"binary": "multi_hot", "tf-idf": "tf_idf"}
    return check_choice("output_mode", older.get(output_mode, output_mode), known)


def encoded_shape(shape: Shape, output_mode: str, depth: int | None) -> Shape:
    """The vectors replace the last axis, except that "one_hot" keeps one that is longer than 1."""
    keeps_last = output_mode == "one_hot" and (len(shape) < 2 or shape[-1] != 1)
    return (*(shape if keeps_last else shape[:-1]), depth)


def encode(ids: np.ndarray, output_mode: str, depth: int, dtype: str) -> np.ndarray:
    """Counts the ids along the last axis, or for "one_hot" each on its own. A negative id counts as nothing."""
    leading = ids.shape if output_mode == "one_hot" else ids.shape[:-1]
    rows = ids.reshape(math.prod(leading), math.prod(ids.shape[len(leading) :]))
    row, column = np.nonzero(rows >= 0)
    vectors = np.zeros((len(rows), depth), dtype)
    if output_mode in ("one_hot", "multi_hot"):
        vectors[row, rows[row, column]] = 1
    else:
        np.add.at(vectors, (row, rows[row, column]), 1)
    return vectors.reshape(*leading, depth)


class Binning(Layer):
    """Puts each value in a bin. A subclass defines `_bins` and `_depth`.

    Args:
        output_mode: "int" for the bins' numbers, or as in `CategoryEncoding` "one_hot", "multi_hot" or "count".
        sparse: Only False.
    """

    _modes: tuple[str, ...] = ("int", "one_hot", "multi_hot", "count")

    def __init__(self, output_mode: str, sparse: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        checks.unsupported(sparse=sparse)
        self.output_mode = check_output_mode(output_mode, self._modes)

    def _bins(self, inputs: Any) -> np.ndarray:
        raise NotImplementedError

    def _depth(self) -> int:
        raise NotImplementedError

    def call(self, inputs: Any) -> Tensor:
        bins, dtype = self._bins(inputs), self._output_dtype(inputs)
        if self.output_mode == "int":
            return as_tensor(bins.astype(dtype))
        vectors = encode(bins, self.output_mode, self._depth(), dtype)
        return as_tensor(vectors.reshape(encoded_shape(bins.shape, self.output_mode, self._depth())))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape if self.output_mode == "int" else encoded_shape(input_shape, self.output_mode, self._depth())


class CategoryEncoding(Layer):
    """Turns ids into vectors that have a place for each id.

    Args:
        num_tokens: The number of ids.
        output_mode: "one_hot" for each id on its own, or "multi_hot" or "count" for those along the last axis.
        sparse: Only False.

    Call arguments:
        count_weights: For "count", what each id adds in place of 1.

    Shapes:
        `(..., ids)` to `(..., num_tokens)`. "one_hot" keeps a last axis that is longer than 1.

    Examples:
        >>> layers.CategoryEncoding(4, "count")([[1, 3, 1]]).tolist()
        [[0.0, 2.0, 0.0, 1.0]]
    """

    def __init__(
        self, num_tokens: int | None = None, output_mode: str = "multi_hot", sparse: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        checks.unsupported(sparse=sparse)
        self.num_tokens = checks.integer("num_tokens", num_tokens)
        self.output_mode = check_output_mode(output_mode, ("one_hot", "multi_hot", "count"))

    def _check_values(self, values: np.ndarray) -> None:
        checks.indices(f"id for num_tokens={self.num_tokens}", values, self.num_tokens)

    def call(self, inputs: Any, count_weights: Any = None) -> Tensor:
        self._check_values(ids := as_tensor(inputs).on_host())
        if count_weights is None:
            vectors = encode(ids.astype(int), self.output_mode, self.num_tokens, self.dtype)
            return as_tensor(vectors.reshape(self.compute_output_shape(ids.shape)))
        if self.output_mode != "count":
            raise ValueError(f"count_weights go only with output_mode='count', got {self.output_mode!r}")
        hot = as_tensor(encode(ids.astype(int), "one_hot", self.num_tokens, self.dtype))
        return ops.sum(hot * as_tensor(count_weights, self.dtype)[..., None], -2)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return encoded_shape(input_shape, self.output_mode, self.num_tokens)
