"""In a tf.keras graph, sizes from `tf.shape` flowed as tensors. Here each use works them out from a real input."""

from typing import Any, NamedTuple

from layerkit._common import nest
from layerkit.formats import graph_form
from layerkit.formats.bounds import limits

Config = dict[str, Any]


class Call(NamedTuple):
    """What a `TensorFlowCall` layer is made of."""

    steps: list[Config]
    inputs: list[Config]


class SizeArithmetic:
    """Is shown a graph's TensorFlow functions in order."""

    def __init__(self) -> None:
        self._of_sizes: dict[str, Config] = {}  # by layer name, the calls whose results depend on shapes alone

    def _is_size(self, reference: Config) -> bool:
        return reference["config"]["keras_history"][0] in self._of_sizes

    def as_layer(self, name: str, function: str, args: list[Any], kwargs: Config) -> Call | None:
        """None if plain ops can do this call's work."""
        step = {"function": function, "args": args, "kwargs": kwargs}
        are_sizes = [self._is_size(each) for each in nest.dictionaries(step) if graph_form.is_tensor(each)]
        is_random = function.startswith("random.")
        if function in ("shape", "size") or (all(are_sizes) and not is_random):
            self._of_sizes[name] = step
        elif not (is_random or any(are_sizes)):
            return None
        self._append(step, call := Call([], []), {}, 1)
        return call

    def _append(self, step: Config, call: Call, places: dict[str, int], depth: int) -> int:
        """Adds the steps that this one needs, each once, and then itself. Returns its place."""
        limits.check("max_depth", "the number of steps that work out one size", len(call.steps) + depth)

        def resolve(value: Any) -> Any:
            if not graph_form.is_tensor(value):
                if isinstance(value, dict):
                    return {key: resolve(each) for key, each in value.items()}
                return list(map(resolve, value)) if isinstance(value, list) else value
            name, _, output = value["config"]["keras_history"]
            if name not in self._of_sizes:
                call.inputs.extend([] if value in call.inputs else [value])
                return {"input": call.inputs.index(value)}
            if name not in places:
                places[name] = self._append(self._of_sizes[name], call, places, depth + 1)
            return {"step": places[name], "output": output}

        call.steps.append(resolve(step))
        return len(call.steps) - 1
