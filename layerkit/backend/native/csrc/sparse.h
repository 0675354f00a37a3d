/* The gradients of a convolution whose output was pooled to one maximum for each sample and filter. Only the winning
 * window has a gradient, so the work is a window for each, and not a whole convolution. */
#pragma once

#include "simd.h"

/* `taps` gives each window's offsets in a sample, or -1 for padding. `filters` is (filter, tap, channel). One of the
 * two is the result: a task takes some samples of the input, or some filters. */
typedef struct {
    const float *dy;
    const int32_t *winners, *taps;
    float *input, *filters;
    int64_t samples, filter_count, tap_count, channels, input_floats, for_input, per_task;
} WinnersGradient;

INLINE void add_multiple(float *to, const float *from, float factor, int64_t count) {
    for (int64_t at = 0, left = count; left > 0; at += LANES, left -= LANES)
        store_some(to + at, load_some(to + at, left) + load_some(from + at, left) * factor, left);
}

KERNEL(winners_gradient) {
    const WinnersGradient job = *(const WinnersGradient *)arguments;
    const int64_t first = task * job.per_task,
                  end = least(first + job.per_task, job.for_input ? job.samples : job.filter_count);
    const int64_t depth = job.tap_count * job.channels, each = job.for_input ? job.input_floats : depth;
    memset((job.for_input ? job.input : job.filters) + first * each, 0, (size_t)((end - first) * each) * sizeof(float));
    for (int64_t sample = job.for_input ? first : 0; sample < (job.for_input ? end : job.samples); sample++) {
        for (int64_t filter = job.for_input ? 0 : first; filter < (job.for_input ? job.filter_count : end); filter++) {
            const float gradient = job.dy[sample * job.filter_count + filter];
            const int32_t *taps = job.taps + job.winners[sample * job.filter_count + filter] * job.tap_count;
            for (int64_t tap = 0; gradient != 0 && tap < job.tap_count; tap++) {
                if (taps[tap] < 0) continue;
                float *input = job.input + sample * job.input_floats + taps[tap];
                float *weights = job.filters + filter * depth + tap * job.channels;
                add_multiple(job.for_input ? input : weights, job.for_input ? weights : input, gradient, job.channels);
            }
        }
    }
    return 0;
}
