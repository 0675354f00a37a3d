// What CUDA C++ has that the host's compiler lacks.
#include <assert.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <math.h>
#include <type_traits>
#include <utility>

#define __device__
#define __host__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after another

struct Dim3 { unsigned x, y, z; };
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;
extern char dynamic_shared_memory[];
extern uint64_t warp_values[];
const int warpSize = 32;

void __syncthreads();
void __syncwarp(unsigned mask = ~0u);

template <class T> T __shfl_sync(unsigned, T value, int lane, int = 32) {
    memcpy(&warp_values[threadIdx.x], &value, sizeof value);
    __syncwarp();
    memcpy(&value, &warp_values[threadIdx.x / 32 * 32 + lane % 32], sizeof value);
    __syncwarp();
    return value;
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int = 32) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ bits);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned by, int = 32) {
    return __shfl_sync(mask, value, threadIdx.x % 32 - (threadIdx.x % 32 < by ? 0 : by));
}
inline bool __any_sync(unsigned mask, bool test) {
    for (int bits = 1; bits < 32; bits *= 2) test |= __shfl_xor_sync(mask, test, bits);
    return test;
}

template <class T, class U> T atomicAdd(T* at, U value) { T old = *at; *at += value; return old; }
template <class A, class B> std::common_type_t<A, B> max(A a, B b) { return a != a ? b : b > a ? b : a; }
template <class A, class B> std::common_type_t<A, B> min(A a, B b) { return a != a ? b : b < a ? b : a; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline long long __float2ll_rn(float x) { return llrintf(x); }
inline long long __double2ll_rn(double x) { return llrint(x); }
inline float __int_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(unsigned long long bits) { return __builtin_bit_cast(double, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

// Halves are only stored and converted.
class float16 {
    _Float16 value;
public:
    float16() = default;
    template <class T> float16(T x) : value((float)x) {}
    operator float() const { return value; }
};
class bfloat16 {
    uint16_t bits;
public:
    bfloat16() = default;
    template <class T> bfloat16(T given) {
        const float x = given;
        const uint32_t all = __float_as_uint(x), dropped = all & 0xFFFF;
        bits = x != x ? 0x7FC0 : (all >> 16) + (dropped > 0x8000 || (dropped == 0x8000 && all & 0x10000));
    }
    operator float() const { return __uint_as_float((uint32_t)bits << 16); }
};

// CuPy's kernels name it in overloads that are never chosen here.
template <class T> struct complex;

#include <cupy/carray.cuh>
#include <cupy/math_constants.h>

// A launch's arguments come as CUDA takes them: an array of pointers to their bytes.
template <class... Arguments, size_t... Indices>
void unpack(void (*kernel)(Arguments...), void** arguments, std::index_sequence<Indices...>) {
    kernel(*(Arguments*)arguments[Indices]...);
}
template <class... Arguments> void unpack(void (*kernel)(Arguments...), void** arguments) {
    unpack(kernel, arguments, std::index_sequence_for<Arguments...>());
}
