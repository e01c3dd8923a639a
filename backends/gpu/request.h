/* What the device is told of a batch. */
#pragma once

#include "backends/gpu/shape.h"

/* Fills in all but the sine table. Returns how many bytes of the request matter. */
size_t request_fill(struct request *request, const struct shape *shape, const struct arguments *args,
                    const struct batch *batch);

/* How many times the true ones the device's powers are. */
float request_gain(const struct shape *shape, bool screen);

/* By what share of the true sum this screened one may be off. */
float request_margin(const struct shape *shape, float sum, bool leaky);

/* What the padding adds to that in the very lowest bins. */
float request_drift_margin(const struct shape *shape, const struct arguments *args, uint32_t bin, float sum);

static inline bool has_templates(enum batch_kind kind)
{
    return kind == BATCH_SEARCH || kind == BATCH_SCREEN;
}
