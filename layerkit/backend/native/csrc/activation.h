/* Activations whose gradient is found from their input. */
#pragma once

#include "pointwise.h"

enum { RELU6, HARD_SIGMOID, HARD_SILU, SILU, GELU, GELU_BY_TANH };

typedef struct {
    Floats value, slope;
} Activated;

INLINE Activated between_0_and_6(Floats x) {
    Ints is_low = x <= 0, is_high = x >= 6;
    return (Activated){choose(is_high, splat(6), only(~is_low, x)), only(~(is_low | is_high), splat(1))};
}

INLINE Activated hard_sigmoid(Floats x) {
    Activated clamped = between_0_and_6(x + 3);
    return (Activated){clamped.value / 6, clamped.slope * (1.f / 6)};
}

/* The sigmoid of u, whose own slope is given. */
INLINE Activated sigmoid_of(Floats u, Floats slope) {
    Floats y = sigmoid(u);
    return (Activated){y, y * (1 - y) * slope};
}

/* The normal distribution and its density. The tail is the density times a series in 1 / (1 + |x| / 4), fitted by
 * least squares. */
INLINE Activated normal_distribution(Floats x) {
    const float coefficients[] = {-0.0929418877f, 0.347575605f, -0.277838141f, 0.291438192f,
                                  0.0194765553f, 0.113625318f, 0.0986643434f};
    Floats t = 1 / (1 + 0.25f * magnitude(x)), bell = exp_negative(-0.5f * x * x), series = {0};
    EACH (term, 7) series = (series + coefficients[term]) * t;
    Floats tail = series * bell;
    return (Activated){choose(x >= 0, 1 - tail, tail), 0.398942280f * bell};
}

INLINE Activated gated(Floats x, Activated gate) { return (Activated){x * gate.value, gate.value + x * gate.slope}; }

INLINE Activated activated(int function, Floats x) {
    const float linear = 1.595769122f, cubic = 0.044715f * linear; /* 1 + tanh(u) is twice the sigmoid of 2u */
    switch (function) {
    case RELU6:
        return between_0_and_6(x);
    case HARD_SIGMOID:
        return hard_sigmoid(x);
    case HARD_SILU:
        return gated(x, hard_sigmoid(x));
    case SILU:
        return gated(x, sigmoid_of(x, splat(1)));
    case GELU:
        return gated(x, normal_distribution(x));
    default:
        return gated(x, sigmoid_of(x * (linear + cubic * x * x), linear + 3 * cubic * x * x));
    }
}

/* Given `dy`, y is the gradient for x. */
typedef struct {
    const float *x, *dy;
    float *y;
    Elements elements;
    int64_t function;
} Activation;

KERNEL(activation) {
    const Activation job = *(const Activation *)arguments;
    EACH (function, GELU_BY_TANH + 1) { /* unrolled, so that each function has loops of its own */
        if (function != job.function) continue;
        if (job.dy)
            EACH_VECTOR (at, left, job.elements, task)
                store_some(job.y + at,
                           load_some(job.dy + at, left) * activated(function, load_some(job.x + at, left)).slope, left);
        else
            EACH_VECTOR (at, left, job.elements, task)
                store_some(job.y + at, activated(function, load_some(job.x + at, left)).value, left);
    }
    return 0;
}
