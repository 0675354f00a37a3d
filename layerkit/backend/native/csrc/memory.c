/* Reuse of large buffers. Fresh memory costs a page fault every 4 KB, which can be more than the kernel that fills it.
 */
#include "engine.h"
#include "system.h"

#include <string.h>

enum { MAX_CACHED = 256 };

#ifdef __SANITIZE_ADDRESS__
static const size_t SMALLEST_CACHED = SIZE_MAX; /* exact sizes, so that any overrun is caught */
#else
static const size_t SMALLEST_CACHED = 32 << 10;
#endif

static Memory cache[MAX_CACHED]; /* oldest first */
static int cached_count;
static size_t cached_bytes, lent_bytes, most_lent_bytes;

static Memory remove_cached(int index) {
    Memory memory = cache[index];
    memmove(cache + index, cache + index + 1, (size_t)(--cached_count - index) * sizeof *cache);
    cached_bytes -= memory.bytes;
    return memory;
}

static Memory allocate(size_t bytes) {
    void *start = allocate_aligned(bytes ? bytes : 1);
    return (Memory){start, start ? bytes : 0};
}

Memory take_memory(size_t bytes) {
    if (bytes < SMALLEST_CACHED) return allocate(bytes);
    int best = -1; /* the tightest fit, and of those the latest, which may still be in the CPU's cache */
    for (int index = 0; index < cached_count; index++) {
        size_t size = cache[index].bytes;
        if (size >= bytes && size / 2 < bytes && (best < 0 || size <= cache[best].bytes)) best = index;
    }
    /* Shapes may keep changing, so all that is held stays within twice the most that was ever needed. */
    size_t needed = lent_bytes + bytes > most_lent_bytes ? lent_bytes + bytes : most_lent_bytes;
    while (best < 0 && cached_count && lent_bytes + bytes + cached_bytes > 2 * needed)
        free_aligned(remove_cached(0).start);
    Memory memory = best < 0 ? allocate(bytes) : remove_cached(best);
    if (!memory.start) {
        release_cached_memory();
        memory = allocate(bytes);
    }
    lent_bytes += memory.bytes;
    if (lent_bytes > most_lent_bytes) most_lent_bytes = lent_bytes;
    return memory;
}

void return_memory(Memory memory) {
    if (memory.bytes < SMALLEST_CACHED) {
        free_aligned(memory.start);
        return;
    }
    if (cached_count == MAX_CACHED) free_aligned(remove_cached(0).start);
    cache[cached_count++] = memory;
    cached_bytes += memory.bytes;
    lent_bytes -= memory.bytes;
}

void release_cached_memory(void) {
    while (cached_count) free_aligned(remove_cached(0).start);
    most_lent_bytes = lent_bytes;
}
