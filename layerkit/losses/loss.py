"""What all losses share: lining targets up with outputs, weights, masks and the reduction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import nest
from layerkit._common.context import context
from layerkit._common.names import unique_name
from layerkit._common.settings import variable_dtype
from layerkit._common.tunable import Tunable, checking, one_of, optional
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array
from layerkit.ops.basic.core import as_tensor, floating

_REDUCTIONS = ("sum_over_batch_size", "mean", "mean_with_sample_weight", "sum", "none")

ARGUMENTS = {
    "y_true": "The targets, in the shape of the outputs.",
    "y_pred": "The outputs.",
    "axis": "The axis that the result lacks.",
}


def same_rank(y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
    """Lines `(n,)` up with `(n, 1)`, which would otherwise broadcast to `(n, n)`."""
    if y_true.ndim == y_pred.ndim - 1 and y_pred.shape[-1] == 1:
        y_true = ops.expand_dims(y_true, -1)
    elif y_pred.ndim == y_true.ndim - 1 and y_true.shape[-1] == 1 and y_pred.ndim == 1:
        y_pred = ops.expand_dims(y_pred, -1)
    elif y_pred.ndim == y_true.ndim - 1 and y_true.shape[-1] == 1:
        y_true = ops.squeeze(y_true, -1)
    return y_true, y_pred


def bare(x: Tensor) -> Tensor:
    """Without its mask, once that has been read, so that ops need not carry it."""
    return x.with_mask(None) if x.is_masked else x


def mask_for(values: Tensor, y_pred: Any, axis: Any = -1) -> Tensor | None:
    """The outputs' mask, for values that lack their `axis` or several at the end. One counts if any part of it does."""
    mask = getattr(y_pred, "mask", None)
    if not isinstance(mask, Tensor) or not values.ndim:
        return None
    if values.ndim == y_pred.ndim - 1:
        # A user's function does not say which axis it takes away.
        tried = [each % y_pred.ndim for each in (axis, -1, 1) if isinstance(each, int)]
        gone = next((i for i in tried if y_pred.shape[:i] + y_pred.shape[i + 1 :] == values.shape), mask.ndim)
        mask = Tensor(mask.data.any(gone)) if gone < mask.ndim else mask
    return Tensor(mask.data.any(tuple(range(values.ndim, mask.ndim)))) if mask.ndim > values.ndim else mask


def paired(y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
    """Targets and outputs of one type, without masks, for a loss or metric that compares them element by element."""
    y_pred = floating(y_pred)
    y_true, y_pred = same_rank(bare(as_tensor(y_true, y_pred.dtype)), bare(y_pred))
    if y_true.shape == y_pred.shape:
        return y_true, y_pred
    # One target may serve a whole batch. One column against several is class numbers in the wrong place.
    if y_true.shape not in ((), (1, *y_pred.shape[1:])):
        raise ValueError(f"Expected targets of the output's shape {y_pred.shape}, got {y_true.shape}")
    return ops.broadcast_to(y_true, y_pred.shape), y_pred


def spread(weights: Any, values: Tensor, argument: str = "sample_weight") -> Tensor:
    """Weights, given along the leading axes of `values`, in the shape and type of `values`."""
    weights = as_tensor(weights, values.dtype)
    shape = weights.shape
    if len(shape) == values.ndim + 1 and shape[-1] == 1:
        shape = shape[:-1]
    if len(shape) > values.ndim or any(size not in (1, full) for size, full in zip(shape, values.shape, strict=False)):
        raise ValueError(f"{argument} of shape {weights.shape} does not fit values of shape {values.shape}")
    if weights.shape == values.shape:
        return weights
    return ops.broadcast_to(ops.reshape(weights, (*shape, *[1] * (values.ndim - len(shape)))), values.shape)


def unmasked(values: Tensor, y_pred: Any) -> Tensor:
    """The values, with zeros at the steps that the outputs mask."""
    mask = getattr(y_pred, "mask", None)
    return values if mask is None else ops.where(spread(mask, values, "the mask"), values, 0)


def mean_of(values: Tensor, y_pred: Any, axis: int = -1) -> Tensor:
    """The mean along an axis. If that is an axis of steps, the steps that the outputs mask are left out."""
    mask = getattr(y_pred, "mask", None)
    if mask is None or not values.ndim or axis % values.ndim >= mask.ndim:
        return ops.mean(values, axis)
    counts = Tensor(spread(mask, values, "the mask").data.sum(axis))
    return ops.divide_no_nan(ops.sum(unmasked(values, y_pred), axis), counts).with_mask(Tensor(counts.data > 0))


class Loss(Tunable):
    """A loss. A subclass defines `call(y_true, y_pred)`, which gives a value for each sample or step.

    Calling it with `(y_true, y_pred, sample_weight=None)` weights and reduces those values. Masked steps count for
    nothing, not even in a mean's divisor.

    Args:
        name: Its name in configs and errors.
        reduction: "sum_over_batch_size" or "mean" divide the weighted sum by the number of values, and
            "mean_with_sample_weight" by the sum of the weights. "sum" does not divide, and None keeps each value.
        dtype: The type to compute in. By default it computes in that of the outputs, and gives `floatx()`.

    Examples:
        >>> from layerkit import losses
        >>> class Shortfall(losses.Loss):
        ...     def call(self, y_true, y_pred):
        ...         return ops.relu(y_true - y_pred)
        >>> float(Shortfall(reduction="sum")([3.0, 1.0], [1.0, 5.0], sample_weight=[10, 1]))
        20.0
    """

    _checks = checking(reduction=optional(one_of(*_REDUCTIONS)))
    # What its targets are, which tells `compile` how to read them: "binary", "signs", "one-hot", "labels" or "values".
    _targets: str | None = None
    _applies: str | None = None  # the activation that a user's loss was seen to apply to the outputs

    def __init__(
        self, name: str | None = None, reduction: str | None = "sum_over_batch_size", dtype: Any = None
    ) -> None:
        self.name = name or unique_name(type(self).__name__)
        self.reduction = reduction
        self._dtype = None if dtype is None else variable_dtype(dtype)

    @property
    def dtype(self) -> str:
        return variable_dtype(self._dtype)

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "dtype" or self._dtype}

    def call(self, y_true: Any, y_pred: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define call(y_true, y_pred)")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        return as_tensor(self._measure(y_true, y_pred, sample_weight)[0], self.dtype)

    def _measure(self, y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Tensor, Array | None]:
        """The loss, and its divisor if that is a count of unmasked steps or a sum of weights."""
        targets, outputs = self._standardize(y_true, y_pred)
        values = floating(self.call(targets, outputs) if self._targets else self._observed_call(targets, outputs))
        self._check_output(outputs)
        kept = None
        for mask in (mask_for(values, y_pred, getattr(self, "axis", -1)), mask_for(values, values)):
            kept = kept if mask is None else spread(mask, values, "the mask") * (1 if kept is None else kept)
        return self._reduce(bare(values), sample_weight, kept)

    def _observed_call(self, y_true: Any, y_pred: Any) -> Any:
        """`call`, for a user's loss, which shows only by what it does whether the outputs are logits."""
        seen: set[tuple[int, str]] = set()
        with context.changed(read_as_logits=seen):
            values = self.call(y_true, y_pred)
        self._applies = dict(seen).get(getattr(y_pred, "key", -1))
        return values

    def _standardize(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        if not (_is_single(y_true) and _is_single(y_pred)):
            return nest.map_leaves(as_tensor, y_true), nest.map_leaves(as_tensor, y_pred)
        y_pred = floating(as_tensor(y_pred, self._dtype))
        if y_true is None:
            return None, y_pred
        y_true = as_tensor(y_true)
        return same_rank(y_true if y_true.dtype == "string" else as_tensor(y_true, y_pred.dtype), y_pred)

    def _reduce(self, values: Tensor, sample_weight: Any, kept: Tensor | None) -> tuple[Tensor, Array | None]:
        weights = kept
        if sample_weight is not None:
            if not values.ndim:  # a function that has already reduced its values gets the mean weight, as in Keras
                sample_weight = ops.mean(sample_weight)
            weights = spread(sample_weight, values) if kept is None else spread(sample_weight, values) * kept
        if kept is not None:
            values = ops.where(kept, values, 0)
        if weights is not None:
            values = values * weights
        if self.reduction in (None, "none") or not values.ndim:
            return values, None
        total = ops.sum(values)
        if self.reduction == "sum":
            return total, None
        if (counted := weights if self.reduction == "mean_with_sample_weight" else kept) is None:
            return total / max(values.size, 1), None
        return ops.divide_no_nan(total, count := ops.sum(counted)), count.data

    def _check_output(self, y_pred: Any) -> None:
        """Raises if the loss of this output would mean nothing."""

    def _check_targets(self, y_true: np.ndarray, output_shape: tuple[int, ...]) -> None:
        """Raises if the loss would refuse these targets. `fit` asks before its first step."""


def _is_single(value: Any) -> bool:
    return not isinstance(value, nest.CONTAINERS) or nest.is_literal(value)


class LossFunctionWrapper(Loss):
    """A function `fn(y_true, y_pred, **kwargs)` as a `Loss`."""

    def __init__(
        self,
        fn: Callable[..., Any],
        reduction: str | None = "sum_over_batch_size",
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name or getattr(fn, "__name__", None), reduction, dtype)
        self.fn, self._option_names = fn, tuple(kwargs)
        for option, value in kwargs.items():
            setattr(self, option, value)

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self.fn(y_true, y_pred, **{name: getattr(self, name) for name in self._option_names})


class PlainLoss(LossFunctionWrapper):
    """The class of a loss `_function` that has no options."""

    _function: Callable[..., Any]
    _targets: str | None = "values"

    def __init__(
        self, reduction: str | None = "sum_over_batch_size", name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(self._function, reduction, name, dtype)
