/* The kernels for AVX-512. */
#include "engine.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,fma")
#endif

#define LANES 16
#define REGISTERS 32
#include "kernels.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const InstructionSet avx512_kernels = {"avx512", LANES, REGISTERS, kernels};
#endif
