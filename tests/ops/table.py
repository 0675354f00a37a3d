"""One or more cases for every public op. `cases.py` has the checks; float arrays are run in float32 and float64."""

import math
import statistics

import numpy as np

from layerkit import ops, random
from tests import references
from tests.ops.cases import KERAS, row

_rng = np.random.default_rng(0)


def N(*shape):
    """Normal values."""
    return np.asarray(_rng.standard_normal(shape))


def U(*shape, low=0.1, high=0.9):
    """Uniform values."""
    return np.asarray(_rng.uniform(low, high, shape))


def Z(*shape, low=0, high=5):
    """Integers."""
    return _rng.integers(low, high, shape, "int32")


def B(*shape):
    """Booleans."""
    return _rng.random(shape) < 0.5


def S(*shape):
    """Positive definite matrices that are far from singular."""
    root = N(*shape, shape[-1])
    return root @ root.swapaxes(-1, -2) + np.eye(shape[-1])


def A(*values):
    return np.array(values, float)


def loops(name, *first):
    return lambda *args, **kwargs: getattr(references, name)(*first, *args, **kwargs)[0]


def each(function):
    return np.vectorize(function, otypes=[float])


def unsigned(function):
    """A decomposition's factors are fixed only up to their signs."""
    return lambda *args, **kwargs: [abs(factor) for factor in function(*args, **kwargs)]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def parts(z):
    return z.real, z.imag


def on_pairs(function):
    """The function of complex numbers, for an array or tensor of their parts."""
    is_numpys = not function.__module__.startswith(("layerkit", "tests"))
    return lambda x: function(x @ [1, 1j] if is_numpys else ops.view_as_complex(x))


def lower_gamma(a, x):
    return math.fsum(x ** (a + k) * math.exp(-x) / math.gamma(a + k + 1) for k in range(90))


def lu_product(x):
    """L times U, with the exchanges of rows undone."""
    lu, pivots = ops.lu_factor(x)
    rows, depth = lu.shape[0], min(lu.shape)
    product, order = (ops.tril(lu[:, :depth], -1) + np.eye(rows, depth)) @ ops.triu(lu[:depth]), ops.arange(rows)
    for step in reversed(range(depth)):
        product = ops.take(
            product, ops.where(order == step, pivots[step], ops.where(order == pivots[step], step, order)), 0
        )
    return product


def columns(x, kernel_size, dilation, padding, stride):
    x = np.pad(x, [(0, 0), (0, 0), *[(padding, padding)] * 2])
    spans = [(size - 1) * dilation + 1 for size in kernel_size]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))[
        :, :, ::stride, ::stride, ::dilation, ::dilation
    ]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), x.shape[1] * math.prod(kernel_size), -1)


def block_sparse_dot(weights, x, sources, bias, targets):
    y = np.zeros((*targets.shape, weights.shape[3]))
    for sample, out, source in np.ndindex(*targets.shape, sources.shape[1]):
        y[sample, out] += x[sample, source] @ weights[sources[sample, source], targets[sample, out]]
    return y if bias is None else y + bias[targets]


def ctc_loss(target, output, target_length, output_length, mask_index=0):
    samples = zip(target, output, target_length, output_length, strict=True)
    return np.array([-np.log(references.ctc_paths(o[:m], mask_index)[tuple(t[:n])]) for t, o, n, m in samples])


def elastic_transform(images, alpha, sigma, seed):
    """By the steps of its definition, each of which has rows of its own."""
    count, height, width, channels = images.shape
    noise = random.normal((count, 2, height, width), seed=seed).numpy().astype(float)
    shifts = ops.image.gaussian_blur(noise, int(6 * sigma) | 1, sigma, "channels_first").numpy() * sigma * alpha
    result = np.empty(images.shape)
    for index, channel in np.ndindex(count, channels):
        places = np.indices((height, width)) + shifts[index]
        result[index, ..., channel] = ops.image.map_coordinates(images[index, ..., channel], places, 1, "reflect")
    return result


@ops.custom_gradient
def cube(x):
    square = x * x
    return square * x, lambda upstream: 3 * square * upstream


ODD = A(1.5, np.nan, -np.inf, 0, np.inf, -2)
HOLES = A([1.5, np.nan, -0.3], [np.nan, 0.7, 2.2])
WARPS = A([0.9, 0.21, -1.334, -0.17, 1.1, 2.413, 0, 0], [-1.23, 0.1, 7.172, 0.33, 0.8, -3.096, 0, 0])
CORNERS = A([0, 0], [4, 0], [4, 3], [0, 3])
BORDERS = ("constant", "nearest", "wrap", "mirror", "reflect")
WIDE = {"low": -7, "high": 7}

ELEMENTWISE = [
    *(row(op, N(2, 3)) for op in ("negative", "absolute", "abs", "fabs", "sign", "square", "exp", "exp2", "expm1")),
    *(row(op, N(2, 3)) for op in ("sin", "cos", "sinh", "cosh", "tanh", "arctan", "arcsinh", "deg2rad", "rad2deg")),
    *(row(op, U(2, 3)) for op in ("sqrt", "cbrt", "log", "log2", "log10", "log1p", "reciprocal", "tan")),
    *(row(op, U(2, 3) - 0.5) for op in ("arcsin", "arccos", "arctanh")),
    *(row(op, U(9, **WIDE)) for op in ("floor", "ceil", "trunc", "round")),
    *(row(op, ODD) for op in ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "signbit")),
    *(row(op, N(2, 1, 3), N(4, 1)) for op in ("add", "subtract", "multiply", "maximum", "minimum", "hypot", "arctan2")),
    *(row(op, N(2, 1, 3), N(4, 1)) for op in ("logaddexp", "logaddexp2", "copysign")),
    *(row(op, N(2, 3) * 3, U(3) + 1) for op in ("divide", "true_divide", "floor_divide", "mod", "fmod")),
    *(row(op, Z(6, **WIDE), 3) for op in ("add", "divide", "floor_divide", "mod", "fmod", "power", "maximum")),
    *(row(op, Z(2, 6), Z(6)) for op in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")),
    *(row(op, B(2, 6), B(6)) for op in ("logical_and", "logical_or", "logical_xor")),
    *(
        row(op, Z(2, 6, high=99), Z(6))
        for op in ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift")
    ),
    *(row(op, Z(6, high=99), 2) for op in ("bitwise_left_shift", "bitwise_right_shift")),
    *(row(op, Z(6)) for op in ("bitwise_not", "bitwise_invert", "logical_not", "sqrt", "floor", "trunc")),
    *(row(op, HOLES, N(3)) for op in ("fmax", "fmin")),
    row("sinc", A(0, 0.01, -0.031, 0.033, 1.7)),
    *(row(op, Z(2, 6, low=-30, high=30), Z(6, high=12)) for op in ("gcd", "lcm")),
    row("ldexp", N(2, 3), Z(3, low=-3)),
    row("float_power", U(2, 3), N(3)),
    row("float_power", Z(4, low=1), -2),
    row("nextafter", N(4), N(4)),
    row("view", Z(2, 4, high=999), "int16", ref=np.ndarray.view),
    row("i0", U(20, **WIDE)),
    row("lgamma", A(-6.3, -0.4, 0.01, 1, 1.5, 7.2, 40), ref=each(math.lgamma)),
    row("gammainc", U(12, high=9), U(12, high=9), ref=each(lower_gamma)),
    *(row(op, N(5)) for op in ("real", "imag", "conj", "conjugate", "angle", "isreal")),
    *(
        row(op, N(4, 2), call=on_pairs(getattr(ops, op)), ref=on_pairs(getattr(np, op)))
        for op in ("real", "imag", "angle", "abs")
    ),
    row("conj", N(4, 2), call=on_pairs(lambda z: ops.view_as_real(ops.conj(z))), ref=lambda x: x * [1, -1]),
    row("view_as_complex", N(3, 2), call=on_pairs(ops.view_as_real), ref=np.asarray),
    row("view_as_real", np.array([1 + 2j, 3j]), ref=lambda z: A([1, 2], [0, 3])),
    row(
        "polar",
        U(3),
        N(3),
        call=lambda r, t: ops.view_as_real(ops.polar(r, t)),
        ref=lambda r, t: np.stack(parts(r * np.exp(1j * t)), -1),
    ),
    row("subtract", 2, N()),
    row("divide", Z(3).astype("uint8"), 256),
    row("arccosh", U(4) + 1.1),
    row("rsqrt", U(4), ref=lambda x: x**-0.5),
    row("power", U(2, 3), N(3)),
    row("power", N(4), 3),
    row("power", 2, N(4)),
    row("round", N(5), 2),
    row("round", A(0.5, 1.5, 2.5, -0.5), order=0),
    row("round", Z(5, high=999), -1),
    row("divide_no_nan", N(3), np.array([2, 0, -4]), ref=lambda a, b: a * [0.5, 0, -0.25]),
    row("heaviside", np.array([-2, 0, 3]), N()),
    row("erf", U(40, **WIDE), ref=each(math.erf)),
    row("erfc", U(40, **WIDE), ref=each(math.erfc)),
    row(
        "erfinv", U(40, low=-0.99, high=0.99), ref=each(lambda y: statistics.NormalDist().inv_cdf((y + 1) / 2) / 2**0.5)
    ),
    row("clip", N(9), -0.5, 0.5),
    row("clip", N(3, 3), -U(3), None),
    row("where", B(2, 3), N(3), N(2, 1)),
    row("where", B(2, 3)),
    row("select", [B(8), B(8)], [N(8), N(8)], 2),
    row("nan_to_num", ODD, nan=3, posinf=4, neginf=-5),
    row("isclose", ODD, ODD + 0.01, atol=0.1, equal_nan=True),
    row("isclose", A(1, 100), A(1.5, 100.5), rtol=0.01),
    row("allclose", A(1, 2), A(1, 2.1)),
    row("cast", N(5) * 4, dtype="int32", ref=lambda x, dtype: x.astype(dtype)),
    row("saturate_cast", A(-3, 7.9, 300), dtype="uint8", ref=lambda x, dtype: np.array([0, 7, 255])),
    row("saturate_cast", A(-1e12, 1e12), dtype="int32", ref=lambda x, dtype: np.array([-(2**31), 2**31 - 1])),
    row("saturate_cast", np.array([-300, 5, 300]), dtype="int8", ref=lambda x, dtype: np.array([-128, 5, 127])),
]

ACTIVATIONS = [
    row("relu", N(9), ref=lambda x: np.maximum(x, 0)),
    row("sigmoid", U(9, **WIDE), ref=sigmoid),
    row("log_sigmoid", U(9, **WIDE), ref=lambda x: np.log(sigmoid(x))),
    row("softplus", U(9, **WIDE), ref=lambda x: np.log1p(np.exp(x))),
    *(row(op, N(9), ref=lambda x: x * sigmoid(x)) for op in ("silu", "swish")),
    *(row("softmax", N(2, 3, 4), axis, ref=softmax) for axis in (-1, 1, (0, 2), None)),
    row("log_softmax", N(2, 3, 4), 1, ref=lambda x, axis: np.log(softmax(x, axis))),
    *(row(op, U(40, **WIDE), ref=KERAS) for op in ("relu6", "selu", "gelu", "hard_sigmoid", "hard_silu", "hard_swish")),
    *(row(op, N(20), ref=KERAS) for op in ("sparse_sigmoid", "hard_tanh", "softsign", "sparse_plus", "tanh_shrink")),
    *(
        row(op, N(20), 0.7, ref=KERAS)
        for op in ("leaky_relu", "elu", "celu", "squareplus", "hard_shrink", "soft_shrink")
    ),
    row("gelu", N(9), approximate=False, ref=KERAS),
    row("threshold", N(9), 0.2, -3.0, ref=KERAS),
    row("glu", N(4, 3), 0, ref=KERAS),
    row("sparsemax", N(5, 3), 0, ref=KERAS),
]

CREATION = [
    *(row(op, (2, 3)) for op in ("zeros", "ones")),
    *(row(op, N(2, 3)) for op in ("zeros_like", "ones_like", "copy", "array", "ndim", "shape", "size")),
    *(row(op, N(2, 3), ref=np.asarray) for op in ("convert_to_tensor", "convert_to_numpy")),
    *(row(op, 6) for op in ("bartlett", "blackman", "hamming", "hanning", "identity", "eye", "tri", "arange")),
    *(row(op, 3, 4, -1) for op in ("eye", "tri")),
    row("stop_gradient", N(3), ref=np.asarray, order=0),
    row("dtype", Z(2), ref=lambda x: "int32"),
    row("is_tensor", Z(2), call=lambda x: [ops.is_tensor(x), ops.is_tensor(ops.copy(x))], ref=lambda x: [False, True]),
    row("empty", (2, 3), ref=np.zeros),
    row("empty_like", N(2, 3), ref=np.zeros_like),
    row("full", (2, 3), 7),
    row("full", (2, 3), N(3), dtype="float64"),
    row("full_like", N(2, 3), N()),
    row("arange", 7, -2, -3),
    row("arange", 0.5, 2, 0.25),
    row("linspace", 0, 1, 7),
    row("linspace", 2, 5, 1),
    row("linspace", -4, 5, 5, dtype="int32"),
    row("linspace", N(2), N(3, 1), 4, endpoint=False, retstep=True, axis=1),
    row("logspace", N(2), N(), 4, base=2),
    row("geomspace", -U(2), -U(1), 4, endpoint=False, axis=1),
    row("geomspace", 1, 1000, 4, dtype="int32", ref=lambda *_, dtype: np.array([1, 10, 100, 1000])),
    row("kaiser", 6, 5.0),
    *(row("vander", N(3), *options) for options in ((), (5, True), (0,))),
    row("meshgrid", N(2), N(3), N(4)),
    row("meshgrid", N(2), N(3), indexing="ij"),
    row("one_hot", np.array([[0, 2], [-1, 3]]), 3, axis=1, ref=KERAS),
    row("multi_hot", Z(3, 2), 5, ref=KERAS),
    row("multi_hot", Z(3), 5, dtype="int32", ref=KERAS),
]

SHAPES = [
    row("reshape", N(2, 3, 4), (4, -1)),
    row("transpose", N(2, 3, 4), (1, -1, 0)),
    row("moveaxis", N(2, 3, 4), (0, 1), (-1, 0)),
    row("swapaxes", N(2, 3, 4), 0, -1),
    row("expand_dims", N(2, 3), (0, -1)),
    row("squeeze", N(1, 3, 1), -1),
    row("broadcast_to", N(3, 1), (2, 3, 4)),
    *(row(op, N(2, 1, 4)) for op in ("transpose", "squeeze", "ravel", "flip", "fliplr", "flipud")),
    row("flip", N(2, 3, 4), (0, -1)),
    row("concatenate", [N(2, 1), N(2, 3), N(2, 0)], -1),
    row("stack", [N(2, 3), N(2, 3)], 1),
    row("append", N(2, 3), N(2)),
    row("append", N(2, 3), N(1, 3), 0),
    *(
        row(op, [N(*shape), N(*shape)])
        for op in ("hstack", "vstack", "dstack", "column_stack")
        for shape in ((3,), (2, 3))
    ),
    *(row("split", N(2, 6), cuts, -1) for cuts in (3, [1, 4, 9], [4, 2], [-2])),
    *(row(op, N(4, 4, 4), 2) for op in ("hsplit", "vsplit", "dsplit")),
    row("split", N(6), 3, call=lambda *args: ops.split(*args)[1], ref=lambda x, _: x[2:4]),
    row("array_split", N(7, 2), 3),
    row("unstack", N(2, 3), axis=1, ref=lambda x, axis: list(x.T)),
    *(row("tile", N(2, 3), repeats) for repeats in (2, (2, 1), (2, 1, 3), (0, 2))),
    row("repeat", N(2, 3), 2),
    row("repeat", N(2, 3), [2, 0, 1], 1),
    row("roll", N(2, 3), 8),
    row("roll", N(4, 3), (1, -1), (0, 1)),
    *(row("rot90", N(2, 3, 4), k, (2, 0)) for k in (1, 2, -1)),
    row("rearrange", N(2, 6, 3), "b (h p) c -> b h (c p)", p=2, ref=KERAS),
    *(row("pad", N(3, 4), ((1, 0), (2, 5)), mode) for mode in ("constant", "edge", "reflect", "symmetric", "wrap")),
    row("pad", N(3), 2, constant_values=1.5),
    row("pad", N(3), 2, constant_values=N()),
    *(row(op, N(3, 4), k) for op in ("diag", "diagonal", "trace", "tril", "triu") for k in (1, -1)),
    row("diag", N(3), -1),
    row("diagflat", N(2, 2), 1),
    row("diagonal", N(3, 2, 4), 1, 2, 0),
    row("tril", B(2, 3, 3)),
    *(
        row(op, N(2, 4, 4, 8), 2, data_format, ref=KERAS)
        for op in ("depth_to_space", "space_to_depth")
        for data_format in ("channels_last", "channels_first")
    ),
]

INDEXING = [
    *(
        row("get_item", N(3, 4, 2), key, ref=lambda x, key: x[key])
        for key in (
            -1,
            np.s_[1:, ::-2],
            np.s_[..., None, 0],
            [0, 0, 2],
            np.s_[[0, 2], :, [1, 1]],
            B(3, 4),
            np.s_[:, Z(2, 2, high=4)],
        )
    ),
    row("take", N(3, 4), Z(2, 3)),
    row("take", N(3, 4), [-1, 0, 0], 1),
    row("take_along_axis", N(3, 5), Z(3, 7), 1),
    row("take_along_axis", N(3, 5), Z(1, 2), -1),
    row("slice", N(4, 5), (1, 2), (2, -1), ref=lambda x, *_: x[1:3, 2:]),
    row("slice_update", N(4, 5), (1, 2), N(2, 3), ref=KERAS),
    row("scatter", np.array([[0, 1], [2, 0], [0, 1]]), N(3, 2), (3, 2, 2), ref=KERAS),
    row("scatter_update", N(3, 2), [[0, 1], [-1, 0]], N(2), ref=KERAS),
    row("scatter_update", N(2), [[1], [1], [1]], N(3), ref=lambda x, _, updates: A(x[0], updates[2])),
    *(row("scatter_update", N(4, 2), Z(9, 1, high=3), N(9, 2), how, ref=KERAS) for how in ("add", "mul", "max", "min")),
    *(
        row(op, N(8, 2), np.array([2, 0, 2, -1, 1, 2, 7, 2]), 3, ref=KERAS)
        for op in ("segment_sum", "segment_prod", "segment_max", "segment_min")
    ),
    row("segment_sum", N(3), [2, 0, 2], ref=lambda x, ids: np.bincount(ids, x)),
    row("segment_max", Z(2), np.array([2, 0]), 3, ref=KERAS),
    row("bincount", Z(9), minlength=7),
    row("bincount", Z(9), N(9)),
    row("bincount", Z(2, 9), N(2, 9), 5, ref=KERAS),
    row("nonzero", Z(3, 4, high=2)),
    row("unravel_index", Z(4, high=6), (2, 3)),
]

REDUCTIONS = [
    *(
        row(op, N(2, 3, 5), **options)
        for op in ("sum", "mean", "var", "std", "prod", "max", "min", "ptp", "median")
        for options in ({}, {"axis": 1}, {"axis": (-1, 0), "keepdims": True})
    ),
    *(row(op, N(2, 3), 1) for op in ("amax", "amin", "argmax", "argmin", "cumsum", "average")),
    *(row(op, N(2, 3)) for op in ("argmax", "argmin", "cumsum", "cumprod", "diff", "cov", "corrcoef")),
    *(row(op, Z(2, 3), axis=0) for op in ("sum", "mean", "prod", "cumsum", "cumprod", "any", "all", "count_nonzero")),
    *(row(op, B(2, 6)) for op in ("sum", "cumsum", "any", "all", "diff")),
    *(row(op, N(0, 2), 0) for op in ("sum", "prod", "cumsum")),
    *(row(op, A(2, 0, 3, 0.5, -1)) for op in ("prod", "cumprod")),
    *(row(op, N(4, 2), 1, initial=0.3) for op in ("max", "min")),
    *(row(op, HOLES, 1) for op in ("nansum", "nanmean", "nanvar", "nanstd", "nanmax", "nanmin")),
    *(row(op, HOLES, 1) for op in ("nanprod", "nancumsum", "nancumprod", "nanargmax", "nanargmin", "nanmedian")),
    row("nanargmax", A([np.nan, -np.inf], [np.nan, np.nan]), 1, ref=lambda *_: np.array([1, -1])),
    row("trapezoid", N(2, 5), dx=0.5),
    *(row("trapezoid", N(4, 2), N(*shape), axis=0) for shape in ((4,), (4, 2))),
    row("average", N(2, 3), 0, U(2)),
    row("average", N(2, 3), weights=U(2, 3)),
    row("diff", N(5, 2), 2, 0),
    row("cov", N(5)),
    row("logsumexp", N(2, 3, 4) * 200, 1, ref=np.logaddexp.reduce, order=1),
    row("logsumexp", N(2, 3), keepdims=True, ref=lambda x, keepdims: np.log(np.exp(x).sum(keepdims=keepdims))),
    row("moments", N(2, 3, 4), (0, 1), ref=lambda x, axes: (x.mean(axes), x.var(axes))),
]

SORTING = [
    *(row(op, N(3, 5), axis) for op in ("sort", "argsort") for axis in (-1, 0, None)),
    row("sort", ODD, order=0),
    row("argsort", Z(40), ref=lambda x: np.argsort(x, kind="stable")),
    row(
        "argpartition", N(9), 3, call=lambda x, k: ops.argpartition(x, k)[k], ref=lambda x, k: np.argpartition(x, k)[k]
    ),
    row("top_k", N(2, 6), 3, ref=KERAS),
    row("top_k", Z(2, 30).astype("uint8"), 9, ref=KERAS),
    row("in_top_k", Z(12), Z(12, 5, high=3) * 1.0, 2, ref=KERAS),
    *(row("searchsorted", np.array([0, 1, 1, 3]), Z(2, 5), side) for side in ("left", "right")),
    row("digitize", A(-1, 0, 0.5, 1, 7), A(0, 1, 2)),
    row("isin", Z(2, 5), [1, 3], invert=True),
    *(
        row("quantile", N(2, 6), [0, 0.33, 0.5, 1], axis=1, method=method)
        for method in ("linear", "lower", "higher", "midpoint", "nearest")
    ),
    row("quantile", N(2, 6), U(3), 1),
    row("nanquantile", HOLES, [0, 0.3, 1], 0),
    row("nanpercentile", HOLES, 40, method="higher", keepdims=True),
    row("percentile", N(2, 6), 30, axis=0, keepdims=True),
    row("median", A([1, np.nan, 2], [1, np.inf, 2]), 1, order=0),
    row("unique", N(2, 3)),
    row("unique", Z(3, 4), return_index=True, return_inverse=True, return_counts=True),
    row("unique", Z(9, 2, high=2), axis=0, return_counts=True),
    row("unique", Z(9), size=7, fill_value=-1, return_counts=True, ref=KERAS),
    row("histogram", N(30), 4, (-1, 1), order=0),
]

PRODUCTS = [
    *(
        row(op, N(*a), N(*b))
        for op in ("matmul", "dot")
        for a, b in (
            ((3,), (3,)),
            ((2, 3), (3,)),
            ((3,), (2, 3, 4)),
            ((2, 5, 3), (3, 4)),
            ((2, 1, 5, 3), (4, 3, 2)),
            ((2, 0), (0, 3)),
        )
    ),
    row("matmul", Z(2, 3), Z(3, 4)),
    row("dot", N(), N(3)),
    *(row(op, N(2, 3), N(2, 3)) for op in ("vdot", "inner", "outer", "cross")),
    row("kron", N(2, 3), N(2)),
    row("cross", N(3, 2), N(3, 2), axis=0),
    row("cross", N(2), N(3), ref=lambda a, b: np.cross([*a, 0], b)),
    row("cross", N(2), N(2), ref=lambda a, b: np.linalg.det([a, b])),
    *(row("tensordot", N(2, 3, 3), N(3, 3, 2), axes) for axes in (2, 0, (0, -1), ((2, 0), (0, 2)))),
    row("einsum", "bij,bjk->bik", N(2, 3, 4), N(2, 4, 5)),
    row("einsum", "abc,cde->abde", N(2, 3, 4), N(4, 1, 2)),
    row("einsum", "ji, jk", N(3, 2), N(3, 4)),
    row("einsum", "...ij,...j->...i", N(5, 1, 2, 3), N(4, 3)),
    row("einsum", "i...a,a", N(2, 3, 4), N(4)),
    row("einsum", "iji->j", N(3, 2, 3)),
    row("einsum", "ii", N(3, 3)),
    row("einsum", "ij,ij->i", N(2, 3), N(2, 1)),
    row("einsum", "ab,bc,cd,b->da", N(2, 3), N(3, 4), N(4, 2), N(3)),
    row("einsum", "i,,j->ji", N(2), N(), N(3)),
    row("einsum", "ij,jk->ik", Z(2, 3), Z(3, 2)),
    row("block_sparse_dot", N(5, 5, 3, 2), N(4, 3, 3), Z(4, 3), N(5, 2), Z(4, 2), ref=block_sparse_dot),
    row("block_sparse_dot", N(5, 5, 3, 2), N(2, 1, 3), Z(2, 1), None, Z(2, 3), ref=block_sparse_dot),
]

LINALG = [
    *(row(f"linalg.{op}", S(2, 3) + N(2, 3, 3) / 4) for op in ("inv", "det")),
    row("linalg.det", A([1, 2, 3], [2, 4, 6], [0, 1, 5])),
    row("slogdet", -S(2, 3), ref=np.linalg.slogdet),
    row("logdet", S(3), ref=lambda x: np.log(np.linalg.det(x))),
    row("linalg.solve", S(2, 3) + N(3, 3) / 4, N(2, 3, 4)),
    row("linalg.solve", S(2, 3), N(3)),
    row("linalg.solve", S(2, 3), N(2, 3), ref=lambda a, b: np.linalg.solve(a, b[..., None])[..., 0]),
    row("linalg.solve_triangular", S(2, 3), N(2, 3, 2), ref=lambda a, b: np.linalg.solve(np.triu(a), b)),
    row("linalg.solve_triangular", S(3), N(3), True, ref=lambda a, b, _: np.linalg.solve(np.tril(a), b)),
    *(row("linalg.cholesky", S(2, 3), upper=upper) for upper in (False, True)),
    *(row("linalg.cholesky_inverse", S(3), upper, ref=KERAS) for upper in (False, True)),
    *(row("linalg.matrix_power", S(2, 2), n) for n in (0, 5, -2)),
    row(
        "linalg.eig",
        N(2, 4, 4),
        call=lambda x: ops.sort(ops.abs(ops.eig(x)[0])),
        ref=lambda x: np.sort(abs(np.linalg.eigvals(x))),
        order=1,
    ),
    *(row("linalg.lu_factor", N(*shape), call=lu_product, ref=np.asarray) for shape in ((4, 2), (2, 4))),
    row("linalg.lu_factor", N(2, 4, 4), ref=KERAS),
    row("linalg.eigh", S(2, 3), call=unsigned(ops.eigh), ref=unsigned(np.linalg.eigh)),
    *(
        row("linalg.qr", N(2, *shape), call=unsigned(ops.qr), ref=unsigned(np.linalg.qr))
        for shape in ((3, 3), (4, 2), (2, 4))
    ),
    row("linalg.qr", N(4, 3), "complete", call=unsigned(ops.qr), ref=unsigned(np.linalg.qr), order=0),
    *(
        row("linalg.svd", N(2, *shape), False, call=unsigned(ops.svd), ref=unsigned(np.linalg.svd))
        for shape in ((3, 3), (4, 2), (2, 4))
    ),
    row("linalg.svd", N(2, 3), call=unsigned(ops.svd), ref=unsigned(np.linalg.svd), order=0),
    row("linalg.svd", N(4, 3), compute_uv=False),
    *(row("linalg.pinv", N(*shape)) for shape in ((2, 4, 2), (2, 4))),
    row("linalg.lstsq", N(5, 3), N(5), ref=lambda a, b: np.linalg.lstsq(a, b)[0]),
    row("linalg.lstsq", A([1, 2], [2, 4], [3, 6]), N(3, 2), ref=lambda a, b: np.linalg.lstsq(a, b)[0], order=0),
    row("linalg.matrix_rank", A([[1, 2], [2, 4]], [[1, 2], [2, 5]])),
    *(row("linalg.norm", N(2, 4), order, 1) for order in (None, 0, 1, 3, -1.5, np.inf, -np.inf)),
    *(row("linalg.norm", N(3, 2, 4), order, (2, 0), True) for order in (None, "fro", "nuc", 1, -1, 2, -2, np.inf)),
    row("linalg.norm", N(2, 3, 4)),
    row("cdist", N(2, 3, 4), N(5, 4), ref=lambda x, y: np.linalg.norm(x[:, :, None] - y, axis=-1)),
]

CONTROL = [
    *(
        row(
            "cond",
            N(3),
            call=lambda x, s=s: ops.cond(s * ops.sum(x) > 0, lambda: ops.square(x), lambda: ops.sin(x)),
            ref=lambda x, s=s: x * x if s * x.sum() > 0 else np.sin(x),
        )
        for s in (1, -1)
    ),
    *(
        row("switch", index, [ops.sin, ops.cos], N(3), ref=lambda i, _, x: np.cos(x) if i > 0 else np.sin(x))
        for index in (-1, 1, 5)
    ),
    row("while_loop", lambda x: x[0] < 20, lambda x: x * 1.7, U(3), ref=KERAS),
    row(
        "while_loop",
        lambda i, x: i < 9,
        lambda i, x: (i + 1, x * x),
        (0, U(3)),
        2,
        ref=lambda *args: (2, args[2][1] ** 4),
    ),
    row("fori_loop", 1, 4, lambda i, x: x * x / i, U(3), ref=lambda *args: args[3] ** 8 / 12),
    row("scan", lambda c, x: (c * x, c + x), N(2), N(4, 2), ref=KERAS),
    row("scan", lambda c, x: (c * x["a"], [c, x["b"]]), N(2), {"a": N(3, 2), "b": N(3)}, reverse=True, ref=KERAS),
    row("scan", lambda c, _: (c * c, c), U(2), length=3, ref=KERAS),
    row("scan", lambda c, x: (c * x, c + x), N(2), N(0, 2), ref=lambda f, init, xs: (init, xs)),
    row("associative_scan", lambda a, b: a + b, N(2, 7), axis=1, ref=lambda f, x, axis: x.cumsum(axis)),
    row("associative_scan", lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (N(5), N(5)), True, ref=KERAS),
    *(
        row(op, lambda xs: xs[0] * xs[1], [N(3, 2), N(3)], ref=lambda f, xs: xs[0] * xs[1][:, None])
        for op in ("map", "vectorized_map")
    ),
    row(
        "vectorize",
        N(2, 1),
        N(3),
        call=ops.vectorize(lambda a, b: (a * b, a)),
        ref=np.vectorize(lambda a, b: (a * b, a)),
    ),
    row(
        "vectorize",
        N(2, 3, 4),
        2,
        N(4),
        call=ops.vectorize(lambda a, n, b: n * (a @ b), excluded={1}, signature="(m,n),(n)->(m)"),
        ref=lambda a, n, b: n * (a @ b),
    ),
    row("custom_gradient", N(3), call=cube, ref=lambda x: x**3),
    row(
        "grad",
        N(3),
        N(3),
        call=ops.grad(lambda x, y: ops.sin(x) * y, (0, 1)),
        ref=lambda x, y: (np.cos(x) * y, np.sin(x)),
    ),
    row("linalg.jvp", ops.sin, [N(3)], [N(3)], ref=lambda f, x, v: (np.sin(x[0]), np.cos(x[0]) * v[0])),
    row("jvp", lambda x: (x * x, -x), [N(3)], [N(3)], True, ref=lambda f, x, v, _: (x[0] ** 2, 2 * x[0] * v[0], -x[0])),
]

SIGNALS = [
    *(
        row(op, (N(2, 3, 5), N(2, 3, 5)), ref=lambda x, op=op: parts(getattr(np.fft, op)(x[0] + 1j * x[1])))
        for op in ("fft", "fft2", "ifft2")
    ),
    *(row("rfft", N(2, 6), n, ref=lambda x, n: parts(np.fft.rfft(x, n))) for n in (None, 5, 9)),
    *(row("irfft", (N(2, 4), N(2, 4)), n, ref=lambda x, n: np.fft.irfft(x[0] + 1j * x[1], n)) for n in (None, 5, 9)),
    row("extract_sequences", N(2, 9), 4, 2, ref=KERAS),
    row("stft", N(2, 20), 6, 3, 8, ref=KERAS),
    row("stft", N(20), 5, 4, 8, "hamming", False, ref=KERAS),
    row("stft", N(20), 6, 4, 8, None, ref=KERAS),
    row("istft", (N(2, 6, 5), N(2, 6, 5)), 6, 2, 8, ref=KERAS),
    *(
        row("istft", N(2, 21), call=lambda x, w=w: ops.istft(ops.stft(x, 7, 3, 8, w), 7, 3, 8, 21, w), ref=np.asarray)
        for w in ("hann", None)
    ),
    *(row("correlate", N(m), N(n), mode) for m, n in ((7, 4), (2, 5)) for mode in ("valid", "same", "full")),
]

NETWORKS = [
    row("conv", N(2, 6, 5, 4), N(3, 2, 2, 6), strides=(2, 1), padding="same", dilation_rate=(1, 2), ref=loops("conv")),
    row("conv", N(2, 7, 3), N(3, 3, 2), padding="causal", flip_kernel=True, ref=loops("conv")),
    row("conv", N(1, 2, 4, 3, 5), N(2, 2, 3, 2, 3), 2, "same", "channels_first", ref=KERAS),
    row("conv_transpose", N(2, 3, 4, 2), N(3, 2, 3, 2), 2, "half", 1, ref=loops("conv_transpose")),
    *(
        row("conv_transpose", N(1, 3, 4, 2), N(4, 3, 3, 2), (2, 4), padding, extra, ref=KERAS)
        for padding in ("valid", "same")
        for extra in (None, 1)
    ),
    row("depthwise_conv", N(2, 5, 4, 3), N(3, 2, 3, 2), 2, "full", ref=loops("depthwise_conv")),
    row("depthwise_conv", N(2, 7, 3), N(3, 3, 2), 1, "same", dilation_rate=2, ref=KERAS),
    row("separable_conv", N(2, 5, 4, 3), N(3, 2, 3, 2), N(1, 1, 6, 4), 2, "same", ref=KERAS),
    row("local_conv", N(2, 4, 5, 2), N(3, 3, 2, 3, 2, 3), ref=loops("local_conv")),
    row("rowwise_conv", N(2, 5, 2, 3), N(3, 2, 4, 3), ref=loops("rowwise_conv")),
    *(
        row(f"{kind}_pool", N(2, 5, 6, 3), (3, 2), 2, "same", ref=loops("pool", kind))
        for kind in ("max", "average", "sum")
    ),
    *(
        row(f"{kind}_pool", N(2, 7, 3), 3, ignore_border=False, ref=loops("pool", kind))
        for kind in ("max", "average", "sum")
    ),
    *(row(op, N(2, 3, 5, 6), 3, 2, "same", "channels_first", ref=KERAS) for op in ("max_pool", "average_pool")),
    row("average_pool", N(2, 5, 3), 3, 2, 1, count_include_pad=True, ref=loops("pool", "average")),
    *(row(op, N(2, 7, 5, 3), (3, 2), ref=KERAS) for op in ("adaptive_average_pool", "adaptive_max_pool")),
    row("k_max_pool", N(2, 7, 2, 3), 3, ref=loops("k_max_pool")),
    row("k_max_pool", N(3, 6, 2), [1, 5, 2], mask=B(3, 6), ref=loops("k_max_pool")),
    row("batch_normalization", N(2, 3, 4), N(3), U(3), 1, N(3), N(3), ref=KERAS),
    *(
        row("normalize", N(3, 4), 0, order, ref=lambda x, axis, p: x / np.linalg.norm(x, p, axis))
        for order in (1, 2, 3)
    ),
    row("normalize", N(4) / 100, epsilon=0.5, ref=KERAS),
    row("layer_normalization", N(2, 3, 4), N(2, 4), N(2, 4), (0, 2), 0.01, ref=KERAS),
    row("layer_normalization", N(2, 4), N(4), rms_scaling=True, ref=KERAS),
    row("rms_normalization", N(2, 4), N(4), epsilon=0.01, ref=KERAS),
    row("unfold", N(2, 3, 5, 6), (2, 3), 2, 1, 2, ref=columns),
    row("fold", N(2, 12, 12), (5, 6), (2, 3), 1, (1, 0), (2, 1), ref=KERAS),
    row(
        "rms_normalization",
        N(3, 3),
        N(3),
        0,
        0.0,
        ref=lambda x, scale, *_: x / np.sqrt((x * x).mean(0)) * scale[:, None],
    ),
    row("psnr", U(2, 4), U(2, 4), 2.0, ref=KERAS),
    row("dot_product_attention", N(2, 3, 4, 5), N(2, 6, 2, 5), N(2, 6, 2, 5), N(1, 4, 3, 6), B(2, 1, 3, 6), ref=KERAS),
    row("dot_product_attention", N(2, 3, 2, 4), N(2, 3, 2, 4), N(2, 3, 2, 4), scale=0.3, is_causal=True, ref=KERAS),
    row(
        "dot_product_attention",
        N(1, 3, 1, 4),
        N(1, 3, 1, 4),
        N(1, 3, 1, 4),
        attn_logits_soft_cap=2.0,
        ref=lambda q, k, v, **_: (softmax(2 * np.tanh(q[0, :, 0] @ k[0, :, 0].T / 4)) @ v[0, :, 0])[None, :, None],
    ),
    *(
        row(op, U(3, 4), U(3, 4), logits, ref=KERAS)
        for op in ("binary_crossentropy", "categorical_crossentropy")
        for logits in (False, True)
    ),
    *(row("sparse_categorical_crossentropy", Z(2, 3), U(2, 3, 5), logits, ref=KERAS) for logits in (False, True)),
    row(
        "categorical_crossentropy", U(3, 4), N(3, 4), True, 0, ref=lambda t, x, *_: -(t * np.log(softmax(x, 0))).sum(0)
    ),
    row("ctc_loss", np.array([[1, 1], [2, 9], [9, 9]]), N(3, 4, 3), [2, 1, 0], [4, 3, 2], ref=ctc_loss),
    row("ctc_loss", np.array([[0, 1]]), N(1, 4, 3), [2], [4], 2, ref=ctc_loss),
    row("ctc_loss", np.array([[1, 2, 2, 0], [3, 1, 0, 0]]), N(2, 9, 4), np.array([4, 4]), np.array([9, 7]), ref=KERAS),
    *(
        row("ctc_decode", N(3, 9, 3), np.array([9, 4, 1]), merge_repeated=merge, ref=KERAS, order=0)
        for merge in (True, False)
    ),
    row("ctc_decode", N(2, 7, 4), np.array([7, 5]), "beam_search", 4, 2, mask_index=3, ref=KERAS, order=0),
]

IMAGES = [
    row("image.extract_patches", N(2, 5, 6, 2), (2, 3), 2, padding="full", ref=loops("extract_patches")),
    row("image.extract_patches", N(2, 5, 6, 2), 3, 1, 2, "same", ref=KERAS),
    *(
        row("image.resize", N(2, 7, 4, 2), (3, 9), how, smooth, ref=KERAS)
        for how in ("bilinear", "bicubic", "lanczos3", "lanczos5")
        for smooth in (False, True)
    ),
    row("image.resize", N(2, 7, 4), (3, 9), "nearest", data_format="channels_first", ref=KERAS),
    row("image.resize", Z(7, 4, 2, high=256).astype("uint8"), (5, 9), "bicubic", ref=KERAS),
    *(row("image.resize", N(1, *size, 2), (4, 5), crop_to_aspect_ratio=True, ref=KERAS) for size in ((9, 5), (3, 8))),
    *(
        row("image.resize", N(1, *size, 2), (4, 5), pad_to_aspect_ratio=True, fill_value=2.0, ref=KERAS)
        for size in ((9, 5), (3, 8))
    ),
    *(
        row("image.affine_transform", N(2, 4, 5, 2), WARPS, fill_mode=mode, fill_value=0.5, ref=KERAS)
        for mode in BORDERS
    ),
    row("image.affine_transform", N(2, 4, 5), WARPS[0], "nearest", data_format="channels_first", ref=KERAS),
    *(
        row("image.map_coordinates", N(3, 4), U(2, 3, 9, **WIDE), order, mode, 0.5, ref=KERAS)
        for mode in BORDERS
        for order in (0, 1)
    ),
    row("image.map_coordinates", Z(3, 2, 4, high=99), U(3, 9, high=2), 1, ref=KERAS),
    row("image.pad_images", N(2, 3, 4, 2), 1, None, None, 2, 6, 9, ref=KERAS),
    row("image.crop_images", N(2, 5, 6), 1, None, 2, 1, None, 3, "channels_first", ref=KERAS),
    *(row(f"image.{op}", U(2, 4, 5, 3), ref=KERAS) for op in ("rgb_to_grayscale", "rgb_to_hsv", "hsv_to_rgb")),
    row("image.gaussian_blur", N(2, 5, 6, 2), (3, 4), (0.8, 1.7), ref=KERAS),
    row("image.gaussian_blur", N(5, 6, 2), 3, 0, ref=lambda x, *_: x),
    row("image.sobel_edges", N(2, 4, 5, 2), ref=KERAS),
    row("image.sobel_edges", N(2, 2, 4, 5), "channels_first", ref=KERAS),
    row("image.ssim", U(2, 6, 7, 2), U(2, 6, 7, 2), filter_size=4, ref=KERAS),
    row("image.perspective_transform", N(2, 4, 5, 2), CORNERS + U(2, 4, 2) / 2, CORNERS + U(2, 4, 2) / 2, ref=KERAS),
    row("image.elastic_transform", N(2, 5, 6, 2), 3.0, 1.2, seed=3, ref=elastic_transform),
    *(
        row("image.scale_and_translate", N(5, 2, 6), (8, 2, 4), A(1.37, 0.61), A(-0.4, 1.2), (0, 2), *how, ref=KERAS)
        for how in (("linear", True), ("cubic", False), ("lanczos3", True))
    ),
    row("image.extract_patches_3d", N(3, 4, 5, 2), 2, 1, ref=KERAS),
    row("image.reconstruct_patches", N(2, 3, 2, 12), (3, 2), None, (2, 3), ref=KERAS),
    row("image.reconstruct_patches", N(18, 3, 2), 3, (5, 4), 2, "same", "channels_first", "sum", ref=KERAS),
]

CASES = [
    *ELEMENTWISE,
    *ACTIVATIONS,
    *CREATION,
    *SHAPES,
    *INDEXING,
    *REDUCTIONS,
    *SORTING,
    *PRODUCTS,
    *LINALG,
    *CONTROL,
    *SIGNALS,
    *NETWORKS,
    *IMAGES,
]
