/* Functions of one vector. */
#pragma once

#include "simd.h"

INLINE Floats with_sign_of(Floats x, Floats size) { return (Floats)((Ints)size | ((Ints)x & INT32_MIN)); }
INLINE Floats two_to_the(Bits exponent) { return (Floats)((exponent + 127) << 23); }

/* (e to the r, less 1) / r, for r within ln 2 / 2 of zero. */
INLINE Floats exp_series(Floats r) {
    const float coefficients[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1};
    Floats series = splat(1.f / 5040);
    EACH (term, 6) series = series * r + coefficients[term];
    return series;
}

typedef struct {
    Floats fraction;
    Ints exponent;
} Exponential;

/* e to the x, within 2 ulp: x is n ln 2 + r. */
INLINE Exponential split_exp(Floats x) {
    const Floats rounder = splat(12582912); /* adding 1.5 * 2^23 leaves the nearest integer in the low bits */
    Floats rounded = x * 1.44269504f + rounder, n = rounded - rounder, r = x - n * 0.693359375f + n * 2.12194440e-4f;
    return (Exponential){exp_series(r) * r + 1, (Ints)((Bits)rounded - (Bits)rounder)};
}

/* For x <= 0. What would be denormal is 0. */
INLINE Floats exp_negative(Floats x) {
    Exponential y = split_exp(x);
    return only(~(x < -87.3f), y.fraction * two_to_the((Bits)y.exponent));
}

INLINE Floats exponential(Floats x) {
    Exponential y = split_exp(choose(x > 89, splat(89), only(~(x < -104), x)));
    Bits half = (Bits)(y.exponent >> 1); /* the whole power might not fit a float */
    return only(~(x < -104), y.fraction * two_to_the(half) * two_to_the((Bits)y.exponent - half));
}

INLINE Floats exponential_less_1(Floats x) {
    return choose(magnitude(x) < 0.34f, x * exp_series(x), exponential(x) - 1);
}

/* x is (1 + f) 2^n, and with s = f / (2 + f), ln(1 + f) is 2 (s + s^3 / 3 + s^5 / 5 + ...). */
INLINE Floats logarithm(Floats x) {
    const uint32_t root_of_half = 0x3F3504F3;
    Ints is_denormal = x < 0x1p-126f;
    Bits from_root = (Bits)choose(is_denormal, x * 0x1p25f, x) - root_of_half;
    Floats n = __builtin_convertvector(((Ints)from_root >> 23) - (is_denormal & 25), Floats);
    Floats f = (Floats)((from_root & 0x7FFFFF) + root_of_half) - 1, s = f / (2 + f), z = s * s;
    Floats rest = z * (2.f / 3 + z * (2.f / 5 + z * (2.f / 7 + z * (2.f / 9))));
    Floats y = f - (s * (f - rest) + n * 2.12194440e-4f) + n * 0.693359375f;
    Floats special = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
    return choose((x > 0) & (x < INFINITY), y, special);
}

/* The quotient makes up for the rounding of 1 + x. */
INLINE Floats logarithm_of_1_plus(Floats x) {
    Floats sum = 1 + x;
    return choose((sum == 1) | (x == INFINITY), x, logarithm(sum) * (x / (sum - 1)));
}

INLINE Floats sigmoid(Floats x) {
    Floats small = exp_negative(-magnitude(x));
    return choose(x >= 0, splat(1), small) / (1 + small);
}

INLINE Floats hyperbolic_tangent(Floats x) {
    Floats small = exp_negative(-2 * magnitude(x)), square = x * x;
    Floats far = with_sign_of(x, (1 - small) / (1 + small));
    Floats near = x + x * square * (-1.f / 3 + square * (2.f / 15 + square * (-17.f / 315 + square * (62.f / 2835))));
    return choose(square < 0.09f, near, far); /* near zero, 1 - small would cancel */
}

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

INLINE Floats error_function(Floats x) {
    const float coefficients[] = {1.f / 685440, -1.f / 75600, 1.f / 9360, -1.f / 1320, 1.f / 216,
                                  -1.f / 42,    1.f / 10,     -1.f / 3,   1};
    Floats series = {0}, far = 1 - 2 * normal_distribution(-1.41421356f * magnitude(x)).value;
    EACH (term, 9) series = series * (x * x) + coefficients[term];
    return choose(magnitude(x) < 0.8f, 1.12837917f * x * series, with_sign_of(x, far));
}

INLINE Activated gated(Floats x, Activated gate) { return (Activated){x * gate.value, gate.value + x * gate.slope}; }
INLINE Activated hard_silu(Floats x) { return gated(x, hard_sigmoid(x)); }
INLINE Activated silu(Floats x) { return gated(x, sigmoid_of(x, splat(1))); }
INLINE Activated gelu(Floats x) { return gated(x, normal_distribution(x)); }

INLINE Activated gelu_by_tanh(Floats x) {
    const float linear = 1.595769122f, cubic = 0.044715f * linear; /* 1 + tanh(u) is twice the sigmoid of 2u */
    return gated(x, sigmoid_of(x * (linear + cubic * x * x), linear + 3 * cubic * x * x));
}
