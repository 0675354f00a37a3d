/* A convolution whose output is pooled to one maximum for each sample and filter. Only the winning window has a
 * gradient, so that work is a window for each, and not a whole convolution. */
#pragma once

#include "product.h"
#include "select.h"

enum { WINDOWS_AT_ONCE = 96 };

/* The maxima of padded sequences, with a stride of 1. The windows that padding would add are never computed.
 * A task takes one panel of the filters for some samples. matmul/fused.py says what the results are. */
typedef struct {
    const float *x, *packed;
    const int32_t *real;
    const Run *runs;
    const Panel *panels;
    float *y, *found;
    int32_t *winners;
    int64_t samples, steps, channels, filters, run_count, span, before, growth, groups, samples_per_task;
} MaskedMaximum;

/* Copies the steps under `count` windows, with zeros for those that are masked or lie outside. */
static void stage_steps(const MaskedMaximum *job, int64_t sample, int64_t first_window, int64_t count, float *to) {
    const int64_t first = first_window - job->before;
    const size_t bytes = (size_t)job->channels * sizeof(float);
    for (int64_t step = first; step < first + count + job->span - 1; step++, to += job->channels) {
        const int64_t row = sample * job->steps + step;
        if (step >= 0 && step < job->steps && job->real[row]) memcpy(to, job->x + row * job->channels, bytes);
        else memset(to, 0, bytes);
    }
}

static void find_maxima(const MaskedMaximum *job, int64_t sample, const Panel *panel, float *scratch) {
    const int32_t *real = job->real + sample * job->steps, width = panel->vectors * LANES;
    int64_t first = 0, end = job->steps;
    while (first < end && !real[first]) first++;
    while (first < end && !real[end - 1]) end--;
    end += first < end ? job->growth : 0;
    float *sums = scratch, *staged = scratch + WINDOWS_AT_ONCE * width;
    Row rows[WINDOWS_AT_ONCE];
    Strip strip = {.a = staged, .b = job->packed + panel->b, .c = sums, .a_step = 1, .b_step = width, .lanes = LANES};
    strip.first_row = rows, strip.first_run = job->runs, strip.end_run = job->runs + job->run_count;
    Leader leaders[MAX_TILE_VECTORS];
    EACH (n, MAX_TILE_VECTORS) leaders[n] = no_leader();
    for (int64_t start = first; start < end; start += WINDOWS_AT_ONCE) {
        const int32_t count = (int32_t)least(end - start, WINDOWS_AT_ONCE);
        stage_steps(job, sample, start, count, staged);
        for (int32_t row = 0; row < count; row++) rows[row] = (Row){row * (int32_t)job->channels, row * width};
        strip.end_row = rows + count;
        multiply_strip(&strip, ONE_NUMBER, panel->vectors);
        for (int n = 0; n < panel->vectors; n++)
            for (int32_t row = 0; row < count; row++)
                if (job->growth || real[start + row])
                    leaders[n] = challenged(leaders[n], load(sums + row * width + n * LANES), (int32_t)start + row);
    }
    for (int n = 0; n < panel->vectors; n++) {
        const int64_t filter = panel->c + n * LANES, at = sample * job->filters + filter, left = job->filters - filter;
        store_some(job->y + at, leaders[n].values, left);
        store_some(job->winners + at, (Floats)leaders[n].steps, left);
        store_some(job->found + at, splat(first < end), left);
    }
}

KERNEL(masked_maximum) {
    const MaskedMaximum *job = arguments;
    const int64_t first = task % job->groups * job->samples_per_task;
    for (int64_t sample = first; sample < least(first + job->samples_per_task, job->samples); sample++)
        find_maxima(job, sample, &job->panels[task / job->groups], scratch);
    return 0;
}

/* `taps` gives each window's positions in a sample, or -1 for padding, as which those that are not `real` count too.
 * `filters` is (filter, tap, channel). It or the input is the result: a task takes some samples, or some filters. */
typedef struct {
    const float *dy;
    const int32_t *winners, *real, *taps;
    float *input, *filters;
    int64_t samples, filter_count, tap_count, channels, positions, for_input, per_task;
} WinnersGradient;

INLINE void add_multiple(float *to, const float *from, float factor, int64_t count) {
    for (int64_t at = 0, left = count; left > 0; at += LANES, left -= LANES)
        store_some(to + at, load_some(to + at, left) + load_some(from + at, left) * factor, left);
}

KERNEL(winners_gradient) {
    const WinnersGradient job = *(const WinnersGradient *)arguments;
    const int64_t first = task * job.per_task,
                  end = least(first + job.per_task, job.for_input ? job.samples : job.filter_count);
    const int64_t depth = job.tap_count * job.channels, each = job.for_input ? job.positions * job.channels : depth;
    memset((job.for_input ? job.input : job.filters) + first * each, 0, (size_t)((end - first) * each) * sizeof(float));
    for (int64_t sample = job.for_input ? first : 0; sample < (job.for_input ? end : job.samples); sample++) {
        for (int64_t filter = job.for_input ? 0 : first; filter < (job.for_input ? job.filter_count : end); filter++) {
            const float gradient = job.dy[sample * job.filter_count + filter];
            const int32_t winner = job.winners[sample * job.filter_count + filter];
            if (gradient == 0 || winner < 0) continue;
            const int32_t *taps = job.taps + winner * job.tap_count;
            for (int64_t tap = 0; tap < job.tap_count; tap++) {
                const int64_t position = sample * job.positions + taps[tap];
                if (taps[tap] < 0 || (job.real && !job.real[position])) continue;
                float *input = job.input + position * job.channels;
                float *weights = job.filters + filter * depth + tap * job.channels;
                add_multiple(job.for_input ? input : weights, job.for_input ? weights : input, gradient, job.channels);
            }
        }
    }
    return 0;
}
