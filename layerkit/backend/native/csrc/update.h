/* The optimizer's step. */
#pragma once

#include "pointwise.h"

typedef struct {
    const float *x;
    Elements elements;
} RequireFinite;

KERNEL(require_finite) {
    const RequireFinite job = *(const RequireFinite *)arguments;
    Bits carries = {0}; /* an exponent of all ones overflows into the sign */
    EACH_VECTOR (at, left, job.elements, task) carries |= (Bits)magnitude(load_some(job.x + at, left)) + (1u << 23);
    return any((Ints)carries < 0);
}

/* The rule is `adam` in matmul/update.py. */
typedef struct {
    const float *gradient, *scalars;
    float *weight, *mean, *square;
    Elements elements;
} Adam;

KERNEL(adam) {
    const Adam job = *(const Adam *)arguments;
    const float rate = job.scalars[0], c1 = job.scalars[1], c2 = job.scalars[2], epsilon = job.scalars[3];
    EACH_VECTOR (at, left, job.elements, task) {
        Floats gradient = load_some(job.gradient + at, left);
        Floats mean = load_some(job.mean + at, left), square = load_some(job.square + at, left);
        mean += (gradient - mean) * c1;
        square += (gradient * gradient - square) * c2;
        store_some(job.mean + at, mean, left);
        store_some(job.square + at, square, left);
        store_some(job.weight + at, load_some(job.weight + at, left) - mean * rate / (root(square) + epsilon), left);
    }
    return 0;
}
