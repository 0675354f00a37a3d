"""The pieces of a graph's config in Keras 3's form."""

from typing import Any

Config = dict[str, Any]
TENSOR = "__keras_tensor__"
OPS_MODULE = "layerkit.ops"  # marks an op that is named as in `layerkit.ops`, and not by one of Keras's classes
KERAS_OPS = "keras.src.ops."  # how the modules of Keras's classes for ops begin
TENSORFLOW_MODULE = "layerkit.tensorflow"  # marks one of `tensorflow_functions`, in a config that was tf.keras's
# People gave these names to layers of their own, which need not compute what ours do.
NOT_IN_KERAS = ("KMaxPooling", "DynamicKMaxPooling", "Folding", "RowwiseConv", "SumPooling")
SIDE_LAYERS = ("AddLoss", "AddMetric")  # tf.keras's, which a graph runs although no output depends on them


def tensor(layer: str, call: int = 0, output: int = 0, shape: Any = (), dtype: str = "float32") -> Config:
    """Stands for an output of one of a layer's calls. Keras wants a shape and a type, but does not use them."""
    return {"class_name": TENSOR, "config": {"shape": shape, "dtype": dtype, "keras_history": [layer, call, output]}}


def is_tensor(value: Any) -> bool:
    return isinstance(value, dict) and value.get("class_name") == TENSOR


def is_history(value: Any) -> bool:
    """Whether this is `[layer, call, output]`, to which Keras 2 may have added the call's keyword arguments."""
    is_sequence = isinstance(value, (list, tuple)) and len(value) in (3, 4)
    return is_sequence and isinstance(value[0], str) and isinstance(value[1], int)


def is_graph(config: Any) -> bool:
    return isinstance(config, dict) and "input_layers" in config


def op_entry(op: str, name: str, module: str = OPS_MODULE) -> Config:
    return {"module": module, "class_name": op, "config": {"name": name}, "name": name, "inbound_nodes": []}


def add_call(entry: Config, *args: Any, **kwargs: Any) -> Config:
    """Records a call of a graph's entry, and returns what stands for its first output."""
    entry["inbound_nodes"].append({"args": list(args), "kwargs": kwargs})
    return tensor(entry["name"], len(entry["inbound_nodes"]) - 1)


def endpoint(reference: Config, entry: Config) -> list[Any]:
    """A model's input or output. Here, and only here, Keras 3 counts a nested graph's calls from 1."""
    layer, call, output = reference["config"]["keras_history"]
    return [layer, call + is_graph(entry["config"]), output]


def for_hdf5(model: Config) -> Config:
    """Keras builds a Sequential from an HDF5 file only if a layer's entry has the old form, without a module."""
    layers = model["config"].get("layers")
    if is_graph(model["config"]) or not isinstance(layers, list):
        return model
    for entry in layers:
        if entry.get("module") == "keras.layers" and not entry["class_name"].startswith(NOT_IN_KERAS):
            del entry["module"]
            break
    return model
