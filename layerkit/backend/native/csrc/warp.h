/* Bilinear reading of images through a transform each. matmul/warp.py says what it means. */
#pragma once

#include "simd.h"

enum { FILL_CONSTANT, FILL_NEAREST, FILL_WRAP, FILL_MIRROR, FILL_REFLECT };
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));

/* A task takes some of all the images' rows. */
typedef struct {
    const float *x, *transforms;
    float *y;
    int64_t rows, height, width, channels, fill_mode, rows_per_task;
    double fill_value;
} Warp;

/* The pixel that stands at a whole coordinate, or -1 for the constant. */
INLINE int32_t pixel_at(int32_t at, int32_t size, int64_t fill_mode) {
    if (at >= 0 && at < size) return at;
    if (fill_mode == FILL_CONSTANT) return -1;
    if (fill_mode == FILL_NEAREST || size == 1) return at < 0 ? 0 : size - 1;
    const int32_t period = fill_mode == FILL_WRAP ? size : fill_mode == FILL_MIRROR ? 2 * size - 2 : 2 * size;
    if (at < -period || at >= period) at %= period;
    at += at < 0 ? period : 0;
    return at < size ? at : period - at - (fill_mode == FILL_REFLECT);
}

/* The floor, kept within what an int32 holds. NaN goes to the lower end. */
INLINE Ints whole_part(Floats values) {
    const Floats kept = -larger(-larger(values, splat(-1e9f)), splat(-1e9f));
    const Ints cut = __builtin_convertvector(kept, Ints);
    return cut + (__builtin_convertvector(cut, Floats) > kept);
}

#define BLEND(a, b, c, d, right, lower)                                                                                \
    (((a) + ((b) - (a)) * (right)) + (((c) + ((d) - (c)) * (right)) - ((a) + ((b) - (a)) * (right))) * (lower))

KERNEL(warp) {
    const Warp job = *(const Warp *)arguments;
    const int64_t channels = job.channels, line = job.width * channels, spare = -channels & 3;
    const int64_t first = task * job.rows_per_task, last_start = job.height * line - channels - spare;
    for (int64_t row = first; row < least(first + job.rows_per_task, job.rows); row++) {
        const float *image = job.x + row / job.height * job.height * line, *t = job.transforms + row / job.height * 8;
        const float y = (float)(row % job.height), fill = (float)job.fill_value;
        for (int64_t start = 0; start < job.width; start += LANES) {
            const Floats x = __builtin_convertvector(lane_numbers() + (int32_t)start, Floats);
            const Floats k = t[6] * x + (t[7] * y + 1);
            const Floats across = (t[0] * x + (t[1] * y + t[2])) / k, down = (t[3] * x + (t[4] * y + t[5])) / k;
            const Ints left = whole_part(across), top = whole_part(down);
            const Floats right = across - __builtin_convertvector(left, Floats);
            const Floats lower = down - __builtin_convertvector(top, Floats);
            for (int lane = 0; lane < least(LANES, job.width - start); lane++) {
                int64_t at[4];
                const int64_t column = (start + lane) * channels;
                bool is_whole = column + channels + spare <= line; /* whether vectors of four stay within both images */
                if ((uint32_t)left[lane] < job.width - 1 && (uint32_t)top[lane] < job.height - 1) {
                    EACH (i, 4) at[i] = (top[lane] + i / 2) * line + (left[lane] + i % 2) * channels;
                    is_whole &= at[3] <= last_start;
                } else {
                    EACH (i, 4) {
                        const int64_t r = pixel_at(top[lane] + i / 2, (int32_t)job.height, job.fill_mode);
                        const int64_t c = pixel_at(left[lane] + i % 2, (int32_t)job.width, job.fill_mode);
                        at[i] = (r | c) < 0 ? -1 : r * line + c * channels;
                        is_whole &= at[i] >= 0 && at[i] <= last_start;
                    }
                }
                float *to = job.y + row * line + column;
                for (int64_t channel = 0; is_whole && channel < channels; channel += 4) {
                    Four v[4];
                    EACH (i, 4) v[i] = *(const Four *)(image + at[i] + channel);
                    *(Four *)(to + channel) = BLEND(v[0], v[1], v[2], v[3], right[lane], lower[lane]);
                }
                for (int64_t channel = 0; !is_whole && channel < channels; channel++) {
                    float v[4];
                    EACH (i, 4) v[i] = at[i] < 0 ? fill : image[at[i] + channel];
                    to[channel] = BLEND(v[0], v[1], v[2], v[3], right[lane], lower[lane]);
                }
            }
        }
    }
    return 0;
}
