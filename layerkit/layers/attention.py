"""Attention: each step of a query takes a weighted mean of the steps of a value."""

import functools
import math
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops, random, regularizers
from layerkit._common import checks, nest
from layerkit._common.config import serialize
from layerkit._common.names import check_choice
from layerkit._common.tunable import between
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.codes import Config
from layerkit.layers.base.input_spec import shapes_agree
from layerkit.layers.base.masks import bare, covers, spread, values_of
from layerkit.layers.base.quantizable import Quantizing
from layerkit.layers.base.scheduled import Scheduled, Setting
from layerkit.layers.base.spans import Spans
from layerkit.layers.base.structures import is_shape
from layerkit.layers.base.weighted import Weighted, describe_weight, known_size
from layerkit.layers.core.einsum_dense import EinsumDense
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.nn.attention import fixed_mask

__all__ = ["Attention", "AdditiveAttention", "MultiHeadAttention", "GroupQueryAttention", "GroupedQueryAttention"]


def _lags(query: Tensor, value: Tensor) -> np.ndarray:
    """How far each step of the value lies before each step of the query. Padding in front of them does not count."""
    masks = [x.mask if covers(x.mask, [1]) else None for x in (query, value)]
    if query.shape[1] == value.shape[1] and any(mask is None for mask in masks):
        masks = [None, None]  # they are the same steps, of which only one input knows the mask
    places, others = (
        np.arange(x.shape[1])[None] if mask is None else np.cumsum(Spans.of(mask).inside, 1) - 1
        for x, mask in zip((query, value), masks, strict=True)
    )
    return places[:, :, None] - others[:, None]


def _in_reach(query: Tensor, value: Tensor, is_causal: bool, window: int | None) -> Tensor | None:
    """Which steps of the value each step of the query may attend to, by their order and distance."""
    if not (is_causal or window):
        return None
    lags = _lags(query, value)
    return fixed_mask((lags >= 0 if is_causal else True) & (abs(lags) < window if window else True))


def _of_steps(mask: Any, x: Tensor) -> Any:
    """A mask with just the axes of `x` in front of its features."""
    if mask is None or len(mask.shape) == x.ndim - 1:
        return mask
    values = values_of(mask)
    return as_tensor(values.any(-1) if values.ndim == x.ndim else spread(values, x.shape[:-1]))


def _all_of(masks: Sequence[Any]) -> Any:
    given = [as_tensor(mask, "bool").with_mask(None) for mask in masks if mask is not None]
    return functools.reduce(ops.logical_and, given) if given else None


def _may_have_an_empty_row(mask: Tensor) -> bool:
    """On a GPU, finding out would cost more than allowing for one."""
    return not isinstance(mask.data, np.ndarray) or not mask.data.any(-1).all()


def _along(mask: Any, axis: int) -> Any:
    return None if mask is None else ops.expand_dims(as_tensor(mask).with_mask(None), axis)


def _shares(scores: Tensor, allowed: Any, axis: Any = -1, or_even: bool = False) -> Tensor:
    """The softmax over what is allowed. Where nothing is, zeros `or_even` shares."""
    if allowed is None:
        return ops.softmax(scores, axis)
    shares = ops.softmax(ops.where(allowed, scores, -1e9), axis)
    return shares if or_even else ops.where(allowed, shares, 0)


class Attending(Scheduled, Weighted):
    """The base of the attention layers.

    Args:
        dropout: The share of the attention scores that training drops, or a `Variable` that holds it.
        seed: An integer that fixes what is dropped.
    """

    _casts_integers = True

    dropout = Setting(between(0, 1))

    def __init__(self, dropout: float, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout, self.seed = dropout, seed
        self.seed_generator = random.SeedGenerator(seed)

    def _drop(self, shares: Tensor, training: bool | None) -> Tensor:
        return random.dropout(shares, self._now("dropout"), seed=self.seed_generator) if training else shares

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        mask, query = nest.flatten(mask)[0], nest.flatten(inputs)[0]
        return _of_steps(mask, query) if mask is not None and len(mask.shape) == len(query.shape) else mask


class Attention(Attending):
    """Luong's attention, called on a list `[query, value]` or `[query, value, key]`. The key defaults to the value.

    Args:
        use_scale: Whether to multiply the scores by a learnt number.
        score_mode: A pair's score: "dot" for its dot product, "concat" for the sum of the tanh of its sum.

    Call arguments:
        mask: `[query_mask, value_mask]`, in place of the inputs' own masks.
        return_attention_scores: Whether to return the scores too, `(batch, query_steps, value_steps)`.
        use_causal_mask: Whether to keep each step from attending to later ones.

    Shapes:
        A query `(batch, query_steps, dim)`, a value `(batch, value_steps, value_dim)` and a key `(batch, value_steps,
        dim)` to `(batch, query_steps, value_dim)`.

    Examples:
        >>> query, value = np.zeros((1, 1, 1)), np.array([[[2.0], [6.0]]])
        >>> layers.Attention()([query, value]).tolist()  # equal scores give the plain mean
        [[[4.0]]]
    """

    def __init__(
        self,
        use_scale: bool = False,
        score_mode: str = "dot",
        dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(dropout, seed, **kwargs)
        self.use_scale, self.score_mode = use_scale, check_choice("score_mode", score_mode, ("dot", "concat"))

    def build(self, input_shape: Any) -> None:
        if not isinstance(input_shape, list) or len(input_shape) not in (2, 3):
            raise ValueError(f"expected a list [query, value] or [query, value, key], got shape {input_shape}")
        if input_shape[0][-1] != input_shape[-1][-1]:
            raise ValueError(f"expected a query and a key with as many features, got shapes {input_shape}")
        self.scale = self._add_scale(input_shape[0]) if self.use_scale else None
        if self.score_mode == "concat":
            self.concat_score_weight = self.add_weight((), "ones", name="concat_score_weight")

    def _add_scale(self, query_shape: Shape) -> Any:
        return self.add_weight((), "ones", name="scale")

    def _scores(self, query: Tensor, key: Tensor, scale: Any) -> Tensor:
        if self.score_mode == "dot":
            return ops.matmul(query, ops.swapaxes(key, -1, -2)) * scale
        return self.concat_score_weight * ops.sum(ops.tanh(scale * (_along(query, -2) + _along(key, -3))), -1)

    def call(
        self,
        inputs: list[Tensor],
        mask: Any = None,
        training: bool = False,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> Any:
        if mask is not None and not (isinstance(mask, (list, tuple)) and 2 <= len(mask) <= len(inputs)):
            raise ValueError(f"expected a list [query_mask, value_mask] as the mask, got {mask!r:.100}")
        masks = [_of_steps(each, x) for each, x in zip(mask or (), inputs, strict=False)] or [None]
        query_mask, causal = masks[0], _in_reach(inputs[0], inputs[1], use_causal_mask, None)
        query, value, key = (bare(inputs[index]) for index in (0, 1, -1))
        allowed = _all_of([*(_along(each, -2) for each in masks[1:]), causal])
        scores = self._scores(query, key, 1 if self.scale is None else self.scale)
        shares = self._drop(_shares(scores, allowed), training)
        y = ops.matmul(shares, value)
        y = y if query_mask is None else ops.where(_along(query_mask, -1), y, 0)
        return (y, shares) if return_attention_scores else y


class AdditiveAttention(Attention):
    """Bahdanau's attention: a pair's score is the sum of `scale * tanh(query + key)`. It is called as `Attention` is.

    Args:
        use_scale: Whether `scale` is a learnt vector, or 1.

    Shapes:
        A query `(batch, query_steps, dim)`, a value `(batch, value_steps, value_dim)` and a key `(batch, value_steps,
        dim)` to `(batch, query_steps, value_dim)`.

    Examples:
        >>> query, value = np.ones((1, 2, 8)), np.ones((1, 5, 8))
        >>> [y.shape for y in layers.AdditiveAttention()([query, value], return_attention_scores=True)]
        [(1, 2, 8), (1, 2, 5)]
    """

    def __init__(self, use_scale: bool = True, dropout: float = 0.0, **kwargs: Any) -> None:
        check_choice("score_mode", kwargs.pop("score_mode", "dot"), ("dot",))
        super().__init__(use_scale, dropout=dropout, **kwargs)

    def _add_scale(self, query_shape: Shape) -> Any:
        return self.add_weight((known_size(query_shape, -1, "features"),), name="scale")

    def _scores(self, query: Tensor, key: Tensor, scale: Any) -> Tensor:
        return ops.sum(scale * ops.tanh(_along(query, -2) + _along(key, -3)), -1)

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "score_mode"}


class Projecting(Attending, Quantizing):
    """Attention by several heads, each on its own projections of the query, the key and the value.

    Args:
        use_bias: Whether the projections add a learnt bias.
        sliding_window: Allows only steps that are nearer than this. None allows all.
        flash_attention: A hint that changes nothing here.
        activity_regularizer: A penalty on the result of each projection.
        use_gate: Whether to scale each head's result by a sigmoid of the query.
    """

    _own_arguments = ("sliding_window", "use_gate")
    _regularizes_output = False  # besides each projection's
    attention_axes: Any = None
    _output_shape: Shape | None = None

    def _describe(self, use_bias: bool, window: int | None, use_gate: bool, activity: Any, *weights: Any) -> None:
        """`weights` are the initializers, regularizers and constraints of the kernels and the biases."""
        self.sliding_window = None if window is None else checks.integer("sliding_window", window)
        self.use_bias, self.use_gate, self._activity_regularizer = use_bias, use_gate, regularizers.get(activity)
        describe_weight(self, "kernel", *weights[0::2])
        describe_weight(self, "bias", *weights[1::2])

    def _quantize(self, config: Config) -> None:
        for projection in self._sublayers():
            projection.quantize(config=config)

    def _note_change(self, name: str) -> None:
        if name == "activity_regularizer" and self._is_settled:
            self._activity_regularizer = self.activity_regularizer
            for projection in self._sublayers():
                projection.activity_regularizer = self.activity_regularizer
            if not self._regularizes_output:
                vars(self)[name] = None
        super()._note_change(name)

    def _sizes(self) -> tuple[int, int, int, int]:
        """The numbers of query heads and of key and value heads, and the sizes of a key and of a value."""
        raise NotImplementedError

    def _projection(self, name: str, shape: Shape, summed: int, sizes: Shape, activation: Any = None) -> EinsumDense:
        """A layer from the last `summed` axes of `shape` to `sizes`."""
        given, made = "ab"[:summed], string.ascii_uppercase[: len(sizes)]
        roles = [
            f"{role}_{what}" for role in ("kernel", "bias") for what in ("initializer", "regularizer", "constraint")
        ]
        layer = EinsumDense(
            f"...{given},{given}{made}->...{made}", sizes, activation, made if self.use_bias else None, name=name,
            dtype=self.dtype, trainable=self.trainable, activity_regularizer=self._activity_regularizer,
            quantization_config=self.quantization_config, **{role: getattr(self, role) for role in roles},
        )  # fmt: skip
        layer.build(shape)
        return layer

    def compute_output_shape(  # type: ignore[override]
        self, query_shape: Shape, value_shape: Shape, key_shape: Shape | None = None
    ) -> Shape:
        key_shape, rank = key_shape or value_shape, len(query_shape)
        is_sequence = rank >= 3 and rank == len(value_shape) and is_shape(key_shape)
        if not (is_sequence and shapes_agree(value_shape[1:-1], key_shape[1:-1])):
            raise ValueError(
                "expected a query, a value and a key of shape (batch, *steps, features), the last two with the same"
                f" steps, got {query_shape}, {value_shape} and {key_shape}"
            )
        return (*query_shape[:-1], *(self._output_shape or query_shape[-1:]))

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        return self._probe(args, kwargs)  # the scores may be asked for too

    def build(self, query_shape: Shape, value_shape: Shape, key_shape: Shape | None = None) -> None:
        rank = len(query_shape)
        sizes = Projecting.compute_output_shape(self, query_shape, value_shape, key_shape)[rank - 1 :]
        axes = range(1, rank - 1) if self.attention_axes is None else self.attention_axes
        self._axes = checks.axis_indices(axes, rank)
        if not set(self._axes) <= set(range(1, rank - 1)):
            raise ValueError(
                f"attention_axes must lie between the batch and the features, got {axes} for {query_shape}"
            )
        heads, shared_heads, key_dim, value_dim = self._sizes()
        self._query_dense = self._projection("query", query_shape, 1, (heads, key_dim))
        self._key_dense = self._projection("key", key_shape or value_shape, 1, (shared_heads, key_dim))
        if self.use_gate:
            self._gate_dense = self._projection("gate", query_shape, 1, (heads, value_dim), "sigmoid")
        self._value_dense = self._projection("value", value_shape, 1, (shared_heads, value_dim))
        self._output_dense = self._projection("attention_output", (*query_shape[:-1], heads, value_dim), 2, sizes)

    def _letters(self, rank: int) -> tuple[str, str, str]:
        """For einsum: the projected query's axes, the key's and the value's, and the scores'."""
        query = string.ascii_lowercase[: rank + 1]
        key = "".join(letter.upper() if axis in self._axes else letter for axis, letter in enumerate(query))
        attended = "".join(query[axis] for axis in self._axes)
        return query, key, "".join(x for x in query[:-1] if x not in attended) + attended + attended.upper()

    def call(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        query_mask: Any = None,
        value_mask: Any = None,
        key_mask: Any = None,
        attention_mask: Any = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        use_causal_mask: bool = False,
    ) -> Any:
        key = value if key is None else key
        (q, k, s), count = self._letters(query.ndim), len(self._axes)
        pairs = (query_mask, query, q), (value_mask, value, k), (key_mask, key, k)
        asking, *offered = (_for_scores(_of_steps(mask, x), letters, s) for mask, x, letters in pairs)
        limits = [attention_mask, _in_reach(query, value, use_causal_mask, self.sliding_window)]
        allowed = _all_of([asking, *offered, *(_for_heads(limit, len(s), count) for limit in limits)])
        query, value, key = (bare(x) for x in (query, value, key))
        queries, keys, values = self._query_dense(query), self._key_dense(key), self._value_dense(value)
        if (repeats := queries.shape[-2] // keys.shape[-2]) > 1:
            keys, values = ops.repeat(keys, repeats, -2), ops.repeat(values, repeats, -2)
        scores = ops.einsum(f"{q},{k}->{s}", queries / math.sqrt(queries.shape[-1]), keys)
        # What a masked query step gets depends on the route that Keras would take.
        is_fused_in_keras = query.ndim == 3 and not (self._now("dropout") or return_attention_scores)
        shares = _shares(scores, allowed, range(-count, 0), or_even=is_fused_in_keras)
        if is_fused_in_keras and (real := _all_of(offered)) is not None and _may_have_an_empty_row(real):
            shares = ops.where(ops.any(real, -1, keepdims=True), shares, 0)  # there is only padding to attend to
        y = ops.einsum(f"{s},{k}->{q}", self._drop(shares, training), values)
        y = self._output_dense(y * self._gate_dense(query) if self.use_gate else y)
        return (y, shares) if return_attention_scores else y


def _for_scores(mask: Any, letters: str, scores: str) -> Any:
    """A mask of steps, whose axes have these letters, laid along the axes of the scores."""
    if mask is None:
        return None
    own = letters[: len(mask.shape)]
    y = ops.transpose(mask, [own.index(letter) for letter in scores if letter in own])
    return ops.reshape(y, [mask.shape[own.index(letter)] if letter in own else 1 for letter in scores])


def _for_heads(mask: Any, rank: int, attended: int) -> Any:
    """A mask with the axes that it lacks put in front of the query's and the value's steps."""
    if mask is None:
        return None
    shape = ops.shape(mask)
    return ops.reshape(mask, (*shape[: -2 * attended], *[1] * (rank - len(shape)), *shape[-2 * attended :]))


class MultiHeadAttention(Projecting):
    """The Transformer's attention, called as `layer(query, value, key=None)`. The key defaults to the value.

    Args:
        num_heads: How many heads attend side by side.
        key_dim: The size of each head's queries and keys.
        value_dim: The size of each head's values. None takes `key_dim`.
        output_shape: The size or sizes that replace the query's features. None keeps their number.
        attention_axes: The axes to attend over. None takes all between the batch and the features.

    Call arguments:
        attention_mask: `(batch, query_steps, value_steps)`, true where attending is allowed.
        return_attention_scores: Whether to return the scores too, `(batch, heads, query_steps, value_steps)`.
        use_causal_mask: Whether to keep each step from attending to later ones.

    Shapes:
        A query `(batch, query_steps, features)` and a value `(batch, value_steps, any)` to `(batch, query_steps,
        features)`.

    Examples:
        >>> x, layer = np.zeros((1, 2, 8)), layers.MultiHeadAttention(num_heads=4, key_dim=2)
        >>> layer(x, x, use_causal_mask=True, return_attention_scores=True)[1][0, 0].tolist()
        [[1.0, 0.0], [0.5, 0.5]]
    """

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        output_shape: Any = None,
        attention_axes: Any = None,
        sliding_window: int | None = None,
        flash_attention: bool | None = None,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        use_gate: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(dropout, seed, **kwargs)
        self.num_heads, self.key_dim = checks.integer("num_heads", num_heads), checks.integer("key_dim", key_dim)
        self.value_dim = self.key_dim if value_dim is None else checks.integer("value_dim", value_dim)
        self.attention_axes = attention_axes
        if output_shape is not None:
            self._output_shape = checks.integers("output_shape", output_shape, len(nest.flatten(output_shape)))
        self._describe(
            use_bias, sliding_window, use_gate, activity_regularizer, kernel_initializer, bias_initializer,
            kernel_regularizer, bias_regularizer, kernel_constraint, bias_constraint,
        )  # fmt: skip

    def _sizes(self) -> tuple[int, int, int, int]:
        return self.num_heads, self.num_heads, self.key_dim, self.value_dim

    query_dense = property(operator.attrgetter("_query_dense"))
    key_dense = property(operator.attrgetter("_key_dense"))
    value_dense = property(operator.attrgetter("_value_dense"))
    output_dense = property(operator.attrgetter("_output_dense"))

    def get_config(self) -> dict[str, Any]:
        own = {"output_shape": self._output_shape, "activity_regularizer": serialize(self._activity_regularizer)}
        return super().get_config() | own


class GroupedQueryAttention(Projecting):
    """`MultiHeadAttention` in which several query heads share one key and value head (Ainslie and others, 2023).

    Args:
        head_dim: The size of each head.
        num_query_heads: How many heads attend side by side.
        num_key_value_heads: How many key and value heads they share. It must divide `num_query_heads`.
        activity_regularizer: A penalty on the output, and on the result of each projection.

    Call arguments:
        attention_mask: `(batch, query_steps, value_steps)`, true where attending is allowed.
        return_attention_scores: Whether to return the scores too, `(batch, heads, query_steps, value_steps)`.
        use_causal_mask: Whether to keep each step from attending to later ones.

    Shapes:
        A query `(batch, query_steps, features)` and a value `(batch, value_steps, any)` to the query's shape.

    Examples:
        >>> x, layer = np.ones((1, 5, 16)), layers.GroupQueryAttention(4, num_query_heads=8, num_key_value_heads=2)
        >>> layer(x, x).shape, [weight.shape for weight in layer.weights[:4:2]]  # the query's kernel and the key's
        ((1, 5, 16), [(16, 8, 4), (16, 2, 4)])
    """

    _regularizes_output = True

    def __init__(
        self,
        head_dim: int,
        num_query_heads: int,
        num_key_value_heads: int,
        dropout: float = 0.0,
        use_bias: bool = True,
        sliding_window: int | None = None,
        flash_attention: bool | None = None,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        use_gate: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(dropout, seed, activity_regularizer=activity_regularizer, **kwargs)
        self.head_dim = checks.integer("head_dim", head_dim)
        self.num_query_heads = checks.integer("num_query_heads", num_query_heads)
        self.num_key_value_heads = checks.integer("num_key_value_heads", num_key_value_heads)
        if num_query_heads % num_key_value_heads:
            raise ValueError(f"num_key_value_heads={num_key_value_heads} must divide the {num_query_heads} query heads")
        self._describe(
            use_bias, sliding_window, use_gate, activity_regularizer, kernel_initializer, bias_initializer,
            kernel_regularizer, bias_regularizer, kernel_constraint, bias_constraint,
        )  # fmt: skip

    def _sizes(self) -> tuple[int, int, int, int]:
        return self.num_query_heads, self.num_key_value_heads, self.head_dim, self.head_dim


GroupQueryAttention = GroupedQueryAttention
