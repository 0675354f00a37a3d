/* Kernels that treat each element, or each row, on its own. */
#pragma once

#include "functions.h"

typedef struct {
    int64_t size, floats_per_task;
} Elements;

#define EACH_VECTOR(at, left, elements, task)                                                                          \
    for (int64_t at = (task) * (elements).floats_per_task,                                                             \
                 left = least((elements).floats_per_task, (elements).size - at);                                       \
         left > 0; at += LANES, left -= LANES)

/* MurmurHash3's finaliser. matmul/random.py has the same, so that every engine drops the same elements. */
INLINE Bits mix(Bits bits) {
    bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
    return bits ^ bits >> 16;
}

typedef struct {
    const float *x;
    const uint32_t *key;
    float *y;
    Elements elements;
    int64_t threshold;
    double factor;
} Dropout;

KERNEL(dropout) {
    const Dropout job = *(const Dropout *)arguments;
    const uint32_t first = job.key[0], second = job.key[1];
    EACH_VECTOR (at, left, job.elements, task) {
        Bits bits = mix(mix((Bits)lane_numbers() + (first + (uint32_t)at)) ^ second);
        store_some(job.y + at, only(bits >= (uint32_t)job.threshold, load_some(job.x + at, left) * (float)job.factor),
                   left);
    }
    return 0;
}

/* The softmax of each row. With `labels`, also its cross-entropy, and y becomes that loss's gradient. */
typedef struct {
    const float *x;
    const int32_t *labels;
    float *y, *losses;
    int64_t rows, classes, rows_per_task;
} Softmax;

KERNEL(softmax) {
    const Softmax job = *(const Softmax *)arguments;
    for (int64_t row = task * job.rows_per_task; row < least((task + 1) * job.rows_per_task, job.rows); row++) {
        const float *x = job.x + row * job.classes;
        float *y = job.y + row * job.classes, top = x[0], total = 0;
        Floats tops = splat(top), totals = {0};
        int64_t whole = 0;
        for (; whole + LANES <= job.classes; whole += LANES) tops = larger(load(x + whole), tops);
        for (int lane = 0; whole && lane < LANES; lane++) top = tops[lane] > top ? tops[lane] : top;
        for (int64_t at = whole; at < job.classes; at++) top = x[at] > top ? x[at] : top;
        for (int64_t at = 0, left = job.classes; left > 0; at += LANES, left -= LANES) {
            Floats exponentials = exp_negative(load_some(x + at, left) - top);
            totals += only(lane_numbers() < (int32_t)least(left, LANES), exponentials);
            store_some(y + at, exponentials, left);
        }
        EACH (lane, LANES) total += totals[lane];
        for (int64_t at = 0, left = job.classes; left > 0; at += LANES, left -= LANES)
            store_some(y + at, load_some(y + at, left) / total, left);
        if (!job.labels) continue;
        const int64_t label = job.labels[row];
        if (label < 0 || label >= job.classes) return 1;
        job.losses[row] = logf(total) - (x[label] - top);
        y[label] -= 1;
    }
    return 0;
}
