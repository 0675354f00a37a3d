"""How each old generation joined its layers, translated into Keras 3's Sequential and Functional.

Layers stay in the order of the old config, which is the order of their weights in a file.
"""

from collections.abc import Callable
from typing import Any

from layerkit.formats import graph_form
from layerkit.formats.graph_form import add_call, is_history, op_entry, tensor
from layerkit.formats.old import op_layers
from layerkit.formats.old.provenance import Provenance
from layerkit.formats.old.size_arithmetic import SizeArithmetic

Config = dict[str, Any]
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum"}
_RECURRENT = ("RNN", "SimpleRNN", "GRU", "LSTM", "CuDNNGRU", "CuDNNLSTM", "Bidirectional")
MODELS = ("Sequential", "Model", "Functional", "Graph")


def restructure(kind: str, config: Any, source: Provenance) -> tuple[str, Config]:
    """A model's class and config with the new wiring. Its layers' own arguments are left as they were."""
    if kind == "Sequential" and isinstance(config, list):
        config = {"layers": config}
    settings = {key: config[key] for key in ("name", "trainable") if key in config}
    if kind == "Sequential":
        layers = list(config["layers"])
        if layers and layers[0]["class_name"] == "Merge":
            graph = _Graph(source)
            return "Functional", {**settings, **graph.config([graph.add_sequence(layers)])}
        if layers and layers[0]["class_name"] != "InputLayer":
            first = _input_of(layers[0], config.get("build_input_shape"))
            layers = [first, *layers] if first else layers
        for index, layer in reversed(list(enumerate(layers))):
            if _starts_with_zeros(layer, source, False):
                layers.insert(index + 1, _zeros_before_start(layer))
        return kind, {**settings, "layers": layers}
    graph = _Graph(source)
    outputs = graph.add_named_nodes(config) if kind == "Graph" else graph.add_functional(config)
    return ("Functional" if kind in MODELS else kind), {**settings, **graph.config(outputs)}


def _starts_with_zeros(layer: Config, source: Provenance, has_initial_state: bool) -> bool:
    """Whether this recurrent layer's first outputs, at masked steps, would here be a state and in the source zeros."""
    is_plain = layer["class_name"] in ("RNN", "SimpleRNN", "GRU", "LSTM")
    return (
        is_plain
        and source.may_mask
        and source.is_tf_keras
        and bool(has_initial_state or layer["config"].get("stateful"))
    )


def _zeros_before_start(layer: Config) -> Config:
    config = {"name": f"{layer['config']['name']}_start", "go_backwards": bool(layer["config"].get("go_backwards"))}
    return {"class_name": "ZerosBeforeStart", "config": config}


def _layers_of(config: Any) -> list[Config]:
    return config if isinstance(config, list) else config["layers"]


def _input_of(layer: Config, fallback_shape: Any = None) -> Config | None:
    """The input that a Sequential's first layer describes."""
    kind, config = layer["class_name"], layer["config"]
    if kind == "Sequential" and _layers_of(config):
        return _input_of(_layers_of(config)[0], fallback_shape)
    if (
        graph_form.is_graph(config)
        and len(inputs := [e for e in config["layers"] if e["class_name"] == "InputLayer"]) == 1
    ):
        return _input_of(inputs[0])
    shape = config.get("batch_input_shape") or fallback_shape
    if not shape and kind == "Embedding":
        shape = [None, config.get("input_length")]
    elif not shape and config.get("input_dim"):
        steps = [] if kind in ("Dense", "MaxoutDense", "Highway") else [config.get("input_length")]
        shape = [None, *steps, config["input_dim"]]
    if not shape:
        return None
    dtype = "int32" if kind == "Embedding" else config.get("input_dtype") or config.get("dtype")
    return _input_layer(f"{config.get('name')}_input", shape, dtype)


def _input_layer(name: str, shape: Any, dtype: Any) -> Config:
    return {"class_name": "InputLayer", "config": {"name": name, "batch_input_shape": shape, "dtype": dtype}}


def _map_histories(function: Callable[[Any], Any], value: Any) -> Any:
    if is_history(value):
        return function(value)
    if isinstance(value, dict):
        return {key: _map_histories(function, each) for key, each in value.items()}
    return [_map_histories(function, each) for each in value] if isinstance(value, (list, tuple)) else value


def _only(values: Any) -> Any:
    """Keras 2 made no difference between one tensor and a list of one."""
    return values[0] if isinstance(values, list) and len(values) == 1 else values


class _Graph:
    """A Functional's config in the making."""

    def __init__(self, source: Provenance) -> None:
        self._source, self._sizes = source, SizeArithmetic()
        self.entries: dict[str, Config] = {}
        self.inputs: Any = []

    def config(self, outputs: Any) -> Config:
        def endpoints(value: Any) -> Any:
            if graph_form.is_tensor(value):
                return graph_form.endpoint(value, self.entries[value["config"]["keras_history"][0]])
            return (
                {k: endpoints(v) for k, v in value.items()} if isinstance(value, dict) else list(map(endpoints, value))
            )

        ends = {"input_layers": endpoints(_only(self.inputs)), "output_layers": endpoints(_only(outputs))}
        return {"layers": list(self.entries.values()), **ends}

    def _entry(self, layer: Config, name: str | None = None) -> Config:
        if name is None:
            own = layer["config"].get("name") if isinstance(layer["config"], dict) else None
            name = layer.get("name") or own or self._unused(layer["class_name"].lower())
        return self.entries.setdefault(name, {**layer, "name": name, "inbound_nodes": []})

    def _unused(self, name: str) -> str:
        return f"{name}_{len(self.entries)}" if name in self.entries else name

    def _op(self, op: str, name: str, *args: Any) -> Config:
        return add_call(self.entries.setdefault(name, op_entry(op, name)), *args)

    def _add_input(self, layer: Config) -> Config:
        reference = tensor(self._entry(layer)["name"])
        if reference not in self.inputs:
            self.inputs.append(reference)
        return reference

    def _merge(self, name: str, config: Config, inputs: list[Config]) -> Config:
        """Keras 0.x and 1.x had one layer for every way to merge."""

        def call(kind: str, name: str, inputs: list[Config], **arguments: Any) -> Config:
            return add_call(self._entry({"class_name": kind, "config": {"name": name, **arguments}}, name), inputs)

        mode, axes = config["mode"], config.get("dot_axes", -1)
        axes = [_only(each) for each in axes] if isinstance(axes, list) else axes
        if config.get("mode_type", "raw") != "raw":
            function = {"function": mode, "function_type": config["mode_type"], "arguments": config.get("arguments")}
            return call("Lambda", name, inputs, **function)
        if mode in _MERGES:
            return call(_MERGES[mode], name, inputs)
        if mode == "concat":
            return call("Concatenate", name, inputs, axis=config.get("concat_axis", -1))
        if mode == "dot":
            return call("Dot", name, inputs, axes=axes)
        if mode != "cos":
            raise ValueError(f"the merge mode {mode!r:.40} of layer {name!r} is not supported")
        a, b = inputs
        product, *squares = (call("Dot", f"{name}_dot", pair, axes=axes) for pair in ([a, b], [a, a], [b, b]))
        norms = self._op("sqrt", f"{name}_norms", self._op("multiply", f"{name}_squares", *squares))
        cosine = self._op("divide", f"{name}_cosine", product, self._op("maximum", f"{name}_floor", norms, 1e-7))
        return self._op("expand_dims", name, cosine, 1)

    def add_sequence(self, layers: list[Config]) -> Config:
        """A Sequential that may begin with a Merge of others. Files list their layers as if none were nested."""
        first, config = layers[0], layers[0]["config"]
        if first["class_name"] == "Merge":
            branches = [self._add_branch(branch) for branch in config["layers"]]
            output, layers = self._merge(config.get("name") or self._unused("merge"), config, branches), layers[1:]
        elif first["class_name"] == "InputLayer":
            output, layers = self._add_input(first), layers[1:]
        elif source := _input_of(first):
            output = self._add_input(source)
        else:
            raise ValueError(f"a branch begins with a {first['class_name']} layer that has no input shape")
        for layer in layers:
            output = add_call(self._entry(layer), output)
        return output

    def _add_branch(self, branch: Config) -> Config:
        if not graph_form.is_graph(branch["config"]):
            return self.add_sequence(_layers_of(branch["config"]) if branch["class_name"] == "Sequential" else [branch])
        earlier = self.inputs
        output = _only(self.add_functional(branch["config"]))
        self.inputs = earlier + self.inputs
        return output

    def add_named_nodes(self, config: Config) -> list[Config]:
        """The `Graph` container."""
        tensors = {}
        for each in config["input_config"]:
            shape = each.get("batch_input_shape") or [None, *each["input_shape"]]
            dtype = "int32" if str(each.get("dtype")).startswith("int") else None
            tensors[each["name"]] = self._add_input(_input_layer(each["name"], shape, dtype))

        def gather(node: Config, merge_name: str) -> Config:
            if node.get("input") or len(node["inputs"]) == 1:
                return tensors[node.get("input") or node["inputs"][0]]
            settings = {**node, "mode": node.get("merge_mode", "concat")}
            return self._merge(self._unused(merge_name), settings, [tensors[name] for name in node["inputs"]])

        for node in config["node_config"]:
            source = gather(node, f"{node['name']}_merge")
            tensors[node["name"]] = add_call(self._entry(config["nodes"][node["name"]], node["name"]), source)
        outputs = []
        for node in config["output_config"]:
            output = gather(node, node["name"])
            if node["name"] not in self.entries:  # losses refer to an output by this name
                output = add_call(self._entry({"class_name": "Identity", "config": {}}, node["name"]), output)
            outputs.append(output)
        return outputs

    def add_functional(self, config: Config) -> Any:
        # A nested model's own inputs and outputs usually, but not always, counted as its first call.
        first_calls: dict[str, int] = {}
        _map_histories(lambda history: _note_first_call(history, first_calls), _wiring(config))
        models = {each["name"] for each in config["layers"] if _is_model(each)}

        # The first output of these goes through one more layer.
        amended = {
            each["name"] for each in config["layers"] if _starts_with_zeros(each, self._source, _is_given_states(each))
        }

        def reference(history: list[Any]) -> Any:
            name, call, output = history[:3]
            if name == "_CONSTANT_VALUE":
                return output
            name = f"{name}_start" if name in amended and not output else name
            return tensor(name, call - (first_calls[name] if name in models else 0), output)

        for layer in config["layers"]:
            if layer["class_name"] == "InputLayer":
                self._entry(layer)
            for node in layer["inbound_nodes"]:
                keywords: Config = {}
                _map_histories(lambda history: keywords.update(*history[3:]), node)  # noqa: B023
                given = _map_histories(reference, node)
                output = self._add_call(layer, given, _map_histories(reference, keywords))
                if layer["name"] in amended:
                    add_call(self._entry(_zeros_before_start(layer)), [output, given[0]])
        self.inputs = _map_histories(reference, config["input_layers"])
        return _map_histories(reference, config["output_layers"])

    def _add_call(self, layer: Config, given: Any, keywords: Config) -> Config:
        kind, name, first = layer["class_name"], layer["name"], _only(given)
        if kind == "Merge":
            return self._merge(name, layer["config"], first)
        if kind in op_layers.CLASSES:
            try:
                function, args, kwargs = op_layers.translate(kind, layer["config"], given, keywords)
            except ValueError as error:
                raise ValueError(f"in layer {name!r}, {error}") from None
            if call := self._sizes.as_layer(name, function, args, kwargs):
                return add_call(
                    self._entry({"class_name": "TensorFlowCall", "config": {"steps": call.steps}}, name), call.inputs
                )
            entry = self.entries.setdefault(name, op_entry(function, name, graph_form.TENSORFLOW_MODULE))
            return add_call(entry, *args, **kwargs)
        if kind in _RECURRENT and isinstance(first, list):
            first, keywords["initial_state"] = first[0], first[1:]
        return add_call(self._entry(layer), first, **{key: each for key, each in keywords.items() if each is not None})


def _is_given_states(layer: Config) -> bool:
    def has_states(node: Any) -> bool:
        return len(node) > 1 or any(each.get("initial_state") for each in node[0][3:])

    return layer["class_name"] in _RECURRENT and any(map(has_states, layer["inbound_nodes"]))


def _is_model(layer: Config) -> bool:
    return layer["class_name"] in MODELS or graph_form.is_graph(layer["config"])


def _wiring(config: Config) -> list[Any]:
    return [config["output_layers"], *(layer["inbound_nodes"] for layer in config["layers"])]


def _note_first_call(history: list[Any], first_calls: dict[str, int]) -> None:
    first_calls[history[0]] = min(history[1], first_calls.get(history[0], 1))
    _map_histories(lambda inner: _note_first_call(inner, first_calls), history[3:])
