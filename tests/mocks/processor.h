/* Runs the project's kernels for the mock CUDA driver: their OpenCL text, on PoCL, in this process's own
 * memory. Any thread may call these. A failure here is the test's, and ends the process. */
#pragma once

#include <stdint.h>

#include "backends/kernels/interface.h"

#define PROCESSOR_BUFFER_LIMIT 16

struct kernel;

struct run {
    struct kernel *kernel;
    uint32_t blocks[3], threads;
    struct arguments arguments;
    void *buffers[PROCESSOR_BUFFER_LIMIT];
};

/* By its full name. It lasts for ever. */
struct kernel *processor_kernel(const char *name);

/* Copies the arguments from CUDA's array of pointers to them. */
void processor_bind(struct run *run, void *const *parameters);

/* Returns when the kernel has ended. */
void processor_run(const struct run *run);
