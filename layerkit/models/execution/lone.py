"""Speeds up the built-in layers that a user's code calls one by one, as in a subclassed model.

A layer with a kernel gets what needs no knowledge of its neighbours: Winograd's method, and outside a tape a plan,
which keeps the kernel packed.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from layerkit._common.context import context
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Changes
from layerkit.backend import dispatch
from layerkit.backend.pending import has_engine
from layerkit.layers.base.layer import Layer
from layerkit.models.execution import fusion, steadiness
from layerkit.models.execution.segments import Segment
from layerkit.models.graph import Step

_MAX_LAYERS = 4096  # a model that makes layers as it runs must not keep them all


class _Ways(NamedTuple):
    """How to run a layer, where that is better than its `call`."""

    state: Hashable
    layers: Sequence[Layer] = ()  # it, and those inside it
    with_tape: Callable[[Tensor], Any] | None = None
    without_tape: Callable[[Tensor], Any] | None = None


def _state(layer: Layer) -> Hashable:
    held = [(id(each), each._revision, each._trainable) for each in layer._flatten_layers()]
    return *held, *[(id(weight), weight.trainable) for weight in layer.weights], dispatch.generation


def _find_ways(layer: Layer, rank: int) -> _Ways:
    x, y = KerasTensor((None,) * rank), KerasTensor((None,) * rank)
    (step,) = fusion.fused([Step(layer, (x,), {}, [x], y)], y)
    if hasattr(layer, "_graph") or steadiness.why_apart(step) or all(each.ndim < 2 for each in layer.weights):
        return _Ways(_state(layer))
    block = step.operation if isinstance(step.operation, fusion.Block) else None
    segment = Segment([step], [x], [y], {}, may_split=False) if has_engine() else block
    return _Ways(_state(layer), layer._flatten_layers(), block, segment)


class LoneLayers:
    """Called with a layer and its input, it gives the output, or None if the layer's own `call` is as good."""

    def __init__(self) -> None:
        self._known: dict[tuple[Layer, int], tuple[tuple[int, int], _Ways]] = {}

    def __call__(self, layer: Layer, x: Tensor) -> Any:
        now, key = (Changes.structure, dispatch.generation), (layer, x.storage.ndim)
        checked, ways = self._known.get(key) or (None, _Ways(None))
        if checked != now:
            if len(self._known) >= _MAX_LAYERS:
                self._known.clear()
            ways = ways if ways.state == _state(layer) else _find_ways(*key)
            self._known[key] = now, ways
        way = ways.with_tape if context.tapes else ways.without_tape
        if way is None or x.is_masked or context.observer is not None:
            return None
        # Patching a class leaves no other trace.
        return way(x) if all(map(fusion.runs_our_methods, ways.layers)) else None
