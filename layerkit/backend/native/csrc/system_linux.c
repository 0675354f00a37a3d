/* Linux, and any other Unix but macOS. */
#define _GNU_SOURCE
#include "system.h"

#if !defined(_WIN32) && !defined(__APPLE__)
#include "cpuid_features.h"
#include "posix.h"

#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static void set_priority(pthread_attr_t *attributes) {} /* a thread inherits it */

void *allocate_aligned(size_t bytes) {
    void *start;
    if (posix_memalign(&start, bytes >= HUGE_PAGE ? HUGE_PAGE : ALIGNMENT, bytes)) return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE) madvise(start, bytes, MADV_HUGEPAGE);
#endif
    return start;
}

int usable_cores(void) { return 0; } /* cores.py reads the affinity and the quotas */
#endif
