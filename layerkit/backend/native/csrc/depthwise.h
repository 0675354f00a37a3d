/* Depthwise convolution and its two gradients, for the usual windows and strides along the last axis. With those known
 * to the compiler, each vector that is loaded serves all the windows that hold it. depthwise.py makes the tables. */
#pragma once

#include "tile.h"

enum { OUTPUT, INPUT_GRADIENT, KERNEL_GRADIENT };
enum { STRETCH = 8, MAX_WINDOW = 7 };

/* STRETCH neighbouring positions of a line of the target, and the positions of the source that they meet. Each mask has
 * a bit for those that exist. */
typedef struct {
    int32_t target, source, target_mask, source_mask;
} Neighbourhood;

/* A line is all the positions along the last axis. For each target line of a sample and each line of the kernel,
 * `sources` has the source line or -1. A task takes its lines a band at a time.
 * For the kernel's gradient the target is dy, and is read; `kernel` gets each task's partial sums. */
typedef struct {
    const float *source, *shift;
    const int32_t *sources;
    const Neighbourhood *stretches;
    float *kernel, *target;
    int64_t result, window, stride, channels, stretch_count, kernel_lines, sample_lines, source_floats, source_line;
    int64_t target_line, lines, lines_per_task, band, lead, relu;
} Depthwise;

typedef struct {
    int result, window, stride;
    bool is_ragged;
} DepthwiseShape;

/* The tap through which a stretch's target meets its source. It may be outside the window. */
INLINE int tap_between(DepthwiseShape shape, int target, int source) {
    if (shape.result != INPUT_GRADIENT) return source - target * shape.stride;
    return target + ((shape.window - 1) / shape.stride - source) * shape.stride;
}

/* One vector of channels of one stretch. The pointers are to that channel, in the sample and in the target's line. */
INLINE void depthwise_stretch(const Depthwise *job, DepthwiseShape shape, Neighbourhood where, const int32_t *sources,
                              const float *sample, float *kernel, float *line, Floats shift, int64_t left) {
    const int64_t channels = job->channels;
    const bool sums_taps = shape.result == KERNEL_GRADIENT;
    const int reach = shape.result == INPUT_GRADIENT ? (STRETCH + shape.window - 2) / shape.stride + 1
                                                     : (STRETCH - 1) * shape.stride + shape.window;
    Floats targets[STRETCH], taps[MAX_WINDOW];
    EACH (target, STRETCH) {
        const bool is_read = sums_taps && where.target_mask >> target & 1;
        targets[target] = is_read ? load_some(line + (where.target + target) * channels, left) : splat(0);
    }
    for (int64_t index = 0; index < job->kernel_lines; index++, kernel += shape.window * channels) {
        if (sources[index] < 0) continue;
        EACH (tap, shape.window) taps[tap] = sums_taps ? splat(0) : load_some(kernel + tap * channels, left);
        int64_t at = sources[index] * job->source_line + where.source * channels;
        EACH (source, reach) {
            if (__builtin_expect(where.source_mask >> source & 1, 1)) {
                const Floats values = load_some(sample + at, left);
                EACH (target, STRETCH) {
                    const int tap = tap_between(shape, target, source);
                    if (tap < 0 || tap >= shape.window) continue;
                    if (!sums_taps) targets[target] += values * taps[tap];
                    /* A missing target is 0, which would not silence an infinite source. */
                    else if (where.target_mask >> target & 1) taps[tap] += values * targets[target];
                }
            }
            at += channels;
        }
        if (sums_taps) {
            EACH (tap, shape.window)
                store_some(kernel + tap * channels, load_some(kernel + tap * channels, left) + taps[tap], left);
        }
    }
    if (sums_taps) return;
    const Floats floor = splat(job->relu ? 0 : -INFINITY);
    EACH (target, STRETCH)
        if (__builtin_expect(where.target_mask >> target & 1, 1))
            store_some(line + (where.target + target) * channels, larger(floor, targets[target] + shift), left);
}

/* One vector of channels of a band. Going down the lines finds most of the source in the first cache. */
INLINE void depthwise_band(const Depthwise *job, DepthwiseShape shape, int64_t first, int64_t end, int64_t channel,
                           float *kernel, Stream *streams) {
    const int64_t left = shape.is_ragged ? (job->channels - channel) % LANES : LANES;
    const Floats shift = job->shift ? load_some(job->shift + channel, left) : splat(0);
    const int64_t first_sample = first / job->sample_lines, first_own = first % job->sample_lines;
    for (int64_t stretch = 0; stretch < job->stretch_count; stretch++) {
        const float *sample = job->source + first_sample * job->source_floats + channel;
        for (int64_t line = first, own = first_own; line < end; line++) {
            fetch_ahead(&streams[0], 1), fetch_ahead(&streams[1], 1);
            depthwise_stretch(job, shape, job->stretches[stretch], job->sources + own * job->kernel_lines, sample,
                              kernel + channel, job->target + line * job->target_line + channel, shift, left);
            if (++own == job->sample_lines) own = 0, sample += job->source_floats;
        }
    }
}

/* The compiler makes a copy of the loops for each shape. */
#define BAND(result, window, stride, is_ragged)                                                                        \
    static void band_##result##_##window##_##stride##_##is_ragged(                                                     \
        const Depthwise *restrict job, int64_t first, int64_t end, int64_t channel, float *kernel, Stream *streams) {  \
        depthwise_band(job, (DepthwiseShape){result, window, stride, is_ragged}, first, end, channel, kernel, streams);\
    }
#define NAME_OF_BAND(result, window, stride, is_ragged) band_##result##_##window##_##stride##_##is_ragged,
#define BAND_STRIDES(X, result, window)                                                                                \
    X(result, window, 1, 0) X(result, window, 1, 1) X(result, window, 2, 0) X(result, window, 2, 1)
#define BAND_WINDOWS(X, result) BAND_STRIDES(X, result, 3) BAND_STRIDES(X, result, 5) BAND_STRIDES(X, result, 7)
#define ALL_BANDS(X) BAND_WINDOWS(X, OUTPUT) BAND_WINDOWS(X, INPUT_GRADIENT) BAND_WINDOWS(X, KERNEL_GRADIENT)
ALL_BANDS(BAND)

KERNEL(depthwise) {
    static void (*const by_shape[])(const Depthwise *, int64_t, int64_t, int64_t, float *, Stream *) = {
        ALL_BANDS(NAME_OF_BAND)};
    const Depthwise *job = arguments;
    const int64_t shape = ((job->result * 3 + job->window / 2 - 1) * 2 + job->stride - 1) * 2;
    const int64_t last = least((task + 1) * job->lines_per_task, job->lines);
    const int64_t kernel_size = job->kernel_lines * job->window * job->channels;
    const double stretches = (double)job->stretch_count * ((job->channels + LANES - 1) / LANES);
    const double source_per_line = (double)job->source_floats / job->sample_lines;
    float *kernel = job->kernel;
    if (job->result == KERNEL_GRADIENT) memset(kernel += task * kernel_size, 0, kernel_size * sizeof(float));
    for (int64_t first = task * job->lines_per_task; first < last; first += job->band) {
        const int64_t end = least(first + job->band, last);
        Stream streams[2] = {{0}}; /* the next band */
        if (job->lead && end < job->lines) {
            streams[0] = (Stream){job->source + job->lead, source_per_line / stretches, end * source_per_line};
            streams[1] = (Stream){job->target + end * job->target_line, job->target_line / stretches, 0};
        }
        for (int64_t channel = 0; channel < job->channels; channel += LANES)
            by_shape[shape + (job->channels - channel < LANES)](job, first, end, channel, kernel, streams);
    }
    return 0;
}
