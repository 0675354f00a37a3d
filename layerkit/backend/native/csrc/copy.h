/* Copies between strided arrays: padding, slicing, joining, transposing and repeating. */
#pragma once

#include "pointwise.h"

enum { COPY_AXES = 6, LAST_AXIS = COPY_AXES - 1 };

/* Strides count floats. The target's last is 1. The source's may be 0 or negative, and it begins at `source_start`. */
typedef struct {
    const float *source;
    float *target;
    Elements elements;
    int64_t source_start, sizes[COPY_AXES], source_strides[COPY_AXES], target_strides[COPY_AXES];
} Copy;

INLINE void copy_run(const float *from, int64_t stride, float *to, int64_t count) {
    if (stride == 1)
        ALONG (at, left, count) store_some(to + at, load_some(from + at, left), left);
    else if (stride == 0)
        ALONG (at, left, count) store_some(to + at, splat(*from), left);
    else
        for (int64_t at = 0; at < count; at++) to[at] = from[at * stride];
}

KERNEL(copy) {
    const Copy job = *(const Copy *)arguments;
    const int64_t first = task * job.elements.floats_per_task;
    int64_t index[COPY_AXES], from = job.source_start, to = 0, rest = first;
    for (int axis = LAST_AXIS; axis >= 0; rest /= job.sizes[axis--]) {
        index[axis] = rest % job.sizes[axis];
        from += index[axis] * job.source_strides[axis], to += index[axis] * job.target_strides[axis];
    }
    for (int64_t left = least(job.elements.floats_per_task, job.elements.size - first); left > 0;) {
        int64_t step = least(job.sizes[LAST_AXIS] - index[LAST_AXIS], left);
        copy_run(job.source + from, job.source_strides[LAST_AXIS], job.target + to, step);
        left -= step;
        for (int axis = LAST_AXIS; axis >= 0; axis--, step = 1) { /* as an odometer counts */
            if (index[axis] + step == job.sizes[axis]) step = -index[axis];
            index[axis] += step, from += step * job.source_strides[axis], to += step * job.target_strides[axis];
            if (index[axis]) break;
        }
    }
    return 0;
}
