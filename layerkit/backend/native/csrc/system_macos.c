/* macOS. */
#include "system.h"

#ifdef __APPLE__
#include "posix.h"

#include <pthread/qos.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysctl.h>

/* The class of service decides which kind of core a thread gets, and a new thread does not inherit it. */
static void set_priority(pthread_attr_t *attributes) { pthread_attr_set_qos_class_np(attributes, qos_class_self(), 0); }

void *allocate_aligned(size_t bytes) {
    void *start;
    return posix_memalign(&start, ALIGNMENT, bytes) ? NULL : start;
}

static int number_named(const char *name) {
    int number = 0;
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) ? 0 : number;
}

/* Efficiency cores are left out: every job would wait for the last task that one of them took. */
int usable_cores(void) {
    int cores = 0;
    for (int level = 0; level < number_named("hw.nperflevels"); level++) {
        char name[48], kind[32] = "";
        size_t size = sizeof kind - 1;
        snprintf(name, sizeof name, "hw.perflevel%d.name", level);
        if (level && (sysctlbyname(name, kind, &size, NULL, 0) || !strcmp(kind, "Efficiency"))) break;
        snprintf(name, sizeof name, "hw.perflevel%d.logicalcpu", level);
        cores += number_named(name);
    }
    return cores;
}

#ifdef __x86_64__
/* macOS turns AVX-512's registers on at their first use, so the CPU itself would say that they are not saved. */
bool can_use_avx2(void) { return number_named("hw.optional.avx2_0") && number_named("hw.optional.fma"); }
bool can_use_avx512(void) { return number_named("hw.optional.avx512f") && number_named("hw.optional.avx512dq"); }
#endif
#endif
