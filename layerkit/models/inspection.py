"""`model.explain()` and `model.profile(x)`. Both run each layer on its own, and undo whatever that changes."""

import contextlib
import re
import time
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from layerkit._common import nest, printing
from layerkit._common.context import context
from layerkit._common.transaction import Transaction
from layerkit.autodiff.tape import GradientTape
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices
from layerkit.backend.dispatch import Call, Trace
from layerkit.layers.base.layer import Layer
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
    layer: Layer
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def run(self, training: bool) -> None:
        """One call, and in training its gradients."""
        with Transaction(rehearsal=True), np.errstate(all="ignore"):
            if not training:
                self.layer(*self.args, **self.kwargs | {"training": False})
                return
            inputs = [leaf for leaf in nest.flatten(self.args) if isinstance(leaf, Tensor)]
            with GradientTape() as tape:
                tape.watch(inputs)
                outputs = self.layer(*self.args, **self.kwargs | {"training": True})
            targets = [leaf for leaf in nest.flatten(outputs) if isinstance(leaf, Tensor)]
            tape.gradient(targets, inputs + self.layer.trainable_weights)

    def kernels(self, training: bool) -> list[Call]:
        with Trace() as calls:
            self.run(training)
        return calls

    @property
    def label(self) -> str:
        return f"{self.layer.name} ({type(self.layer).__name__})"


@contextlib.contextmanager
def _observing(model: Stepper) -> Iterator[list[_Use]]:
    """Lists the calls of a model's layers, looking into nested models but not into other layers."""
    uses, wanted, waiting = list[_Use](), set(), list[Any]([model])
    while waiting:
        layer = waiting.pop()
        if hasattr(layer, "layers") and layer.layers:
            waiting += layer.layers
        else:
            wanted.add(layer)

    def observe(layer: Layer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if layer in wanted:
            uses.append(_Use(layer, args, dict(kwargs)))

    with context.changed(observer=observe):
        yield uses


def _uses(model: Stepper, x: Any) -> list[_Use]:
    inputs = model._tensors(model._one_batch(x, None, None))
    with _observing(model) as uses, Transaction(rehearsal=True), np.errstate(all="ignore"):
        model.predict_step(inputs)
    return uses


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
    rows = []
    for use in _uses(model, _example(model) if x is None else x):
        groups: dict[tuple[str, str], dict[str, None]] = {}
        for call in use.kernels(training=True):
            reasons = "; ".join(f"{engine}: {reason}" for engine, reason in call.passed_over.items())
            groups.setdefault((call.engine, reasons), {})[call.name] = None
        for (engine, reasons), names in (groups or {("-", ""): {"-": None}}).items():
            rows.append([use.label, devices.device(), engine, _listed(names), reasons])
    return (
        table(["Layer", "Device", "Engine", "Kernels", "Passed over"], rows)
        + "\n* and its gradients, unless listed apart"
    )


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
        rows.append([use.label, devices.device(), engines, f"{seconds * 1e3:.3f}", f"{seconds / total:.1%}", rate])
    header = ["Layer", "Device", "Engine", "Time (ms)", "Share", "GFLOP/s"]
    return table(header, rows, header[3:]) + f"\nTotal: {total * 1e3:.3f} ms, layer by layer with no fusion"
