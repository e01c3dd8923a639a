/* The little that the GPU pipeline needs of CUDA or OpenCL. Each of the two modules links one implementation.
 *
 * Calls that queue work belong to the thread that gives turns, and return nothing: the first failure is kept,
 * and gpu_submit() reports it. The others may come from any thread, and use a queue of their own. */
#pragma once

#include "backends/backend.h"
#include "backends/kernels/interface.h"

struct gpu;
struct gpu_buffer;
struct gpu_kernel;
struct gpu_chain;
struct gpu_fft;

struct gpu_facts {
    uint64_t memory_bytes;
    uint32_t units;
    bool is_cpu;
    bool has_half;        /* the screen's kernels exist for it, and round as their margin assumes */
    bool fast_half;       /* half-precision arithmetic runs at least as fast as float32 */
    bool has_clock;       /* kernels can read the time */
    bool costly_launches; /* chains are launched kernel by kernel */
};

#define LAUNCH_BUFFERS 6
#define CHAIN_REPEATS 8 /* running a chain this many times at once is cheapest */

struct launch {
    struct gpu_kernel *kernel;
    const char *stage; /* static text, for traces */
    uint32_t blocks[3], threads;
    struct arguments args;
    struct gpu_buffer *buffers[LAUNCH_BUFFERS]; /* as many as the kernel takes, then NULL */
};

/* A kernel or a transfer, in seconds from the start of its batch. */
struct gpu_span {
    const char *stage;
    bool transfer;
    double start, end;
    uint64_t size; /* a kernel's launch_size(), or 0 */
};

/* Launches of one kernel take equally long only if this is equal: a round may be short, a window narrow. */
static inline uint64_t launch_size(const struct launch *launch)
{
    return (uint64_t)launch->blocks[0] * launch->blocks[1] * launch->blocks[2] *
           (launch->args.filled_rows + launch->args.box);
}

struct gpu_ending {
    double duration;
    double last_seen_running; /* on clock_now()'s scale; 0 if the batch had ended before the wait */
    const struct gpu_span *spans;
    uint32_t span_count;
};

extern const char gpu_backend_name[], gpu_library_name[];

GArray *gpu_list(GError **error);
struct gpu *gpu_open(uint32_t index, const char *cache_dir, struct gpu_facts *facts, GError **error);
void gpu_close(struct gpu *gpu);

struct gpu_buffer *gpu_allocate(struct gpu *gpu, size_t bytes, GError **error);
/* May wait for the device to fall idle. NULL is ignored. */
void gpu_free(struct gpu *gpu, struct gpu_buffer *buffer);

/* Host memory that the device reaches by itself. From any other, the driver first copies into such memory. */
struct gpu_pinned {
    void *data, *handle;
};
bool gpu_pin(struct gpu *gpu, struct gpu_pinned *pinned, size_t bytes, GError **error);
/* Also takes one that is all zero, or for which gpu_pin() has failed. */
void gpu_unpin(struct gpu *gpu, const struct gpu_pinned *pinned);

bool gpu_write(struct gpu *gpu, struct gpu_buffer *buffer, const void *data, size_t bytes, GError **error);
bool gpu_read(struct gpu *gpu, struct gpu_buffer *buffer, void *data, size_t bytes, GError **error);

/* The kernel of that full name (see kernels/interface.h), which lives as long as the device. It is
 * ERROR_UNSUPPORTED if the device cannot hold a block of it. */
struct gpu_kernel *gpu_kernel(struct gpu *gpu, const char *name, uint32_t threads, GError **error);
/* Runs launches that no batch depends on, outside the turns, and waits for them. */
bool gpu_run_aside(struct gpu *gpu, const struct launch *launches, uint32_t count, GError **error);

/* Launches made ready to be repeated at little cost. */
struct gpu_chain *gpu_chain_create(struct gpu *gpu, const struct launch *launches, uint32_t count,
                                   GError **error);
void gpu_chain_destroy(struct gpu *gpu, struct gpu_chain *chain);

/* The library's forward transform of `points` complex points in `buffer`, in place. It runs once here. */
struct gpu_fft *gpu_fft_create(struct gpu *gpu, uint32_t points, struct gpu_buffer *buffer, GError **error);
/* As gpu_run_aside, while no batch uses the plan. */
bool gpu_fft_run_aside(struct gpu *gpu, struct gpu_fft *fft, GError **error);
void gpu_fft_destroy(struct gpu *gpu, struct gpu_fft *fft);

/* Each of the BACKEND_QUEUE_DEPTH slots has a request and a reply in host memory that transfers quickly. */
struct request *gpu_request(struct gpu *gpu, uint32_t slot);
const struct reply *gpu_reply(struct gpu *gpu, uint32_t slot);

/* Starts a batch by sending the first `bytes` of the slot's request. A `timed` batch keeps to lane 0, runs
 * no chains, and gets a span for everything in it. */
void gpu_begin(struct gpu *gpu, uint32_t slot, struct gpu_buffer *request, size_t bytes, bool timed);
void gpu_launch(struct gpu *gpu, uint32_t lane, const struct launch *launch);
void gpu_chain_run(struct gpu *gpu, uint32_t lane, struct gpu_chain *chain, uint32_t times);
void gpu_fft_run(struct gpu *gpu, struct gpu_fft *fft);
/* What is queued on lane `waiter` from now on waits for all that lane `awaited` has so far. */
void gpu_await(struct gpu *gpu, uint32_t waiter, uint32_t awaited);
/* Ends the batch by fetching the first `bytes` of the reply. */
bool gpu_submit(struct gpu *gpu, struct gpu_buffer *reply, size_t bytes, GError **error);

/* `expected_end` is a guess on clock_now()'s scale, or 0; `slack` is for how many seconds the batch
 * behind, if there is one, should keep the device busy. */
bool gpu_wait(struct gpu *gpu, uint32_t slot, enum sync_mode sync, double expected_end, double slack,
              struct gpu_ending *ending, GError **error);
