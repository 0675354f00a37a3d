/* Vectors of LANES floats. This is the only file that differs between instruction sets. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define KERNEL(name) static int name(const void *arguments, int64_t task, float *scratch)
#ifdef __clang__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
/* A short loop of constant length, unrolled so that the arrays it indexes can live in registers. */
#define EACH(index, count)                                                                                             \
    UNROLL                                                                                                             \
    for (int index = 0; index < (count); index++)

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES))); /* as a mask, each lane is 0 or -1 */
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef float UnalignedFloats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE Floats splat(float value) { return value - (Floats){0}; }
INLINE Ints splat_int(int32_t value) { return value + (Ints){0}; }
INLINE Floats load(const void *from) { return *(const UnalignedFloats *)from; }
INLINE void store(void *to, Floats values) { *(UnalignedFloats *)to = values; }
INLINE Ints choose_int(Ints mask, Ints yes, Ints no) { return (mask & yes) | (~mask & no); }
INLINE Floats choose(Ints mask, Floats yes, Floats no) { return (Floats)choose_int(mask, (Ints)yes, (Ints)no); }
INLINE Floats only(Ints mask, Floats values) { return (Floats)(mask & (Ints)values); }

INLINE Ints lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Ints)load(numbers);
}

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Ints){__VA_ARGS__})
#endif

/* `load_first` and `store_first` touch only the first `count` floats, of 1 to LANES - 1. `larger` gives b for any NaN.
 * `zip_low` and `zip_high` interleave the first and the second halves of two vectors. */
#if LANES == 16
INLINE Floats load_first(const void *from, int count) { return _mm512_maskz_loadu_ps((1u << count) - 1, from); }
INLINE void store_first(void *to, Floats values, int count) { _mm512_mask_storeu_ps(to, (1u << count) - 1, values); }
INLINE Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats root(Floats values) { return _mm512_sqrt_ps(values); }
INLINE Floats permute(Floats values, Ints lanes) { return _mm512_permutexvar_ps((__m512i)lanes, values); }
INLINE bool any(Ints mask) { return _mm512_movepi32_mask((__m512i)mask); }
INLINE Floats zip_low(Floats a, Floats b) {
    return SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}
INLINE Floats zip_high(Floats a, Floats b) {
    return SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}
#elif LANES == 8
INLINE Floats load_first(const void *from, int count) {
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < count));
}
INLINE void store_first(void *to, Floats values, int count) {
    _mm256_maskstore_ps(to, (__m256i)(lane_numbers() < count), values);
}
INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats root(Floats values) { return _mm256_sqrt_ps(values); }
INLINE Floats permute(Floats values, Ints lanes) { return _mm256_permutevar8x32_ps(values, (__m256i)lanes); }
INLINE bool any(Ints mask) { return _mm256_movemask_ps((Floats)mask); }
INLINE Floats zip_low(Floats a, Floats b) { return SHUFFLE(a, b, 0, 8, 1, 9, 2, 10, 3, 11); }
INLINE Floats zip_high(Floats a, Floats b) { return SHUFFLE(a, b, 4, 12, 5, 13, 6, 14, 7, 15); }
#else
INLINE Floats load_first(const void *from, int count) {
    const float *values = from;
#ifdef __aarch64__ /* without branches, around which a tile's sums would spill */
    Ints mask = lane_numbers() < count;
    __asm__("" : "+w"(mask)); /* or Clang would multiply first and mask after, which it cannot fuse */
    return only(mask, (Floats){values[0], values[count / 2], values[count - 1], values[0]});
#else
    return (Floats){values[0], count > 1 ? values[1] : 0, count > 2 ? values[2] : 0, count > 3 ? values[3] : 0};
#endif
}
INLINE void store_first(void *to, Floats values, int count) {
    EACH (lane, LANES)
        if (lane < count) ((float *)to)[lane] = values[lane];
}
INLINE Floats larger(Floats a, Floats b) { return choose(a > b, a, b); }
INLINE Floats root(Floats values) {
#if defined(__x86_64__)
    return _mm_sqrt_ps(values);
#elif defined(__aarch64__)
    return vsqrtq_f32(values);
#else
    return (Floats){sqrtf(values[0]), sqrtf(values[1]), sqrtf(values[2]), sqrtf(values[3])};
#endif
}
INLINE Floats permute(Floats values, Ints lanes) {
#ifdef __aarch64__
    return (Floats)vqtbl1q_u8((uint8x16_t)values, (uint8x16_t)(lanes * 0x04040404 + 0x03020100));
#else
    return (Floats){values[lanes[0]], values[lanes[1]], values[lanes[2]], values[lanes[3]]};
#endif
}
INLINE bool any(Ints mask) { return mask[0] | mask[1] | mask[2] | mask[3]; }
INLINE Floats zip_low(Floats a, Floats b) { return SHUFFLE(a, b, 0, 4, 1, 5); }
INLINE Floats zip_high(Floats a, Floats b) { return SHUFFLE(a, b, 2, 6, 3, 7); }
#endif

/* For loops along a row: `left` floats remain, which may be more or fewer than a vector holds. */
#define ALONG(at, left, size) for (int64_t at = 0, left = (size); left > 0; at += LANES, left -= LANES)

INLINE Floats load_some(const void *from, int64_t left) {
    return __builtin_expect(left >= LANES, 1) ? load(from) : load_first(from, (int)left);
}

INLINE void store_some(void *to, Floats values, int64_t left) {
    if (__builtin_expect(left >= LANES, 1)) store(to, values);
    else store_first(to, values, (int)left);
}

INLINE Floats rectify(Floats values) { return larger(splat(0), values); }

INLINE void transpose(Floats rows[LANES]) {
    EACH (round, __builtin_ctz(LANES)) {
        Floats zipped[LANES];
        EACH (row, LANES / 2) {
            zipped[2 * row] = zip_low(rows[row], rows[row + LANES / 2]);
            zipped[2 * row + 1] = zip_high(rows[row], rows[row + LANES / 2]);
        }
        EACH (row, LANES) rows[row] = zipped[row];
    }
}

INLINE Floats magnitude(Floats x) { return (Floats)((Ints)x & INT32_MAX); }
