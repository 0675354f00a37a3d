/* What the Python module, the thread pool and the kernels know of each other. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A kernel does one task of a job. `job` points at the kernel's own struct, whose fields are all 8 bytes wide: first
 * the buffers, then the numbers, in the order in which Python names them. `scratch` is the calling thread's alone.
 * It returns nonzero to refuse the data, which ends the routine. */
typedef int (*Kernel)(const void *job, int64_t task, float *scratch);

typedef struct {
    const char *name;
    Kernel run;
} NamedKernel;

/* All the kernels, compiled for one instruction set. The list ends with a null name. */
typedef struct {
    const char *name;
    int lanes, registers;
    const NamedKernel *kernels;
} InstructionSet;

extern const InstructionSet baseline_kernels, avx2_kernels, avx512_kernels;

enum { MAX_THREADS = 256 };

/* Runs the tasks on up to `threads` threads, each with `scratch_floats` of `scratch`. Nonzero if any refused. */
int run_tasks(Kernel kernel, const void *job, int64_t tasks, int threads, float *scratch, int64_t scratch_floats);

/* Denormal numbers creep into optimizer state and are many times slower, so kernels treat them as zero. */
uint64_t flush_denormals(void);
uint64_t keep_denormals(void); /* for what must agree with NumPy to the bit */
void restore_denormals(uint64_t mode);

/* Memory aligned for any vector, and reused. The caller holds the GIL. */
typedef struct {
    void *start;
    size_t bytes;
} Memory;

Memory take_memory(size_t bytes);
void return_memory(Memory memory);
void release_cached_memory(void);
