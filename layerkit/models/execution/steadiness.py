"""What can be told of a graph's steps without running them: whose code they are, and whether they mix samples."""

import functools
import inspect
from collections.abc import Iterator
from numbers import Integral
from typing import Any

from layerkit._common import nest
from layerkit._common.config import is_ours
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.attention import Attending
from layerkit.layers.base.layer import Layer
from layerkit.models.execution.fusion import Block, is_plain
from layerkit.models.graph import Step

A_MASK = "a mask"  # which keeps a step apart unless one segment both makes it and uses it up
_NOT_CALLED = ("initializer", "regularizer", "constraint", "build")  # how the names end of what no call runs
_POINTWISE_MODULES = ("ops.basic.elementwise", "ops.nn.activation")


def layers_of(step: Step) -> list[Layer]:
    operation = step.operation
    outer = operation.layers if isinstance(operation, Block) else [operation] if isinstance(operation, Layer) else []
    return [layer for each in outer for layer in each._flatten_layers()]


def _all_steps(step: Step) -> Iterator[Step]:
    """The step, and those of the models inside it."""
    yield step
    for layer in layers_of(step):
        yield from graph.steps if (graph := getattr(layer, "_graph", None)) else ()


def _is_users(value: Any) -> bool:
    """Whether it is something to call that may run a user's code."""
    return callable(value) and not isinstance(value, Layer) and not (inspect.isfunction(value) and is_ours(value))


def _runs_users_code(layer: Layer) -> bool:
    called = (value for name, value in vars(layer).items() if not name.endswith(_NOT_CALLED))
    return not is_plain(layer) or any(map(_is_users, called))


def why_apart(step: Step) -> str | None:
    """Why the step is kept out of segments, whatever its data."""
    layers, steps = layers_of(step), list(_all_steps(step))
    functions = [each.operation for each in steps if not isinstance(each.operation, (Layer, Block))]
    arguments = nest.flatten([(each.args, each.kwargs) for each in steps])
    if any(map(_runs_users_code, layers)) or any(map(_is_users, functions)) or any(map(callable, arguments)):
        return "a user's code"
    if any(isinstance(x, Tensor) for x in arguments):
        return "a tensor from outside the graph"  # which a tape may follow, though no input or weight shows it
    if any(function.__module__.startswith("layerkit.random") for function in functions):
        return "a random op"
    if any(getattr(layer, "stateful", False) for layer in layers):
        return "a state that is kept between calls"
    graphs = [graph for layer in layers if (graph := getattr(layer, "_graph", None))]
    if any(getattr(layer, "run_eagerly", False) for layer in layers) or any(x.program.used_outputs for x in graphs):
        return "a model that runs on its own"
    if not all(isinstance(y, KerasTensor) for y in nest.flatten(step.outputs)):
        return "a result that is no tensor"
    tensors = [*arguments, *nest.flatten([each.outputs for each in steps])]
    return A_MASK if any(isinstance(x, KerasTensor) and x.is_masked for x in tensors) else None


def _spares_first(axes: Any, ranks: set[int]) -> bool:
    return all(isinstance(axis, Integral) and axis != 0 and -axis not in ranks for axis in nest.flatten(axes))


@functools.cache
def _signature(function: Any) -> inspect.Signature:
    return inspect.signature(function)


def _keeps_samples_apart(step: Step) -> bool:
    ranks = {x.ndim for x in step.inputs}
    tensors = [*step.inputs, *nest.flatten(step.outputs)]
    if len({x.shape[:1] for x in tensors}) > 1 or 0 in ranks:
        return False
    if isinstance(step.operation, Attending) and min(ranks) < 3:
        return False  # with no axis of steps, the samples attend to each other
    if isinstance(step.operation, (Layer, Block)):
        if any(y.ndim == 1 for y in nest.flatten(step.outputs)) and 1 in ranks:
            return False  # the last axis, along which a softmax runs, is the batch's
        settings = [item for layer in layers_of(step) for item in vars(layer).items()]
        axes = [value for name, value in settings if name.endswith(("axis", "axes")) and value is not None]
        return _spares_first([each for each in nest.flatten(axes) if isinstance(each, Integral)], ranks)
    call = _signature(step.operation).bind(*step.args, **step.kwargs)
    call.apply_defaults()
    if "axis" in call.arguments:
        return _spares_first(call.arguments["axis"], ranks) and len(ranks) == 1
    return step.operation.__module__.endswith(_POINTWISE_MODULES) and len({y.ndim for y in tensors}) == 1


def keeps_samples_apart(step: Step) -> bool:
    """Whether, outside training, each sample's result is sure to come from that sample alone."""
    return all(map(_keeps_samples_apart, _all_steps(step)))
