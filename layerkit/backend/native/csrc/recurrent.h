/* The steps of a recurrent layer, and their gradients. Only what must wait for the step before is here: the products
 * with the input, and those for the kernels' gradients, take all steps at once and are jobs of product.h.
 *
 * A task takes some units of some samples in one direction. Where it has all the units, a job is the whole sequence.
 * Otherwise a job is one step, so that each thread keeps its own part of a large kernel in its cache. */
#pragma once

#include "pointwise.h"
#include "product.h"

enum { SIMPLE_CELL, LSTM_CELL, GRU_CELL };
enum { MAX_GATES = 4, MAX_SAMPLES_PER_TASK = 24 };

/* Some units, and the panels of the packed kernel that give their sums. A row of those is `width` floats. */
typedef struct {
    int32_t first, end, first_panel, end_panel, width;
} Units;

/* What both kernels need. `work` has a row for each direction and sample, which holds its output and its memory (or
 * their gradients), each `state_floats` long, and then two operands for the product, which the steps take in turns.
 * `kept` is the recurrent dropout's factors. It and the given states are (samples, directions, units). */
typedef struct {
    const float *packed, *kept;
    const int32_t *real;
    const Units *parts;
    const Panel *panels;
    float *work;
    int64_t cell, gate_count, relu, samples, steps, units, directions, backwards, zeroes_masked;
    int64_t part_count, groups, samples_per_task, packed_floats, depth, state_floats, operand_floats, work_floats;
    int64_t first_step, end_step; /* step -1 stands for the initial states */
} Recurrence;

typedef struct {
    int64_t direction, group, first_sample, end_sample;
    Units units;
} Share;

/* Neighbouring tasks, which go to the same thread, read the same part of the kernel. */
INLINE Share share_of(const Recurrence *walk, int64_t task) {
    const int64_t group = task % walk->groups, part = task / walk->groups, first = group * walk->samples_per_task;
    return (Share){part / walk->part_count, group, first, least(first + walk->samples_per_task, walk->samples),
                   walk->parts[part % walk->part_count]};
}

/* One sample at one step. */
typedef struct {
    float *output, *memory, *operand, *next_operand;
    int64_t row, row_step; /* in arrays of (directions, samples, steps), and from there to the next step */
    int64_t state, shown;  /* the offsets in a state, and in the sequence of outputs */
    bool is_real;
} Place;

INLINE Place place_of(const Recurrence *walk, const Share *share, int64_t sample, int64_t step) {
    const bool is_reversed = walk->backwards || share->direction;
    const int64_t time = is_reversed ? walk->steps - 1 - step : step, line = share->direction * walk->samples + sample;
    float *work = walk->work + line * walk->work_floats, *operands = work + 2 * walk->state_floats;
    const int64_t shown = sample * walk->steps + (walk->backwards ? step : time), row = line * walk->steps + time;
    return (Place){.output = work,
                   .memory = work + walk->state_floats,
                   .operand = operands + (step & 1) * walk->operand_floats,
                   .next_operand = operands + (~step & 1) * walk->operand_floats,
                   .row = row,
                   .row_step = is_reversed ? -1 : 1,
                   .state = (sample * walk->directions + share->direction) * walk->units,
                   .shown = (shown * walk->directions + share->direction) * walk->units,
                   .is_real = step >= 0 && (!walk->real || walk->real[sample * walk->steps + time])};
}

#define EACH_UNIT(unit, left, range)                                                                                   \
    for (int64_t unit = (range).first, left = (range).end - unit; left > 0; unit += LANES, left -= LANES)

/* Multiplies a step's operands by the kernel. Each sample that is not masked gets the next row of `sums`. */
static void recall(const Recurrence *walk, const Share *share, int64_t step, float *sums) {
    const Units units = share->units;
    const float *origin = place_of(walk, share, share->first_sample, step).operand;
    Row rows[MAX_SAMPLES_PER_TASK];
    int32_t count = 0;
    for (int64_t sample = share->first_sample; sample < share->end_sample; sample++) {
        const Place place = place_of(walk, share, sample, step);
        if (place.is_real) rows[count] = (Row){(int32_t)(place.operand - origin), count * units.width}, count++;
    }
    const Run run = {0, 0, (int32_t)walk->depth};
    Strip strip = {.a = origin, .first_row = rows, .end_row = rows + count, .first_run = &run, .end_run = &run + 1};
    strip.a_step = 1, strip.lanes = LANES;
    for (int32_t index = 0; index < units.end_panel - units.first_panel; index++) {
        /* To and fro, so that a step begins with the panels that the last one left in the cache. */
        const Panel *panel = &walk->panels[step & 1 ? units.end_panel - 1 - index : units.first_panel + index];
        strip.b = walk->packed + share->direction * walk->packed_floats + panel->b;
        strip.b_step = panel->b_step, strip.c = sums + panel->c;
        multiply_strip(&strip, ONE_NUMBER, panel->vectors);
    }
}

INLINE Floats squash(const Recurrence *walk, Floats x) { return walk->relu ? rectify(x) : hyperbolic_tangent(x); }

INLINE Floats through_squash(const Recurrence *walk, Floats dy, Floats y) {
    return walk->relu ? only(y > 0, dy) : dy * (1 - y * y);
}

INLINE Floats through_gate(Floats dy, Floats y) { return dy * y * (1 - y); }

INLINE Floats after_dropout(const Recurrence *walk, Floats x, int64_t at, int64_t left) {
    return walk->kept ? x * load_some(walk->kept + at, left) : x;
}

INLINE Floats load_or_zeros(const float *from, int64_t at, int64_t left) {
    return from ? load_some(from + at, left) : splat(0);
}

/* `gates` comes with the input's share of each gate. For the gradient, which is wanted if there is `seen`, it leaves
 * with the gates' values; `seen` gets what went into the kernel; and `notes` gets an LSTM's memory before the step, or
 * a GRU's output before it and the candidate's share of the product. The biases are a GRU's second, by direction. */
typedef struct {
    const float *first_output, *first_memory, *bias, *other_bias;
    float *gates, *seen, *notes, *outputs, *last_output, *last_memory;
    Recurrence walk;
} Recur;

/* `sums` holds, for each vector of units, a vector for each gate. */
INLINE void advance(const Recur *job, const Share *share, Place place, float *sums, int cell, int gate_count) {
    const Recurrence *walk = &job->walk;
    const int64_t units = walk->units, width = gate_count * units;
    const float *bias = share->direction ? job->other_bias : job->bias;
    float *gates = job->gates + place.row * width;
    EACH_UNIT (unit, left, share->units) {
        float *own = sums + (unit - share->units.first) * gate_count;
        Floats given[MAX_GATES] = {{0}}, recalled[MAX_GATES] = {{0}}, gate[MAX_GATES] = {{0}};
        EACH (n, gate_count) {
            given[n] = load_some(gates + n * units + unit, left), recalled[n] = load(own + n * LANES);
            if (cell == GRU_CELL) recalled[n] += load_or_zeros(bias, n * units + unit, left);
            __builtin_prefetch(gates + place.row_step * width + n * units + unit);
        }
        if (cell == LSTM_CELL) {
            const Floats memory = load(place.memory + unit);
            EACH (n, 4) gate[n] = n == 2 ? squash(walk, given[n] + recalled[n]) : sigmoid(given[n] + recalled[n]);
            store(place.memory + unit, gate[1] * memory + gate[0] * gate[2]);
            store(place.output + unit, gate[3]);
            if (job->seen) store_some(job->notes + place.row * units + unit, memory, left);
        } else if (cell == GRU_CELL) {
            const Floats output = load(place.output + unit);
            EACH (n, 2) gate[n] = sigmoid(given[n] + recalled[n]);
            gate[2] = squash(walk, given[2] + gate[1] * recalled[2]);
            store(place.output + unit, gate[2] + gate[0] * (output - gate[2]));
            if (job->seen) {
                store_some(job->notes + 2 * place.row * units + unit, output, left);
                store_some(job->notes + (2 * place.row + 1) * units + unit, recalled[2], left);
            }
        } else {
            store(place.output + unit, gate[0] = squash(walk, given[0] + recalled[0]));
        }
        if (job->seen) {
            EACH (n, gate_count) store_some(gates + n * units + unit, gate[n], left);
        }
    }
    if (cell != LSTM_CELL) return;
    EACH_UNIT (unit, left, share->units) /* in a loop of its own, or each turn would be one long wait */
        store(place.output + unit, load(place.output + unit) * squash(walk, load(place.memory + unit)));
}

/* Gives the states after a step to the next step, and to the results. */
INLINE void pass_on(const Recur *job, const Share *share, Place place, int64_t step) {
    const Recurrence *walk = &job->walk;
    EACH_UNIT (unit, left, share->units) {
        const Floats output = load(place.output + unit);
        store(place.next_operand + unit, after_dropout(walk, output, place.state + unit, left));
        if (step < 0) continue;
        if (job->seen) store_some(job->seen + place.row * walk->units + unit, load(place.operand + unit), left);
        if (job->outputs)
            store_some(job->outputs + place.shown + unit, place.is_real || !walk->zeroes_masked ? output : splat(0),
                       left);
        if (step < walk->steps - 1) continue;
        store_some(job->last_output + place.state + unit, output, left);
        if (job->last_memory) store_some(job->last_memory + place.state + unit, load(place.memory + unit), left);
    }
}

KERNEL(recur) {
    const Recur job = *(const Recur *)arguments;
    const Share share = share_of(&job.walk, task);
    for (int64_t step = job.walk.first_step; step < job.walk.end_step; step++) {
        float *sums = scratch;
        if (step >= 0) recall(&job.walk, &share, step, sums);
        for (int64_t sample = share.first_sample; sample < share.end_sample; sample++) {
            const Place place = place_of(&job.walk, &share, sample, step);
            if (step < 0) {
                EACH_UNIT (unit, left, share.units) {
                    store(place.output + unit, load_or_zeros(job.first_output, place.state + unit, left));
                    store(place.memory + unit, load_or_zeros(job.first_memory, place.state + unit, left));
                }
            } else if (place.is_real) {
                if (job.walk.cell == LSTM_CELL) advance(&job, &share, place, sums, LSTM_CELL, 4);
                else if (job.walk.cell == GRU_CELL) advance(&job, &share, place, sums, GRU_CELL, 3);
                else advance(&job, &share, place, sums, SIMPLE_CELL, 1);
                sums += share.units.width;
            }
            pass_on(&job, &share, place, step);
        }
    }
    return 0;
}

/* `dgiven` and `drecalled` get the gradients for the input's and the state's shares of the gates. Only a GRU has the
 * second, since in the others they are the same. `totals` gets their sums for each direction and group of samples. */
typedef struct {
    const float *doutputs, *dlast_output, *dlast_memory, *gates, *notes;
    float *dgiven, *drecalled, *totals, *dfirst_output, *dfirst_memory;
    Recurrence walk;
} RecurGradient;

INLINE void add_some(float *to, Floats values, int64_t left) { store_some(to, load_some(to, left) + values, left); }

/* Takes the states' gradients back through a step, but for their way through the kernel, which it leaves as the
 * operand. */
INLINE void retreat(const RecurGradient *job, const Share *share, Place place, float *totals, int cell,
                    int gate_count) {
    const Recurrence *walk = &job->walk;
    const int64_t units = walk->units, width = gate_count * units, earlier = -place.row_step;
    EACH_UNIT (unit, left, share->units) {
        const int64_t at = place.row * width + unit;
        Floats doutput = load(place.output + unit), gate[MAX_GATES] = {{0}}, dgate[MAX_GATES] = {{0}};
        if (place.is_real || !walk->zeroes_masked) doutput += load_or_zeros(job->doutputs, place.shown + unit, left);
        EACH (n, gate_count) {
            gate[n] = only(splat_int(-place.is_real), load_some(job->gates + at + n * units, left));
            __builtin_prefetch(job->gates + at + earlier * width + n * units);
            __builtin_prefetch(job->dgiven + at + earlier * width + n * units, 1);
        }
        if (!place.is_real) {
            store(place.output + unit, doutput);
        } else if (cell == LSTM_CELL) {
            const Floats before = load_some(job->notes + place.row * units + unit, left);
            const Floats shown = squash(walk, gate[1] * before + gate[0] * gate[2]);
            const Floats dmemory = load(place.memory + unit) + through_squash(walk, doutput * gate[3], shown);
            dgate[0] = through_gate(dmemory * gate[2], gate[0]);
            dgate[1] = through_gate(dmemory * before, gate[1]);
            dgate[2] = through_squash(walk, dmemory * gate[0], gate[2]);
            dgate[3] = through_gate(doutput * shown, gate[3]);
            store(place.memory + unit, dmemory * gate[1]), store(place.output + unit, splat(0));
            __builtin_prefetch(job->notes + (place.row + earlier) * units + unit);
        } else if (cell == GRU_CELL) {
            const float *notes = job->notes + 2 * place.row * units + unit;
            dgate[0] = through_gate(doutput * (load_some(notes, left) - gate[2]), gate[0]);
            dgate[2] = through_squash(walk, doutput * (1 - gate[0]), gate[2]);
            dgate[1] = through_gate(dgate[2] * load_some(notes + units, left), gate[1]);
            store(place.output + unit, doutput * gate[0]);
        } else {
            dgate[0] = through_squash(walk, doutput, gate[0]);
            store(place.output + unit, splat(0));
        }
        EACH (n, gate_count) {
            const Floats drecalled = cell == GRU_CELL && n == 2 ? dgate[n] * gate[1] : dgate[n];
            store_some(job->dgiven + at + n * units, dgate[n], left);
            store_some(place.operand + n * units + unit, drecalled, left);
            add_some(totals + n * units + unit, dgate[n], left);
            if (cell != GRU_CELL) continue;
            store_some(job->drecalled + at + n * units, drecalled, left);
            add_some(totals + width + n * units + unit, drecalled, left);
        }
    }
}

KERNEL(recur_gradient) {
    const RecurGradient job = *(const RecurGradient *)arguments;
    const Recurrence *walk = &job.walk;
    const Share share = share_of(walk, task);
    const int64_t bias_rows = walk->cell == GRU_CELL ? 2 * walk->gate_count : walk->gate_count;
    float *totals = job.totals + (share.direction * walk->groups + share.group) * bias_rows * walk->units;
    for (int64_t step = walk->end_step - 1; step >= walk->first_step; step--) {
        const bool is_last = step == walk->steps - 1;
        const float *sums = scratch;
        if (!is_last) recall(walk, &share, step + 1, scratch);
        for (int64_t row = 0; is_last && row < bias_rows; row++)
            EACH_UNIT (unit, left, share.units) store_some(totals + row * walk->units + unit, splat(0), left);
        for (int64_t sample = share.first_sample; sample < share.end_sample; sample++) {
            const Place place = place_of(walk, &share, sample, step);
            if (is_last) {
                EACH_UNIT (unit, left, share.units) {
                    store(place.output + unit, load_or_zeros(job.dlast_output, place.state + unit, left));
                    store(place.memory + unit, load_or_zeros(job.dlast_memory, place.state + unit, left));
                }
            } else if (place_of(walk, &share, sample, step + 1).is_real) {
                EACH_UNIT (unit, left, share.units) {
                    const Floats dseen = load(sums + unit - share.units.first);
                    add_some(place.output + unit, after_dropout(walk, dseen, place.state + unit, left), LANES);
                }
                sums += share.units.width;
            }
            if (step < 0) {
                EACH_UNIT (unit, left, share.units) {
                    const int64_t at = place.state + unit;
                    if (job.dfirst_output) store_some(job.dfirst_output + at, load(place.output + unit), left);
                    if (job.dfirst_memory) store_some(job.dfirst_memory + at, load(place.memory + unit), left);
                }
            } else if (walk->cell == LSTM_CELL) retreat(&job, &share, place, totals, LSTM_CELL, 4);
            else if (walk->cell == GRU_CELL) retreat(&job, &share, place, totals, GRU_CELL, 3);
            else retreat(&job, &share, place, totals, SIMPLE_CELL, 1);
        }
    }
    return 0;
}
