/* What the device is told of a batch. */
#pragma once

#include "backends/gpu/shape.h"

/* By what share of the true sum a screened one may be off. See docs/kernels.md. */
#define SCREEN_MARGIN 0.015F

/* Fills in all but the sine table. Returns how many bytes of the request matter. */
size_t request_fill(struct request *request, const struct shape *shape, const struct arguments *args,
                    const struct batch *batch);

static inline bool has_templates(enum batch_kind kind)
{
    return kind == BATCH_SEARCH || kind == BATCH_SCREEN;
}
