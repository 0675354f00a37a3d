/* The part of system.h that asks an x86 CPU itself. __builtin_cpu_supports would need a library that Windows lacks. */
#pragma once

#ifdef __x86_64__
#include <cpuid.h>

enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

static bool has_features(unsigned wanted, unsigned registers) {
    const unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basics) != basics) return false;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & registers) == registers && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & wanted) == wanted;
}

bool can_use_avx2(void) { return has_features(bit_AVX2, SAVES_YMM); }
bool can_use_avx512(void) { return has_features(bit_AVX2 | bit_AVX512F | bit_AVX512DQ, SAVES_ZMM); }
#endif
