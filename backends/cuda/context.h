/* An open CUDA device, as the files of this back end share it. */
#pragma once

#include "backends/cuda/driver.h"
#include "backends/gpu/api.h"

/* Buffers are device addresses, and kernels are the driver's functions. */
#define ADDRESS(buffer) ((CUdeviceptr)(uintptr_t)(buffer))

struct slot {
    struct request *request;
    struct reply *reply;
    CUevent begun, ended;
    bool timed;
    GPtrArray *marks; /* events, one after each span; kept for reuse */
    GArray *spans;
};

struct gpu {
    struct driver driver;
    CUdevice device;
    CUcontext context;
    uint32_t capability;
    CUstream lanes[LANE_LIMIT], aside;
    CUevent crossing;
    GMutex lock; /* of the modules */
    CUmodule modules[2];
    struct slot slots[BACKEND_QUEUE_DEPTH], *filling;
    GError *failure; /* of the batch being filled */
};

#define CHECK(gpu, call, action, error) driver_check(&(gpu)->driver, (gpu)->driver.call, action, error)

/* Each thread must select the context before it calls the driver. */
static inline bool context_enter(struct gpu *gpu, GError **error)
{
    return CHECK(gpu, cuCtxSetCurrent(gpu->context), "selecting the CUDA context", error);
}

/* In a timed batch, ends a span for what was just queued. */
void queue_mark(struct gpu *gpu, const char *stage, uint64_t size, bool transfer);
