/* An axis through a banded matrix. matmul/banded.py says what it means. */
#pragma once

#include "pointwise.h"

/* x is (outer, old_size, inner), and y is (outer, new_size, inner). A task takes some of y's rows of `inner` floats. */
typedef struct {
    const float *x;
    const int32_t *starts;
    const float *weights;
    float *y;
    int64_t rows, old_size, new_size, width, inner, rows_per_task;
} BandedProduct;

KERNEL(banded_product) {
    const BandedProduct job = *(const BandedProduct *)arguments;
    const int64_t first = task * job.rows_per_task, end = least(first + job.rows_per_task, job.rows);
    int64_t outer = first / job.new_size, place = first % job.new_size;
    for (int64_t row = first; row < end; row++) {
        const float *from = job.x + (outer * job.old_size + job.starts[place]) * job.inner;
        const float *weights = job.weights + place * job.width;
        ALONG (at, left, job.inner) {
            Floats total = splat(0);
            for (int64_t tap = 0; tap < job.width; tap++)
                total += weights[tap] * load_some(from + tap * job.inner + at, left);
            store_some(job.y + row * job.inner + at, total, left);
        }
        if (++place == job.new_size) place = 0, outer++;
    }
    return 0;
}
