/* Jobs on a GPU. A finished job is kept, with its buffers and chains, for the next of the same sizes. */
#pragma once

#include "backends/gpu/script.h"
#include "backends/gpu/true_time.h"

struct job {
    struct device *device;
    struct workspace *workspace;
    struct job_memory memory;
    float *samples;           /* the series, on its way to the device and back */
    struct gpu_pinned pinned; /* holds those, unless the driver has refused */
    struct arguments args;
    uint32_t zap_capacity;
    GArray *brackets, *setup, *step_ends;
    struct gpu_chain *chains[2][LANE_LIMIT]; /* [screen][lane]: a full round */
    struct clipper *clippers[BATCH_KINDS];
    double template_seconds[BATCH_KINDS]; /* as last seen, or 0 */
};

struct job_pool;
struct job_pool *job_pool_create(struct gpu *gpu, const struct gpu_facts *facts,
                                 const struct device_options *options);
void job_pool_destroy(struct job_pool *pool);

/* These may be called from any thread. A job takes the fastest path whose kernels build and pass a trial. */
struct job *job_pool_take(struct job_pool *pool, const struct job_spec *spec, GError **error);
void job_pool_return(struct job_pool *pool, struct job *job);
bool job_pool_give_up_path(struct job_pool *pool, const GError *cause);

/* An empty script for the job. The caller frees its launches. */
struct script job_script(const struct job_pool *pool, const struct job *job);
