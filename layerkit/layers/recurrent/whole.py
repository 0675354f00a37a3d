"""Running a built-in cell over whole sequences as one op, in place of a loop of many."""

from collections.abc import Callable, Sequence
from typing import Any

from layerkit import activations
from layerkit.autodiff.tape import GradientTape, is_followed, is_recording, record, record_joint
from layerkit.autodiff.tensor import Tensor, flags_of
from layerkit.backend.dispatch import ready, run
from layerkit.backend.geometry import RecurrentSpec
from layerkit.layers.recurrent.cells import GRUCell, LSTMCell, SimpleRNNCell, is_as_built

_KINDS = {SimpleRNNCell: "simple", LSTMCell: "lstm", GRUCell: "gru"}


def cell_spec(cell: Any, x: Tensor) -> RecurrentSpec | None:
    """What the kernel has to know of a cell and its input, or None if only the loop does what the cell says."""
    if type(cell) not in _KINDS or not is_as_built(cell) or x.ndim != 3 or not x.size:
        return None
    is_usual = (
        cell.activation in (activations.tanh, activations.relu)
        and getattr(cell, "recurrent_activation", activations.sigmoid) is activations.sigmoid
        and getattr(cell, "reset_after", True)
        and x.dtype == cell.dtype
        and cell.dtype in ("float32", "float64")
        and x.shape[2] == cell.kernel.shape[0]
    )
    relu = cell.activation is activations.relu
    return RecurrentSpec(_KINDS[type(cell)], x.shape[1], x.shape[2], cell.units, relu) if is_usual else None


def _storage(tensors: Sequence[Tensor | None]) -> tuple[Any, ...]:
    return tuple(None if tensor is None else ready(tensor.storage) for tensor in tensors)


def recur(
    spec: RecurrentSpec,
    inputs: Sequence[Any],
    real: Tensor | None,
    kept: Tensor | None,
    looped: Callable[..., Sequence[Any]],
) -> list[Any]:
    """The outputs of all steps, the last output and the last memory, with None for any that `spec` has not.

    `inputs` are x, the first output and memory, and each direction's three weights. `looped(*inputs)` computes the same
    with ops, for higher derivatives.
    """
    spec = spec._replace(saves=is_followed(*(each for each in inputs if each is not None)))
    x, first_output, first_memory, *weights = _storage(inputs)
    constants = None if real is None else flags_of(real), *_storage([kept])
    results = run("recur", spec, x, *constants, first_output, first_memory, *weights)
    present, saved = [index for index in range(3) if results[index] is not None], results[3:]

    def placed(values: Sequence[Any]) -> list[Any]:
        return [values[present.index(index)] if index in present else None for index in range(3)]

    def rule(upstream: list[Any], wanted: list[bool]) -> Sequence[Tensor | None]:
        if is_recording():
            return _through_loop(looped, inputs, placed(upstream))
        gradients = run(
            "recur_gradient", spec, x, *constants, _storage(placed(upstream)), saved, tuple(wanted), *weights
        )
        return [None if gradient is None else Tensor(gradient) for gradient in gradients]

    return placed(record_joint([results[index] for index in present], inputs, rule))


def _through_loop(looped: Callable[..., Sequence[Any]], inputs: Sequence[Any], upstream: list[Any]) -> list[Any]:
    # An input that is passed twice must get each of its two gradients once.
    separate = [None if x is None else record(x.storage, (x, lambda gradient: gradient)) for x in inputs]
    sources = [x for x in separate if x is not None]
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        pairs = [pair for pair in zip(looped(*separate), upstream, strict=True) if pair[1] is not None]
    found = iter(tape.gradient([y for y, _ in pairs], sources, [dy for _, dy in pairs]))
    return [None if x is None else next(found) for x in separate]
