"""Layers that look their input up in a table."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.context import context
from layerkit._common.settings import standardize_dtype
from layerkit.autodiff.symbolic import KerasTensor, Shape, is_rehearsal
from layerkit.autodiff.tensor import Annotations, Tensor
from layerkit.backend.dispatch import ready
from layerkit.layers.base.adaptable import AdaptedWeight
from layerkit.layers.base.codes import Codes, Layout, decode
from layerkit.layers.base.masks import bare
from layerkit.layers.base.quantizable import Quantizable
from layerkit.layers.base.spans import fresh_origin
from layerkit.layers.base.weighted import describe_weight
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.basic.products import dense
from layerkit.ops.nn.pooling import gather_rows

__all__ = ["Embedding", "ReversibleEmbedding"]

_EXACT_IDS = 2**24


class Embedding(Quantizable):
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
    _role = "embeddings"
    embeddings = AdaptedWeight()

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        weights: Any = None,
        lora_rank: int | None = None,
        lora_alpha: float | None = None,
        quantization_config: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, "quantization_config": quantization_config, **kwargs})
        self._describe_lora(lora_rank, lora_alpha)
        self.input_dim = checks.integer("input_dim", input_dim)
        self.output_dim = checks.integer("output_dim", output_dim)
        describe_weight(self, "embeddings", embeddings_initializer, embeddings_regularizer, embeddings_constraint)
        self.mask_zero = self.supports_masking = mask_zero
        self._start_from(weights)

    def _start_from(self, weights: Any) -> None:
        if weights is not None:
            if self.quantization_config is not None:
                raise ValueError("weights are floats, so start from them first and then call quantize")
            self.build()
            tables = weights if isinstance(weights, list) and np.ndim(weights[0]) == 2 else [weights]
            self._assign_all(self._stored_weights(), tables)

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.built:
            self._add_tables()
            self._adapt_if_asked()

    def _add_tables(self) -> None:
        self._add_main_weight((self.input_dim, self.output_dim))

    def _layouts(self) -> dict[str, Layout]:
        return {"embeddings": Layout.of_matrix((self.input_dim, self.output_dim), 1)}

    def _rows(self, ids: Any) -> Tensor:
        """Of a quantized or adapted table, only these rows are worked out."""
        if self._coded:
            picked = Codes._make(each if each is None else ops.take(each, ids, 0) for each in self._codes("embeddings"))
            rows = decode(picked, Layout.of_matrix((len(ids), self.output_dim), 1), self.quantization_config)
        else:
            rows = gather_rows(as_tensor(self._frozen_weight()), ids)
        if not self.lora_enabled:
            return rows
        first, second = self._factors()
        return rows + ops.matmul(gather_rows(as_tensor(first), ids), second) * (self.lora_alpha / self.lora_rank)

    def _check_values(self, values: np.ndarray) -> None:
        checks.indices(f"token id for input_dim={self.input_dim}", values, self.input_dim)
        if self.input_dim > _EXACT_IDS and values.dtype == "float32" and (values >= _EXACT_IDS).any():
            raise ValueError(
                f"expected integers for token ids of {_EXACT_IDS} or more, which float32 rounds, got {values.max()}."
                ' Give the Input dtype="int32"'
            )

    def call(self, inputs: Tensor) -> Tensor:
        ids = as_tensor(inputs)
        if context.routine_listener is None or ids.dtype != "int32":  # in a plan, the kernel refuses a bad id
            try:
                self._check_values(ids.on_host())
            except ValueError:
                if not is_rehearsal():
                    raise
                ids = ops.zeros_like(ids)  # such as the positions of a trial length that the table does not reach
        rows = self._rows(ready(ids.storage).astype("int32", copy=False).reshape(-1))
        return fresh_origin(ops.reshape(rows, (*ids.shape, self.output_dim)), self.compute_mask(ids))

    def _may_make_masks(self) -> bool:
        return True

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if not self.mask_zero:
            return None
        if context.routine_listener is not None and isinstance(inputs, Tensor) and inputs.dtype == "int32":
            ids = ready(inputs.storage)
            return Tensor(ids != 0, annotations=Annotations(ids=ids))
        return as_tensor(inputs.on_host() != 0) if isinstance(inputs, Tensor) else ops.not_equal(inputs, 0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.output_dim)

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name not in ("weights", "autocast")}


class ReversibleEmbedding(Embedding):
    """An `Embedding` that with `reverse=True` turns vectors back into a score for each token.

    Args:
        tie_weights: Whether the way back uses the same table, or one of its own.
        reverse_dtype: The type of the scores. None takes the layer's.
        logit_soft_cap: Keeps the scores within plus and minus this, by a tanh. None leaves them as they are.

    Call arguments:
        reverse: Whether to go from vectors to scores.

    Shapes:
        Integers `(batch, ...)` to `(batch, ..., output_dim)`. In reverse, that to `(batch, ..., input_dim)`.

    Examples:
        >>> layer = layers.ReversibleEmbedding(3, 3, weights=np.eye(3))
        >>> layer(layer([2]), reverse=True).tolist()
        [[0.0, 0.0, 1.0]]
    """

    embeddings_initializer: Any

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        tie_weights: bool = True,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        reverse_dtype: Any = None,
        logit_soft_cap: float | None = None,
        **kwargs: Any,
    ) -> None:
        weights, described = kwargs.pop("weights", None), (embeddings_regularizer, embeddings_constraint, mask_zero)
        super().__init__(input_dim, output_dim, embeddings_initializer, *described, **kwargs)
        self.tie_weights, self.reverse_dtype = tie_weights, reverse_dtype and standardize_dtype(reverse_dtype)
        self.logit_soft_cap = None if logit_soft_cap is None else checks.positive("logit_soft_cap", logit_soft_cap)
        self._start_from(weights)

    def _add_tables(self) -> None:
        super()._add_tables()
        if not self.tie_weights:
            shape = self.output_dim, self.input_dim
            self.reverse_embeddings = self.add_weight(shape, self.embeddings_initializer, name="reverse_embeddings")

    def _layouts(self) -> dict[str, Layout]:
        own = Layout.of_matrix((self.output_dim, self.input_dim), 0, packed_axis=0)
        return super()._layouts() | ({} if self.tie_weights else {"reverse_embeddings": own})

    def call(self, inputs: Tensor, reverse: bool = False) -> Tensor:
        if not reverse:
            return fresh_origin(super().call(inputs), super().compute_mask(inputs))
        self.compute_output_shape(inputs.shape, reverse)
        table = ops.transpose(self.embeddings) if self.tie_weights else as_tensor(self._floats("reverse_embeddings"))
        scores = dense(self._rounded_input(as_tensor(bare(inputs), self.dtype)), table)
        scores = scores if self.logit_soft_cap is None else ops.tanh(scores / self.logit_soft_cap) * self.logit_soft_cap
        return as_tensor(scores, self.reverse_dtype).with_mask(inputs.mask)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        """Only the call knows its direction, and it gives the mask."""

    def compute_output_spec(self, inputs: KerasTensor, reverse: bool = False, **kwargs: Any) -> Any:
        return self._probe((inputs,), {"reverse": reverse})

    def compute_output_shape(self, input_shape: Shape, reverse: bool = False) -> Shape:
        if reverse and input_shape[-1] not in (None, self.output_dim):
            raise ValueError(f"expected vectors of size {self.output_dim} to reverse, got shape {input_shape}")
        return (*input_shape[:-1], self.input_dim) if reverse else super().compute_output_shape(input_shape)
