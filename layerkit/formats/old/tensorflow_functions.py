"""TensorFlow's common functions, with its names for their arguments, written with ops."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from layerkit import ops, random
from layerkit._common import allocation, nest
from layerkit.ops.image.resampling import FILTERS, multiply_along

Function = Callable[..., Any]


def _sizes(shape: Any, *others: Any) -> list[int]:
    """Integers from numbers, arrays or tensors. A loader's limit sees their product with `others`."""
    sizes = [int(size) for part in nest.flatten(shape) for size in np.ravel(part)]
    allocation.check_tensor([abs(size or 1) for size in (*sizes, *others)])
    return sizes


def _axis(axis: Any) -> Any:
    return axis if axis is None else np.asarray(axis).tolist()


def _reduction(op: Function, input_tensor: Any, axis: Any = None, keepdims: bool | None = False) -> Any:
    y = op(input_tensor, _axis(axis), keepdims=bool(keepdims))
    return ops.cast(y, dtype) if "int" in (dtype := str(getattr(input_tensor, "dtype", ""))) else y


def _getitem(tensor: Any, slice_spec: Any = None) -> Any:
    def part(each: Any) -> Any:
        return slice(each["start"], each["stop"], each["step"]) if isinstance(each, dict) else each

    parts = slice_spec if isinstance(slice_spec, (list, tuple)) else [slice_spec]
    return ops.get_item(tensor, tuple(map(part, parts)))


def _matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Any:
    a = ops.swapaxes(a, -1, -2) if transpose_a or adjoint_a else a
    return ops.matmul(a, ops.swapaxes(b, -1, -2) if transpose_b or adjoint_b else b)


def _bias_add(value: Any, bias: Any, data_format: str | None = None) -> Any:
    is_first = (data_format or "").startswith("NC") and len(value.shape) > 2
    return ops.add(value, ops.reshape(bias, (-1, *[1] * (len(value.shape) - 2))) if is_first else bias)


def _pad(tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0) -> Any:
    pairs = np.reshape([int(size) for part in nest.flatten(paddings) for size in np.ravel(part)], (-1, 2))
    _sizes([(size or 1) + sum(pair) for size, pair in zip(tensor.shape, pairs, strict=True)])
    return ops.pad(tensor, pairs.tolist(), mode.lower(), constant_values if mode.lower() == "constant" else None)


def _split(value: Any, num_or_size_splits: Any, axis: int = 0) -> Any:
    if not np.ndim(num_or_size_splits):
        return ops.split(value, _sizes(num_or_size_splits, 2**10)[0], axis)  # each part costs a tensor
    sizes = np.array(num_or_size_splits)
    if -1 in sizes:  # the rest
        sizes[sizes < 0] = value.shape[axis] - sizes[sizes >= 0].sum()
    return ops.split(value, np.cumsum(sizes)[:-1].tolist(), axis)


def _slice(input_: Any, begin: Any, size: Any) -> Any:
    spans = zip(np.ravel(begin).tolist(), np.ravel(size).tolist(), strict=True)
    return ops.get_item(input_, tuple(slice(start, None if count < 0 else start + count) for start, count in spans))


def _gather(params: Any, indices: Any, axis: int | None = None, batch_dims: int = 0) -> Any:
    axis = batch_dims if axis is None else axis
    if not batch_dims:
        return ops.take(params, indices, axis)
    if not axis % len(params.shape) == batch_dims == len(indices.shape) - 1:
        raise ValueError("tf.gather with batch_dims has a translation only for one axis of indices after the batch's")
    return ops.take_along_axis(
        params, ops.get_item(indices, (..., *[None] * (len(params.shape) - batch_dims - 1))), axis
    )


def _repeat(input: Any, repeats: Any, axis: int | None = None) -> Any:
    _sizes(np.max(repeats), *np.shape(input))
    return ops.repeat(input, _axis(repeats), axis)


def _cumsum(x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Any:
    y = ops.flip(ops.cumsum(ops.flip(x, axis), axis), axis) if reverse else ops.cumsum(x, axis)
    return y - x if exclusive else y


def _l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12) -> Any:
    return x * ops.rsqrt(ops.maximum(ops.sum(ops.square(x), _axis(axis), keepdims=True), epsilon))


def _norm(tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: bool | None = None) -> Any:
    if ord in ("euclidean", "fro") or (ord == 2 and not np.ndim(axis)):
        return ops.sqrt(ops.sum(ops.square(tensor), _axis(axis), keepdims=bool(keepdims)))
    return ops.norm(ops.ravel(tensor) if axis is None else tensor, ord, _axis(axis), bool(keepdims))


def _one_hot(
    indices: Any, depth: int, on_value: Any = 1, off_value: Any = 0, axis: int = -1, dtype: Any = "float32"
) -> Any:
    classes = np.arange(_sizes(depth, *indices.shape)[0])
    hot = ops.cast(ops.where(ops.equal(ops.expand_dims(indices, -1), classes), on_value, off_value), dtype)
    return hot if axis == -1 else ops.moveaxis(hot, -1, axis)


def _pool(op: Function, input: Any, ksize: Any, strides: Any, padding: str, data_format: str = "NHWC") -> Any:
    def spatial(sizes: Any) -> Any:
        sizes = np.ravel(sizes).tolist()
        return sizes[0] if len(sizes) == 1 else sizes[1:-1] if len(sizes) == len(input.shape) else sizes

    return op(input, spatial(ksize), spatial(strides), padding.lower(), _channels_last(data_format))


def _channels_last(data_format: str) -> str:
    if not data_format.endswith("C"):
        raise ValueError(f"data_format={data_format!r} has no translation")
    return "channels_last"


def _resize(images: Any, size: Any, method: str = "bilinear", antialias: bool = False) -> Any:
    size, images = _sizes(size, images.shape[-1]), images if method == "nearest" else ops.cast(images, "float32")
    if method != "bicubic" or antialias or None in images.shape[-3:-1]:
        return ops.image.resize(images, size, method, antialias, data_format="channels_last")
    for axis, new in zip((-3, -2), size, strict=True):
        images = multiply_along(images, axis, _tabled_bicubic(images.shape[axis], new))
    return images


def _tabled_bicubic(old: int, new: int) -> np.ndarray:
    """TensorFlow looks its weights up in a table, which rounds each position to a 1024th of a pixel."""
    _sizes([old, new])
    centers = np.rint(((np.arange(new) + 0.5) * old / new - 0.5) * 1024) / 1024
    weights = FILTERS["bicubic"](ops.convert_to_tensor(np.abs(np.arange(old)[:, None] - centers))).numpy()
    return (weights / weights.sum(0)).astype("float32")


def _standardize(image: Any) -> Any:
    axes = (-3, -2, -1)
    floor = ops.rsqrt(ops.sum(ops.ones_like(image), axes, keepdims=True))
    return (image - ops.mean(image, axes, keepdims=True)) / ops.maximum(ops.std(image, axes, keepdims=True), floor)


def _range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Any:
    start, limit = (0, start) if limit is None else (start, limit)
    _sizes((limit - start) / delta)
    return ops.arange(start, limit, delta, dtype)


def _band_part(input: Any, num_lower: int, num_upper: int) -> Any:
    y = input if num_lower < 0 else ops.triu(input, -num_lower)
    return y if num_upper < 0 else ops.tril(y, num_upper)


def _named(op: Function, *names: str) -> Function:
    """The op, with TensorFlow's names for its first arguments and no others."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return op(*signature.bind(*args, **kwargs).args)

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    signature = vars(function)["__signature__"] = inspect.Signature(parameters)
    return function


_RENAMED = {
    **{name: f"arc{name[1:]}" for name in ("acos", "asin", "atan", "acosh", "asinh", "atanh", "atan2")},
    **{"is_nan": "isnan", "is_inf": "isinf", "is_finite": "isfinite", "pow": "power", "floormod": "mod"},
    **{"floordiv": "floor_divide", "floor_div": "floor_divide", "truediv": "divide", "realdiv": "divide"},
    **{"identity": "copy", "eq": "equal", "ne": "not_equal", "variance": "var"},
}
# By TensorFlow's names for their arguments, the functions that are ops as they stand.
_ALIKE = {
    "x": """abs square sqrt rsqrt exp expm1 log log1p negative reciprocal sign sin cos tan sinh cosh tanh acos asin atan
        acosh asinh atanh sigmoid log_sigmoid floor ceil round erf erfc lgamma logical_not is_nan is_inf is_finite""",
    "x y": """add subtract multiply divide truediv realdiv divide_no_nan floordiv floor_div floormod mod pow maximum
        minimum equal not_equal greater greater_equal less less_equal logical_and logical_or logical_xor""",
    "features": "relu relu6 elu selu softplus softsign",
    "input": "identity stop_gradient",
    "self other": "eq ne",
    "y x": "atan2",
    "condition x y": "where",
    "x dtype": "cast",
    "input axis": "expand_dims",
    "a b axes": "tensordot",
    "input shift axis": "roll",
}

# By the last part of a function's name, or for images and random numbers the last two.
FUNCTIONS: dict[str, Function] = {
    **{
        name: _named(getattr(ops, _RENAMED.get(name, name)), *key.split())
        for key, names in _ALIKE.items()
        for name in names.split()
    },
    **{
        f"reduce_{name}": functools.partial(_reduction, getattr(ops, _RENAMED.get(name, name)))
        for name in ("sum", "mean", "max", "min", "prod", "any", "all", "std", "variance", "logsumexp")
    },
    **dict.fromkeys(("max_pool", "max_pool1d", "max_pool2d"), functools.partial(_pool, ops.max_pool)),
    **dict.fromkeys(("avg_pool", "avg_pool1d", "avg_pool2d"), functools.partial(_pool, ops.average_pool)),
    **dict.fromkeys(("silu", "swish"), lambda features, beta=1.0: features * ops.sigmoid(features * beta)),
    "squared_difference": lambda x, y: ops.square(ops.subtract(x, y)),
    "add_n": lambda inputs: functools.reduce(ops.add, inputs),
    "clip_by_value": _named(ops.clip, "t", "clip_value_min", "clip_value_max"),
    "convert_to_tensor": lambda value, dtype=None, dtype_hint=None: (
        ops.cast(value, dtype) if dtype else ops.copy(value)
    ),
    "ensure_shape": lambda x, shape: ops.copy(x),
    "matmul": _matmul,
    "einsum": lambda equation, *inputs: ops.einsum(equation, *inputs),
    "band_part": _band_part,
    "norm": _norm,
    "l2_normalize": _l2_normalize,
    "cumsum": _cumsum,
    "argmax": lambda input, axis=0, output_type="int64": ops.cast(ops.argmax(input, axis), output_type),
    "argmin": lambda input, axis=0, output_type="int64": ops.cast(ops.argmin(input, axis), output_type),
    "top_k": lambda input, k=1, sorted=True, index_type="int32": ops.top_k(input, k),
    "sort": lambda values, axis=-1, direction="ASCENDING": (
        ops.sort(values, axis) if direction == "ASCENDING" else -ops.sort(-values, axis)
    ),
    "moments": lambda x, axes, keepdims=False: ops.moments(x, _axis(axes), keepdims),
    "softmax": lambda logits, axis=-1: ops.softmax(logits, axis),
    "log_softmax": lambda logits, axis=-1: ops.log_softmax(logits, axis),
    "leaky_relu": lambda features, alpha=0.2: ops.leaky_relu(features, alpha),
    "gelu": lambda features, approximate=False: ops.gelu(features, approximate),
    "sigmoid_cross_entropy_with_logits": lambda labels, logits: ops.softplus(logits) - logits * labels,
    "softmax_cross_entropy_with_logits": lambda labels, logits, axis=-1: (
        -ops.sum(labels * ops.log_softmax(logits, axis), axis)
    ),
    "bias_add": _bias_add,
    "depth_to_space": lambda input, block_size, data_format="NHWC": ops.depth_to_space(
        input, block_size, _channels_last(data_format)
    ),
    "space_to_depth": lambda input, block_size, data_format="NHWC": ops.space_to_depth(
        input, block_size, _channels_last(data_format)
    ),
    "getitem": _getitem,
    "slice": _slice,
    "gather": _gather,
    "one_hot": _one_hot,
    "pad": _pad,
    "split": _split,
    "concat": _named(ops.concatenate, "values", "axis"),
    "stack": lambda values, axis=0: ops.stack(values, axis),
    "unstack": lambda value, num=None, axis=0: ops.unstack(value, num, axis),
    "reshape": lambda tensor, shape: ops.reshape(tensor, _sizes(shape)),
    "transpose": lambda a, perm=None: ops.transpose(a, _axis(perm)),
    "squeeze": lambda input, axis=None: ops.squeeze(input, _axis(axis)),
    "reverse": lambda tensor, axis: ops.flip(tensor, _axis(axis)),
    "tile": lambda input, multiples: ops.tile(input, _sizes(multiples, *np.shape(input))),
    "repeat": _repeat,
    "broadcast_to": lambda input, shape: ops.broadcast_to(input, _sizes(shape)),
    "zeros_like": lambda input, dtype=None: ops.zeros_like(input, dtype),
    "ones_like": lambda input, dtype=None: ops.ones_like(input, dtype),
    "shape": lambda input, out_type="int32": np.array(input.shape, out_type),
    "size": lambda input, out_type="int32": np.array(input.size, out_type),
    "zeros": lambda shape, dtype="float32": ops.zeros(_sizes(shape), dtype),
    "ones": lambda shape, dtype="float32": ops.ones(_sizes(shape), dtype),
    "fill": lambda dims, value: ops.broadcast_to(value, _sizes(dims)),
    "range": _range,
    "image.resize": _resize,
    "image.flip_left_right": lambda image: ops.flip(image, -2),
    "image.flip_up_down": lambda image: ops.flip(image, -3),
    "image.rgb_to_grayscale": lambda images: ops.matmul(images, np.array([[0.2989], [0.587], [0.114]], images.dtype)),
    "image.grayscale_to_rgb": lambda images: ops.repeat(images, 3, -1),
    "image.per_image_standardization": _standardize,
    "random.normal": lambda shape, mean=0.0, stddev=1.0, dtype="float32", seed=None: random.normal(
        _sizes(shape), mean, stddev, dtype, seed
    ),
    "random.uniform": lambda shape, minval=0.0, maxval=1.0, dtype="float32", seed=None: random.uniform(
        _sizes(shape), minval, maxval, dtype, seed
    ),
}
_NAMESPACES = ("compat.v1.", "compat.v2.", "__operators__.", "math.", "nn.", "linalg.", "dtypes.")
_MEANT_OTHERWISE = ("compat.v1.where", "compat.v1.image.resize")
_OLD_ARGUMENTS = {"keep_dims": "keepdims"} | dict.fromkeys(
    ("dim", "dimension", "squeeze_dims", "reduction_indices"), "axis"
)


def key_of(symbol: str) -> str:
    """The key in `FUNCTIONS` for a name such as "math.reduce_mean"."""
    key = functools.reduce(str.removeprefix, _NAMESPACES, symbol)
    if key not in FUNCTIONS or symbol in _MEANT_OTHERWISE:
        raise ValueError(f"the TensorFlow function tf.{symbol} has no translation")
    return key


def call(key: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """None stands for an argument's default, and False for an option that is not known here."""
    known = inspect.signature(function := FUNCTIONS[key]).parameters
    given = {
        _OLD_ARGUMENTS.get(name, name): value for name, value in kwargs.items() if name != "name" and value is not None
    }
    if unknown := [name for name, value in given.items() if name not in known and value is not False]:
        raise ValueError(f"the argument {unknown[0]!r} of TensorFlow's {key} has no translation")
    return function(*args, **{name: value for name, value in given.items() if name in known})
