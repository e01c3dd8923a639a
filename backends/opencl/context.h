/* An open OpenCL device, as the files of this back end share it. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "backends/gpu/api.h"

/* From cl_khr_fp16 and cl_nv_device_attribute_query. */
#define DEVICE_HALF_FP_CONFIG 0x1033
#define DEVICE_CAPABILITY_MAJOR_NV 0x4000

struct slot {
    struct gpu_pinned pinned;
    struct request *request;
    struct reply *reply;
    cl_event begun, ended;
    bool timed;
    GPtrArray *marks; /* an event for each span, or NULL for the library's transform, which gives none */
    GArray *spans;
};

struct gpu {
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    cl_command_queue lanes[LANE_LIMIT], aside;
    char *cache_dir; /* or NULL */
    char *identity;  /* of the device and its driver, for the cache */
    uint64_t shared_bytes;
    bool has_large_registers;       /* Intel's mode of twice the registers for half the threads */
    GMutex lock;                    /* of the kernels */
    GHashTable *programs, *kernels; /* by text; by name */
    struct slot slots[BACKEND_QUEUE_DEPTH], *filling;
    GError *failure; /* of the batch being filled */
};

struct gpu_kernel {
    cl_program program;
    char *name;
    cl_kernel for_turns; /* arguments are part of a cl_kernel, so threads cannot share one */
};

/* Returns whether `status` is success; if not, sets an error that says what failed. */
bool context_check(cl_int status, const char *action, GError **error);

/* For a call that allocates: there, and only there, CL_OUT_OF_RESOURCES means a lack of memory. */
cl_int context_allocation_status(cl_int status);

/* Every device of every platform, in the order of gpu_list(). */
GArray *list_devices(GError **error);

/* A text that the driver gives, or "". The caller frees it. */
char *list_device_text(cl_device_id device, cl_device_info which);

/* In a timed batch, adds a span for the event, which may be NULL. */
void queue_mark(struct gpu *gpu, const char *stage, uint64_t size, bool transfer, cl_event event);
/* Sleeps until all that is on the aside queue has run. */
bool queue_drain_aside(struct gpu *gpu, const char *action, GError **error);
/* Releases a slot's events. */
void queue_forget(struct slot *slot);

/* Compiled code on disk, under a key that the device and driver are added to. A damaged entry is absent. */
GBytes *cache_load(const struct gpu *gpu, const char *key);
void cache_store(const struct gpu *gpu, const char *key, const void *code, size_t size);
