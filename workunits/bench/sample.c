#include "workunits/bench/sample.h"

#include "backends/orbit_prepare.h"
#include "workunits/results/chance.h"
#include "workunits/sizes.h"

#define INTERVAL 65.476e-6
#define BOX 1000
#define HIGHEST_HZ 400

struct sample *sample_new(uint32_t padded, double padding, GError **error)
{
    g_autofree struct sample *sample = g_new0(struct sample, 1);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint32_t samples = (uint32_t)(padded / padding), bins = padded / 2 + 1;
    struct orbit_sampling sampling;
    orbit_sampling_init(&sampling, samples <= SIZES_COMPATIBLE_LIMIT ? RESAMPLER_COMPATIBLE : RESAMPLER_EXACT,
                        samples, INTERVAL);
    for (uint32_t i = 0; i < SAMPLE_TEMPLATES; i++) {
        struct orbit_elements elements = {.period = g_rand_double_range(random, 660, 2230)};
        elements.radius = g_rand_double_range(random, 0, 0.335);
        elements.phase = g_rand_double_range(random, 0, 2 * G_PI);
        if (!orbit_prepare(&sample->orbits[i], &elements, &sampling, error))
            return NULL;
    }
    float *series = g_new(float, samples);
    for (uint32_t i = 0; i < samples; i++)
        series[i] = (float)(g_rand_int(random) >> 28);

    uint32_t fundamentals = (uint32_t)(HIGHEST_HZ * INTERVAL * padded);
    sample->zone = (struct median_zone){BOX / 2, bins - BOX / 2, BOX};
    sample->spec = (struct job_spec){
        .series = series,
        .samples = samples,
        .padded = padded,
        .first_bin = BOX / 2,
        .fundamentals = fundamentals,
        .harmonics = 16 * fundamentals,
        .resampler = sampling.resampler,
        .step = sampling.step,
        .rate = sampling.rate,
        .zones = &sample->zone,
        .zone_count = 1,
    };
    return g_steal_pointer(&sample);
}

void sample_free(struct sample *sample)
{
    g_free((float *)sample->spec.series);
    g_free(sample);
}

void sample_thresholds(const struct sample *sample, float false_alarm, float thresholds[BACKEND_LEVELS])
{
    float chance = chance_per_bin(false_alarm, sample->spec.padded / 2 + 1);
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++)
        thresholds[level] = chance_threshold(1U << level, chance);
}
