/* OpenCL 1.2 to 3.0, from any vendor. The Khronos headers would clash with our exports, so the few values
 * that we need are here. */
#include <stdio.h>
#include <string.h>

#include "preload/launch.h"
#include "preload/waits.h"

enum {
    DEVICE_TYPE = 0x1000,
    DEVICE_NAME = 0x102B,
    DEVICE_PCI_KHR = 0x410F,
    DEVICE_BUS_NV = 0x4008,
    DEVICE_SLOT_NV = 0x4009,
    DEVICE_DOMAIN_NV = 0x400A,
    DEVICE_TOPOLOGY_AMD = 0x4037,
    QUEUE_CONTEXT = 0x1090,
    QUEUE_DEVICE = 0x1091,
    QUEUE_PROPERTIES = 0x1093,
    KERNEL_NAME = 0x1190,
    KERNEL_PROGRAM = 0x1194,
    EVENT_QUEUE = 0x11D0,
    EVENT_STATUS = 0x11D3,
    PROFILING_START = 0x1282,
    PROFILING_END = 0x1283,
};
enum { TYPE_CPU = 2, OUT_OF_ORDER = 1, PROFILING = 2, ON_DEVICE = 4 };
enum { QUEUES = 256, KERNELS = 1024, PROPERTIES = 32, NAME_BYTES = 1024, TRIAL_STEPS = 20000 };

#define QUERY (void *, uint32_t, size_t, void *, size_t *)
#define DRIVER_CALLS(X)                                                                                      \
    X(int, clBuildProgram, (void *, uint32_t, void *const *, const char *, void *, void *))                  \
    X(void *, clCreateKernel, (void *, const char *, int *))                                                 \
    X(void *, clCreateProgramWithSource, (void *, uint32_t, const char **, const size_t *, int *))           \
    X(int, clEnqueueMarkerWithWaitList, (void *, uint32_t, void *const *, void **))                          \
    X(int, clEnqueueNDRangeKernel,                                                                           \
      (void *, void *, uint32_t, const size_t *, const size_t *, const size_t *, uint32_t, void *const *,    \
       void **))                                                                                             \
    X(int, clFlush, (void *))                                                                                \
    X(int, clGetCommandQueueInfo, QUERY)                                                                     \
    X(int, clGetDeviceInfo, QUERY)                                                                           \
    X(int, clGetEventInfo, QUERY)                                                                            \
    X(int, clGetEventProfilingInfo, QUERY)                                                                   \
    X(int, clGetKernelInfo, QUERY)                                                                           \
    X(int, clReleaseEvent, (void *))                                                                         \
    X(int, clReleaseKernel, (void *))                                                                        \
    X(int, clReleaseProgram, (void *))                                                                       \
    X(int, clSetKernelArg, (void *, uint32_t, size_t, const void *))                                         \
    X(int, clWaitForEvents, (uint32_t, void *const *))

static struct {
#define X(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    DRIVER_CALLS(X)
#undef X
} driver;

/* A plug keeps its context alive, so it goes with the last queue that uses it. */
static struct queue {
    void *handle, *context, *plug;
    int references; /* the program's */
} queues[QUEUES];
static int queue_count;
static double steps_per_ns;
static bool on_processor;

/* Handles are reused, and some programs make a kernel for each launch, so a kernel is known by its name. */
static struct kernel {
    void *handle;
    uint64_t code;
} kernels[KERNELS];

static struct queue *find_queue(const void *handle)
{
    for (struct queue *queue = queues; queue < queues + queue_count; queue++)
        if (queue->handle == handle)
            return queue;
    return NULL;
}

static bool run_plug(const struct queue *queue, uint32_t steps, struct prerequisites after, void **event)
{
    size_t one = 1;
    return process_check(driver.clSetKernelArg(queue->plug, 1, sizeof steps, &steps) ||
                         driver.clEnqueueNDRangeKernel(queue->handle, queue->plug, 1, NULL, &one, &one,
                                                       after.count, after.events, event));
}

static void plug(struct lane *lane, nanoseconds length, struct prerequisites after)
{
    const struct queue *queue = find_queue(lane->queue);
    if (queue)
        run_plug(queue, (uint32_t)((double)length * steps_per_ns), after, NULL);
}

static void *stamp(struct lane *lane, bool timed, struct prerequisites after)
{
    (void)timed;
    void *event = NULL;
    process_check(driver.clEnqueueMarkerWithWaitList(lane->queue, after.count, after.events, &event));
    return event;
}

static int passed(void *event)
{
    int32_t status = 0;
    if (driver.clGetEventInfo(event, EVENT_STATUS, sizeof status, &status, NULL) != 0 || status < 0)
        return -1;
    return status == 0;
}

static nanoseconds clock_of(void *event, uint32_t which)
{
    nanoseconds time = 0;
    /* A driver that does not time markers gives zeros. */
    process_check(driver.clGetEventProfilingInfo(event, which, sizeof time, &time, NULL) || !time);
    return time;
}

static void release(void *event)
{
    driver.clReleaseEvent(event);
}

static void read_stamps(void *from, void *to, nanoseconds *start, nanoseconds *end)
{
    *start = clock_of(from, PROFILING_END);
    *end = clock_of(to, PROFILING_END);
    release(from);
    release(to);
}

static void flush(struct lane *lane)
{
    process_check(driver.clFlush(lane->queue));
}

static const struct lanes_api api = {plug, stamp, passed, read_stamps, release, flush, .prompt = false};

static bool load_driver(const struct call *call)
{
    if (driver.clWaitForEvents)
        return true;
    process_unlock();
    void *library = hooks_library_of(call->real);
    bool whole = true;
#define X(result, name, parameters) whole &= (*(void **)&driver.name = hooks_symbol(library, #name)) != NULL;
    DRIVER_CALLS(X)
#undef X
    process_lock();
    return process_check(!whole) && process_active();
}

static bool ask_device(void *device, uint32_t what, void *answer, size_t size)
{
    return driver.clGetDeviceInfo(device, what, size, answer, NULL) == 0;
}

static struct shared_card describe(void *device)
{
    struct shared_card card = {.api = "opencl"};
    char name[1024] = "";
    ask_device(device, DEVICE_NAME, name, sizeof name - 1);
    memcpy(card.name, name, sizeof card.name - 1);
    uint32_t pci[4] = {0}, slot; /* domain, bus, device and function */
    uint8_t topology[24];
    if (ask_device(device, DEVICE_PCI_KHR, pci, sizeof pci)) {
        /* That is the standard's way, and the others are for drivers before it. */
    } else if (ask_device(device, DEVICE_BUS_NV, &pci[1], sizeof *pci) &&
               ask_device(device, DEVICE_SLOT_NV, &slot, sizeof slot)) {
        ask_device(device, DEVICE_DOMAIN_NV, &pci[0], sizeof *pci);
        pci[2] = slot >> 3;
        pci[3] = slot & 7;
    } else if (ask_device(device, DEVICE_TOPOLOGY_AMD, topology, sizeof topology)) {
        for (int i = 1; i < 4; i++)
            pci[i] = topology[20 + i];
    } else {
        return card;
    }
    snprintf(card.pci, sizeof card.pci, "%04x:%02x:%02x.%x", pci[0] & 0xffff, pci[1] & 0xff, pci[2] & 0xff,
             pci[3] & 7);
    return card;
}

/* OpenCL has no clock that a kernel can read, so the plug counts, at a rate that is measured once. */
static bool build_plug(struct queue *queue, void *device)
{
    const char *text =
        "kernel void pulsard_plug(global uint *never, uint steps) {"
        "uint v = steps; while (steps--) v = v * 1664525 + (v >> 15); if (never) *never = v; }";
    void *program = driver.clCreateProgramWithSource(queue->context, 1, &text, NULL, NULL);
    if (program && driver.clBuildProgram(program, 1, &device, "", NULL, NULL) == 0)
        queue->plug = driver.clCreateKernel(program, "pulsard_plug", NULL);
    if (program)
        driver.clReleaseProgram(program);
    if (!process_check(!queue->plug || driver.clSetKernelArg(queue->plug, 0, sizeof(void *), NULL)))
        return false;
    for (int trials = steps_per_ns > 0 ? 0 : 4; trials > 0; trials--) {
        void *event;
        if (!run_plug(queue, TRIAL_STEPS, (struct prerequisites){0}, &event) ||
            !process_check(driver.clWaitForEvents(1, &event)))
            return false;
        nanoseconds took = clock_of(event, PROFILING_END) - clock_of(event, PROFILING_START);
        steps_per_ns = GREATER(steps_per_ns, TRIAL_STEPS / (double)GREATER(took, 10 * US));
        release(event);
    }
    return process_active();
}

/* At a queue's first launch. */
static bool adopt(struct queue *queue)
{
    void *device = NULL;
    uint64_t properties = 0, type = 0;
    if (!process_check(
            driver.clGetCommandQueueInfo(queue->handle, QUEUE_CONTEXT, sizeof(void *), &queue->context,
                                         NULL) ||
            driver.clGetCommandQueueInfo(queue->handle, QUEUE_DEVICE, sizeof device, &device, NULL) ||
            driver.clGetCommandQueueInfo(queue->handle, QUEUE_PROPERTIES, sizeof properties, &properties,
                                         NULL) ||
            !ask_device(device, DEVICE_TYPE, &type, sizeof type)))
        return false;
    on_processor = type & TYPE_CPU;
    if (on_processor && !process_ledger()->allow_cpu)
        return process_step_aside(ASIDE_PROCESSOR);
    struct shared_card card = describe(device);
    if (!launch_start(&card, NULL))
        return false;
    if (properties & OUT_OF_ORDER)
        return process_step_aside(ASIDE_UNORDERED);
    for (const struct queue *other = queues; other < queues + queue_count; other++)
        if (other->context == queue->context && other->plug)
            queue->plug = other->plug;
    return queue->plug || build_plug(queue, device);
}

static void note_event(const struct call *call, const struct lane *lane)
{
    void **event = call->hook->event == HOOKS_NONE ? NULL : (void **)call->words[call->hook->event];
    if (event)
        waits_note_event(*event, lane);
}

/* `kernel` is NULL for fills and copies. */
static void name_kind(struct kind *kind, const struct call *call, void *kernel)
{
    char name[NAME_BYTES] = "";
    if (kernel)
        driver.clGetKernelInfo(kernel, KERNEL_NAME, sizeof name - 1, name, NULL);
    costs_name(kind, *name ? name : call->hook->name);
}

static uintptr_t submit(const struct call *call, void *kernel, uint64_t code, uint64_t size)
{
    struct queue *queue = find_queue((void *)call->words[0]);
    if (!queue && call->words[0])
        process_step_aside(ASIDE_CALL);
    struct lane *lane =
        queue && (queue->plug || adopt(queue)) ? lanes_get(&api, call->words[0], queue->handle) : NULL;
    if (!lane)
        return hooks_forward(call);
    /* With one queue, whatever a launch waits for is before it anyway. */
    const uintptr_t *list = &call->words[call->hook->event - 2];
    struct prerequisites after = {0};
    if (queue_count > 1 && (uint32_t)list[0] && list[1])
        after = (struct prerequisites){(uint32_t)list[0], (void *const *)list[1]};
    struct kind *kind = costs_kind(code, size);
    if (!kind->kernel)
        name_kind(kind, call, kernel);
    bool compiles = on_processor && !kind->looks; /* such drivers do that in the queue, at a first launch */
    if (!compiles && !call->words[call->hook->event])
        return launch_run(call, lane, kind, after, true);
    uintptr_t result = launch_run(call, lane, kind, after, false);
    if (compiles && lane->head < lane->tail)
        lane->ring[(lane->tail - 1) % LANES_RING].spoilt = true;
    if ((int)result == 0)
        note_event(call, lane);
    return result;
}

static struct kernel *kernel_at(uintptr_t handle)
{
    return &kernels[(process_hash(1, handle) >> 32) % KERNELS];
}

static uint64_t code_of(uintptr_t handle)
{
    struct kernel *kernel = kernel_at(handle);
    if (kernel->handle != (void *)handle) {
        char name[NAME_BYTES] = "";
        uintptr_t program = 0;
        driver.clGetKernelInfo((void *)handle, KERNEL_NAME, sizeof name - 1, name, NULL);
        driver.clGetKernelInfo((void *)handle, KERNEL_PROGRAM, sizeof program, &program, NULL);
        *kernel = (struct kernel){(void *)handle, process_hash(process_hash_text(name), program)};
    }
    return kernel->code;
}

static uint64_t product(uintptr_t sizes, uint32_t count)
{
    uint64_t result = 1;
    for (uint32_t i = 0; sizes && i < count; i++)
        result *= ((const size_t *)sizes)[i];
    return result;
}

static uintptr_t on_kernel(const struct call *call)
{
    uint32_t dimensions = (uint32_t)call->words[2];
    if (dimensions > 3 || !load_driver(call))
        return hooks_forward(call);
    return submit(call, (void *)call->words[1],
                  process_hash(code_of(call->words[1]), product(call->words[5], dimensions)),
                  product(call->words[4], dimensions));
}

static uintptr_t on_task(const struct call *call)
{
    return load_driver(call) ? submit(call, (void *)call->words[1], code_of(call->words[1]), 1)
                             : hooks_forward(call);
}

static uintptr_t on_bytes(const struct call *call)
{
    return submit(call, NULL, (uintptr_t)call->hook, call->words[call->hook->size]);
}

static uintptr_t on_region(const struct call *call)
{
    return submit(call, NULL, (uintptr_t)call->hook, product(call->words[call->hook->size], 3));
}

/* Something that is not GPU time joins a queue, so it must not be inside a probe. */
static uintptr_t on_other_work(const struct call *call)
{
    struct lane *lane = lanes_find(call->words[0]);
    if (lane && lane->open && lane->open->type != SPAN_FREE)
        lanes_cut(lane);
    return hooks_forward(call);
}

static uintptr_t on_finish(const struct call *call)
{
    return waits_for_lane(call, lanes_find(call->words[0]));
}

static uintptr_t on_transfer(const struct call *call)
{
    if ((uint32_t)call->words[2])
        return on_finish(call);
    uintptr_t result = on_other_work(call);
    if ((int)result == 0)
        note_event(call, lanes_find(call->words[0]));
    return result;
}

static uintptr_t on_svm_transfer(const struct call *call)
{
    return (uint32_t)call->words[1] ? on_finish(call) : on_other_work(call);
}

static uintptr_t on_event_wait(const struct call *call)
{
    uint32_t count = driver.clWaitForEvents && call->words[1] ? (uint32_t)call->words[0] : 0;
    void *const *events = (void *const *)call->words[1];
    /* The real call would flush. An event without a queue is the host's to set. */
    for (uint32_t i = 0; i < count; i++) {
        void *queue = NULL;
        if (driver.clGetEventInfo(events[i], EVENT_QUEUE, sizeof queue, &queue, NULL) != 0 || !queue)
            return hooks_forward(call);
        if (find_queue(queue))
            driver.clFlush(queue);
    }
    for (uint32_t i = 0; i < count; i++)
        waits_for_event(&api, events[i]);
    return hooks_forward(call);
}

static uintptr_t note_queue(uintptr_t handle)
{
    if (handle && queue_count == QUEUES)
        process_step_aside(ASIDE_QUEUES);
    else if (handle)
        queues[queue_count++] = (struct queue){.handle = (void *)handle, .references = 1};
    return handle;
}

static uintptr_t on_new_queue(const struct call *call)
{
    if (load_driver(call))
        call->words[2] |= PROFILING;
    return note_queue(hooks_forward(call));
}

static uintptr_t on_new_queue_from_list(const struct call *call)
{
    uint64_t list[PROPERTIES + 1] = {QUEUE_PROPERTIES, PROFILING};
    int length = 2;
    for (const uint64_t *given = (const uint64_t *)call->words[2]; given && given[0]; given += 2) {
        if (given[0] == QUEUE_PROPERTIES) {
            list[1] |= given[1];
        } else if (length < PROPERTIES) {
            list[length++] = given[0];
            list[length++] = given[1];
        } else {
            return hooks_forward(call);
        }
    }
    if (list[1] & ON_DEVICE || !load_driver(call))
        return hooks_forward(call);
    call->words[2] = (uintptr_t)list;
    return note_queue(hooks_forward(call));
}

static uintptr_t on_retain_queue(const struct call *call)
{
    struct queue *queue = find_queue((void *)call->words[0]);
    if (queue)
        queue->references++;
    return hooks_forward(call);
}

static uintptr_t on_release_queue(const struct call *call)
{
    struct queue *queue = find_queue((void *)call->words[0]);
    if (!queue || --queue->references > 0)
        return hooks_forward(call);
    struct lane *lane = lanes_find(call->words[0]);
    if (lane)
        lanes_cut(lane);
    lanes_harvest();
    void *unused = queue->plug;
    *queue = queues[--queue_count];
    for (int i = 0; i < queue_count; i++)
        if (queues[i].plug == unused)
            unused = NULL;
    if (unused)
        driver.clReleaseKernel(unused);
    return hooks_forward(call);
}

static uintptr_t on_release_kernel(const struct call *call)
{
    *kernel_at(call->words[0]) = (struct kernel){0};
    return hooks_forward(call);
}

/* Command buffers run kernels through functions that we never see. */
static uintptr_t on_extension(const struct call *call)
{
    const char *name = (const char *)call->words[1];
    if (name && strcmp(name, "clEnqueueCommandBufferKHR") == 0)
        process_step_aside(ASIDE_CALL);
    return hooks_forward(call);
}

#define NO HOOKS_NONE

/* Each row has the handler, and the arguments that hold the size and the event. The queue always comes first.
 */
#define HOOKS(X)                                                                                             \
    X(clEnqueueNDRangeKernel, on_kernel, 4, 8)                                                               \
    X(clEnqueueTask, on_task, 0, 4)                                                                          \
    X(clEnqueueCopyBuffer, on_bytes, 5, 8)                                                                   \
    X(clEnqueueFillBuffer, on_bytes, 5, 8)                                                                   \
    X(clEnqueueSVMMemFill, on_bytes, 4, 7)                                                                   \
    X(clEnqueueCopyBufferRect, on_region, 5, 12)                                                             \
    X(clEnqueueCopyImage, on_region, 5, 8)                                                                   \
    X(clEnqueueFillImage, on_region, 4, 7)                                                                   \
    X(clEnqueueCopyImageToBuffer, on_region, 4, 8)                                                           \
    X(clEnqueueCopyBufferToImage, on_region, 5, 8)                                                           \
    X(clEnqueueReadBuffer, on_transfer, NO, 8)                                                               \
    X(clEnqueueWriteBuffer, on_transfer, NO, 8)                                                              \
    X(clEnqueueReadBufferRect, on_transfer, NO, 13)                                                          \
    X(clEnqueueWriteBufferRect, on_transfer, NO, 13)                                                         \
    X(clEnqueueReadImage, on_transfer, NO, 10)                                                               \
    X(clEnqueueWriteImage, on_transfer, NO, 10)                                                              \
    X(clEnqueueMapBuffer, on_transfer, NO, NO)                                                               \
    X(clEnqueueMapImage, on_transfer, NO, NO)                                                                \
    X(clEnqueueSVMMap, on_svm_transfer, NO, NO)                                                              \
    X(clEnqueueSVMMemcpy, on_svm_transfer, NO, NO)                                                           \
    X(clEnqueueSVMUnmap, on_other_work, NO, NO)                                                              \
    X(clEnqueueUnmapMemObject, on_other_work, NO, NO)                                                        \
    X(clEnqueueMigrateMemObjects, on_other_work, NO, NO)                                                     \
    X(clEnqueueBarrierWithWaitList, on_other_work, NO, NO)                                                   \
    X(clEnqueueMarkerWithWaitList, on_other_work, NO, NO)                                                    \
    X(clEnqueueWaitForEvents, on_other_work, NO, NO)                                                         \
    X(clFinish, on_finish, NO, NO)                                                                           \
    X(clWaitForEvents, on_event_wait, NO, NO)                                                                \
    X(clCreateCommandQueue, on_new_queue, NO, NO)                                                            \
    X(clCreateCommandQueueWithProperties, on_new_queue_from_list, NO, NO)                                    \
    X(clRetainCommandQueue, on_retain_queue, NO, NO)                                                         \
    X(clReleaseCommandQueue, on_release_queue, NO, NO)                                                       \
    X(clReleaseKernel, on_release_kernel, NO, NO)                                                            \
    X(clCreateUserEvent, hooks_host_signal, NO, NO)                                                          \
    X(clEnqueueNativeKernel, hooks_unknown_launch, NO, NO)                                                   \
    X(clGetExtensionFunctionAddressForPlatform, on_extension, NO, NO)

#define ROW(name, handle, size, event) {#name, handle, 0, size, event},
const struct hook opencl_hooks[] = {HOOKS(ROW){NULL}};

#define EXPORT(name, ...) HOOKS_EXPORT(name)
HOOKS(EXPORT)
