/* Kernels that work along the last axis, with a number for each of its places. */
#pragma once

#include "simd.h"

INLINE float sum_of_lanes(Floats values) {
    UNROLL
    for (int distance = LANES / 2; distance; distance /= 2) values += permute(values, lane_numbers() ^ distance);
    return values[0];
}

INLINE Floats first_lanes(Floats values, int64_t left) {
    return left >= LANES ? values : only(lane_numbers() < (int32_t)left, values);
}

/* x is (groups, terms, width) and y is (groups, width). Summing in two levels keeps long sums accurate. */
typedef struct {
    const float *x;
    float *y;
    int64_t groups, terms, width, groups_per_task;
} AxisSums;

enum { SUBTOTAL_TERMS = 32 };

INLINE float sum_of_row(const float *x, int64_t terms) {
    double total = 0;
    for (int64_t first = 0; first < terms; first += SUBTOTAL_TERMS * LANES) {
        Floats subtotal = {0};
        ALONG (at, left, least(SUBTOTAL_TERMS * LANES, terms - first)) subtotal += load_some(x + first + at, left);
        total += sum_of_lanes(subtotal);
    }
    return (float)total;
}

INLINE void sum_columns(const float *x, float *y, int64_t terms, int64_t width) {
    ALONG (at, left, width) {
        Floats total = {0};
        for (int64_t first = 0; first < terms; first += SUBTOTAL_TERMS) {
            Floats subtotal = {0};
            for (int64_t term = first; term < least(first + SUBTOTAL_TERMS, terms); term++)
                subtotal += load_some(x + term * width + at, left);
            total += subtotal;
        }
        store_some(y + at, total, left);
    }
}

KERNEL(axis_sums) {
    const AxisSums job = *(const AxisSums *)arguments;
    const int64_t end = least((task + 1) * job.groups_per_task, job.groups);
    for (int64_t group = task * job.groups_per_task; group < end; group++) {
        const float *x = job.x + group * job.terms * job.width;
        if (job.width == 1) job.y[group] = sum_of_row(x, job.terms);
        else sum_columns(x, job.y + group * job.width, job.terms, job.width);
    }
    return 0;
}

typedef struct {
    float mean, inverse_deviation;
} RowStatistics;

INLINE RowStatistics row_statistics(const float *x, int64_t width, float epsilon) {
    Floats sums = {0}, squares = {0};
    ALONG (at, left, width) sums += first_lanes(load_some(x + at, left) - x[0], left); /* so a constant row gives 0 */
    const float mean = x[0] + sum_of_lanes(sums) / width;
    ALONG (at, left, width) {
        Floats centred = first_lanes(load_some(x + at, left) - mean, left);
        squares += centred * centred;
    }
    return (RowStatistics){mean, 1 / sqrtf(sum_of_lanes(squares) / width + epsilon)};
}

typedef struct {
    const float *x, *gamma, *beta;
    float *y;
    int64_t rows, width, rows_per_task;
    double epsilon;
} LayerNorm;

KERNEL(layer_norm) {
    const LayerNorm job = *(const LayerNorm *)arguments;
    for (int64_t row = task * job.rows_per_task; row < least((task + 1) * job.rows_per_task, job.rows); row++) {
        const float *x = job.x + row * job.width;
        const RowStatistics own = row_statistics(x, job.width, job.epsilon);
        ALONG (at, left, job.width) {
            Floats normal = (load_some(x + at, left) - own.mean) * own.inverse_deviation;
            Floats y = normal * load_some(job.gamma + at, left) + load_some(job.beta + at, left);
            store_some(job.y + row * job.width + at, y, left);
        }
    }
    return 0;
}

/* `partials` gets each task's share of the gradients for gamma and for beta. */
typedef struct {
    const float *dy, *x, *gamma;
    float *dx, *partials;
    int64_t rows, width, rows_per_task;
    double epsilon;
} LayerNormGradient;

KERNEL(layer_norm_gradient) {
    const LayerNormGradient job = *(const LayerNormGradient *)arguments;
    float *dgamma = job.partials + task * 2 * job.width, *dbeta = dgamma + job.width;
    memset(dgamma, 0, 2 * job.width * sizeof(float));
    for (int64_t row = task * job.rows_per_task; row < least((task + 1) * job.rows_per_task, job.rows); row++) {
        const float *x = job.x + row * job.width, *dy = job.dy + row * job.width;
        float *dx = job.dx + row * job.width;
        const RowStatistics own = row_statistics(x, job.width, job.epsilon);
        Floats sums = {0}, products = {0};
        ALONG (at, left, job.width) {
            Floats normal = first_lanes((load_some(x + at, left) - own.mean) * own.inverse_deviation, left);
            Floats given = load_some(dy + at, left), scaled = given * load_some(job.gamma + at, left);
            sums += scaled, products += scaled * normal;
            store_some(dx + at, scaled, left);
            store_some(dgamma + at, load_some(dgamma + at, left) + given * normal, left);
            store_some(dbeta + at, load_some(dbeta + at, left) + given, left);
        }
        const float mean = sum_of_lanes(sums) / job.width, mean_product = sum_of_lanes(products) / job.width;
        ALONG (at, left, job.width) {
            Floats normal = (load_some(x + at, left) - own.mean) * own.inverse_deviation;
            store_some(dx + at, (load_some(dx + at, left) - mean - normal * mean_product) * own.inverse_deviation, left);
        }
    }
    return 0;
}

typedef struct {
    const float *dy, *y;
    float *dx;
    int64_t rows, width, rows_per_task;
} SoftmaxGradient;

KERNEL(softmax_gradient) {
    const SoftmaxGradient job = *(const SoftmaxGradient *)arguments;
    for (int64_t row = task * job.rows_per_task; row < least((task + 1) * job.rows_per_task, job.rows); row++) {
        const float *dy = job.dy + row * job.width, *y = job.y + row * job.width;
        Floats products = {0};
        ALONG (at, left, job.width) products += load_some(dy + at, left) * load_some(y + at, left);
        const float mean = sum_of_lanes(products);
        float *dx = job.dx + row * job.width;
        ALONG (at, left, job.width)
            store_some(dx + at, load_some(y + at, left) * (load_some(dy + at, left) - mean), left);
    }
    return 0;
}
