/* Runs an expression of pointwise instructions on strips that fit the first cache. mapping.py compiles it.
 *
 * Each instruction is a loop of its own, so its result is rounded, and fusing expressions changes no bit. */
#pragma once

#include "copy.h"
#include "engine.h"

enum { MAP_INPUTS = 20, MAP_OUTPUTS = 6, MAP_ARRAYS = MAP_INPUTS + MAP_OUTPUTS };

INLINE Floats truth(Ints mask) { return only(mask, splat(1)); }

/* Adding a number 2^13 times as large pushes out the bits that a float16 lacks, and rounds to even as it does so. */
INLINE Floats nearest_float16(Floats x) {
    const Floats size = magnitude(x), power = (Floats)((Ints)x & 0x7F800000);
    const Floats large = larger(choose(size < 65536, power, splat(65536)), splat(0x1p-14f)) * 8192;
    const Floats rounded = size + large - large;
    return (Floats)((Ints)choose(rounded > 65504, splat(__builtin_inff()), rounded) | ((Ints)x & INT32_MIN));
}

INLINE Floats nearest_bfloat16(Floats x) {
    return choose(x != x, x, (Floats)(((Bits)x + 0x7FFF + ((Bits)x >> 16 & 1)) & 0xFFFF0000));
}

/* What each operation makes of its operands a, b and c, in the order of mapping.py. True is 1, and false is 0.
 * For a gradient, a is the output's. */
// clang-format off
#define ACTIVATION(X, NAME, function) X(NAME, function(a).value) X(NAME##_GRADIENT, a * function(b).slope)
#define OPERATIONS(X)                                                      \
    X(IDENTITY, a)                                                         \
    X(ADD, a + b)                                                          \
    X(SUBTRACT, a - b)                                                     \
    X(MULTIPLY, a * b)                                                     \
    X(DIVIDE, a / b)                                                       \
    X(MAXIMUM, choose(a != a, a, larger(a, b)))                            \
    X(MINIMUM, choose((a != a) | (a < b), a, b))                           \
    X(WHERE, choose(c != 0, a, b))                                         \
    X(EQUAL, truth(a == b))                                                \
    X(NOT_EQUAL, truth(a != b))                                            \
    X(LESS, truth(a < b))                                                  \
    X(LESS_EQUAL, truth(a <= b))                                           \
    X(GREATER, truth(a > b))                                               \
    X(GREATER_EQUAL, truth(a >= b))                                        \
    X(LOGICAL_AND, truth((a != 0) & (b != 0)))                             \
    X(LOGICAL_OR, truth((a != 0) | (b != 0)))                              \
    X(LOGICAL_XOR, truth((a != 0) ^ (b != 0)))                             \
    X(LOGICAL_NOT, truth(a == 0))                                          \
    X(NEGATIVE, -a)                                                        \
    X(ABSOLUTE, magnitude(a))                                              \
    X(SIGN, choose(a != a, a, truth(a > 0) - truth(a < 0)))                \
    X(SQRT, root(a))                                                       \
    X(EXP, exponential(a))                                                 \
    X(EXPM1, exponential_less_1(a))                                        \
    X(LOG, logarithm(a))                                                   \
    X(LOG1P, logarithm_of_1_plus(a))                                       \
    X(TANH, hyperbolic_tangent(a))                                         \
    X(SIGMOID, sigmoid(a))                                                 \
    X(ERF, error_function(a))                                              \
    X(ROUND_FLOAT16, nearest_float16(a))                                   \
    X(ROUND_BFLOAT16, nearest_bfloat16(a))                                 \
    X(RELU, rectify(a))                                                    \
    X(RELU_GRADIENT, only(b > 0, a))                                       \
    X(RELU6, between_0_and_6(a).value)                                     \
    X(RELU6_GRADIENT, only(~((b <= 0) | (b >= 6)), a))                     \
    ACTIVATION(X, HARD_SIGMOID, hard_sigmoid)                              \
    ACTIVATION(X, HARD_SILU, hard_silu)                                    \
    ACTIVATION(X, SILU, silu)                                              \
    ACTIVATION(X, GELU, gelu)                                              \
    ACTIVATION(X, GELU_BY_TANH, gelu_by_tanh)
// clang-format on

#define NUMBERED(name, value) OP_##name,
enum { OP_SPREAD, OPERATIONS(NUMBERED) };

/* The operands and the target are places: an input, an output or, from MAP_ARRAYS on, a strip of the scratch.
 * OP_SPREAD broadcasts an input. Element i is then the input's i / outer * count + i / inner % count.
 * Its `b` says whether all strips within one `outer` get the same values. */
typedef struct {
    int32_t operation, target, a, b, c, outer, count, inner;
} Instruction;

typedef struct {
    int32_t start, end;
} MapPiece;

typedef struct {
    float *arrays[MAP_ARRAYS];
    const Instruction *program;
    const MapPiece *pieces;
    int64_t pieces_per_task, length, strip_floats, strip_step, keeps_denormals;
} Map;

static void spread(const Instruction *step, const float *input, float *to, uint32_t first, int64_t left) {
    const uint32_t outer = step->outer, count = step->count, inner = step->inner;
    uint32_t in_outer = first % outer, in_count = first / inner % count, in_inner = first % inner;
    for (input += first / outer * count; left > 0;) {
        const uint32_t run = (uint32_t)least(inner > 1 ? inner - in_inner : count - in_count, left);
        copy_run(input + in_count, inner == 1, to, run);
        to += run, left -= run, in_inner = 0, in_outer += run;
        in_count = inner > 1 && in_count + 1 < count ? in_count + 1 : 0;
        if (in_outer == outer) in_outer = 0, input += count;
    }
}

INLINE bool is_in_one_outer(const Instruction *step, int64_t start, int64_t end) {
    return (uint32_t)start / (uint32_t)step->outer == (uint32_t)(end - 1) / (uint32_t)step->outer;
}

#define LOOP(name, value)                                                                                              \
    case OP_##name:                                                                                                    \
        ALONG (at, left, count) {                                                                                      \
            __attribute__((unused)) Floats a = load_some(first + at, left), b = load_some(second + at, left),          \
                                           c = load_some(third + at, left);                                            \
            store_some(to + at, value, left);                                                                          \
        }                                                                                                              \
        break;

static void operate(int operation, const float *first, const float *second, const float *third, float *to,
                    int64_t count) {
    switch (operation) { OPERATIONS(LOOP) }
}

INLINE float *place(const Map *job, int32_t number, int64_t start, float *scratch) {
    return number < MAP_ARRAYS ? job->arrays[number] + start : scratch + (number - MAP_ARRAYS) * job->strip_step;
}

static void map_piece(const Map *job, MapPiece piece, float *scratch) {
    for (int64_t start = piece.start; start < piece.end; start += job->strip_floats) {
        const int64_t count = least(job->strip_floats, piece.end - start), before = start - job->strip_floats;
        for (const Instruction *step = job->program; step < job->program + job->length; step++) {
            float *to = place(job, step->target, start, scratch);
            if (step->operation != OP_SPREAD)
                operate(step->operation, place(job, step->a, start, scratch), place(job, step->b, start, scratch),
                        place(job, step->c, start, scratch), to, count);
            else if (start == piece.start || !step->b || !is_in_one_outer(step, before, start + count))
                spread(step, job->arrays[step->a], to, (uint32_t)start, count);
        }
    }
}

KERNEL(map) {
    const Map *job = arguments;
    const uint64_t mode = job->keeps_denormals ? keep_denormals() : 0;
    for (int64_t index = 0; index < job->pieces_per_task; index++)
        map_piece(job, job->pieces[task * job->pieces_per_task + index], scratch);
    if (job->keeps_denormals) restore_denormals(mode);
    return 0;
}
