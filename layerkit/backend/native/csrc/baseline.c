/* The kernels for any 64-bit CPU: SSE2 or NEON. */
#include "engine.h"

#define LANES 4
#ifdef __aarch64__
#include <arm_neon.h>
#define REGISTERS 32
#else
#define REGISTERS 16
#endif
#ifdef __x86_64__
#include <emmintrin.h>
#endif
#include "kernels.h"

const InstructionSet baseline_kernels = {"baseline", LANES, REGISTERS, kernels};
