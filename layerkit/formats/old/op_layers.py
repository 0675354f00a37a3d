"""The layers that tf.keras made when a model used a TensorFlow function, translated into ops."""

from typing import Any

Config = dict[str, Any]
_X, _XY, _REDUCE = ("x",), ("x", "y"), ("input_tensor", "axis", "keepdims")
_UNARY = "abs square sqrt rsqrt exp log log1p negative reciprocal sign sin cos tanh sigmoid floor ceil round erf"
_BINARY = "add subtract multiply divide maximum minimum equal not_equal greater greater_equal less less_equal"

# The last part of the function's name: our op, and TensorFlow's names for its arguments in our order.
_FUNCTIONS: dict[str, tuple[str, tuple[str, ...]]] = {
    **{name: (name, _X) for name in _UNARY.split()},
    **{name: (name, _XY) for name in _BINARY.split()},
    **{name: (name, ("features",)) for name in ("relu", "relu6", "elu", "selu", "softplus", "softsign", "silu")},
    **{f"reduce_{name}": (name, _REDUCE) for name in ("sum", "mean", "max", "min", "prod")},
    "truediv": ("divide", _XY),
    "realdiv": ("divide", _XY),
    "floordiv": ("floor_divide", _XY),
    "floor_div": ("floor_divide", _XY),
    "floormod": ("mod", _XY),
    "pow": ("power", _XY),
    "eq": ("equal", ("self", "other")),
    "ne": ("not_equal", ("self", "other")),
    "matmul": ("matmul", ("a", "b")),
    "softmax": ("softmax", ("logits", "axis")),
    "clip_by_value": ("clip", ("t", "clip_value_min", "clip_value_max")),
    "cast": ("cast", ("x", "dtype")),
    "identity": ("copy", ("input",)),
    "stop_gradient": ("stop_gradient", ("input",)),
    "concat": ("concatenate", ("values", "axis")),
    "stack": ("stack", ("values", "axis")),
    "reshape": ("reshape", ("tensor", "shape")),
    "transpose": ("transpose", ("a", "perm")),
    "expand_dims": ("expand_dims", ("input", "axis")),
    "squeeze": ("squeeze", ("input", "axis")),
    "getitem": ("get_item", ("tensor", "slice_spec")),
}
# Before TensorFlow 2.4 the layer held a graph node, whose inputs are all positional.
_NODES = {
    **{name.capitalize(): name for name in (*_UNARY.split(), "relu", "relu6", "maximum", "minimum", "reshape")},
    **{"Add": "add", "AddV2": "add", "BiasAdd": "add", "Sub": "subtract", "Mul": "multiply", "RealDiv": "divide"},
    **{"Pow": "power", "Neg": "negative", "Transpose": "transpose", "ExpandDims": "expand_dims", "Identity": "copy"},
    **{"Sum": "sum", "Mean": "mean", "Max": "max", "Min": "min", "Prod": "prod", "ConcatV2": "concatenate"},
}
CLASSES = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")


def translate(kind: str, config: Config, first: Any, keywords: Config) -> tuple[str, list[Any]]:
    """The name of the op, and its positional arguments, for one call of such a layer."""
    if kind == "TensorFlowOpLayer":
        return _graph_node(config, first if isinstance(first, list) else [first])
    function = config["function"]
    if (last := function.rsplit(".", 1)[-1]) not in _FUNCTIONS or function.startswith(("image.", "random.", "sparse.")):
        raise ValueError(f"the TensorFlow function tf.{function} has no translation")
    op, names = _FUNCTIONS[last]
    given = {key: value for key, value in keywords.items() if key != "name" and value is not None}
    if unknown := [key for key, value in given.items() if key not in names and value is not False]:
        raise ValueError(f"the argument {unknown[0]!r} of tf.{function} has no translation")
    if op == "get_item":
        given["slice_spec"] = _index(keywords["slice_spec"])
    arguments = [first, *(given.get(name) for name in names[1:])]
    while arguments[-1] is None:
        arguments.pop()
    return op, arguments


def _index(spec: Any) -> Any:
    if isinstance(spec, list):
        return {"class_name": "__tuple__", "config": {"value": [_index(each) for each in spec]}}
    if isinstance(spec, dict) and spec.get("class_name") == "__tuple__":
        return _index(spec["config"]["value"])
    return {"class_name": "__slice__", "config": spec} if isinstance(spec, dict) and "start" in spec else spec


def _graph_node(config: Config, inputs: list[Any]) -> tuple[str, list[Any]]:
    node = config["node_def"]
    if node["op"] not in _NODES or node.get("attr", {}).get("data_format", {}).get("s", "TkhXQw==") != "TkhXQw==":
        raise ValueError(f"the TensorFlow op {node['op']} has no translation")  # the base 64 above is "NHWC"
    op, arguments = _NODES[node["op"]], list(inputs)
    for position, value in sorted((int(key), value) for key, value in (config.get("constants") or {}).items()):
        arguments.insert(position, value)
    if op == "concatenate":
        return op, [arguments[:-1], arguments[-1]]
    if "keep_dims" in node.get("attr", {}):
        arguments.append(node["attr"]["keep_dims"].get("b", False))
    return op, arguments
