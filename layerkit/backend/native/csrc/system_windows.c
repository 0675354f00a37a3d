/* Windows. */
#include "system.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <windows.h>

#include "cpuid_features.h"

static SRWLOCK sleep_lock = SRWLOCK_INIT;
static CONDITION_VARIABLE changed = CONDITION_VARIABLE_INIT;

bool start_thread(void *(*work)(void *), void *argument) {
    /* The two types of function differ only in their result, and `work` never returns. */
    HANDLE thread = CreateThread(NULL, THREAD_STACK_BYTES, (LPTHREAD_START_ROUTINE)(void (*)(void))work, argument,
                                 STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread) CloseHandle(thread);
    return thread != NULL;
}

void yield_thread(void) { SwitchToThread(); }

void sleep_while_equal(const atomic_uint_fast64_t *counter, uint64_t value) {
    AcquireSRWLockExclusive(&sleep_lock);
    while (*counter == value) SleepConditionVariableSRW(&changed, &sleep_lock, INFINITE, 0);
    ReleaseSRWLockExclusive(&sleep_lock);
}

void wake_sleepers(void) {
    AcquireSRWLockExclusive(&sleep_lock);
    WakeAllConditionVariable(&changed);
    ReleaseSRWLockExclusive(&sleep_lock);
}

void call_in_forked_child(void (*callback)(void)) {} /* there is no fork */

int64_t nanoseconds(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)((double)ticks.QuadPart * 1e9 / (double)per_second.QuadPart);
}

void *allocate_aligned(size_t bytes) { return _aligned_malloc(bytes, ALIGNMENT); }
void free_aligned(void *start) { _aligned_free(start); }

/* The process's affinity, or fewer if it is in a job with a quota, as in a container. */
int usable_cores(void) {
    const int all = (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    DWORD_PTR own, whole_group;
    const bool is_pinned = GetProcessAffinityMask(GetCurrentProcess(), &own, &whole_group) && own != whole_group;
    const int cores = is_pinned ? __builtin_popcountll(own) : all;
    const DWORD capped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION quota = {0};
    QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &quota, sizeof quota, NULL);
    if ((quota.ControlFlags & capped) != capped) return cores;
    return min(cores, (int)((quota.CpuRate * all + 9999) / 10000)); /* the rate is in ten-thousandths of the machine */
}
#endif
