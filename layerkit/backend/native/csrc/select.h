/* Kernels that pick elements and put them back: k-max, and the rows of a table. */
#pragma once

#include "simd.h"

/* K-max of (samples, steps, channels). Each lane works on a channel of its own; a task takes some vectors of them. */
typedef struct {
    const float *x;
    const int32_t *counts, *mask;
    float *y;
    int32_t *positions;
    int64_t steps, channels, width, vectors, vectors_per_task;
} KMax;

/* One vector of channels of one sample. */
typedef struct {
    const float *x;
    const int32_t *mask;
    float *y;
    int32_t *positions;
    int64_t steps, channels, left;
} Lines;

/* Integers in the order of the floats, with NaN above all and both zeros equal. */
INLINE Ints sort_keys(Floats values) {
    Ints bits = (Ints)values, sign = bits >> 31, magnitude = bits & INT32_MAX;
    return choose_int(values != values, splat_int(INT32_MAX), (magnitude ^ sign) - sign);
}

INLINE void put(Lines lines, int64_t slot, Floats values, Ints steps) {
    store_some(lines.y + slot * lines.channels, values, lines.left);
    store_some(lines.positions + slot * lines.channels, (Floats)steps, lines.left);
}

/* The largest value so far in each lane, and its step. */
typedef struct {
    Floats values;
    Ints keys, steps;
} Leader;

INLINE Leader no_leader(void) { return (Leader){splat(0), splat_int(INT32_MIN), splat_int(-1)}; }

INLINE Leader challenged(Leader leader, Floats values, int32_t step) {
    const Ints keys = sort_keys(values), wins = keys > leader.keys;
    return (Leader){choose(wins, values, leader.values), choose_int(wins, keys, leader.keys),
                    choose_int(wins, splat_int(step), leader.steps)};
}

static void select_largest(Lines lines) {
    Leader leader = no_leader();
    for (int32_t step = 0; step < lines.steps; step++)
        if (!lines.mask || lines.mask[step])
            leader = challenged(leader, load_some(lines.x + step * lines.channels, lines.left), step);
    put(lines, 0, leader.values, leader.steps);
}

INLINE Ints count_above(const Ints *keys, int64_t steps, Ints bound) {
    Ints even = {0}, odd = steps % 2 ? keys[steps - 1] > bound : (Ints){0};
    for (int64_t step = 0; step + 1 < steps; step += 2) even += keys[step] > bound, odd += keys[step + 1] > bound;
    return -(even + odd);
}

/* The highest threshold that k keys reach, found a bit at a time. It stops once exactly k reach it in every lane. */
static Ints threshold_for(const Ints *keys, int64_t steps, int32_t k, Ints is_done) {
    Ints threshold = splat_int(INT32_MIN);
    for (int bit = 31; bit >= 0 && any(~is_done); bit--) {
        Ints trial = threshold ^ (int32_t)(1u << bit), count = count_above(keys, steps, trial - 1);
        threshold = choose_int(count >= k, trial, threshold);
        is_done |= count == k;
    }
    return threshold;
}

static void select_several(Lines lines, int32_t k, float *scratch) {
    const int64_t steps = lines.steps;
    Ints *keys = (Ints *)scratch, *moves = keys;
    Floats *values = (Floats *)scratch + steps;
    for (int64_t step = 0; step < steps; step++) {
        values[step] = load_some(lines.x + step * lines.channels, lines.left);
        keys[step] = lines.mask && !lines.mask[step] ? splat_int(INT32_MIN) : sort_keys(values[step]);
    }
    Ints threshold = threshold_for(keys, steps, k, lane_numbers() >= (int32_t)least(lines.left, LANES));
    /* A chosen step must move to the front by the number of steps left out before it. The earliest ties get in. */
    Ints ties_wanted = k - count_above(keys, steps, threshold), left_out = {0};
    for (int64_t step = 0; step < steps; step++) {
        Ints is_tie = keys[step] == threshold, is_chosen = (keys[step] > threshold) | (is_tie & (ties_wanted > 0));
        moves[step] = left_out & is_chosen;
        ties_wanted += is_tie, left_out -= ~is_chosen;
    }
    /* Moving by 1, 2, 4, ... as the bits of each distance say, no two chosen steps ever meet. */
    for (int32_t distance = 1; distance <= steps - k; distance *= 2) {
        for (int64_t step = 0; step + distance < steps; step++) {
            Ints arrives = (moves[step + distance] & distance) != 0;
            moves[step] = choose_int(arrives, moves[step + distance], moves[step]);
            values[step] = choose(arrives, values[step + distance], values[step]);
            moves[step + distance] &= ~arrives;
        }
    }
    for (int32_t slot = 0; slot < k; slot++) put(lines, slot, values[slot], moves[slot] + slot);
}

KERNEL(k_max) {
    const KMax job = *(const KMax *)arguments;
    const int64_t per_sample = (job.channels + LANES - 1) / LANES;
    for (int64_t vector = task * job.vectors_per_task; vector < least((task + 1) * job.vectors_per_task, job.vectors);
         vector++) {
        const int64_t sample = vector / per_sample, column = vector % per_sample * LANES;
        const int64_t output = sample * job.width * job.channels + column;
        Lines lines = {.x = job.x + sample * job.steps * job.channels + column,
                       .y = job.y + output,
                       .positions = job.positions + output,
                       .mask = job.mask ? job.mask + sample * job.steps : NULL,
                       .steps = job.steps,
                       .channels = job.channels,
                       .left = job.channels - column};
        int64_t real = job.steps;
        for (int64_t step = 0; lines.mask && step < job.steps; step++) real -= !lines.mask[step];
        int64_t k = least(least(real, job.width), job.counts ? job.counts[sample] : job.width);
        if (k == 1) select_largest(lines);
        if (k > 1) select_several(lines, (int32_t)k, scratch);
        for (int64_t slot = k > 0 ? k : 0; slot < job.width; slot++) put(lines, slot, splat(0), splat_int(-1));
    }
    return 0;
}

/* The gradient of k-max. A task takes a stretch of channels of some samples, small enough to stay in the cache. */
typedef struct {
    const float *dy;
    const int32_t *positions;
    float *dx;
    int64_t samples, steps, channels, width, samples_per_task, channels_per_task;
} ScatterSteps;

KERNEL(scatter_steps) {
    const ScatterSteps job = *(const ScatterSteps *)arguments;
    const int64_t stretches = (job.channels + job.channels_per_task - 1) / job.channels_per_task;
    const int64_t start = task % stretches * job.channels_per_task,
                  end = least(start + job.channels_per_task, job.channels);
    const int64_t first = task / stretches * job.samples_per_task;
    for (int64_t sample = first; sample < least(first + job.samples_per_task, job.samples); sample++) {
        float *dx = job.dx + sample * job.steps * job.channels;
        for (int64_t step = 0; step < job.steps; step++)
            for (int64_t column = start; column < end; column += LANES)
                store_some(dx + step * job.channels + column, splat(0), end - column);
        for (int64_t slot = sample * job.width; slot < (sample + 1) * job.width; slot++) {
            for (int64_t channel = start; channel < end; channel++) {
                int64_t step = job.positions[slot * job.channels + channel];
                if (step >= 0 && step < job.steps)
                    dx[step * job.channels + channel] = job.dy[slot * job.channels + channel];
            }
        }
    }
    return 0;
}

/* Row i is the table's row ids[i]. With `allows_none`, an id of -1 gives zeros. A bad id is refused. */
typedef struct {
    const float *table;
    const int32_t *ids;
    float *rows;
    int64_t table_rows, count, width, rows_per_task, allows_none;
} GatherRows;

KERNEL(gather_rows) {
    const GatherRows job = *(const GatherRows *)arguments;
    for (int64_t row = task * job.rows_per_task; row < least((task + 1) * job.rows_per_task, job.count); row++) {
        const int64_t id = job.ids[row];
        if (id < -job.allows_none || id >= job.table_rows) return 1;
        for (int64_t column = 0, left = job.width; left > 0; column += LANES, left -= LANES)
            store_some(job.rows + row * job.width + column,
                       id < 0 ? splat(0) : load_some(job.table + id * job.width + column, left), left);
    }
    return 0;
}

/* The gradient of gather_rows. Each task owns some rows of the table, and adds to them in the order of the ids. */
typedef struct {
    const float *rows;
    const int32_t *ids;
    float *table;
    int64_t table_rows, count, width, rows_per_task;
} ScatterRows;

KERNEL(scatter_rows) {
    const ScatterRows job = *(const ScatterRows *)arguments;
    const int64_t first = task * job.rows_per_task, owned = least(job.rows_per_task, job.table_rows - first);
    memset(job.table + first * job.width, 0, (size_t)(owned * job.width) * sizeof(float));
    for (int64_t row = 0; row < job.count; row++) {
        if ((uint64_t)(job.ids[row] - first) >= (uint64_t)owned) continue;
        float *sums = job.table + job.ids[row] * job.width;
        for (int64_t column = 0, left = job.width; left > 0; column += LANES, left -= LANES)
            store_some(sums + column,
                       load_some(sums + column, left) + load_some(job.rows + row * job.width + column, left), left);
    }
    return 0;
}
