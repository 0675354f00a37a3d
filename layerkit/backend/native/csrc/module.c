/* The Python module. `run` checks a routine against its buffers and runs it without the GIL. routine.py writes them. */
#include <Python.h>

#include "engine.h"
#include "system.h"

#include <string.h>

enum { MAX_FIELDS = 40, MAX_SETS = 3, FEW_BUFFERS = 24 };

/* A routine is 64-bit words: a Header, and for each job a JobHeader, its Spans and its numbers. Sizes count floats. */
typedef struct {
    int64_t set, jobs, temporary_floats, scratch_floats;
    int64_t repeats; /* above 1, threads share out whole runs of the jobs, each with its spans a stride further on */
} Header;

typedef struct {
    int64_t kernel, tasks;
    int64_t follows; /* whether each task runs straight after the same task of the job before, which follows none */
    int64_t spans, numbers;
} JobHeader;

enum { NO_BUFFER = -1, TEMPORARY = -2 }; /* any other slot is an argument of `run` */

typedef struct {
    int64_t slot, offset, size, is_written, stride;
} Span;

typedef struct {
    const Header *header;
    const Py_buffer *buffers;
} Run;

static const InstructionSet *sets[MAX_SETS];
static int set_count, kernel_count, thread_count = 1;

static const JobHeader *next_job(const JobHeader *job) {
    return (const JobHeader *)((const int64_t *)((const Span *)(job + 1) + job->spans) + job->numbers);
}

static const char *fault_in_span(const Span *span, const Header *header, const Py_buffer *buffers, Py_ssize_t count) {
    if (span->slot == NO_BUFFER) return NULL;
    if (span->slot < TEMPORARY || span->slot >= count || (span->offset | span->size | span->stride) < 0)
        return "a buffer is missing";
    if (span->slot == TEMPORARY) return span->size > header->temporary_floats - span->offset ? "bad temporary" : NULL;
    const Py_buffer *buffer = &buffers[span->slot];
    if (span->size > buffer->len / 4 - span->offset - (header->repeats - 1) * span->stride)
        return "a buffer is too small";
    if (span->size && (uintptr_t)buffer->buf % 4) return "a buffer is not aligned";
    return span->is_written && buffer->readonly ? "a buffer is read-only" : NULL;
}

static const char *fault_in_routine(const char *code, Py_ssize_t bytes, const Py_buffer *buffers, Py_ssize_t count) {
    const Header *header = (const Header *)code;
    if (bytes < (Py_ssize_t)sizeof *header || (uint64_t)header->set >= (uint64_t)set_count) return "bad header";
    if (header->temporary_floats < 0 || header->scratch_floats < 0 || header->repeats < 1) return "bad header";
    const JobHeader *job = (const JobHeader *)(header + 1);
    for (int64_t index = 0; index < header->jobs; index++, job = next_job(job)) {
        if ((const char *)(job + 1) > code + bytes || (uint64_t)job->kernel >= (uint64_t)kernel_count) return "bad job";
        if ((job->spans | job->numbers) < 0 || job->spans + job->numbers > MAX_FIELDS) return "bad job";
        if ((const char *)next_job(job) > code + bytes) return "bad job";
        for (int64_t span = 0; span < job->spans; span++) {
            const char *fault = fault_in_span((const Span *)(job + 1) + span, header, buffers, count);
            if (fault) return fault;
        }
    }
    return NULL;
}

typedef struct {
    Kernel kernel;
    float *fields[MAX_FIELDS];
} Call;

static void prepare_call(Call *call, const JobHeader *job, const Run *run, int64_t repeat, float *temporary) {
    const Span *spans = (const Span *)(job + 1);
    for (int64_t field = 0; field < job->spans; field++) {
        Span span = spans[field];
        float *start = span.slot >= 0 ? run->buffers[span.slot].buf : temporary;
        call->fields[field] = span.slot == NO_BUFFER ? NULL : start + span.offset + repeat * span.stride;
    }
    memcpy(call->fields + job->spans, spans + job->spans, (size_t)job->numbers * sizeof(int64_t));
    call->kernel = sets[run->header->set]->kernels[job->kernel].run;
}

static int run_pair(const void *pair, int64_t task, float *scratch) {
    const Call *calls = pair;
    return calls[0].kernel(calls[0].fields, task, scratch) || calls[1].kernel(calls[1].fields, task, scratch);
}

/* Nonzero if a job refused its data. Each thread's scratch follows the temporaries. */
static int run_jobs(const Run *run, int64_t repeat, int threads, float *temporary) {
    float *scratch = temporary + run->header->temporary_floats;
    const JobHeader *job = (const JobHeader *)(run->header + 1);
    for (int64_t left = run->header->jobs; left > 0; left--, job = next_job(job)) {
        Call calls[2];
        prepare_call(&calls[0], job, run, repeat, temporary);
        const bool is_pair = left > 1 && next_job(job)->follows;
        if (is_pair) left--, job = next_job(job), prepare_call(&calls[1], job, run, repeat, temporary);
        if (run_tasks(is_pair ? run_pair : calls[0].kernel, is_pair ? (void *)calls : calls[0].fields, job->tasks,
                      threads, scratch, run->header->scratch_floats))
            return 1;
    }
    return 0;
}

static int run_repeat(const void *run, int64_t repeat, float *temporary) { return run_jobs(run, repeat, 1, temporary); }

static PyObject *run_checked(const Header *header, const Py_buffer *buffers) {
    const int threads = thread_count;
    const int64_t repeats = header->repeats, temporary = header->temporary_floats, scratch = header->scratch_floats;
    const int64_t floats = repeats > 1 ? threads * (temporary + scratch) : temporary + threads * scratch;
    Memory memory = take_memory((size_t)floats * sizeof(float));
    if (!memory.start) return PyErr_NoMemory();
    Run run = {header, buffers};
    PyThreadState *state = PyEval_SaveThread();
    uint64_t mode = flush_denormals();
    int refused = repeats > 1 ? run_tasks(run_repeat, &run, repeats, threads, memory.start, temporary + scratch)
                              : run_jobs(&run, 0, threads, memory.start);
    restore_denormals(mode);
    PyEval_RestoreThread(state);
    return_memory(memory);
    return PyBool_FromLong(refused);
}

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count) {
    char *code;
    Py_ssize_t bytes, count = argument_count - 1, held = 0;
    if (count < 0) return PyErr_Format(PyExc_TypeError, "run expects a routine and its buffers");
    if (PyBytes_AsStringAndSize(arguments[0], &code, &bytes) < 0) return NULL;
    Py_buffer few[FEW_BUFFERS], *buffers = count <= FEW_BUFFERS ? few : PyMem_Calloc((size_t)count, sizeof *buffers);
    if (!buffers) return PyErr_NoMemory();
    while (held < count && PyObject_GetBuffer(arguments[held + 1], &buffers[held], PyBUF_SIMPLE) == 0) held++;
    PyObject *result = NULL;
    if (held == count) {
        const char *fault = fault_in_routine(code, bytes, buffers, count);
        result = fault ? PyErr_Format(PyExc_ValueError, "The native engine cannot run: %s", fault)
                       : run_checked((const Header *)code, buffers);
    }
    while (held) PyBuffer_Release(&buffers[--held]);
    if (buffers != few) PyMem_Free(buffers);
    return result;
}

/* A Block lends reusable memory to a NumPy array. */
typedef struct {
    PyObject base;
    Memory memory;
    Py_ssize_t bytes;
} Block;

static PyTypeObject *block_type;

static int lend_block(PyObject *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, self, ((Block *)self)->memory.start, ((Block *)self)->bytes, 0, flags);
}

static void drop_block(PyObject *self) {
    return_memory(((Block *)self)->memory);
    PyObject_Free(self);
    Py_DECREF((PyObject *)block_type);
}

static PyObject *allocate(PyObject *module, PyObject *size) {
    Py_ssize_t bytes = PyLong_AsSsize_t(size);
    if (bytes < 0) return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "cannot allocate %zd bytes", bytes);
    Block *block = (Block *)PyType_GenericAlloc(block_type, 0);
    if (!block) return NULL;
    block->memory = take_memory((size_t)bytes), block->bytes = bytes;
    if (block->memory.start) return (PyObject *)block;
    Py_DECREF((PyObject *)block);
    return PyErr_Format(PyExc_MemoryError, "Could not allocate %zd bytes. Try a smaller batch", bytes);
}

static PyObject *release_memory(PyObject *module, PyObject *nothing) {
    release_cached_memory();
    return Py_NewRef(Py_None); /* newer headers' Py_RETURN_NONE takes no reference, which Python 3.11 needs */
}

static PyObject *set_threads(PyObject *module, PyObject *number) {
    long count = PyLong_AsLong(number);
    if (count < 1) return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "cannot use %ld threads", count);
    thread_count = count < MAX_THREADS ? (int)count : MAX_THREADS;
    return Py_NewRef(Py_None);
}

static PyObject *count_cores(PyObject *module, PyObject *nothing) { return PyLong_FromLong(usable_cores()); }

static PyObject *instruction_sets(PyObject *module, PyObject *nothing) {
    PyObject *found = PyTuple_New(set_count);
    for (int index = 0; found && index < set_count; index++)
        PyTuple_SetItem(found, index,
                        Py_BuildValue("sii", sets[index]->name, sets[index]->lanes, sets[index]->registers));
    return found;
}

static PyObject *kernel_names(PyObject *module, PyObject *nothing) {
    PyObject *names = PyTuple_New(kernel_count);
    for (int index = 0; names && index < kernel_count; index++)
        PyTuple_SetItem(names, index, PyUnicode_FromString(baseline_kernels.kernels[index].name));
    return names;
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, "Runs a routine. Nonzero if a job refused its data."},
    {"allocate", allocate, METH_O, "A block of this many bytes."},
    {"release_memory", release_memory, METH_NOARGS, "Frees the blocks that are waiting to be reused."},
    {"set_threads", set_threads, METH_O, "Sets how many threads a job may use."},
    {"usable_cores", count_cores, METH_NOARGS, "The cores that are worth a thread each, or 0 if Python can tell."},
    {"instruction_sets", instruction_sets, METH_NOARGS, "(name, lanes, registers) for each that this CPU has."},
    {"kernel_names", kernel_names, METH_NOARGS, "The kernels, in the order of their numbers."},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__kernels(void) {
    static PyModuleDef definition = {
        .m_base = PyModuleDef_HEAD_INIT, .m_name = "_kernels", .m_size = -1, .m_methods = methods};
    static PyType_Slot slots[] = {{Py_bf_getbuffer, lend_block}, {Py_tp_dealloc, drop_block}, {0, NULL}};
    static PyType_Spec block = {"layerkit.backend.native._kernels.Block", sizeof(Block), 0, Py_TPFLAGS_DEFAULT, slots};
    _Static_assert(sizeof(void *) == sizeof(int64_t), "the native engine needs a 64-bit platform");
    set_count = kernel_count = 0;
    sets[set_count++] = &baseline_kernels;
#if defined(__x86_64__)
    if (can_use_avx2()) sets[set_count++] = &avx2_kernels;
    if (can_use_avx512()) sets[set_count++] = &avx512_kernels;
#endif
    while (baseline_kernels.kernels[kernel_count].name) kernel_count++;
    block_type = (PyTypeObject *)PyType_FromSpec(&block);
    return block_type ? PyModule_Create(&definition) : NULL;
}
