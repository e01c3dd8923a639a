/* How a job's transform is cut up, which depends only on its sizes and on the device. */
#pragma once

#include "backends/gpu/api.h"

/* Jobs of equal shape share their work buffers. It has no padding, so memcmp() compares two. */
struct shape {
    uint32_t padded, resampler;
    uint32_t fused, screens, whitens;
    uint32_t radix, residues, fold; /* fused: M / 2 = residues * radix^2 * fold * ROW_LENGTH */
    uint32_t filled_rows;           /* fused: rows that hold samples, rounded up to radix^2 */
    uint32_t used_columns;          /* fused: columns that hold harmonics */
    uint32_t lanes;
    uint32_t units; /* transforms in a round */
    /* The filter bank's, or 0 if that is not its screen; see kernels/channels.h. */
    uint32_t channel_pairs; /* pairs of templates in a round */
    uint32_t channel_bins, channel_slots, channel_fold, zoom_variant;
};

struct shape shape_choose(const struct job_spec *spec, const struct gpu_facts *facts,
                          const struct device_options *options);

/* For a device on which the job's shape has not fitted: lowers the memory in `facts` until the shape has
 * smaller rounds. Returns false if they are the smallest already. */
bool shape_shrink(const struct job_spec *spec, struct gpu_facts *facts, const struct device_options *options);

/* The arguments that all of a job's launches start from. */
struct arguments shape_arguments(const struct shape *shape, const struct job_spec *spec);

/* How many templates a full round takes. */
uint32_t shape_round_size(const struct shape *shape, bool screen);
