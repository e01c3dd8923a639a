/* Queueing batches on OpenCL, and waiting for them without the driver's own waits, which may spin. */

#include "backends/opencl/context.h"
#include "common/clock.h"

#define QUEUE(gpu, call, action) ((void)((gpu)->failure || context_check(call, action, &(gpu)->failure)))

/* Each launch has a kernel object of its own, whose arguments are set once. */
struct gpu_chain {
    uint32_t count;
    struct {
        struct launch launch;
        cl_kernel bound;
    } links[];
};

static cl_int bind_arguments(cl_kernel kernel, const struct launch *launch)
{
    cl_int status = clSetKernelArg(kernel, 0, sizeof launch->args, &launch->args);
    for (cl_uint i = 0; status == CL_SUCCESS && i < LAUNCH_BUFFERS && launch->buffers[i]; i++)
        status = clSetKernelArg(kernel, 1 + i, sizeof(cl_mem), &launch->buffers[i]);
    return status;
}

static cl_int enqueue_kernel(cl_command_queue queue, cl_kernel kernel, const struct launch *launch,
                             cl_event *event)
{
    size_t group[3] = {launch->threads, 1, 1};
    size_t whole[3] = {group[0] * launch->blocks[0], launch->blocks[1], launch->blocks[2]};
    return clEnqueueNDRangeKernel(queue, kernel, 3, NULL, whole, group, 0, NULL, event);
}

/* Sleeps through the expected time, and then looks the more seldom, the more `slack` there is. */
static cl_int await_event(cl_event event, enum sync_mode sync, double expected_end, double slack,
                          double *last_seen_running)
{
    double start = clock_now(), longest_nap = CLAMP(slack / 8, 2e-4, 2e-3);
    for (;;) {
        cl_int state = CL_COMPLETE;
        cl_int status = clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        if (status != CL_SUCCESS || state <= CL_COMPLETE)
            return status != CL_SUCCESS ? status : state;
        double now = *last_seen_running = clock_now(), overdue = now - MAX(start, expected_end);
        double nap = CLAMP(overdue / 2, longest_nap / 2, MAX(longest_nap, overdue / 50));
        if (sync == SYNC_BLOCK)
            clock_sleep(nap + 0.97 * MAX(expected_end - now, 0));
    }
}

bool queue_drain_aside(struct gpu *gpu, const char *action, GError **error)
{
    cl_event done = NULL;
    double seen;
    cl_int status = clEnqueueMarkerWithWaitList(gpu->aside, 0, NULL, &done);
    if (status == CL_SUCCESS)
        status = clFlush(gpu->aside);
    if (status == CL_SUCCESS)
        status = await_event(done, SYNC_BLOCK, 0, 8e-3, &seen);
    if (done)
        clReleaseEvent(done);
    return context_check(status, action, error);
}

struct gpu_chain *gpu_chain_create(struct gpu *gpu, const struct launch *launches, uint32_t count,
                                   GError **error)
{
    struct gpu_chain *chain = g_malloc0(sizeof *chain + count * sizeof chain->links[0]);
    for (const struct launch *launch = launches; launch < launches + count; launch++) {
        cl_int status;
        cl_kernel bound = clCreateKernel(launch->kernel->program, launch->kernel->name, &status);
        if (status == CL_SUCCESS) {
            chain->links[chain->count].launch = *launch;
            chain->links[chain->count++].bound = bound;
            status = bind_arguments(bound, launch);
        }
        if (!context_check(status, launch->stage, error)) {
            gpu_chain_destroy(gpu, chain);
            return NULL;
        }
    }
    return chain;
}

void gpu_chain_destroy(struct gpu *gpu G_GNUC_UNUSED, struct gpu_chain *chain)
{
    for (uint32_t i = 0; i < chain->count; i++)
        clReleaseKernel(chain->links[i].bound);
    g_free(chain);
}

static cl_int enqueue_chain(cl_command_queue queue, const struct gpu_chain *chain)
{
    cl_int status = CL_SUCCESS;
    for (uint32_t i = 0; status == CL_SUCCESS && i < chain->count; i++)
        status = enqueue_kernel(queue, chain->links[i].bound, &chain->links[i].launch, NULL);
    return status;
}

bool gpu_run_aside(struct gpu *gpu, const struct launch *launches, uint32_t count, GError **error)
{
    struct gpu_chain *chain = gpu_chain_create(gpu, launches, count, error);
    if (!chain)
        return false;
    bool ran = context_check(enqueue_chain(gpu->aside, chain), "running kernels", error) &&
               queue_drain_aside(gpu, "running kernels", error);
    gpu_chain_destroy(gpu, chain);
    return ran;
}

struct request *gpu_request(struct gpu *gpu, uint32_t slot)
{
    return gpu->slots[slot].request;
}

const struct reply *gpu_reply(struct gpu *gpu, uint32_t slot)
{
    return gpu->slots[slot].reply;
}

void queue_mark(struct gpu *gpu, const char *stage, uint64_t size, bool transfer, cl_event event)
{
    struct slot *slot = gpu->filling;
    if (!slot->timed || gpu->failure)
        return;
    if (event)
        clRetainEvent(event);
    g_ptr_array_add(slot->marks, event);
    g_array_append_vals(slot->spans, &(struct gpu_span){.stage = stage, .transfer = transfer, .size = size},
                        1);
}

void queue_forget(struct slot *slot)
{
    for (guint i = 0; i < slot->marks->len; i++) {
        if (slot->marks->pdata[i])
            clReleaseEvent(slot->marks->pdata[i]);
    }
    g_ptr_array_set_size(slot->marks, 0);
    g_array_set_size(slot->spans, 0);
    g_clear_pointer(&slot->begun, clReleaseEvent);
    g_clear_pointer(&slot->ended, clReleaseEvent);
}

void gpu_begin(struct gpu *gpu, uint32_t slot_index, struct gpu_buffer *request, size_t bytes, bool timed)
{
    struct slot *slot = gpu->filling = &gpu->slots[slot_index];
    queue_forget(slot);
    slot->timed = timed;
    QUEUE(gpu,
          clEnqueueWriteBuffer(gpu->lanes[0], (cl_mem)request, CL_FALSE, 0, bytes, slot->request, 0, NULL,
                               &slot->begun),
          "starting a batch");
    queue_mark(gpu, "request", 0, true, slot->begun);
}

void gpu_launch(struct gpu *gpu, uint32_t lane, const struct launch *launch)
{
    cl_kernel kernel = launch->kernel->for_turns;
    cl_event event = NULL;
    QUEUE(gpu, bind_arguments(kernel, launch), launch->stage);
    QUEUE(gpu, enqueue_kernel(gpu->lanes[lane], kernel, launch, gpu->filling->timed ? &event : NULL),
          launch->stage);
    if (event) {
        queue_mark(gpu, launch->stage, launch_size(launch), false, event);
        clReleaseEvent(event);
    }
}

void gpu_chain_run(struct gpu *gpu, uint32_t lane, struct gpu_chain *chain, uint32_t times)
{
    for (; times > 0; times--)
        QUEUE(gpu, enqueue_chain(gpu->lanes[lane], chain), "launching kernels");
}

void gpu_await(struct gpu *gpu, uint32_t waiter, uint32_t awaited)
{
    cl_event crossing = NULL;
    QUEUE(gpu, clEnqueueMarkerWithWaitList(gpu->lanes[awaited], 0, NULL, &crossing), "ordering queues");
    QUEUE(gpu, clFlush(gpu->lanes[awaited]), "ordering queues");
    QUEUE(gpu, clEnqueueBarrierWithWaitList(gpu->lanes[waiter], 1, &crossing, NULL), "ordering queues");
    if (crossing)
        clReleaseEvent(crossing);
}

bool gpu_submit(struct gpu *gpu, struct gpu_buffer *reply, size_t bytes, GError **error)
{
    struct slot *slot = gpu->filling;
    QUEUE(gpu,
          clEnqueueReadBuffer(gpu->lanes[0], (cl_mem)reply, CL_FALSE, 0, bytes, slot->reply, 0, NULL,
                              &slot->ended),
          "ending a batch");
    queue_mark(gpu, "reply", 0, true, slot->ended);
    QUEUE(gpu, clFlush(gpu->lanes[0]), "ending a batch");
    if (gpu->failure)
        g_propagate_error(error, g_error_copy(gpu->failure));
    return !gpu->failure;
}

/* Seconds from `origin`, in nanoseconds, to one of the event's moments. The first failure stays in *status.
 */
static double moment(cl_event event, cl_profiling_info which, cl_ulong origin, cl_int *status)
{
    cl_ulong nanoseconds = origin;
    if (*status == CL_SUCCESS)
        *status = clGetEventProfilingInfo(event, which, sizeof nanoseconds, &nanoseconds, NULL);
    return nanoseconds > origin ? 1e-9 * (double)(nanoseconds - origin) : 0;
}

bool gpu_wait(struct gpu *gpu, uint32_t slot_index, enum sync_mode sync, double expected_end, double slack,
              struct gpu_ending *ending, GError **error)
{
    const struct slot *slot = &gpu->slots[slot_index];
    cl_ulong origin = 0;
    cl_int status = await_event(slot->ended, sync, expected_end, slack, &ending->last_seen_running);
    if (status == CL_SUCCESS)
        status =
            clGetEventProfilingInfo(slot->begun, CL_PROFILING_COMMAND_START, sizeof origin, &origin, NULL);
    ending->duration = moment(slot->ended, CL_PROFILING_COMMAND_END, origin, &status);
    struct gpu_span *spans = (struct gpu_span *)slot->spans->data;
    for (guint i = 0; i < slot->spans->len; i++) {
        cl_event event = slot->marks->pdata[i];
        /* The library's transform takes what lies between its neighbours, which are always ours. */
        spans[i].start =
            event ? moment(event, CL_PROFILING_COMMAND_START, origin, &status) : spans[i - 1].end;
        spans[i].end = event ? moment(event, CL_PROFILING_COMMAND_END, origin, &status)
                             : moment(slot->marks->pdata[i + 1], CL_PROFILING_COMMAND_START, origin, &status);
    }
    ending->spans = spans;
    ending->span_count = slot->spans->len;
    return context_check(status, "running a batch", error);
}
