#include "workunits/sizes.h"

#include <math.h>

#include "backends/backend.h"
#include "common/error.h"

/* The GPU back ends have kernels of their own for lengths of 2^n and 3 * 2^n between these. */
#define FUSED_LEAST 0x1p20
#define FUSED_MOST 0x1p25
#define FUSED_REACH 1.225 /* the root of 1.5, which is their widest gap */
#define LEAST_TURNS 3     /* of the slowest pulsar that is looked for */
#define TOP_MARGIN 96     /* bins under the Nyquist frequency that have no window */

double sizes_fast_length(double wanted, uint32_t least)
{
    double best = INFINITY;
    for (int power = 0; power < 30; power++) {
        for (int factor = 2; factor <= 3; factor++) {
            double length = ldexp(factor, power);
            if (length >= fmax(FUSED_LEAST, least) && length <= FUSED_MOST &&
                fabs(log(length / wanted)) < fmin(log(FUSED_REACH), fabs(log(best / wanted))))
                best = length;
        }
    }
    if (isfinite(best))
        return best;
    for (uint64_t fives = 4; (double)fives < 5 * wanted; fives *= 5) {
        for (uint64_t threes = fives; (double)threes < 5 * wanted; threes *= 3) {
            double length = (double)threes;
            while (length < wanted)
                length *= 2;
            best = fmin(best, length);
        }
    }
    return best;
}

static bool set_length(struct sizes *sizes, double padded, const struct series *series,
                       const struct options *options, GError **error)
{
    if (padded > SIZES_PADDED_LIMIT)
        return error_set(error, ERROR_VALUE, "-P %g pads it to %.0f samples; the limit is %u",
                         options->padding, padded, SIZES_PADDED_LIMIT);
    sizes->padded = ((uint32_t)padded + 1) & ~1u;
    sizes->bins = sizes->padded / 2 + 1;
    sizes->duration = (sizes->padded * series->interval_us) * 1e-6;
    return true;
}

static bool frame_einstein(struct sizes *sizes, const struct series *series, const struct options *options,
                           GError **error)
{
    /* A long series' count may round down as a float. */
    double padded = fmax(floor((double)(options->padding * (float)series->count) + 0.5), series->count);
    if (!set_length(sizes, padded, series, options, error))
        return false;
    sizes->padding = options->padding;
    sizes->kept_first = (options->box + 1) / 2;
    if (2 * sizes->kept_first >= sizes->bins)
        return error_set(error, ERROR_VALUE, "-B %u leaves nothing of its spectrum of %u bins", options->box,
                         sizes->bins);
    sizes->kept_end = sizes->bins - sizes->kept_first;
    sizes->edge = (uint32_t)fmin(fmax(sizes->kept_first, floor(options->fmin * sizes->duration + 0.5)),
                                 MIN(sizes->kept_end, sizes->bins - 1));
    return true;
}

static bool frame_own(struct sizes *sizes, const struct series *series, const struct options *options,
                      GError **error)
{
    if (!set_length(sizes, sizes_fast_length((double)options->padding * series->count, series->count), series,
                    options, error))
        return false;
    double padding = (double)sizes->padded / series->count;
    sizes->padding = (float)padding;
    sizes->kept_end = sizes->bins - MIN(TOP_MARGIN, sizes->bins / 8);
    double lowest = fmax(ceil(LEAST_TURNS * padding), floor(options->fmin * sizes->duration + 0.5));
    sizes->edge = (uint32_t)fmin(lowest, sizes->kept_end);
    /* A line is an unpadded bin wide on either side. */
    sizes->kept_first = MAX(sizes->edge - (uint32_t)ceil(padding), 2);
    return true;
}

/* Level h has a sum for each bin of its highest harmonic. */
static uint32_t count_sums(const struct sizes *sizes)
{
    double count = 0;
    for (int level = 0; level < BACKEND_LEVELS; level++)
        count +=
            fmax(fmin(sizes->harmonics, ldexp(sizes->fundamentals, level)) - ldexp(sizes->edge, level), 0);
    return (uint32_t)fmax(count, 1);
}

bool sizes_compute(struct sizes *sizes, const struct series *series, const struct options *options,
                   GError **error)
{
    bool einstein = formats_is_einstein(series->format);
    if (!(einstein ? frame_einstein : frame_own)(sizes, series, options, error))
        return false;
    float duration = (float)sizes->duration;
    sizes->fundamentals = (uint32_t)fmin(sizes->kept_end, floor((double)(options->f0 * duration) + 0.5));
    sizes->harmonics = (uint32_t)fmin(sizes->kept_end, floor(16.0 * options->f0 * duration + 0.5));
    sizes->trials = einstein ? sizes->bins : count_sums(sizes);
    return true;
}

struct job_spec sizes_spec(const struct sizes *sizes, const struct series *series,
                           struct orbit_sampling *sampling)
{
    bool compatible = formats_is_einstein(series->format) && series->count <= SIZES_COMPATIBLE_LIMIT;
    orbit_sampling_init(sampling, compatible ? RESAMPLER_COMPATIBLE : RESAMPLER_EXACT, series->count,
                        series->interval_us * 1e-6);
    return (struct job_spec){
        .series = series->samples,
        .packed = series->packed,
        .samples = series->count,
        .padded = sizes->padded,
        .first_bin = sizes->edge,
        /* Back ends are spared an empty range; no template is searched then. */
        .fundamentals = MAX(sizes->fundamentals, sizes->edge + 1),
        .harmonics = MAX(sizes->harmonics, sizes->edge + 1),
        .resampler = sampling->resampler,
        .step = sampling->step,
        .rate = sampling->rate,
    };
}

GArray *sizes_zones(const struct sizes *sizes, enum format format, uint32_t box)
{
    GArray *zones = g_array_new(FALSE, FALSE, sizeof(struct median_zone));
    struct median_zone zone = {sizes->kept_first, sizes->kept_end, box};
    if (formats_is_einstein(format))
        return g_array_append_val(zones, zone);
    /* A narrow window's median is noisy, so each is as wide as the nearer end of the spectrum allows. */
    for (; zone.first < sizes->kept_end; zone.first = zone.end) {
        uint32_t below = zone.first - 1, above = (sizes->bins - zone.first) / 2;
        zone.box = MIN(box, 2 * MIN(below, above));
        zone.end = MIN(sizes->kept_end, sizes->bins - (zone.box + 1) / 2);
        if (2 * below < box)
            zone.end = MIN(zone.end, zone.first + (zone.first + 1) / 2);
        g_array_append_val(zones, zone);
    }
    return zones;
}
