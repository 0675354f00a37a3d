/* Pooling. `taps` lists, for each window, the offsets of its elements in a sample, earliest first, and then -1 for each
 * that is padding. With `factors` the window's sum is multiplied by its factor; without, it gives its maximum. */
#pragma once

#include "simd.h"

typedef struct {
    int64_t windows, tap_count, channels, input_floats;
} Windows;

typedef struct {
    const float *x;
    const int32_t *taps;
    const float *factors;
    float *y;
    Windows shape;
    int64_t total_windows, windows_per_task;
} Pool;

KERNEL(pool) {
    const Pool job = *(const Pool *)arguments;
    const Windows shape = job.shape;
    const int64_t first = task * job.windows_per_task, end = least(first + job.windows_per_task, job.total_windows);
    const float *x = job.x + first / shape.windows * shape.input_floats;
    for (int64_t index = first, window = first % shape.windows; index < end; index++) {
        const int32_t *taps = job.taps + window * shape.tap_count;
        for (int64_t column = 0, left = shape.channels; left > 0; column += LANES, left -= LANES) {
            Floats result = load_some(x + taps[0] + column, left);
            for (int64_t tap = 1; tap < shape.tap_count && taps[tap] >= 0; tap++) {
                Floats value = load_some(x + taps[tap] + column, left);
                result = job.factors ? result + value : choose(value != value, value, larger(value, result));
            }
            store_some(job.y + index * shape.channels + column, job.factors ? result * job.factors[window] : result,
                       left);
        }
        if (++window == shape.windows) window = 0, x += shape.input_floats;
    }
    return 0;
}

/* Windows may overlap, so a task takes whole samples. Where they do not, each element is written and never read,
 * and only the `gaps` between the windows need zeros. */
typedef struct {
    const float *dy, *x, *y;
    const int32_t *taps, *gaps;
    const float *factors;
    float *dx;
    Windows shape;
    int64_t samples, samples_per_task, gap_count, overlaps;
} PoolGradient;

KERNEL(pool_gradient) {
    const PoolGradient job = *(const PoolGradient *)arguments;
    const Windows shape = job.shape;
    for (int64_t sample = task * job.samples_per_task; sample < least((task + 1) * job.samples_per_task, job.samples);
         sample++) {
        const int64_t input = sample * shape.input_floats;
        if (job.overlaps) memset(job.dx + input, 0, (size_t)shape.input_floats * sizeof(float));
        for (int64_t gap = 0; gap < job.gap_count; gap++)
            memset(job.dx + input + job.gaps[gap], 0, (size_t)shape.channels * sizeof(float));
        for (int64_t window = 0; window < shape.windows; window++) {
            const int32_t *taps = job.taps + window * shape.tap_count;
            const int64_t output = (sample * shape.windows + window) * shape.channels;
            for (int64_t column = 0, left = shape.channels; left > 0; column += LANES, left -= LANES) {
                Floats unclaimed = load_some(job.dy + output + column, left), maximum = {0};
                if (job.factors) unclaimed *= job.factors[window];
                else maximum = load_some(job.y + output + column, left);
                for (int64_t tap = 0; tap < shape.tap_count && taps[tap] >= 0; tap++) {
                    const int64_t at = input + taps[tap] + column;
                    Floats share = unclaimed;
                    if (!job.factors) {
                        Floats value = load_some(job.x + at, left);
                        Ints wins = (value == maximum) | (value != value);
                        share = only(wins, unclaimed), unclaimed = only(~wins, unclaimed);
                    }
                    store_some(job.dx + at, job.overlaps ? share + load_some(job.dx + at, left) : share, left);
                }
            }
        }
    }
    return 0;
}
