/* CUDA's driver API, through which cudart, cuFFT and the other libraries all go. */
#include <stddef.h>
#include <string.h>

#include "preload/launch.h"
#include "preload/waits.h"

/* The values of cuda.h, which a build need not have. */
enum { NOT_READY = 600, DISABLE_TIMING = 2, PER_THREAD_LOOKUP = 2, MEMORY_TYPE = 2 };
enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };
struct launch_config {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
};

/* A copy from the host that is larger waits for the work before it. */
#define STAGED_BYTES 65536

enum { POOL = 256 };

#define DRIVER_CALLS(X)                                                                                      \
    X(cuCtxGetCurrent, (void **))                                                                            \
    X(cuCtxGetDevice, (int *))                                                                               \
    X(cuCtxPushCurrent_v2, (void *))                                                                         \
    X(cuCtxPopCurrent_v2, (void **))                                                                         \
    X(cuDeviceGetName, (char *, int, int))                                                                   \
    X(cuDeviceGetPCIBusId, (char *, int, int))                                                               \
    X(cuEventCreate, (void **, unsigned))                                                                    \
    X(cuEventDestroy_v2, (void *))                                                                           \
    X(cuEventElapsedTime, (float *, void *, void *))                                                         \
    X(cuEventQuery, (void *))                                                                                \
    X(cuEventRecord, (void *, void *))                                                                       \
    X(cuLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, \
                       void **, void **))                                                                    \
    X(cuModuleGetFunction, (void **, void *, const char *))                                                  \
    X(cuModuleLoadData, (void **, const void *))                                                             \
    X(cuModuleUnload, (void *))                                                                              \
    X(cuPointerGetAttribute, (void *, int, uintptr_t))                                                       \
    X(cuStreamIsCapturing, (void *, int *))

static struct {
#define X(name, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    DRIVER_CALLS(X)
#undef X
    /* Drivers before CUDA 12.3 lack these. */
    int (*cuFuncGetName)(const char **, void *), (*cuKernelGetName)(const char **, void *);
} driver;

static const char plug_text[] =
    ".version 4.0\n.target sm_30\n.address_size 64\n"
    ".visible .entry pulsard_plug(.param .u64 length) {\n"
    ".reg .u64 end, now; .reg .pred early;\n"
    "ld.param.u64 end, [length]; mov.u64 now, %globaltimer; add.u64 end, end, now;\n"
    "again: mov.u64 now, %globaltimer; setp.lt.u64 early, now, end; @early bra again;\n"
    "ret; }\n";

/* What we have in the program's context. */
static struct owned {
    void *context, *module, *plug;
    int device;
    struct pool {
        void *events[POOL];
        int count;
    } pools[2]; /* untimed and timed */
    void *base; /* CUDA gives only differences, so each probe is placed by the end of the last */
} own;
static nanoseconds base_time;
static uintptr_t last_key;

static void plug(struct lane *lane, nanoseconds length, struct prerequisites after)
{
    (void)after;
    process_check(
        driver.cuLaunchKernel(own.plug, 1, 1, 1, 1, 1, 1, 0, lane->queue, (void *[]){&length}, NULL));
}

static void *stamp(struct lane *lane, bool timed, struct prerequisites after)
{
    (void)after;
    struct pool *pool = &own.pools[timed];
    void *event = pool->count ? pool->events[--pool->count] : NULL;
    if (event || process_check(driver.cuEventCreate(&event, timed ? 0 : DISABLE_TIMING)))
        process_check(driver.cuEventRecord(event, lane->queue));
    return event;
}

static int passed(void *event)
{
    int status = driver.cuEventQuery(event);
    return status == NOT_READY ? 0 : status == 0 ? 1 : -1;
}

static void put_back(struct pool *pool, void *event)
{
    if (pool->count < POOL)
        pool->events[pool->count++] = event;
    else
        driver.cuEventDestroy_v2(event);
}

static void read_stamps(void *from, void *to, nanoseconds *start, nanoseconds *end)
{
    float gap_ms = 0, length_ms = 0;
    if (own.base) {
        process_check(driver.cuEventElapsedTime(&gap_ms, own.base, from));
        put_back(&own.pools[true], own.base);
    }
    process_check(driver.cuEventElapsedTime(&length_ms, from, to));
    *start = base_time + (nanoseconds)(gap_ms * 1e6);
    *end = base_time = *start + (nanoseconds)(length_ms * 1e6);
    put_back(&own.pools[true], from);
    own.base = to;
}

static void release(void *event)
{
    put_back(&own.pools[false], event);
}

static void flush(struct lane *lane)
{
    (void)lane;
}

static const struct lanes_api api = {plug, stamp, passed, read_stamps, release, flush, .prompt = true};

static void visit(bool entering)
{
    void *context;
    if (own.context && entering)
        driver.cuCtxPushCurrent_v2(own.context);
    else if (own.context)
        driver.cuCtxPopCurrent_v2(&context);
}

static bool load_driver(const struct call *call)
{
    if (driver.cuStreamIsCapturing)
        return true;
    process_unlock();
    void *library = hooks_library_of(call->real);
    *(void **)&driver.cuFuncGetName = hooks_symbol(library, "cuFuncGetName");
    *(void **)&driver.cuKernelGetName = hooks_symbol(library, "cuKernelGetName");
    bool whole = true;
#define X(name, parameters) whole &= (*(void **)&driver.name = hooks_symbol(library, #name)) != NULL;
    DRIVER_CALLS(X)
#undef X
    process_lock();
    return process_check(!whole) && process_active();
}

static bool adopt(void *context)
{
    struct shared_card card = {.api = "cuda"};
    if (!process_check(driver.cuCtxGetDevice(&own.device) ||
                       driver.cuDeviceGetName(card.name, sizeof card.name - 1, own.device) ||
                       driver.cuDeviceGetPCIBusId(card.pci, sizeof card.pci - 1, own.device)))
        return false;
    for (char *letter = card.pci; *letter; letter++)
        if (*letter >= 'A' && *letter <= 'F')
            *letter += 'a' - 'A';
    own.context = context;
    return launch_start(&card, visit) &&
           process_check(driver.cuModuleLoadData(&own.module, plug_text) ||
                         driver.cuModuleGetFunction(&own.plug, own.module, "pulsard_plug"));
}

static bool in_our_context(void)
{
    void *context = NULL;
    return own.context && driver.cuCtxGetCurrent(&context) == 0 && context == own.context;
}

static void *stream_of(const struct call *call, uintptr_t given)
{
    return (void *)(given ? given : call->per_thread ? PER_THREAD_STREAM : LEGACY_STREAM);
}

static void *stream_argument(const struct call *call)
{
    return stream_of(call, call->hook->queue == HOOKS_NONE ? 0 : call->words[call->hook->queue]);
}

static uintptr_t key_of(void *stream)
{
    static _Thread_local char thread __attribute__((tls_model("initial-exec")));
    return (uintptr_t)stream == PER_THREAD_STREAM ? (uintptr_t)&thread : (uintptr_t)stream;
}

static bool is_capturing(void *stream)
{
    int status = 0;
    return driver.cuStreamIsCapturing(stream, &status) == 0 && status != 0;
}

/* The legacy stream waits for the others and they for it, so a late stamp on it would order work that the
 * program has left unordered. */
static void switch_to(uintptr_t key)
{
    if (key != last_key && (key == LEGACY_STREAM || last_key == LEGACY_STREAM))
        lanes_cut_older(INT64_MAX);
    last_key = key;
}

/* A launch takes either of two kinds of handle, and each call refuses the other's. `function` is NULL for
 * graphs, fills and copies. */
static void name_kind(struct kind *kind, const struct call *call, void *function)
{
    const char *name = NULL;
    if (function && driver.cuFuncGetName && driver.cuKernelGetName &&
        driver.cuFuncGetName(&name, function) != 0 && driver.cuKernelGetName(&name, function) != 0)
        name = NULL;
    costs_name(kind, name && *name ? name : call->hook->name);
}

static uintptr_t submit(const struct call *call, void *stream, void *function, uint64_t code, uint64_t size)
{
    void *context = NULL;
    if (!load_driver(call) || (lanes_frozen() && is_capturing(stream)))
        return hooks_forward(call);
    driver.cuCtxGetCurrent(&context);
    if (!context || (own.context && context != own.context))
        process_step_aside(ASIDE_CONTEXTS);
    else if (!own.context && lanes_frozen())
        process_step_aside(ASIDE_CALL);
    else if (!own.context)
        adopt(context);
    uintptr_t key = key_of(stream);
    switch_to(key);
    struct lane *lane = process_active() ? lanes_get(&api, key, stream) : NULL;
    if (!lane)
        return hooks_forward(call);
    lane->private = (uintptr_t)stream == PER_THREAD_STREAM;
    struct kind *kind = costs_kind(code, size);
    if (kind->kernel)
        return launch_run(call, lane, kind, (struct prerequisites){0}, true);
    uintptr_t result = launch_run(call, lane, kind, (struct prerequisites){0}, false);
    /* Only now is the handle known to be good. */
    if ((int)result == 0 && process_active() && !lanes_frozen())
        name_kind(kind, call, function);
    return result;
}

static uintptr_t submit_kernel(const struct call *call, void *stream, uintptr_t function,
                               const unsigned *grid, const unsigned *block)
{
    uint64_t code = process_hash(function, (uint64_t)block[0] * block[1] * block[2]);
    return submit(call, stream, (void *)function, code, (uint64_t)grid[0] * grid[1] * grid[2]);
}

static uintptr_t on_kernel(const struct call *call)
{
    unsigned shape[6];
    for (int i = 0; i < 6; i++)
        shape[i] = (unsigned)call->words[1 + i];
    return submit_kernel(call, stream_argument(call), call->words[0], shape, shape + 3);
}

static uintptr_t on_configured_kernel(const struct call *call)
{
    const struct launch_config *config = (const void *)call->words[0];
    if (!config)
        return hooks_forward(call);
    return submit_kernel(call, stream_of(call, (uintptr_t)config->stream), call->words[1], config->grid,
                         config->block);
}

static uintptr_t on_graph(const struct call *call)
{
    return submit(call, stream_argument(call), NULL, call->words[0], 1);
}

static uintptr_t on_fill(const struct call *call)
{
    return submit(call, stream_argument(call), NULL, (uintptr_t)call->hook, call->words[call->hook->size]);
}

static uintptr_t on_fill_2d(const struct call *call)
{
    return submit(call, stream_argument(call), NULL, (uintptr_t)call->hook, call->words[3] * call->words[4]);
}

/* Something that is not GPU time joins a stream, so it must not be inside a probe. */
static uintptr_t on_other_work(const struct call *call)
{
    if (in_our_context()) {
        switch_to(0);
        lanes_cut_probes();
    }
    return hooks_forward(call);
}

static uintptr_t on_stream_wait(const struct call *call)
{
    if (!in_our_context() || lanes_frozen())
        return hooks_forward(call);
    uintptr_t key = key_of(stream_argument(call));
    switch_to(key);
    return waits_for_lane(call, lanes_find(key));
}

static uintptr_t on_upload(const struct call *call)
{
    return call->words[2] > STAGED_BYTES ? on_stream_wait(call) : on_other_work(call);
}

/* A copy into memory that the driver does not know is a wait, whatever its name says. */
static uintptr_t on_download(const struct call *call)
{
    unsigned type;
    bool waits = in_our_context() && !lanes_frozen() &&
                 driver.cuPointerGetAttribute(&type, MEMORY_TYPE, call->words[0]) != 0;
    return waits ? on_stream_wait(call) : on_other_work(call);
}

static uintptr_t on_context_wait(const struct call *call)
{
    return in_our_context() && !lanes_frozen() ? waits_for_all(call, &api) : hooks_forward(call);
}

static uintptr_t on_record(const struct call *call)
{
    waits_note_event((void *)call->words[0], lanes_find(key_of(stream_argument(call))));
    return hooks_forward(call);
}

static uintptr_t on_event_wait(const struct call *call)
{
    if (in_our_context())
        waits_for_event(&api, (void *)call->words[0]);
    return hooks_forward(call);
}

static uintptr_t on_stream_destroy(const struct call *call)
{
    struct lane *lane = lanes_find(call->words[0]);
    if (lane) {
        visit(true);
        lanes_cut(lane);
        visit(false);
    }
    return hooks_forward(call);
}

static uintptr_t on_capture(const struct call *call)
{
    if (!load_driver(call))
        return hooks_forward(call);
    lanes_freeze(1);
    uintptr_t result = hooks_forward(call);
    if ((int)result != 0)
        lanes_freeze(-1);
    return result;
}

static uintptr_t on_capture_end(const struct call *call)
{
    void *stream = stream_argument(call);
    bool was_capturing = lanes_frozen() && is_capturing(stream);
    uintptr_t result = hooks_forward(call);
    if (was_capturing && !is_capturing(stream))
        lanes_freeze(-1);
    return result;
}

static void destroy_own(void)
{
    visit(true);
    lanes_harvest();
    for (struct pool *pool = own.pools; pool < own.pools + 2; pool++)
        while (pool->count)
            driver.cuEventDestroy_v2(pool->events[--pool->count]);
    if (own.base)
        driver.cuEventDestroy_v2(own.base);
    driver.cuModuleUnload(own.module);
    visit(false);
}

/* If the context lives on, the next launch adopts it again. */
static void leave_context(void)
{
    if (!lanes_frozen())
        destroy_own();
    lanes_forget(&api);
    own = (struct owned){0};
    lanes_publish();
}

static uintptr_t on_context_end(const struct call *call)
{
    if (own.context && (void *)call->words[0] == own.context)
        leave_context();
    return hooks_forward(call);
}

static uintptr_t on_primary_end(const struct call *call)
{
    if (own.context && (int)call->words[0] == own.device)
        leave_context();
    return hooks_forward(call);
}

static uintptr_t on_lookup(const struct call *call)
{
    uintptr_t result = hooks_forward(call);
    void **found = (void **)call->words[1];

    process_unlock();
    if ((int)result == 0 && found)
        *found = hooks_wrap((const char *)call->words[0], *found, call->words[3] & PER_THREAD_LOOKUP);
    process_lock();
    return result;
}

#define NO HOOKS_NONE

/* Each row has the suffixes under which the driver exports it, for the legacy and the per-thread default
 * stream; then the handler, and the arguments that hold the stream and the size. */
#define STREAM_HOOKS(X)                                                                                      \
    X(cuLaunchKernel, , _ptsz, on_kernel, 8, 1)                                                              \
    X(cuLaunchCooperativeKernel, , _ptsz, on_kernel, 8, 1)                                                   \
    X(cuLaunchKernelEx, , _ptsz, on_configured_kernel, NO, 0)                                                \
    X(cuGraphLaunch, , _ptsz, on_graph, 1, 0)                                                                \
    X(cuMemsetD8, _v2, _v2_ptds, on_fill, NO, 2)                                                             \
    X(cuMemsetD16, _v2, _v2_ptds, on_fill, NO, 2)                                                            \
    X(cuMemsetD32, _v2, _v2_ptds, on_fill, NO, 2)                                                            \
    X(cuMemsetD8Async, , _ptsz, on_fill, 3, 2)                                                               \
    X(cuMemsetD16Async, , _ptsz, on_fill, 3, 2)                                                              \
    X(cuMemsetD32Async, , _ptsz, on_fill, 3, 2)                                                              \
    X(cuMemsetD2D8, _v2, _v2_ptds, on_fill_2d, NO, 3)                                                        \
    X(cuMemsetD2D16, _v2, _v2_ptds, on_fill_2d, NO, 3)                                                       \
    X(cuMemsetD2D32, _v2, _v2_ptds, on_fill_2d, NO, 3)                                                       \
    X(cuMemsetD2D8Async, , _ptsz, on_fill_2d, 5, 3)                                                          \
    X(cuMemsetD2D16Async, , _ptsz, on_fill_2d, 5, 3)                                                         \
    X(cuMemsetD2D32Async, , _ptsz, on_fill_2d, 5, 3)                                                         \
    X(cuMemcpyDtoD, _v2, _v2_ptds, on_fill, NO, 2)                                                           \
    X(cuMemcpyDtoDAsync, _v2, _v2_ptsz, on_fill, 3, 2)                                                       \
    X(cuMemcpyHtoD, _v2, _v2_ptds, on_upload, NO, NO)                                                        \
    X(cuMemcpyDtoH, _v2, _v2_ptds, on_stream_wait, NO, NO)                                                   \
    X(cuMemcpyDtoHAsync, _v2, _v2_ptsz, on_download, 3, NO)                                                  \
    X(cuMemcpy, , _ptds, on_download, NO, NO)                                                                \
    X(cuMemcpyAsync, , _ptsz, on_download, 3, NO)                                                            \
    X(cuMemcpyHtoDAsync, _v2, _v2_ptsz, on_other_work, NO, NO)                                               \
    X(cuMemcpy2D, _v2, _v2_ptds, on_other_work, NO, NO)                                                      \
    X(cuMemcpy2DUnaligned, _v2, _v2_ptds, on_other_work, NO, NO)                                             \
    X(cuMemcpy2DAsync, _v2, _v2_ptsz, on_other_work, NO, NO)                                                 \
    X(cuMemcpy3D, _v2, _v2_ptds, on_other_work, NO, NO)                                                      \
    X(cuMemcpy3DAsync, _v2, _v2_ptsz, on_other_work, NO, NO)                                                 \
    X(cuMemcpyBatchAsync, _v2, _v2_ptsz, on_other_work, NO, NO)                                              \
    X(cuMemcpyHtoA, _v2, _v2_ptds, on_other_work, NO, NO)                                                    \
    X(cuMemcpyAtoH, _v2, _v2_ptds, on_other_work, NO, NO)                                                    \
    X(cuMemPrefetchAsync, _v2, _v2_ptsz, on_other_work, NO, NO)                                              \
    X(cuLaunchHostFunc, , _ptsz, on_other_work, NO, NO)                                                      \
    X(cuStreamAddCallback, , _ptsz, on_other_work, NO, NO)                                                   \
    X(cuStreamWaitEvent, , _ptsz, on_other_work, NO, NO)                                                     \
    X(cuEventRecord, , _ptsz, on_record, 1, NO)                                                              \
    X(cuEventRecordWithFlags, , _ptsz, on_record, 1, NO)                                                     \
    X(cuStreamSynchronize, , _ptsz, on_stream_wait, 0, NO)                                                   \
    X(cuStreamBeginCapture, _v2, _v2_ptsz, on_capture, 0, NO)                                                \
    X(cuStreamBeginCaptureToGraph, , _ptsz, on_capture, 0, NO)                                               \
    X(cuStreamEndCapture, , _ptsz, on_capture_end, 0, NO)                                                    \
    X(cuStreamWaitValue32, _v2, _v2_ptsz, hooks_host_signal, NO, NO)                                         \
    X(cuStreamWaitValue64, _v2, _v2_ptsz, hooks_host_signal, NO, NO)                                         \
    X(cuStreamBatchMemOp, _v2, _v2_ptsz, hooks_host_signal, NO, NO)                                          \
    X(cuWaitExternalSemaphoresAsync, , _ptsz, hooks_host_signal, NO, NO)

/* These have two versions instead. */
#define VERSIONED_HOOKS(X)                                                                                   \
    X(cuCtxSynchronize, , _v2, on_context_wait, NO, NO)                                                      \
    X(cuStreamDestroy, , _v2, on_stream_destroy, NO, NO)                                                     \
    X(cuCtxDestroy, , _v2, on_context_end, NO, NO)                                                           \
    X(cuDevicePrimaryCtxReset, , _v2, on_primary_end, NO, NO)                                                \
    X(cuDevicePrimaryCtxRelease, , _v2, on_primary_end, NO, NO)                                              \
    X(cuGetProcAddress, , _v2, on_lookup, NO, NO)

#define SINGLE_HOOKS(X)                                                                                      \
    X(cuEventSynchronize, on_event_wait)                                                                     \
    X(cuCtxDetach, on_context_end)                                                                           \
    X(cuLaunch, hooks_unknown_launch)                                                                        \
    X(cuLaunchGrid, hooks_unknown_launch)                                                                    \
    X(cuLaunchGridAsync, hooks_unknown_launch)                                                               \
    X(cuLaunchCooperativeKernelMultiDevice, hooks_unknown_launch)

#define ROW(name, first, second, handle, queue, size) {#name, handle, queue, size, NO},
#define SINGLE_ROW(name, handle) {#name, handle, NO, NO, NO},
const struct hook cuda_hooks[] = {STREAM_HOOKS(ROW) VERSIONED_HOOKS(ROW) SINGLE_HOOKS(SINGLE_ROW){NULL}};

#define EXPORT_BOTH(name, first, second, ...) HOOKS_EXPORT(name##first) HOOKS_EXPORT(name##second)
#define EXPORT_ONE(name, handle) HOOKS_EXPORT(name)
STREAM_HOOKS(EXPORT_BOTH)
VERSIONED_HOOKS(EXPORT_BOTH)
SINGLE_HOOKS(EXPORT_ONE)
