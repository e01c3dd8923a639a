#include "backends/gpu/request.h"

#include <math.h>
#include <string.h>

#include "backends/gpu/script.h"

/* The screen vouches for a template only while no power is above this many times the lowest threshold, and
 * while its padding moves the lowest bin's amplitude by less than this. See docs/kernels.md. */
#define SCREEN_BRIGHT 32
#define SCREEN_DRIFT 0.002

size_t request_fill(struct request *request, const struct shape *shape, const struct arguments *args,
                    const struct batch *batch)
{
    if (!has_templates(batch->kind))
        return offsetof(struct request, table);
    bool screen = batch->kind == BATCH_SCREEN;
    float gain = screen ? SCREEN_GAIN : 1, highest = 1e-30F;
    for (uint32_t level = 0; level < LEVELS; level++) {
        request->thresholds[level] = gain * batch->thresholds[level] * (screen ? 1 - SCREEN_MARGIN : 1);
        highest = fmaxf(highest, fminf(request->thresholds[level], 1e30F));
    }
    request->quanta = BOUND_CAP / highest;
    for (uint32_t level = 0; level < LEVELS; level++)
        request->bars[level] =
            (uint32_t)(0.9999F * CLAMP(request->thresholds[level], 0, highest) * request->quanta);
    request->bright = fminf(SCREEN_BRIGHT * request->thresholds[0], 60000);
    /* A step of d over the samples adds at most d * M / (pi * k) to bin k, and the amplitude is scaled alike.
     */
    request->drift =
        (float)(SCREEN_DRIFT * sqrt(SCREEN_GAIN) * G_PI * args->first_bin / (2.0 * args->padded));

    for (uint32_t lane = 0; lane < LANE_LIMIT; lane++)
        request->cursor[lane] = lane * script_round_size(shape, screen);
    memcpy(request->orbits, batch->orbits, batch->count * sizeof *batch->orbits);
    request->orbits[batch->count] = batch->orbits[batch->count - 1]; /* the partner of an odd one out */
    return offsetof(struct request, orbits) + (batch->count + 1) * sizeof *batch->orbits;
}
