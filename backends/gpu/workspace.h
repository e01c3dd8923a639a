/* The work buffers for one shape. Batches run one after another, so all jobs of that shape share them. */
#pragma once

#include "backends/gpu/shape.h"

#define PLAIN_BLOCKS 1024 /* of the kernels that stride over a whole series */

struct lane {
    /* Fused: the resampled series, later the power. Library: the power. */
    struct gpu_buffer *work;
    /* Fused: the data between the two passes, later the cells. Library: what is transformed. */
    struct gpu_buffer *middle;
    struct gpu_buffer *peaks; /* later the suspects, or the filter bank's lists */
    struct gpu_buffer *notes;
};

struct workspace {
    struct shape shape;
    uint32_t users;
    bool warm; /* each of its kernels has run once */
    struct gpu_buffer *request, *reply;
    struct lane lanes[LANE_LIMIT];
    struct gpu_buffer *spectrum, *gains; /* whitening's, which last from one turn to another */
    struct gpu_buffer *pool, *tables;    /* the filter bank's */
    struct gpu_fft *fft;
};

struct workspace *workspace_create(struct gpu *gpu, const struct shape *shape, const struct arguments *args,
                                   GError **error);
void workspace_destroy(struct gpu *gpu, struct workspace *workspace);
