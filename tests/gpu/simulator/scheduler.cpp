// Runs a grid on one core. Where threads wait for each other, each gets a stack and they take turns.
#include <setjmp.h>
#include <stdint.h>
#include <ucontext.h>

struct Dim3 { unsigned x, y, z; };
Dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(16) char dynamic_shared_memory[48 << 10];
uint64_t warp_values[1024];

namespace {

enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
struct Thread { State state; bool has_stack; jmp_buf resume; char stack[32 << 10]; };

Thread threads[1024], *current;
jmp_buf scheduler;
void (*kernel)(void**);
void** arguments;

void pause(State state) {
    current->state = state;
    if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

void run_forever() {
    for (;; pause(DONE)) kernel(arguments);
}

void enter(unsigned index) {
    threadIdx = {index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y};
    current = &threads[index];
}

void resume() {
    if (_setjmp(scheduler)) return;
    if (current->has_stack) _longjmp(current->resume, 1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = current->stack;
    context.uc_stack.ss_size = sizeof current->stack;
    makecontext(&context, run_forever, 0);
    current->has_stack = true;
    setcontext(&context);
}

bool release(unsigned first, unsigned end, State barrier) {
    bool any = false;
    for (unsigned i = first; i < end; i++)
        if (threads[i].state == barrier) threads[i].state = READY, any = true;
    return any;
}

void run_block_with_barriers(unsigned count) {
    for (unsigned i = 0; i < count; i++) threads[i].state = READY;
    do {
        for (unsigned first = 0; first < count; first += 32) {
            unsigned end = first + 32 < count ? first + 32 : count;
            do {
                for (unsigned i = first; i < end; i++)
                    if (threads[i].state == READY) enter(i), resume();
            } while (release(first, end, AT_WARP_BARRIER));
        }
    } while (release(0, count, AT_BLOCK_BARRIER));
}

}  // namespace

void __syncthreads() { pause(AT_BLOCK_BARRIER); }
void __syncwarp(unsigned) { pause(AT_WARP_BARRIER); }

extern "C" void launch(void (*function)(void**), void** given, const Dim3* sizes, int has_barriers) {
    kernel = function, arguments = given, gridDim = sizes[0], blockDim = sizes[1];
    unsigned count = blockDim.x * blockDim.y * blockDim.z;
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
                if (has_barriers) run_block_with_barriers(count);
                else for (unsigned i = 0; i < count; i++) enter(i), kernel(arguments);
            }
}
