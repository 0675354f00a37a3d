"""The layers that tf.keras made when a model used a TensorFlow function, as calls of `tensorflow_functions`."""

import base64
import re
from typing import Any

from layerkit._common.names import snake_case
from layerkit.formats.old import tensorflow_functions

Config = dict[str, Any]
CLASSES = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")

# Before TensorFlow 2.4 the layer held a graph node, whose inputs are all positional.
_NODES = {
    **{"AddV2": "add", "Sub": "subtract", "Mul": "multiply", "RealDiv": "divide", "Neg": "negative", "Pack": "stack"},
    **{name: f"reduce_{name.lower()}" for name in ("Sum", "Mean", "Max", "Min", "Prod", "Any", "All")},
    **{"ConcatV2": "concat", "MatMul": "matmul", "BatchMatMulV2": "matmul", "Unpack": "unstack", "SelectV2": "where"},
    **{"ReverseV2": "reverse", "GatherV2": "gather", "ArgMax": "argmax", "ArgMin": "argmin", "MirrorPad": "pad"},
    **{"SplitV": "split", "StridedSlice": "getitem", "RandomStandardNormal": "random.normal", "FloorDiv": "floordiv"},
    **{"ResizeBilinear": "image.resize", "ResizeNearestNeighbor": "image.resize", "RandomUniform": "random.uniform"},
}
_ATTRIBUTES = {"adj_x": "adjoint_a", "adj_y": "adjoint_b", "DstT": "dtype"}
# Types and counts that the inputs show, hints, and what is read apart below.
_NOT_ARGUMENTS = re.compile(r"T.*|N|Index|SrcT|index_type|_.*|grad_.|seed2?|num(_split)?|.*_mask|half_pixel_centers")


def translate(kind: str, config: Config, first: Any, keywords: Config) -> tuple[str, list[Any], Config]:
    """The function's key and its arguments, for one call of such a layer."""
    if kind != "TensorFlowOpLayer":
        return tensorflow_functions.key_of(config["function"]), [first], keywords
    node, arguments = config["node_def"], list(first) if isinstance(first, list) else [first]
    op, attributes = node["op"], {name: _value(each) for name, each in node.get("attr", {}).items()}
    key = _NODES.get(op, snake_case(op))
    if key not in tensorflow_functions.FUNCTIONS or (key in ("where", "one_hot") and op != "SelectV2"):
        raise ValueError(f"the TensorFlow op {op} has no translation")
    for position, value in sorted((int(place), value) for place, value in (config.get("constants") or {}).items()):
        arguments.insert(position, value)
    keywords = {
        _ATTRIBUTES.get(name, name): each for name, each in attributes.items() if not _NOT_ARGUMENTS.fullmatch(name)
    }
    if op == "ConcatV2":
        arguments = [arguments[:-1], arguments[-1]]
    elif op in ("Pack", "AddN"):
        arguments = [arguments]
    elif op == "Split":
        arguments = [arguments[1], attributes["num_split"], arguments[0]]
    elif op == "StridedSlice":
        arguments = [arguments[0], _slices(arguments[1], arguments[2], arguments[3], attributes)]
    elif key == "image.resize":
        if not attributes.get("half_pixel_centers"):
            raise ValueError(f"TensorFlow 1's way of {op} has no translation")
        keywords["method"] = "bilinear" if op == "ResizeBilinear" else "nearest"
    return key, arguments, keywords


def _value(attribute: Config) -> Any:
    ((kind, value),) = attribute.items()
    if kind == "list":
        return [int(each) for each in value.get("i", ())] or None
    if kind == "type":
        name = value.removeprefix("DT_").lower()
        return {"float": "float32", "double": "float64"}.get(name, name)
    return int(value) if kind == "i" else base64.b64decode(value).decode() if kind == "s" else value


def _slices(begins: Any, ends: Any, steps: Any, masks: Config) -> list[Any]:
    if not all(isinstance(each, list) for each in (begins, ends, steps)):
        raise ValueError("a StridedSlice with computed bounds has no translation")

    def part(index: int) -> Any:
        def has(name: str) -> bool:
            return bool(masks.get(f"{name}_mask", 0) >> index & 1)

        if has("ellipsis"):
            return {"class_name": "__ellipsis__", "config": {}}
        if has("new_axis") or has("shrink_axis"):
            return None if has("new_axis") else begins[index]
        return {
            "start": None if has("begin") else begins[index],
            "stop": None if has("end") else ends[index],
            "step": steps[index],
        }

    return list(map(part, range(len(begins))))
