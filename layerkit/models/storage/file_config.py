"""A model's config as it goes into a file: with our own arguments only where they change the result.

Keras refuses an argument that it does not know. So it opens whatever it would compute the same, and nothing else.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from layerkit._common import config as configs
from layerkit._common import nest
from layerkit._common.config.writer import tagged
from layerkit.autodiff.symbolic import KerasTensor, symbolic_leaves
from layerkit.backend.geometry import Sliding
from layerkit.formats import bulk
from layerkit.layers import Bidirectional, Layer, TimeDistributed
from layerkit.layers.base.calling import outside_graphs
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.spatial import Windowed
from layerkit.layers.base.structures import masks_of
from layerkit.models.graph import Graph, Program

Config = dict[str, Any]


class FileWriter(configs.ConfigWriter):
    def __init__(self, model: Layer) -> None:
        super().__init__()
        self._departing, self._sizes = _departing(model), _known_sizes(model)

    def describe_array(self, array: np.ndarray) -> Config:
        if array.size <= bulk.SMALL or array.dtype.kind not in "biuf":
            return super().describe_array(array)
        return tagged("numpy", value=array, dtype=array.dtype.name)  # it may never have to become text

    def describe_object(self, value: Any) -> Config:
        description = super().describe_object(value)
        if isinstance(value, MaskAware):
            self._amend(value, description["config"])
        if isinstance(value, Layer) and configs.is_built_in(type(value)):
            self._follow_patches(value, description["config"])
        return description

    def _follow_patches(self, layer: Layer, config: Config) -> None:
        """For what has been set past the layer's arguments."""
        if "call" in vars(layer) and getattr(layer.call, "__func__", None) is not type(layer).call:
            raise ValueError(
                f"the call of {layer.name!r} has been replaced, and a file would describe the original. Write a"
                " subclass, or undo it with `del layer.call`"
            )
        for weight, kind in itertools.product(layer._own_weights(), ("regularizer", "constraint")):
            if (key := f"{weight.name}_{kind}") in config and getattr(weight, kind) is not getattr(layer, key, None):
                config[key] = self.write(getattr(weight, kind))

    def _amend(self, layer: MaskAware, config: Config) -> None:
        follows_mask = layer.respect_mask and id(layer) in self._departing
        if "respect_mask" in configs.parameters_of(type(layer)):
            config.pop("respect_mask", None)
            if follows_mask:
                config["respect_mask"] = True
        if isinstance(layer, Windowed) and configs.is_built_in(type(layer)) and not follows_mask:
            _prefer_keras_padding(layer, config, self._sizes.get(id(layer)))


def replay(graph: Graph, inputs: Sequence[Any], call: Callable[..., Any]) -> Any:
    """Goes through a graph with other inputs, and `call(operation, *args, **kwargs)` in place of each call."""
    steps = [step._replace(operation=functools.partial(call, step.operation)) for step in graph.steps]
    return Program(steps, graph.inputs, graph.output_structure)(inputs)


def restore_mask_defaults(model: Layer) -> None:
    """A layer from a file is left with `respect_mask=False` only where that makes a difference."""
    departing = _departing(model)
    for layer in model._flatten_layers():
        if isinstance(layer, MaskAware) and not layer.respect_mask and id(layer) not in departing:
            vars(layer)["respect_mask"] = True


def _departing(model: Layer) -> set[int]:
    """The ids of the layers whose result depends on their `respect_mask`."""
    aware = [(layer, mask) for layer, mask in _under_masks(model) if isinstance(layer, MaskAware)]
    return {id(layer) for layer, mask in aware if layer._departs_from_keras(mask)}


def _under_masks(layer: Layer, arguments: Any = None) -> Iterator[tuple[Layer, Any]]:
    """The layers inside this one that a mask reaches, with the mask, when it is called with these arguments."""
    inner = [layer.forward_layer] if isinstance(layer, Bidirectional) else layer._flatten_layers()[1:]
    if not any(isinstance(each, MaskAware) for each in inner):
        return
    masks = _masks_among(arguments)
    if (graph := getattr(layer, "_graph", None)) is None:
        # There is no telling where a mask goes in code. TimeDistributed keeps a mask of the steps to itself.
        masks = [mask for mask in masks if len(mask.shape) > 2 or not isinstance(layer, TimeDistributed)]
        if masks or any(each.supports_masking and each._may_make_masks() for each in inner):
            yield from ((each, KerasTensor((None,) * rank, "bool")) for each in inner for rank in (2, 3))
        return
    calls = [(step.operation, (step.args, step.kwargs)) for step in graph.steps]
    if masks:
        calls = _calls_under_mask(graph, *arguments)
    for operation, (args, kwargs) in calls:
        if isinstance(operation, Layer):
            mask = masks_of(args[0]) if kwargs.get("mask") is None else kwargs["mask"]
            yield from () if mask is None else [(operation, mask)]
            yield from _under_masks(operation, (args, kwargs))


def _masks_among(arguments: Any) -> list[Any]:
    given = nest.flatten(arguments[1].get("mask")) if arguments else []
    return [mask for mask in [*given, *(x.mask for x in symbolic_leaves(arguments))] if mask is not None]


def _calls_under_mask(graph: Graph, args: Any, kwargs: Any) -> list[tuple[Any, Any]]:
    calls = []

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        calls.append((operation, (args, kwargs)))
        return operation(*args, **kwargs)

    given = graph.arrange(args[0])
    masks = [None] * len(given) if kwargs.get("mask") is None else graph.arrange(kwargs["mask"])
    inputs = [KerasTensor.detached(x, mask=mask) for x, mask in zip(given, masks, strict=True)]
    with outside_graphs():
        replay(graph, inputs, call)
    return calls


def _known_sizes(model: Layer) -> dict[int, list[tuple[Any, ...]]]:
    """For each windowed layer in a graph, the sizes of its inputs there."""
    sizes: dict[int, list[tuple[Any, ...]]] = {}
    for graph in filter(None, (getattr(layer, "_graph", None) for layer in model._flatten_layers())):
        for step in graph.steps:
            if isinstance(layer := step.operation, Windowed):
                own = layer._sizes(step.inputs[0].shape) if graph.has_fixed_sizes else (None,) * layer.rank
                sizes.setdefault(id(layer), []).append(own)
    return sizes


def _prefer_keras_padding(layer: Windowed, config: Config, sizes: list[tuple[Any, ...]] | None) -> None:
    slide = layer._slide
    if "padding" not in config or (slide.padding in ("valid", "same") and config.get("ignore_border", True)):
        names = []
    else:
        names = ["valid", "same", *(["causal"] if type(layer).__name__ == "Conv1D" else [])]
    for name in names:
        plain = slide._replace(padding=name, kind="pool" if "pool" in slide.kind else slide.kind, output_padding=None)
        if _slide_alike(slide, plain, sizes or [(None,) * layer.rank]):
            config["padding"] = name
            config.pop("ignore_border", None)
            config.update({"output_padding": None} if "output_padding" in config else {})
            break
    if config.get("padding") == "valid" or max(slide.window) == 1:
        config.pop("count_include_pad", None)
    if max(slide.window) == 1:
        config.pop("flip_kernel", None)


def _slide_alike(one: Sliding, other: Sliding, sizes: list[tuple[Any, ...]]) -> bool:
    for index, known in enumerate(zip(*sizes, strict=True)):
        # Padding repeats with the stride, so for a free size one period decides.
        start = 2 * one.window[index] * one.dilation[index]
        for size in range(start, start + one.strides[index]) if None in known else known:
            a, b = one.axis(index, size), other.axis(index, size)
            if (a.size, a.before, a.output_size) != (b.size, b.before, b.output_size):
                return False
    return True
