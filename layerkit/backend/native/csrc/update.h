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

/* Any other rule is a short program, which update.py traces. Its values are the weight, the gradient, MAX_SLOTS slots,
 * and then one for each instruction. It runs on a strip of elements at a time, which makes interpreting it cheap. */
enum { CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, ROOT, MAGNITUDE };
enum { MAX_SLOTS = 3, RULE_INPUTS = 2 + MAX_SLOTS, RULE_VECTORS = 8 };

typedef struct {
    int32_t operation, a, b;
} Instruction;

/* `results` are the values that become the weight and each slot. */
typedef struct {
    const float *gradient, *constants;
    const Instruction *program;
    const int32_t *results;
    float *weight, *first_slot, *second_slot, *third_slot;
    Elements elements;
    int64_t length;
} Rule;

static void execute(Instruction step, Floats (*values)[RULE_VECTORS], Floats *result) {
    const Floats *a = values[step.a], *b = values[step.b];
    // clang-format off
    switch (step.operation) {
    case ADD:      EACH (n, RULE_VECTORS) result[n] = a[n] + b[n]; break;
    case SUBTRACT: EACH (n, RULE_VECTORS) result[n] = a[n] - b[n]; break;
    case MULTIPLY: EACH (n, RULE_VECTORS) result[n] = a[n] * b[n]; break;
    case DIVIDE:   EACH (n, RULE_VECTORS) result[n] = a[n] / b[n]; break;
    case MAXIMUM:  EACH (n, RULE_VECTORS) result[n] = choose(a[n] != a[n], a[n], larger(a[n], b[n])); break;
    case ROOT:     EACH (n, RULE_VECTORS) result[n] = root(a[n]); break;
    default:       EACH (n, RULE_VECTORS) result[n] = magnitude(a[n]);
    }
    // clang-format on
}

KERNEL(rule) {
    const Rule job = *(const Rule *)arguments;
    float *const targets[] = {job.weight, job.first_slot, job.second_slot, job.third_slot};
    const float *const inputs[] = {job.weight, job.gradient, job.first_slot, job.second_slot, job.third_slot};
    Floats(*values)[RULE_VECTORS] = (void *)scratch, (*computed)[RULE_VECTORS] = values + RULE_INPUTS;
    for (int64_t index = 0; index < job.length; index++)
        if (job.program[index].operation == CONSTANT) {
            EACH (n, RULE_VECTORS) computed[index][n] = splat(job.constants[job.program[index].a]);
        }
    const int64_t end = least((task + 1) * job.elements.floats_per_task, job.elements.size);
    for (int64_t at = task * job.elements.floats_per_task; at < end; at += RULE_VECTORS * LANES) {
        for (int input = 0; input < RULE_INPUTS && inputs[input]; input++)
            for (int64_t n = 0, left = end - at; n < RULE_VECTORS; n++, left -= LANES)
                values[input][n] = left > 0 ? load_some(inputs[input] + at + n * LANES, left) : splat(0);
        for (int64_t index = 0; index < job.length; index++)
            if (job.program[index].operation != CONSTANT) execute(job.program[index], values, computed[index]);
        for (int target = 0; target <= MAX_SLOTS && targets[target]; target++)
            for (int64_t n = 0, left = end - at; n < RULE_VECTORS && left > 0; n++, left -= LANES)
                store_some(targets[target] + at + n * LANES, values[job.results[target]][n], left);
    }
    return 0;
}
