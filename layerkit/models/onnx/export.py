"""Writes a model's ONNX file."""

from pathlib import Path
from typing import Any

from layerkit._common import nest
from layerkit._common.atomic import replacing
from layerkit._version import __version__
from layerkit.autodiff.tape import Paused
from layerkit.layers.base.calling import outside_graphs
from layerkit.layers.base.structures import symbolic_like
from layerkit.models.onnx import attention, layers, operations
from layerkit.models.onnx.builder import IR_VERSION, OPSET, Builder, Unsupported, Value
from layerkit.models.onnx.exporter import Converters, Exporter
from layerkit.models.training.trainer import Trainer

_LARGEST_FILE = 2**31 - 1  # protobuf's limit
_CONVERTERS = Converters(
    layers.CONVERTERS | attention.CONVERTERS,
    operations.CONVERTERS,
    layers.needs_absent_mask_rule,
    layers.SETTING_MASKS,
    layers.TRACED_UNMASKED,
)


def _input_specs(model: Trainer, input_signature: Any) -> Any:
    """Symbolic tensors, or anything else with a shape and a type, in the structure that the model takes."""
    if input_signature is not None:
        is_wrapped = isinstance(input_signature, (list, tuple)) and len(input_signature) == 1
        return input_signature[0] if is_wrapped else input_signature
    if model._graph is not None:
        return model._graph.input_structure
    if not (shapes := (model.get_build_config() or {}).get("input_shape")):
        raise ValueError(f"The model {model.name!r} must be built, or given an input_signature, to be exported")
    return symbolic_like(shapes, model.dtype)


def _distinct(names: list[str], taken: list[str]) -> list[str]:
    return [f"{name}_{index}" if name in taken + names[:index] else name for index, name in enumerate(names)]


def export(model: Trainer, path: Path, input_signature: Any) -> None:
    builder, specs = Builder(), _input_specs(model, input_signature)
    leaves = nest.flatten(specs)
    default_names = model._graph.input_names if model._graph and input_signature is None else [None] * len(leaves)
    names = _distinct(
        [name or getattr(x, "name", None) or "input" for name, x in zip(default_names, leaves, strict=True)], []
    )
    inputs = [
        Value(builder, name, x.dtype or model.dtype, (None, *x.shape[1:]))
        for name, x in zip(names, leaves, strict=True)
    ]
    with Paused(), outside_graphs():
        outputs = nest.flatten(Exporter(_CONVERTERS).call(model, nest.pack_like(specs, inputs)))

    def declare(value: Value) -> Any:
        sizes = [f"{value.name}_size_{axis}" if size is None else size for axis, size in enumerate(value.shape)]
        return builder.declare(value, ["batch", *sizes[1:]] if value.shape[:1] == (None,) else sizes)

    helper = builder.onnx.helper
    output_names = _distinct(
        model._graph.output_names if model._graph and model._runs_graph() else ["output"] * len(outputs), names
    )
    builder.nodes += [
        helper.make_node("Identity", [y.name], [name]) for y, name in zip(outputs, output_names, strict=True)
    ]
    outputs = [y.replace(name=name) for y, name in zip(outputs, output_names, strict=True)]
    if sum(len(constant.raw_data) for constant in builder.constants) > _LARGEST_FILE:
        raise ValueError(f"The weights of the model {model.name!r} exceed the 2 GiB that one ONNX file can hold")
    try:
        declared = [list(map(declare, values)) for values in (inputs, outputs)]
    except Unsupported as error:
        raise ValueError(f"The model {model.name!r} cannot be exported to ONNX: {error}") from None
    graph = helper.make_graph(builder.nodes, model.name, *declared, builder.constants)
    settings = {"ir_version": IR_VERSION, "producer_name": "layerkit", "producer_version": __version__}
    data = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], **settings).SerializeToString()
    with replacing(path) as file:
        file.write(data)
