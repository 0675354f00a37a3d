"""The built-in recurrent cells. Each step, either way, is one matrix product and one kernel for all the rest."""

import functools
from typing import Any

import cupy

from layerkit.backend.cuda.launch import Program, blocks_for, contiguous, floats_only
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.matmul import recurrent as matmul

# A thread takes one unit of one sample. `gates` is 1 for the simple cell, 3 for a GRU and 4 for an LSTM.
_SIZES = (
    "Index time, Index place, Index count, Index steps, Index units, Index gates, Index directions, Index direction"
)
_OPTIONS = "Index relu, Index zeroes_masked"
_PLACES = """
    const Index sample = i / units, unit = i % units, step = sample * steps + time;
    const Index state = (sample * directions + direction) * units + unit;
    const Index shown = ((sample * steps + place) * directions + direction) * units + unit;
    const Index now = sample * gates * units + unit, gate = step * gates * units + unit;
    const Index note = step * (gates == 3 ? 2 : 1) * units + unit;
    const bool is_real = !real || real[step];
    const T share = kept ? kept[state] : 1;
"""
_SQUASH = """
__device__ T squash(Index relu, T x) { return relu ? maximum(x, (T)0) : tanh(x); }
__device__ T through_squash(Index relu, T dy, T y) { return !relu ? dy * (1 - y * y) : y > 0 ? dy : 0; }
__device__ T through_gate(T dy, T y) { return dy * y * (1 - y); }
"""
# `seen` holds what the recurrent kernel has just been given, and then what it is to be given next.
_ADVANCE = Program(
    "advance",
    "const T* recalled, const T* given, const T* bias, const bool* real, const T* kept, T* seen, T* output, T* memory,"
    f" T* outputs, T* saved_gates, T* saved_seen, T* notes, {_SIZES}, {_OPTIONS}",
    "FOR_EACH(i, count) {"
    + _PLACES
    + """
        T past[4], values[4], result;
        for (int k = 0; k < 4; k++) if (k < gates) {
            past[k] = bias ? recalled[now + k * units] + bias[unit + k * units] : recalled[now + k * units];
            values[k] = given[gate + k * units] + past[k];
        }
        if (gates == 1) {
            result = values[0] = squash(relu, values[0]);
        } else if (gates == 3) {
            values[0] = sigmoid(values[0]), values[1] = sigmoid(values[1]);
            values[2] = squash(relu, given[gate + 2 * units] + values[1] * past[2]);
            result = values[2] + values[0] * (output[state] - values[2]);
            if (notes) notes[note] = output[state], notes[note + units] = past[2];
        } else {
            values[0] = sigmoid(values[0]), values[1] = sigmoid(values[1]);
            values[2] = squash(relu, values[2]), values[3] = sigmoid(values[3]);
            const T remembered = values[1] * memory[state] + values[0] * values[2];
            result = values[3] * squash(relu, remembered);
            if (notes) notes[note] = memory[state];
            if (is_real) memory[state] = remembered;
        }
        for (int k = 0; k < 4; k++) if (saved_gates && k < gates) saved_gates[gate + k * units] = values[k];
        if (saved_seen) saved_seen[step * units + unit] = seen[i];
        if (is_real) output[state] = result;
        if (outputs) outputs[shown] = is_real || !zeroes_masked ? output[state] : 0;
        seen[i] = output[state] * share;
    }
    """,
    _SQUASH,
)
# `dseen` is the later step's, if there was one. `dnow` is this step's part of `drecalled`, for the next product.
_RETREAT = Program(
    "retreat",
    "const T* dseen, const T* doutputs, const bool* real, const T* kept, const T* saved_gates, const T* notes,"
    f" T* doutput, T* dmemory, T* dgiven, T* drecalled, T* dnow, {_SIZES}, {_OPTIONS}",
    "FOR_EACH(i, count) {"
    + _PLACES
    + """
        T dy = dseen ? doutput[state] + dseen[i] * share : doutput[state], values[4], slopes[4], earlier = 0;
        if (doutputs && (is_real || !zeroes_masked)) dy += doutputs[shown];
        for (int k = 0; k < 4; k++) if (k < gates) values[k] = saved_gates[gate + k * units];
        if (gates == 1) {
            slopes[0] = through_squash(relu, dy, values[0]);
        } else if (gates == 3) {
            slopes[2] = through_squash(relu, dy * (1 - values[0]), values[2]);
            slopes[0] = through_gate(dy * (notes[note] - values[2]), values[0]);
            slopes[1] = through_gate(slopes[2] * notes[note + units], values[1]);
            earlier = dy * values[0];
        } else {
            const T squashed = squash(relu, values[1] * notes[note] + values[0] * values[2]);
            const T dremembered = dmemory[state] + through_squash(relu, dy * values[3], squashed);
            slopes[0] = through_gate(dremembered * values[2], values[0]);
            slopes[1] = through_gate(dremembered * notes[note], values[1]);
            slopes[2] = through_squash(relu, dremembered * values[0], values[2]);
            slopes[3] = through_gate(dy * squashed, values[3]);
            if (is_real) dmemory[state] = dremembered * values[1];
        }
        for (int k = 0; k < 4; k++) if (k < gates) {
            const T recalled = gates == 3 && k == 2 ? slopes[k] * values[1] : slopes[k];
            dgiven[gate + k * units] = is_real ? slopes[k] : 0;
            dnow[now + k * units] = drecalled[gate + k * units] = is_real ? recalled : 0;
        }
        doutput[state] = is_real ? earlier : dy;
    }
    """,
    _SQUASH,
)


def _packed(array: Array | None) -> Array | None:
    return None if array is None else contiguous(array, array.dtype)


class _Sweep(matmul.Sweep):
    def _launch(self, program: Program, like: Array, times: tuple[int, int], *arrays: Any) -> None:
        spec, count = self.spec, len(like) * self.spec.units
        sizes = *times, count, spec.steps, spec.units, spec.gate_count, spec.directions, self.direction
        program.launch(like.dtype, (blocks_for(count),), *arrays, *sizes, int(spec.relu), int(spec.zeroes_masked))

    def _dropped(self, x: Array) -> Array:
        return x if self.kept is None else x * self.kept[:, self.own]

    def forward(self, given: Array, biases: list[Array], last: list[Array], outputs: Array | None) -> None:
        seen, saved = (
            self._dropped(last[0][:, self.own]).copy(),
            [each if each is None else each[self.direction] for each in self.saved],
        )
        read = map(_packed, (given, biases[0] if biases else None, self.real, self.kept))
        arrays = *read, seen, *(*last, None)[:2], outputs, *saved
        for times in self.times():
            self._launch(_ADVANCE, given, times, _packed(seen @ self.recurrent_kernel), *arrays)

    def backward(self, doutputs: Array | None, dfirst: list[Array], dgiven: Array, drecalled: Array) -> None:
        gates, _, notes = (each if each is None else each[self.direction] for each in self.saved)
        dseen, dnow = None, cupy.empty((len(dgiven), self.spec.width), dgiven.dtype)
        read = map(_packed, (doutputs, self.real, self.kept, gates, notes))
        arrays = *read, *(*dfirst, None)[:2], dgiven, drecalled, dnow
        for times in self.times()[::-1]:
            self._launch(_RETREAT, dgiven, times, dseen, *arrays)
            dseen = _packed(dnow @ self.recurrent_kernel.T)
        if dseen is not None:
            dfirst[0][:, self.own] += self._dropped(dseen)


register_kernel("recur", "cuda", floats_only)(functools.partial(matmul.recur, sweep=_Sweep))
register_kernel("recur_gradient", "cuda", floats_only)(functools.partial(matmul.recur_gradient, sweep=_Sweep))
