/* The kernels for AVX2 with FMA. */
#include "engine.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define LANES 8
#define REGISTERS 16
#include "kernels.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const InstructionSet avx2_kernels = {"avx2", LANES, REGISTERS, kernels};
#endif
