/* Queueing batches on CUDA streams, and waiting for them. */

#include "backends/cuda/context.h"
#include "common/clock.h"

/* After a failure, the rest of the batch is left out. */
#define QUEUE(gpu, call, action) ((void)((gpu)->failure || CHECK(gpu, call, action, &(gpu)->failure)))

/* Graphs of one round, and of CHAIN_REPEATS: launching either costs about as much as one kernel. */
struct gpu_chain {
    CUgraphExec once, repeated;
};

static void point_at_parameters(const struct launch *launch, void **parameters)
{
    parameters[0] = (void *)&launch->args;
    for (size_t i = 0; i < LAUNCH_BUFFERS; i++)
        parameters[1 + i] = (void *)&launch->buffers[i];
}

static bool launch_on(struct gpu *gpu, CUstream stream, const struct launch *launch, GError **error)
{
    void *parameters[1 + LAUNCH_BUFFERS];
    point_at_parameters(launch, parameters);
    return CHECK(gpu,
                 cuLaunchKernel((CUfunction)launch->kernel, launch->blocks[0], launch->blocks[1],
                                launch->blocks[2], launch->threads, 1, 1, 0, stream, parameters, NULL),
                 launch->stage, error);
}

bool gpu_run_aside(struct gpu *gpu, const struct launch *launches, uint32_t count, GError **error)
{
    bool queued = context_enter(gpu, error);
    for (uint32_t i = 0; queued && i < count; i++)
        queued = launch_on(gpu, gpu->aside, &launches[i], error);
    return queued && CHECK(gpu, cuStreamSynchronize(gpu->aside), "running kernels", error);
}

static bool build_graph(struct gpu *gpu, const struct launch *launches, uint32_t count, uint32_t times,
                        CUgraphExec *ready, GError **error)
{
    const char *action = "building a graph";
    CUgraph graph;
    if (!CHECK(gpu, cuGraphCreate(&graph, 0), action, error))
        return false;
    CUgraphNode last = NULL;
    bool built = true;
    for (uint32_t i = 0; built && i < count * times; i++) {
        const struct launch *launch = &launches[i % count];
        void *parameters[1 + LAUNCH_BUFFERS];
        point_at_parameters(launch, parameters);
        CUDA_KERNEL_NODE_PARAMS node = {
            .func = (CUfunction)launch->kernel,
            .gridDimX = launch->blocks[0],
            .gridDimY = launch->blocks[1],
            .gridDimZ = launch->blocks[2],
            .blockDimX = launch->threads,
            .blockDimY = 1,
            .blockDimZ = 1,
            .kernelParams = parameters,
        };
        CUgraphNode before = last;
        built =
            CHECK(gpu, cuGraphAddKernelNode(&last, graph, i ? &before : NULL, i > 0, &node), action, error);
    }
    built = built && CHECK(gpu, cuGraphInstantiateWithFlags(ready, graph, 0), action, error) &&
            CHECK(gpu, cuGraphUpload(*ready, gpu->aside), action, error);
    gpu->driver.cuGraphDestroy(graph);
    return built;
}

struct gpu_chain *gpu_chain_create(struct gpu *gpu, const struct launch *launches, uint32_t count,
                                   GError **error)
{
    struct gpu_chain *chain = g_new0(struct gpu_chain, 1);
    if (context_enter(gpu, error) && build_graph(gpu, launches, count, 1, &chain->once, error) &&
        build_graph(gpu, launches, count, CHAIN_REPEATS, &chain->repeated, error))
        return chain;
    gpu_chain_destroy(gpu, chain);
    return NULL;
}

void gpu_chain_destroy(struct gpu *gpu, struct gpu_chain *chain)
{
    context_enter(gpu, NULL);
    if (chain->once)
        gpu->driver.cuGraphExecDestroy(chain->once);
    if (chain->repeated)
        gpu->driver.cuGraphExecDestroy(chain->repeated);
    g_free(chain);
}

struct request *gpu_request(struct gpu *gpu, uint32_t slot)
{
    return gpu->slots[slot].request;
}

const struct reply *gpu_reply(struct gpu *gpu, uint32_t slot)
{
    return gpu->slots[slot].reply;
}

void queue_mark(struct gpu *gpu, const char *stage, uint64_t size, bool transfer)
{
    struct slot *slot = gpu->filling;
    if (!slot->timed || gpu->failure)
        return;
    if (slot->marks->len == slot->spans->len) {
        CUevent event = NULL;
        if (!CHECK(gpu, cuEventCreate(&event, CU_EVENT_DEFAULT), "timing a kernel", &gpu->failure))
            return;
        g_ptr_array_add(slot->marks, event);
    }
    QUEUE(gpu, cuEventRecord(slot->marks->pdata[slot->spans->len], gpu->lanes[0]), "timing a kernel");
    g_array_append_vals(slot->spans, &(struct gpu_span){.stage = stage, .transfer = transfer, .size = size},
                        1);
}

void gpu_begin(struct gpu *gpu, uint32_t slot, struct gpu_buffer *request, size_t bytes, bool timed)
{
    const char *action = "starting a batch";
    gpu->filling = &gpu->slots[slot];
    gpu->filling->timed = timed;
    g_array_set_size(gpu->filling->spans, 0);
    QUEUE(gpu, cuCtxSetCurrent(gpu->context), action);
    QUEUE(gpu, cuEventRecord(gpu->filling->begun, gpu->lanes[0]), action);
    QUEUE(gpu, cuMemcpyHtoDAsync(ADDRESS(request), gpu->filling->request, bytes, gpu->lanes[0]), action);
    queue_mark(gpu, "request", 0, true);
}

void gpu_launch(struct gpu *gpu, uint32_t lane, const struct launch *launch)
{
    if (!gpu->failure && launch_on(gpu, gpu->lanes[lane], launch, &gpu->failure))
        queue_mark(gpu, launch->stage, launch_size(launch), false);
}

void gpu_chain_run(struct gpu *gpu, uint32_t lane, struct gpu_chain *chain, uint32_t times)
{
    for (; times >= CHAIN_REPEATS; times -= CHAIN_REPEATS)
        QUEUE(gpu, cuGraphLaunch(chain->repeated, gpu->lanes[lane]), "launching a graph");
    for (; times > 0; times--)
        QUEUE(gpu, cuGraphLaunch(chain->once, gpu->lanes[lane]), "launching a graph");
}

void gpu_await(struct gpu *gpu, uint32_t waiter, uint32_t awaited)
{
    QUEUE(gpu, cuEventRecord(gpu->crossing, gpu->lanes[awaited]), "ordering streams");
    QUEUE(gpu, cuStreamWaitEvent(gpu->lanes[waiter], gpu->crossing, 0), "ordering streams");
}

bool gpu_submit(struct gpu *gpu, struct gpu_buffer *reply, size_t bytes, GError **error)
{
    QUEUE(gpu, cuMemcpyDtoHAsync(gpu->filling->reply, ADDRESS(reply), bytes, gpu->lanes[0]),
          "ending a batch");
    queue_mark(gpu, "reply", 0, true);
    QUEUE(gpu, cuEventRecord(gpu->filling->ended, gpu->lanes[0]), "ending a batch");
    if (gpu->failure)
        g_propagate_error(error, g_error_copy(gpu->failure));
    return !gpu->failure;
}

static bool seconds_since_begun(struct gpu *gpu, const struct slot *slot, CUevent event, double *seconds,
                                GError **error)
{
    float milliseconds = 0;
    bool read = CHECK(gpu, cuEventElapsedTime(&milliseconds, slot->begun, event), "reading a timer", error);
    *seconds = 1e-3 * milliseconds;
    return read;
}

bool gpu_wait(struct gpu *gpu, uint32_t slot_index, enum sync_mode sync, double expected_end G_GNUC_UNUSED,
              double slack G_GNUC_UNUSED, struct gpu_ending *ending, GError **error)
{
    const struct slot *slot = &gpu->slots[slot_index];
    CUresult result = gpu->driver.cuEventQuery(slot->ended);
    while (result == CUDA_ERROR_NOT_READY) {
        result = sync == SYNC_SPIN ? gpu->driver.cuEventQuery(slot->ended)
                                   : gpu->driver.cuEventSynchronize(slot->ended);
        ending->last_seen_running = clock_now() - 1e-3; /* waking takes less than that */
    }
    if (!driver_check(&gpu->driver, result, "running a batch", error) ||
        !seconds_since_begun(gpu, slot, slot->ended, &ending->duration, error))
        return false;
    struct gpu_span *spans = (struct gpu_span *)slot->spans->data;
    for (guint i = 0; i < slot->spans->len; i++) {
        spans[i].start = i ? spans[i - 1].end : 0;
        if (!seconds_since_begun(gpu, slot, slot->marks->pdata[i], &spans[i].end, error))
            return false;
    }
    ending->spans = spans;
    ending->span_count = slot->spans->len;
    return true;
}
