"""An op in a graph's config. Keras has a class for each, and keeps its settings apart from its tensors."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

from layerkit import ops
from layerkit._common import allocation, nest
from layerkit._common.checks import is_integer
from layerkit._common.config import Catalog, deserialize, serialize
from layerkit._common.names import snake_case
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.real_steps import heeds_padding
from layerkit.autodiff.symbolic import KerasTensor, Node, dropping_masks, is_symbolic, mask_of, symbolic_leaves
from layerkit.formats.graph_form import KERAS_OPS, OPS_MODULE, TENSORFLOW_MODULE
from layerkit.formats.old import tensorflow_functions

# Keras's classes, by their module and by how many of the op's first arguments go to the call.
_CLASSES = {
    ("numpy", 1): """Abs Absolute All Any Arccos Arccosh Arcsin Arcsinh Arctan Arctanh Argmax Argmin Argsort BroadcastTo
        Ceil Clip Concatenate Copy Cos Cosh Cumprod Cumsum Diag Diagonal Diff Exp Exp2 ExpandDims Expm1 Flip Floor
        Hstack Isfinite Isinf Isnan Log Log10 Log1p Log2 LogicalNot Max Mean Median Min Moveaxis NanToNum Negative
        OnesLike Pad Prod Ravel Reciprocal Repeat Reshape Roll Rot90 Round Sign Sin Sinh Sort Split Sqrt Square Squeeze
        Stack Std Sum Swapaxes Tan Tanh Tile Trace Transpose Tril Triu Trunc Var Vstack ZerosLike""",
    ("numpy", 2): """Add Append Arctan2 Divide DivideNoNan Dot Equal FloorDivide FullLike GetItem Greater GreaterEqual
        Inner Less LessEqual Logaddexp LogicalAnd LogicalOr LogicalXor Matmul Maximum Minimum Mod Multiply NotEqual
        Outer Power Subtract Take TakeAlongAxis Tensordot""",
    ("numpy", 3): "Where",
    ("core", 1): "Cast StopGradient Unstack",
    ("core", 2): "Slice",
    ("math", 1): "Erf Erfinv Logsumexp Rsqrt TopK",
    ("image", 1): "Resize",
    ("nn", 1): """AveragePool Celu Elu Gelu Glu HardShrink HardSigmoid HardSilu HardTanh LeakyRelu LogSigmoid LogSoftmax
        MaxPool Moments Normalize OneHot Relu Relu6 Selu Sigmoid Silu SoftShrink Softmax Softplus Softsign SparsePlus
        SparseSigmoid Sparsemax Squareplus TanhShrink Threshold""",
    ("nn", 2): "Conv ConvTranspose DepthwiseConv",
}
_SPELT_OTHERWISE = {"batch_norm": "batch_normalization", "layer_norm": "layer_normalization", "amax": "max"}
_MULTIPLYING = ("tile", "repeat", "one_hot", "multi_hot")
_SIZING = ("pad", "broadcast_to", "resize", "scatter", "bincount", "segment_sum", "segment_max", "top_k", "split")

_catalog = Catalog("op", vars(ops))  # so that a config can name one as a function


@functools.cache
def _keras_classes() -> dict[str, tuple[str, str, int]]:
    rows = [(name, module, count) for (module, count), names in _CLASSES.items() for name in names.split()]
    return {snake_case(row[0]): row for row in rows}


def is_op(entry: Mapping[str, Any]) -> bool:
    module = entry.get("module")
    return isinstance(module, str) and (module in (OPS_MODULE, TENSORFLOW_MODULE) or module.startswith(KERAS_OPS))


def describe(node: Node, name: str) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    """The entry for an op's node, and the arguments of its call. Keras refuses an entry that is not of its own kind."""
    function, args, kwargs = node.operation, list(node.args), dict(node.kwargs)
    op = getattr(function, "__name__", "")
    marks = {"drops_masks": True} if hasattr(function, "drops_masks") else {}
    if (function.__wrapped__ if marks else function) not in (mask_of, OPS.get(op)):
        return serialize(function), args, kwargs
    # Keras's op would drop the mask, and count the padding.
    keeps_mask = any(y.mask is not None for y in node.output_tensors)
    if op in _keras_classes() and not keeps_mask and (marks or not heeds_padding(function, args, kwargs)):
        class_name, module, count = _keras_classes()[op]
        bound = inspect.signature(function).bind(*args, **kwargs).arguments
        names = list(inspect.signature(function).parameters)[:count]
        settings = {key: value for key, value in bound.items() if key not in names}
        if op == "get_item" and not isinstance(key := bound["key"], tuple):
            bound["key"] = (key,)  # JSON has no tuples, so every list is read as one
        if all(key in bound for key in names) and not is_symbolic(settings.values()):
            extra = {key: settings.pop(key) for key in ("constant_values",) if key in settings}
            entry = {"module": KERAS_OPS + module, "class_name": class_name, "registered_name": class_name, **marks}
            return {**entry, "config": {"name": name, **serialize(settings)}}, [bound[key] for key in names], extra
    return {"module": OPS_MODULE, "class_name": op, "config": {"name": name}, **marks}, args, kwargs


def make(entry: Mapping[str, Any]) -> Callable[..., Any]:
    """The function that an op's entry stands for, with its settings."""
    if entry["module"] == TENSORFLOW_MODULE:
        return functools.partial(_call_tensorflow, entry["class_name"], entry["name"])
    op = entry["class_name"] if entry["module"] == OPS_MODULE else snake_case(entry["class_name"])
    op = _SPELT_OTHERWISE.get(op, op)
    function: Any = mask_of if op == "mask_of" else OPS.get(op) or _catalog.entries.get(op)
    if function is None or not (function is mask_of or hasattr(function, "__wrapped__")):
        raise ValueError(f"the op {entry['class_name']!r} is not supported")
    function = dropping_masks(function) if entry.get("drops_masks") else function
    settings = {key: deserialize(value) for key, value in entry["config"].items() if key != "name"}
    if "dtype" not in inspect.signature(function).parameters:
        settings.pop("dtype", None)  # early releases of Keras 3 gave every op one

    def call(*args: Any, **kwargs: Any) -> Any:
        if op == "get_item" and isinstance(args[1], list):
            args = args[0], tuple(args[1])
        if op == "einsum" and "subscripts" in settings:
            return function(settings["subscripts"], *args)
        if not is_symbolic(args) and not is_symbolic(kwargs.values()):
            raise ValueError(f"the op {op!r} is called without any of the model's tensors")
        _check_growth(op, args, {**settings, **kwargs})
        return function(*args, **settings, **kwargs)

    return call


def _call_tensorflow(key: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """It leaves ordinary ops in the graph. tf.keras passed no mask through it."""

    def unmasked(x: Any) -> Any:
        return dropping_masks(ops.copy)(x) if isinstance(x, KerasTensor) and x.mask is not None else x

    try:
        return tensorflow_functions.call(key, *nest.map_leaves(unmasked, (args, kwargs)))
    except ValueError as error:
        raise ValueError(f"in layer {name!r}, {error}") from error


def _check_growth(op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """An op's shape is found by running it, so one that is told to make something huge must be stopped before that."""
    if op in _MULTIPLYING or op in _SIZING:
        for argument in (*args, *kwargs.values()):
            per_axis = argument if isinstance(argument, (list, tuple)) else [argument]
            sizes = [max(sum(filter(is_integer, nest.flatten(each))), 1) for each in per_axis]
            sample = symbolic_leaves((args, kwargs))[0].shape if op in _MULTIPLYING else ()
            allocation.check_tensor([math.prod(size or 1 for size in sample), *sizes])
