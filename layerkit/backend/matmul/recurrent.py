"""A recurrent layer over whole sequences, and its gradients.

`weights` are the kernel, the recurrent kernel and the bias (or None) of each direction in turn. States, and the factors
`kept` of the recurrent dropout, are `(batch, directions * units)`; None stands for zeros, or for no dropout. `real` is
the mask. What is saved for the gradient is `(directions, batch, steps, ...)`, as csrc/recurrent.h describes it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import RecurrentSpec
from layerkit.backend.matmul.conv import sum_rows


def _squash(spec: RecurrentSpec, x: Array) -> Array:
    return namespace(x).maximum(x, 0) if spec.relu else namespace(x).tanh(x)


def _through_squash(spec: RecurrentSpec, dy: Array, y: Array) -> Array:
    return namespace(y).where(y > 0, dy, 0) if spec.relu else dy * (1 - y * y)


def _gate(x: Array) -> Array:
    xp = namespace(x)
    small = xp.exp(-xp.abs(x))
    return xp.where(x >= 0, 1, small) / (1 + small)


def _through_gate(dy: Array, y: Array) -> Array:
    return dy * y * (1 - y)


def _parts(spec: RecurrentSpec, x: Array) -> list[Array]:
    return [x[..., start : start + spec.units] for start in range(0, x.shape[-1], spec.units)]


def _advance(
    spec: RecurrentSpec, given: Array, recalled: Array, states: list[Array]
) -> tuple[list[Array], list[Array], list[Array]]:
    """The new states, the gates' values, and the notes."""
    if spec.cell == "simple":
        output = _squash(spec, given + recalled)
        return [output], [output], []
    if spec.cell == "gru":
        given_parts, (*gating, past) = _parts(spec, given), _parts(spec, recalled)
        update, reset = (_gate(a + b) for a, b in zip(given_parts, gating, strict=False))
        candidate = _squash(spec, given_parts[2] + reset * past)
        return [candidate + update * (states[0] - candidate)], [update, reset, candidate], [states[0], past]
    sums = given + recalled
    (enter, keep, _, show), candidate = _parts(spec, _gate(sums)), _squash(spec, _parts(spec, sums)[2])
    memory = keep * states[1] + enter * candidate
    return [show * _squash(spec, memory), memory], [enter, keep, candidate, show], [states[1]]


def _retreat(
    spec: RecurrentSpec, dstates: list[Array], gates: list[Array], notes: list[Array]
) -> tuple[list[Array], list[Array], list[Any]]:
    """The gradients for `given` and `recalled`, and for the states by every way but the recurrent kernel."""
    doutput = dstates[0]
    if spec.cell == "simple":
        dgates = [_through_squash(spec, doutput, gates[0])]
        return dgates, dgates, [0]
    if spec.cell == "gru":
        (update, reset, candidate), (before, past) = gates, notes
        dcandidate = _through_squash(spec, doutput * (1 - update), candidate)
        dgates = [_through_gate(doutput * (before - candidate), update), _through_gate(dcandidate * past, reset)]
        return [*dgates, dcandidate], [*dgates, dcandidate * reset], [doutput * update]
    (enter, keep, candidate, show), (before,) = gates, notes
    shown = _squash(spec, keep * before + enter * candidate)
    dmemory = dstates[1] + _through_squash(spec, doutput * show, shown)
    dgates = [
        _through_gate(dmemory * candidate, enter),
        _through_gate(dmemory * before, keep),
        _through_squash(spec, dmemory * enter, candidate),
        _through_gate(doutput * shown, show),
    ]
    return dgates, dgates, [0, dmemory * keep]


def _copies(spec: RecurrentSpec, like: Array, states: tuple[Array | None, ...]) -> list[Array]:
    zeros = namespace(like).zeros((len(like), spec.directions * spec.units), like.dtype)
    return [(zeros if state is None else state).copy() for state in states[: spec.state_count]]


def _if_real(real: Array | None, time: int, values: Array, otherwise: Any) -> Array:
    return values if real is None else namespace(real).where(real[:, time, None], values, otherwise)


class Sweep(NamedTuple):
    """One direction's steps. An engine that has a quicker way through them takes the rest from here."""

    spec: RecurrentSpec
    direction: int
    real: Array | None
    kept: Array | None
    recurrent_kernel: Array
    saved: Sequence[Any]

    @property
    def own(self) -> slice:
        return slice(self.direction * self.spec.units, (self.direction + 1) * self.spec.units)

    def times(self) -> list[tuple[int, int]]:
        """For each step in the order of reading: its place in the input, and in the output."""
        times = range(self.spec.steps)[:: -1 if self.spec.backwards or self.direction else 1]
        return [(time, step if self.spec.backwards else time) for step, time in enumerate(times)]

    def forward(self, given: Array, biases: list[Array], last: list[Array], outputs: Array | None) -> None:
        """Takes the states in `last` to the end, and fills `outputs` and what is saved."""
        (spec, direction, real, kept, recurrent_kernel, saved), own, xp = self, self.own, namespace(given)
        states = [state[:, own] for state in last]
        for time, place in self.times():
            seen = states[0] if kept is None else states[0] * kept[:, own]
            recalled = sum(biases, seen @ recurrent_kernel)
            new, gates, notes = _advance(spec, given[:, time], recalled, states)
            for array, parts in zip(saved, (gates, [seen], notes), strict=True):
                if array is not None:
                    array[direction, :, time] = xp.concatenate(parts, 1)
            states = [_if_real(real, time, *pair) for pair in zip(new, states, strict=True)]
            if outputs is not None:
                outputs[:, place, own] = _if_real(real, time, new[0], 0) if spec.zeroes_masked else states[0]
        for array, state in zip(last, states, strict=True):
            array[:, own] = state

    def backward(self, doutputs: Array | None, dfirst: list[Array], dgiven: Array, drecalled: Array) -> None:
        """Takes the states' gradients in `dfirst` to the start, and fills the other two."""
        (spec, direction, real, kept, recurrent_kernel, (gates, _, notes)), own, xp = self, self.own, namespace(dgiven)
        dstates = [state[:, own] for state in dfirst]
        for time, place in self.times()[::-1]:
            if doutputs is not None:
                shown = doutputs[:, place, own]
                dstates[0] = dstates[0] + (_if_real(real, time, shown, 0) if spec.zeroes_masked else shown)
            noted = [] if notes is None else _parts(spec, notes[direction, :, time])
            *shares, earlier = _retreat(spec, dstates, _parts(spec, gates[direction, :, time]), noted)
            for array, parts in zip((dgiven, drecalled)[: 1 + (spec.cell == "gru")], shares, strict=False):
                array[:, time] = _if_real(real, time, xp.concatenate(parts, 1), 0)
            dseen = drecalled[:, time] @ recurrent_kernel.T
            earlier[0] = earlier[0] + (dseen if kept is None else dseen * kept[:, own])
            dstates = [_if_real(real, time, *pair) for pair in zip(earlier, dstates, strict=True)]
        for array, state in zip(dfirst, dstates, strict=True):
            array[:, own] = state


@register_kernel("recur", "matmul")
def recur(
    spec: RecurrentSpec,
    x: Array,
    real: Array | None,
    kept: Array | None,
    first_output: Array | None,
    first_memory: Array | None,
    *weights: Any,
    sweep: type[Sweep] = Sweep,
) -> tuple[Array | None, ...]:
    """The outputs of all steps, the last output and memory, and the saved gates, seen and notes. Some may be None."""
    xp, last = namespace(x), _copies(spec, x, (first_output, first_memory))
    outputs = xp.empty((len(x), spec.steps, last[0].shape[1]), x.dtype) if spec.gives_sequences else None
    saved = [xp.empty(shape, x.dtype) if shape else None for shape in spec.saved_shapes(len(x))]
    for direction in range(spec.directions):
        kernel, recurrent_kernel, bias = weights[3 * direction : 3 * direction + 3]
        biases = [] if bias is None else list(bias.reshape(-1, spec.width))
        given = sum(biases[:1], x.reshape(-1, spec.features) @ kernel).reshape(len(x), spec.steps, spec.width)
        sweep(spec, direction, real, kept, recurrent_kernel, saved).forward(given, biases[1:], last, outputs)
    return outputs, *(*last, None)[:2], *saved


@register_kernel("recur_gradient", "matmul")
def recur_gradient(
    spec: RecurrentSpec,
    x: Array,
    real: Array | None,
    kept: Array | None,
    upstream: tuple[Array | None, ...],
    saved: tuple[Any, ...],
    wanted: tuple[bool, ...],
    *weights: Any,
    sweep: type[Sweep] = Sweep,
) -> tuple[Array | None, ...]:
    """The `wanted` gradients for x, the first output and memory, and `weights`, from those of the three results."""
    xp, dfirst, (gates, seen, _) = namespace(x), _copies(spec, x, upstream[1:]), saved
    dx: Any = 0
    dweights = []
    for direction in range(spec.directions):
        kernel, recurrent_kernel, bias = weights[3 * direction : 3 * direction + 3]
        dgiven = xp.empty_like(gates[0])
        drecalled = xp.empty_like(dgiven) if spec.cell == "gru" else dgiven
        sweep(spec, direction, real, kept, recurrent_kernel, saved).backward(upstream[0], dfirst, dgiven, drecalled)
        dgiven, drecalled = dgiven.reshape(-1, spec.width), drecalled.reshape(-1, spec.width)
        dx = dx + (dgiven @ kernel.T).reshape(x.shape) if wanted[0] else None
        for_kernel, for_recurrent_kernel, for_bias = wanted[3 * direction + 3 : 3 * direction + 6]
        dweights += [
            x.reshape(-1, spec.features).T @ dgiven if for_kernel else None,
            seen[direction].reshape(-1, spec.units).T @ drecalled if for_recurrent_kernel else None,
            xp.stack([*map(sum_rows, (dgiven, drecalled)[: bias.ndim])]).reshape(bias.shape) if for_bias else None,
        ]
    return dx, *(dfirst[index] if wanted[1 + index] else None for index in range(2)), *dweights
