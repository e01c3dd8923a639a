#include "workunits/sizes.h"

#include <math.h>

#include "common/error.h"

bool sizes_compute(struct sizes *sizes, const struct series *series, const struct options *options,
                   GError **error)
{
    /* A long series' count may round down as a float. */
    double padded = fmax(floor((double)(options->padding * (float)series->count) + 0.5), series->count);
    if (padded > SIZES_PADDED_LIMIT)
        return error_set(error, ERROR_VALUE, "-P %g pads it to %.0f samples; the limit is %u",
                         options->padding, padded, SIZES_PADDED_LIMIT);
    sizes->padded = ((uint32_t)padded + 1) & ~1u;
    sizes->bins = sizes->padded / 2 + 1;
    sizes->edge = (options->box + 1) / 2;
    if (2 * sizes->edge >= sizes->bins)
        return error_set(error, ERROR_VALUE, "-B %u leaves nothing of its spectrum of %u bins", options->box,
                         sizes->bins);

    sizes->duration = (sizes->padded * series->interval_us) * 1e-6;
    float duration = (float)sizes->duration;
    double end = sizes->bins - sizes->edge;
    sizes->fundamentals = (uint32_t)fmin(end, floor((double)(options->f0 * duration) + 0.5));
    sizes->harmonics = (uint32_t)fmin(end, floor(16.0 * options->f0 * duration + 0.5));
    return true;
}
