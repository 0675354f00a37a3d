"""`model.explain()` and `model.profile(x)`. Both run each layer on its own, and undo whatever that changes."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from layerkit._common import nest, printing
from layerkit._common.context import context
from layerkit._common.transaction import Transaction
from layerkit.autodiff.tape import GradientTape, Paused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices
from layerkit.backend.dispatch import Call, Trace, ready
from layerkit.backend.pending import has_engine
from layerkit.layers.base.layer import Layer
from layerkit.models.execution import steadiness
from layerkit.models.execution.fusion import Block
from layerkit.models.tables import table
from layerkit.models.training.steps import Stepper

_UNKNOWN_SIZE = 64
_PROFILE_RUNS = 7


class Report(str):
    """A table that has been printed already, and that a prompt need not echo."""

    def __repr__(self) -> str:
        return ""


def show(text: str) -> Report:
    printing.show(text)
    return Report(text)


class _Use(NamedTuple):
    operation: Any  # a layer, or an op of a graph
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self, training: bool) -> None:
        """One call, and in training its gradients. Nothing is left pending, or the next layer would pay for it."""
        is_layer = isinstance(self.operation, Layer)
        inputs = _tensors((self.args, self.kwargs))
        with Transaction(rehearsal=True), np.errstate(all="ignore"):
            with GradientTape() if training else Paused() as tape:
                if tape is not None:
                    tape.watch(inputs)
                outputs = self.operation(*self.args, **self.kwargs | ({"training": training} if is_layer else {}))
            values = [ready(y.storage) for y in _tensors(outputs)]
            if tape is not None:
                sources = inputs + (self.operation.trainable_weights if is_layer else [])
                for gradient in _tensors(tape.gradient(_tensors(outputs), sources, list(map(Tensor, values)))):
                    ready(gradient.storage)

    def kernels(self, training: bool) -> list[Call]:
        """With one more for each time that anything else read values."""
        with Trace() as calls, context.changed(values_read=0):
            self.run(training)
            return calls + [_outside_kernels()] * context.values_read


def _outside_kernels() -> Call:
    return Call("array operations", None, 0, "NumPy" if devices.device() == "cpu" else "CuPy", {})


def _tensors(structure: Any) -> list[Tensor]:
    return [leaf for leaf in nest.flatten(structure) if isinstance(leaf, Tensor)]


def _label(operation: Any) -> str:
    if isinstance(operation, Block):
        return ", ".join(map(_label, operation.layers))
    is_layer = isinstance(operation, Layer)
    return f"{operation.name} ({type(operation).__name__})" if is_layer else f"{operation.__name__} (op)"


def _uses(model: Stepper, x: Any) -> list[_Use]:
    """The calls of a model's layers and ops, looking into nested models but not into other layers."""
    uses, wanted, waiting = list[_Use](), set(), list[Any]([model])
    while waiting:
        layer = waiting.pop()
        if hasattr(layer, "layers") and layer.layers:
            waiting += layer.layers
        else:
            wanted.add(layer)

    def observe(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if operation in wanted or not isinstance(operation, Layer):
            uses.append(_Use(operation, args, dict(kwargs)))

    inputs = model._tensors(model._one_batch(x, None, None))
    with context.changed(observer=observe, defers=False), Transaction(rehearsal=True), np.errstate(all="ignore"):
        model.predict_step(inputs)
    return uses


def _own_kernels(model: Stepper, x: Any, uses: list[_Use]) -> list[Call]:
    """What a subclassed model's `call` runs between its layers, in the forward pass."""
    with context.changed(observer=lambda *_: None):  # so that each layer runs as it does alone
        calls = _Use(model, (model._tensors(model._one_batch(x, None, None)),), {}).kernels(training=False)
        left = Counter(call.name for call in calls)
        left.subtract(call.name for use in uses for call in use.kernels(training=False))
    return [call for call in calls if left[call.name] > 0]


def _segment_ends(model: Any) -> Iterator[tuple[Any, str]]:
    if not model._runs_graph() or model._is_eager():
        yield model, "it runs eagerly" if model._runs_graph() else "a user's call, so its layers run one by one"
        return
    for step in model._planner.steps_apart(model):
        if isinstance(step.operation, Stepper):
            yield from _segment_ends(step.operation)
        elif reason := steadiness.why_apart(step):
            yield step.operation, reason


def _example(model: Stepper) -> Any:
    if model._graph is None:
        raise ValueError(f"The model {model.name!r} was not built from an Input, so explain needs an example batch x")

    def filled(tensor: Any) -> np.ndarray:
        shape = (2, *(_UNKNOWN_SIZE if size is None else size for size in tensor.shape[1:]))
        return np.full(shape, "", object) if tensor.dtype == "string" else np.zeros(shape, tensor.dtype)

    return nest.map_leaves(filled, model._graph.input_structure)


def _listed(kernels: Collection[str]) -> str:
    """The names of kernels, where `*` marks one whose gradients are among them too."""
    owners = {name: re.sub("(_input|_kernel)?_gradient$", "", name) for name in kernels}
    folded = {name: owner for name, owner in owners.items() if name != owner and owner in kernels}
    return ", ".join(name + "*" * (name in folded.values()) for name in kernels if name not in folded)


def explain(model: Stepper, x: Any) -> str:
    uses, rows = _uses(model, x := _example(model) if x is None else x), []
    ran = [(use.operation, use.kernels(training=True)) for use in uses]
    ends = {_label(operation): reason for operation, reason in _segment_ends(model)}
    if not model._runs_graph() and (own := _own_kernels(model, x, uses)):
        ran.append((model, own))
    for operation, calls in ran:
        groups: dict[tuple[str, str], dict[str, None]] = {}
        for call in calls:
            reasons = "; ".join(f"{engine}: {reason}" for engine, reason in call.passed_over.items())
            groups.setdefault((call.engine, reasons), {})[call.name] = None
        for (engine, reasons), names in (groups or {("-", ""): {"-": None}}).items():
            rows.append([_label(operation), devices.device(), engine, _listed(names), reasons])
        if others := [engine for engine, _ in groups if engine != "native"]:
            ends.setdefault(_label(operation), f"work that runs in {others[0]}")
    notes = ["* and its gradients, unless listed apart"]
    if has_engine():
        notes += [f"A segment ends at {label}: {reason}" for label, reason in ends.items()] or ["It is one segment."]
    return "\n".join([table(["Layer", "Device", "Engine", "Kernels", "Passed over"], rows), *notes])


def _seconds(use: _Use, training: bool) -> float:
    times = []
    for _ in range(_PROFILE_RUNS):
        start = time.perf_counter()
        use.run(training)
        devices.synchronize()
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 2]


def profile(model: Stepper, x: Any, training: bool) -> str:
    measured = [(use, use.kernels(training), _seconds(use, training)) for use in _uses(model, x)]
    total = sum(seconds for _, _, seconds in measured)
    rows = []
    for use, calls, seconds in measured:
        flops = sum(call.rows * getattr(call.spec, "flops", 0) for call in calls)
        engines = ", ".join({call.engine: None for call in calls}) or "-"
        rate = f"{flops / seconds / 1e9:.1f}" if flops else "-"
        rows.append(
            [_label(use.operation), devices.device(), engines, f"{seconds * 1e3:.3f}", f"{seconds / total:.1%}", rate]
        )
    header = ["Layer", "Device", "Engine", "Time (ms)", "Share", "GFLOP/s"]
    return table(header, rows, header[3:]) + f"\nTotal: {total * 1e3:.3f} ms, layer by layer with no fusion"
