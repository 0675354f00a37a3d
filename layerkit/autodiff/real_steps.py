"""Ops that work along the steps of padded sequences leave the padding out, so that a sample gives what it would alone.

Integers and booleans are taken as they are, since they may well describe the padding itself.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from layerkit._common.checks import axis_indices
from layerkit._common.settings import standardize_data_format
from layerkit.autodiff import masks
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.tensor import Tensor

Function = Callable[..., Any]


class Real(NamedTuple):
    """Where a tensor is not padding."""

    where: Any  # a boolean tensor, perhaps symbolic, that broadcasts against it
    axes: frozenset[int]  # those that hold samples and steps


Finder = Callable[[Any], Real | None]
Rule = Callable[[Function, inspect.BoundArguments, Finder], Any]  # gives None where the padding plays no part

_LOWEST, _HIGHEST = -1e30, 1e30  # finite, since a mask that is applied by hand would make NaN of an infinity
# The value that each op takes no notice of.
_NEUTRAL = {
    name: value
    for value, names in [
        (0.0, "sum nansum cumsum nancumsum count_nonzero norm normalize"),
        (1.0, "prod nanprod cumprod nancumprod"),
        (_LOWEST, "max nanmax argmax nanargmax logsumexp softmax log_softmax sparsemax"),
        (_HIGHEST, "min nanmin argmin nanargmin"),
        (np.nan, "nanmean nanvar nanstd nanmedian nanquantile nanpercentile"),
    ]
    for name in names.split()
}
_COUNTING = ("mean", "average", "var", "std", "moments", "ptp", "median", "quantile", "percentile")
_LINEAR_WINDOWS = ("conv", "depthwise_conv", "separable_conv")


def run(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """An op's function on masked arguments, with the masks of its results. No op may carry masks meanwhile."""
    result = None
    if rule := RULES.get(function.__name__):
        result = rule(function, bound(function, args, kwargs), _find)
        if result is not None and rule in (_windows, _last_step):  # these know the mask
            return result
    return masks.carried(function, args, kwargs, function(*args, **kwargs) if result is None else result)


def bound(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> inspect.BoundArguments:
    call = masks.signature_of(function).bind(*args, **kwargs)
    call.apply_defaults()
    return call


def _find(x: Any) -> Real | None:
    if (steps := masks.steps_of(x)) is None or x.storage.dtype.kind != "f" or steps.real.all():
        return None
    # A single step was asked for by its position, and may well count, as a recurrent layer's last output does.
    return None if masks.is_of_rows(steps.real) else Real(OPS["convert_to_tensor"](steps.real), steps.axes)


def _along(call: inspect.BoundArguments, find: Finder) -> tuple[Any, Real | None, tuple[int, ...]]:
    """The first argument, its real steps if the op works along them, and the op's axes."""
    if (real := find(x := call.args[0])) is None:
        return x, None, ()
    axes = axis_indices(call.arguments.get("axis", call.arguments.get("axes", -1)), x.ndim)
    return x, real if real.axes.intersection(axes) else None, axes


def _counted(real: Real, axes: Sequence[int]) -> Any:
    """The real steps, and whole lines of padding in a real sample, such as a padded query's, which stay masked."""
    if real.axes <= {0, *axes} or 0 in axes:
        return real.where
    in_sample = OPS["any"](real.where, tuple(range(1, real.where.ndim)), keepdims=True)
    return real.where | (in_sample & ~OPS["any"](real.where, tuple(axes), keepdims=True))


def _filled(x: Any, counted: Any, axes: Sequence[int], value: float) -> Any:
    """A sample that is all padding becomes zeros."""
    if value in (0, 1):
        return OPS["where"](counted, x, value)
    return OPS["where"](counted, x, OPS["where"](OPS["any"](counted, tuple(axes), keepdims=True), value, 0.0))


def _neutral(function: Function, call: inspect.BoundArguments, find: Finder) -> Any:
    x, real, axes = _along(call, find)
    if real is None:
        return None
    if isinstance(order := call.arguments.get("ord"), (int, float)) and order < 0:  # zeros would decide such a norm
        return _refusal(function, call, find)
    counted = _counted(real, axes)
    parameters = call.signature.parameters
    given = {name: value for name, value in list(call.arguments.items())[1:] if value is not parameters[name].default}
    y = function(_filled(x, counted, axes, _NEUTRAL[function.__name__]), **given)
    return OPS["where"](counted, y, 0.0) if function.__name__ == "log_softmax" else y


def _of_counts(function: Function, call: inspect.BoundArguments, find: Finder) -> Any:
    """Statistics that depend on the number of steps."""
    x, real, axes = _along(call, find)
    if real is None:
        return None
    name, keepdims, counted = function.__name__, call.arguments.get("keepdims", False), _counted(real, axes)
    if name == "mean" and x.annotations.is_masked_by_hand and not OPS["any"](OPS["where"](counted, 0.0, x)):
        return None  # whoever writes mean(x * mask) goes on to divide by mean(mask)
    if name == "ptp":
        highest = OPS["max"](_filled(x, counted, axes, _LOWEST), axes, keepdims)
        return highest - OPS["min"](_filled(x, counted, axes, _HIGHEST), axes, keepdims)
    if name in ("median", "quantile", "percentile"):
        y = OPS["nan" + name](_filled(x, counted, axes, np.nan), *call.args[1:])
        return OPS["where"](OPS["any"](OPS["isnan"](x) & counted, axes, keepdims), np.nan, y)
    if (weights := call.arguments.get("weights")) is not None:
        function(*call.args)  # for its checks
        others = () if np.ndim(weights) == x.ndim else tuple(sorted(set(range(x.ndim)).difference(axes)))
        weights = OPS["where"](counted, OPS["expand_dims"](weights, others) * OPS["ones_like"](x), 0.0)
        total = OPS["sum"](OPS["where"](counted, x, 0.0) * weights, axes)
        return OPS["divide_no_nan"](total, OPS["sum"](weights, axes))
    counts = OPS["maximum"](OPS["sum"](OPS["where"](counted, OPS["ones_like"](x), 0.0), axes, keepdims=True), 1.0)

    def mean(values: Any) -> Any:
        return OPS["sum"](OPS["where"](counted, values, 0.0), axes, keepdims=True) / counts

    def shaped(y: Any) -> Any:
        return y if keepdims else OPS["squeeze"](y, axes)

    centre = mean(x)
    if name in ("mean", "average"):
        return shaped(centre)
    variance = shaped(mean(OPS["square"](OPS["where"](counted, x - centre, 0.0))))
    if name == "std":  # with no gradient where nothing varies
        return OPS["where"](variance == 0, 0.0, OPS["sqrt"](OPS["where"](variance == 0, 1.0, variance)))
    return variance if name == "var" else (shaped(centre), variance)


def _largest(function: Function, call: inspect.BoundArguments, find: Finder) -> Any:
    """`top_k` and `k_max_pool`. A sample with too few steps is followed by zeros."""
    x, real, axes = _along(call, find)
    if real is None or call.arguments.get("mask") is not None:
        return None
    if function.__name__ == "top_k":
        found = function(OPS["where"](real.where, x, -np.inf), *call.args[1:])
        is_real = OPS["take_along_axis"](OPS["broadcast_to"](real.where, x.shape), found.indices, -1)
        return found._replace(values=OPS["where"](is_real, found.values, 0.0))
    mask = OPS["any"](OPS["broadcast_to"](real.where, x.shape), tuple(range(axes[0] + 1, x.ndim)))
    return function(*call.args[:-1], mask)


def _refusal(function: Function, call: inspect.BoundArguments, find: Finder) -> Any:
    x, real, _ = _along(call, find)
    if real is not None and not x.annotations.is_masked_by_hand:
        raise ValueError(
            f"{function.__name__} works along the steps of padded sequences, and would count the padding. Use a layer"
            " for the job, or say what the padding stands for with ops.where(mask, x, value)"
        )


def _product(function: Function, call: inspect.BoundArguments, find: Finder) -> Any:
    operands, labels, output = masks.SUBSCRIPTS[function.__name__](*call.args)
    args, first, is_changed = list(call.args), int(function.__name__ == "einsum"), False
    for place, (x, own) in enumerate(zip(operands, labels, strict=True), first):
        summed = [axis for axis, label in enumerate(own) if label not in output]
        if (real := find(x)) is not None and real.axes.intersection(summed):
            args[place], is_changed = OPS["where"](_counted(real, summed), x, 0.0), True
    return function(*args) if is_changed else None


def _attention(function: Function, call: inspect.BoundArguments, find: Finder) -> Any:
    real = find(call.arguments["key"]) or find(call.arguments["value"])
    if real is None or real.axes != {0, 1} or real.where.ndim != 4:
        return None
    allowed, given = OPS["transpose"](real.where, (0, 2, 3, 1)), call.arguments["mask"]
    return function(**call.arguments | {"mask": allowed if given is None else allowed & given})


def _last_step(function: Function, call: inspect.BoundArguments, find: Finder) -> Any:
    """`x[:, -1]`. Any other index is a position, as it is in the mask."""
    x, key = call.args
    if not (isinstance(key, tuple) and len(key) > 1 and all(type(part) in (int, slice) for part in key[:2])):
        return None
    if key[:2] != (slice(None), -1) or (real := find(x)) is None or real.axes != {0, 1}:
        return None
    steps = OPS["cast"](real.where, "int32")
    is_last = real.where & (OPS["cumsum"](steps, 1) == OPS["sum"](steps, 1, keepdims=True))
    return function(OPS["sum"](OPS["where"](is_last, x, 0.0), 1, keepdims=True), key)


def _windows(function: Function, call: inspect.BoundArguments, find: Finder) -> Any:
    """Convolution and pooling. Each sample's result starts where the sample does, or as near to that as it fits."""
    x, *rest = call.args
    is_first = standardize_data_format(call.arguments["data_format"]) == "channels_first"
    if (steps := masks.steps_of(x)) is None or steps.axes != {0, 1} or is_first or steps.real.shape[:2] != x.shape[:2]:
        return None
    real, width = steps.real.reshape(x.shape[:2]), x.shape[1]
    y = function(x := x if real.all() else OPS["where"](steps.real, x, 0), *rest)
    starts = real.argmax(1)
    lengths = (width - real[:, ::-1].argmax(1) - starts) * real.any(1)
    if function.__name__ in _LINEAR_WINDOWS and np.all(np.equal(call.arguments["strides"], 1)):
        counts = np.where(lengths > 0, lengths + y.shape[1] - width, 0)  # zeros are all the padding that these need
    else:
        y, starts, counts = _each_alone(lambda samples: function(samples, *rest), x, y, starts, lengths)
    places = np.arange(y.shape[1]) - starts[:, None]
    kept = real if y.shape[1] == width else (places >= 0) & (places < counts[:, None])
    return masks.with_steps(y, kept.reshape(kept.shape + (1,) * (y.ndim - 2)), [steps.source])


def _each_alone(
    function: Function, x: Tensor, y: Tensor, starts: np.ndarray, lengths: np.ndarray
) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """`y` with what each padded sample gives alone, the place where that starts, and its number of steps."""
    counts, places = np.where(lengths == x.shape[1], y.shape[1], 0), starts.copy()
    found: list[Tensor] = []
    indices: list[np.ndarray] = []
    for length in np.setdiff1d(lengths, [0, x.shape[1]]):
        rows = np.flatnonzero(lengths == length)[:, None]
        try:
            alone = function(x[rows, starts[rows] + np.arange(length)])
        except ValueError:  # too short for one window
            continue
        counts[rows], places[rows] = alone.shape[1], np.minimum(starts[rows], y.shape[1] - alone.shape[1])
        found.append(OPS["reshape"](alone, (-1, *y.shape[2:])))
        indices.append(np.stack(np.broadcast_arrays(rows, places[rows] + np.arange(alone.shape[1])), -1).reshape(-1, 2))
    return OPS["scatter_update"](y, np.concatenate(indices), OPS["concatenate"](found)) if found else y, places, counts


# These use nothing but ops, so an exporter can trace them.
TRACEABLE: dict[str, Rule] = {
    **dict.fromkeys(_NEUTRAL, _neutral),
    **dict.fromkeys(masks.SUBSCRIPTS, _product),
    "dot_product_attention": _attention,
    "get_item": _last_step,
}
RULES: dict[str, Rule] = {
    **TRACEABLE,
    **dict.fromkeys(_COUNTING, _of_counts),
    **dict.fromkeys(("top_k", "k_max_pool"), _largest),
    **dict.fromkeys((*_LINEAR_WINDOWS, "conv_transpose", "max_pool", "average_pool", "sum_pool"), _windows),
    **dict.fromkeys(
        ("sort", "argsort", "argpartition", "trapezoid", "layer_normalization", "rms_normalization"), _refusal
    ),
}


def heeds_padding(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the op's result may differ from what it would be if these symbolic arguments had no masks."""
    name = function.__name__
    call = bound(function, args, kwargs) if name in RULES else None
    if call is None or not any(getattr(x, "is_masked", False) for x in call.args):
        return False
    x = call.args[0]
    if RULES[name] is _product:
        operands, labels, output = masks.SUBSCRIPTS[name](*call.args)
        pairs = zip(operands, labels, strict=True)
        return any(own[axis] not in output for each, own in pairs for axis in _step_axes(each))
    if RULES[name] is _last_step:
        key = call.args[1]
        return isinstance(key, tuple) and len(key) > 1 and type(key[1]) is int and key[1] == -1
    if RULES[name] in (_windows, _attention):
        return True
    axes = axis_indices(call.arguments.get("axis", call.arguments.get("axes", -1)), x.ndim)
    return bool(_step_axes(x).intersection(axes))


def _step_axes(x: Any) -> set[int]:
    if not getattr(x, "is_masked", False) or "float" not in x.dtype:
        return set()
    if (moved := x.annotations.moved_mask) is not None:
        return {axis for axis, size in enumerate(moved.shape) if size != 1}
    return set(range(x.mask.ndim))
