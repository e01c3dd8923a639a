/* What the device is told of a batch. */
#pragma once

#include "backends/gpu/shape.h"

/* Fills in all but the sine table. Returns how many bytes of the request matter. */
size_t request_fill(struct request *request, const struct shape *shape, const struct arguments *args,
                    const struct batch *batch);

/* How the screen copes with the bright lines of one batch. It searches the series as if that were fainter, so
 * all its margins are those of the dimmed sums. */
struct shade {
    float dimming; /* of the powers */
    float bright;  /* the largest dimmed power that it vouches for */
    float leak;    /* what a line that strong adds to the usual error of a dimmed sum S, over sqrt(S) */
};

struct shade request_shade(const struct shape *shape, const struct batch *batch);

/* All that a screened sum, no longer dimmed, may be off by, as a share of the true one. */
float request_whole_margin(const struct shape *shape, const struct arguments *args, struct shade shade,
                           uint32_t bin, float sum, bool leaky);

/* How many times the true ones the device's powers are, unless they are dimmed. */
float request_gain(const struct shape *shape, bool screen);

/* The part of the whole margin that rounding and the usual lines take. */
float request_margin(const struct shape *shape, float sum, bool leaky);

/* What the padding adds to that in the very lowest bins. */
float request_drift_margin(const struct shape *shape, const struct arguments *args, uint32_t bin, float sum);

static inline bool has_templates(enum batch_kind kind)
{
    return kind == BATCH_SEARCH || kind == BATCH_SCREEN;
}
