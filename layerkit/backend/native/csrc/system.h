/* What differs between operating systems. Each has a file, system_NAME.c, which is empty on the others. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ALIGNMENT = 64, THREAD_STACK_BYTES = 1 << 20 }; /* musl would give a thread 128 KB */

/* Starts a thread that never ends and hears no signal. False if the system refuses. */
bool start_thread(void *(*work)(void *), void *argument);
void yield_thread(void);
/* Whoever changes the counter must then call `wake_sleepers`. */
void sleep_while_equal(const atomic_uint_fast64_t *counter, uint64_t value);
void wake_sleepers(void);
void call_in_forked_child(void (*callback)(void));
int64_t nanoseconds(void);

void *allocate_aligned(size_t bytes);
void free_aligned(void *start);

/* The cores that are worth a thread each, or 0 where Python can count them. */
int usable_cores(void);

#ifdef __x86_64__
/* Whether the CPU has the instructions, and the system saves their registers. */
bool can_use_avx2(void);
bool can_use_avx512(void);
#endif
