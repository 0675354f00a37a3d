"""Dense and Embedding: a matrix that multiplies its input, and one that is indexed by it."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.masks import cleared, moved
from layerkit.layers.base.spans import fresh_origin
from layerkit.layers.base.weighted import (
    Activated,
    Weighted,
    add_described_weight,
    describe_weight,
    known_size,
    warn_of_lone_softmax,
)
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.basic.products import dense
from layerkit.ops.nn.pooling import gather_rows

__all__ = ["Dense", "Embedding"]

_EXACT_IDS = 2**24


class Dense(Activated):
    """`activation(inputs @ kernel + bias)`, along the last axis.

    Args:
        units: The number of outputs.

    Shapes:
        `(batch, ..., features)` to `(batch, ..., units)`.

    Examples:
        >>> layer = layers.Dense(2, kernel_initializer="ones")
        >>> layer(np.array([[1.0, 2.0, 3.0]])).tolist(), layer.kernel.shape
        ([[6.0, 6.0]], (3, 2))
    """

    supports_masking = True

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        lora_rank: None = None,
        lora_alpha: None = None,
        quantization_config: None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        checks.unsupported(lora_rank=lora_rank, lora_alpha=lora_alpha, quantization_config=quantization_config)
        self.units = checks.integer("units", units)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe_ending(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)
        self.input_spec = InputSpec(min_ndim=2)
        warn_of_lone_softmax(self, self.activation, units)

    def build(self, input_shape: Shape) -> None:
        features = known_size(input_shape, -1, "features along the last axis")
        self.kernel = add_described_weight(self, "kernel", (features, self.units))
        self._add_bias((self.units,))
        self.input_spec = InputSpec(min_ndim=2, axes={-1: features})

    def call(self, inputs: Tensor) -> Tensor:
        x = as_tensor(inputs, self.dtype)
        if x.mask is not None:
            x = cleared(x, x.mask) if x.mask.ndim == x.ndim else x.with_mask(None)
        return self._activate(dense(x, as_tensor(self.kernel), *self._ending()))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if mask is None or len(mask.shape) < (rank := len(inputs.shape)):
            return mask
        return moved(mask, (*range(rank - 1), None), inputs.shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)


class Embedding(Weighted):
    """Looks up a learnt vector for each token id.

    Args:
        input_dim: The number of ids: the largest, plus 1.
        output_dim: The size of each vector.
        embeddings_initializer: Gives the table of vectors its first values.
        embeddings_regularizer: A penalty on the table, which is added to the loss.
        embeddings_constraint: Applied to the table after each update.
        mask_zero: Whether id 0 is padding, which the layers after this one then leave out.
        weights: A table `(input_dim, output_dim)` to start from, such as pretrained vectors.

    Shapes:
        Integers `(batch, ...)` to `(batch, ..., output_dim)`.

    Examples:
        >>> y = layers.Embedding(3, 1, mask_zero=True, weights=np.array([[0.0], [10.0], [20.0]]))([[2, 1, 0]])
        >>> y.tolist(), y.mask.tolist()
        ([[[20.0], [10.0], [0.0]]], [[True, True, False]])
    """

    _starts_sequences = True

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        weights: Any = None,
        lora_rank: None = None,
        lora_alpha: None = None,
        quantization_config: None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        checks.unsupported(lora_rank=lora_rank, lora_alpha=lora_alpha, quantization_config=quantization_config)
        self.input_dim = checks.integer("input_dim", input_dim)
        self.output_dim = checks.integer("output_dim", output_dim)
        describe_weight(self, "embeddings", embeddings_initializer, embeddings_regularizer, embeddings_constraint)
        self.mask_zero = self.supports_masking = mask_zero
        if weights is not None:
            self.build()
            self.set_weights(weights if isinstance(weights, list) and np.ndim(weights[0]) == 2 else [weights])

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.built:
            self.embeddings = add_described_weight(self, "embeddings", (self.input_dim, self.output_dim))

    def _check_values(self, values: np.ndarray) -> None:
        checks.indices(f"token id for input_dim={self.input_dim}", values, self.input_dim)
        if self.input_dim > _EXACT_IDS and values.dtype == "float32" and (values >= _EXACT_IDS).any():
            raise ValueError(
                f"expected integers for token ids of {_EXACT_IDS} or more, which float32 rounds, got {values.max()}."
                ' Give the Input dtype="int32"'
            )

    def call(self, inputs: Tensor) -> Tensor:
        ids = as_tensor(inputs)
        self._check_values(ids.on_host())
        rows = gather_rows(as_tensor(self.embeddings), ids.data.astype("int32", copy=False).reshape(-1))
        return fresh_origin(ops.reshape(rows, (*ids.shape, self.output_dim)), self.compute_mask(ids))

    def _may_make_masks(self) -> bool:
        return True

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if not self.mask_zero:
            return None
        return as_tensor(inputs.on_host() != 0) if isinstance(inputs, Tensor) else ops.not_equal(inputs, 0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.output_dim)

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name not in ("weights", "autocast")}
