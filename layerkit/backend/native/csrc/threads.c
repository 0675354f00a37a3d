/* The thread pool. Each thread starts on its own stretch of the tasks, which keeps its data in its own cache from one
 * job to the next, and then helps the others. The caller works too, and never waits for a thread to wake. */
#include "engine.h"
#include "system.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

/* Long enough to outlast the Python between two kernels. A waiting thread yields, so that others lose little to it. */
enum { WAKEFUL_NANOSECONDS = 400000, SPINS_BETWEEN_YIELDS = 64 };

typedef struct {
    _Alignas(64) atomic_int_fast64_t next;
    int64_t end;
} Stretch;

static struct {
    _Alignas(64) atomic_uint_fast64_t jobs_posted;
    atomic_bool is_open;
    atomic_int refused;
    int threads;
    Kernel kernel;
    const void *job;
    float *scratch;
    int64_t scratch_floats;
    _Alignas(64) atomic_int helpers_inside;
    _Alignas(64) atomic_int sleepers;
    atomic_bool is_taken;
    int helpers;
    Stretch stretches[MAX_THREADS];
} pool;

#if defined(__x86_64__)
enum { FLUSHING = 0x8040 };
#else
enum { FLUSHING = 1 << 24 };
#endif

static uint64_t denormal_mode(void) {
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = _mm_getcsr();
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

uint64_t flush_denormals(void) {
    uint64_t mode = denormal_mode();
    restore_denormals(mode | FLUSHING);
    return mode;
}

uint64_t keep_denormals(void) {
    uint64_t mode = denormal_mode();
    restore_denormals(mode & ~(uint64_t)FLUSHING);
    return mode;
}

void restore_denormals(uint64_t mode) {
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
}

/* One turn of a waiting loop. True if it gave way to other threads. */
static bool wait_a_moment(unsigned *turns) {
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
    if (++*turns % SPINS_BETWEEN_YIELDS) return false;
    yield_thread();
    return true;
}

static void work(int thread) {
    float *scratch = pool.scratch + thread * pool.scratch_floats;
    for (int turn = 0; turn < pool.threads; turn++) {
        Stretch *stretch = &pool.stretches[(thread + turn) % pool.threads];
        for (int64_t task; stretch->next < stretch->end && (task = stretch->next++) < stretch->end;)
            if (pool.kernel(pool.job, task, scratch)) pool.refused = 1;
    }
}

static void await_job(uint64_t seen) {
    int64_t bedtime = nanoseconds() + WAKEFUL_NANOSECONDS;
    for (unsigned turns = 0; pool.jobs_posted == seen;) {
        if (!wait_a_moment(&turns) || nanoseconds() < bedtime) continue;
        pool.sleepers++;
        sleep_while_equal(&pool.jobs_posted, seen);
        pool.sleepers--;
    }
}

static void *help(void *number) {
    int thread = (int)(intptr_t)number;
    flush_denormals();
    for (uint64_t seen = 0;;) {
        await_job(seen);
        seen = pool.jobs_posted;
        pool.helpers_inside++; /* before looking, so that the job cannot end under our feet */
        if (pool.is_open && thread < pool.threads) work(thread);
        pool.helpers_inside--;
    }
    return NULL;
}

/* A child of fork has none of the helpers, whatever state they were in. */
static void forget_helpers(void) {
    pool.helpers = 0;
    pool.helpers_inside = 0;
    pool.sleepers = 0;
    pool.is_open = false;
    pool.is_taken = false;
}

__attribute__((constructor)) static void watch_for_forks(void) { call_in_forked_child(forget_helpers); }

int run_tasks(Kernel kernel, const void *job, int64_t tasks, int threads, float *scratch, int64_t scratch_floats) {
    if (threads > tasks) threads = (int)tasks;
    /* While another Python thread has the pool, this one works alone. */
    if (threads < 2 || atomic_exchange(&pool.is_taken, true)) {
        int refused = 0;
        for (int64_t task = 0; task < tasks; task++) refused |= kernel(job, task, scratch);
        return refused;
    }
    while (pool.helpers < threads - 1 && start_thread(help, (void *)(intptr_t)(pool.helpers + 1))) pool.helpers++;
    for (int thread = 0; thread < threads; thread++) {
        atomic_store_explicit(&pool.stretches[thread].next, tasks * thread / threads, memory_order_relaxed);
        pool.stretches[thread].end = tasks * (thread + 1) / threads;
    }
    pool.kernel = kernel, pool.job = job, pool.threads = threads;
    pool.scratch = scratch, pool.scratch_floats = scratch_floats;
    atomic_store_explicit(&pool.refused, 0, memory_order_relaxed);
    atomic_store_explicit(&pool.is_open, true, memory_order_release);
    pool.jobs_posted++;
    if (pool.sleepers) wake_sleepers();
    work(0);
    pool.is_open = false;
    for (unsigned turns = 0; pool.helpers_inside;) wait_a_moment(&turns);
    int refused = pool.refused;
    atomic_store_explicit(&pool.is_taken, false, memory_order_release);
    return refused;
}
