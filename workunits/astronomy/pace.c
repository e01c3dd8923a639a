#include "workunits/astronomy/pace.h"

#include "common/clock.h"
#include "common/error.h"
#include "workunits/engine/internal.h"
#include "workunits/input/bank.h"
#include "workunits/input/noise.h"
#include "workunits/results/chance.h"
#include "workunits/sizes.h"

#define TEMPLATES 16384
#define MEASURED_S 1.0

static void give_thresholds(void *sizes, float thresholds[BACKEND_LEVELS])
{
    float chance = chance_per_bin(0.04f, ((const struct sizes *)sizes)->trials);
    for (unsigned level = 0; level < BACKEND_LEVELS; level++)
        thresholds[level] = chance_threshold(1u << level, chance);
}

static bool ignore_hits(G_GNUC_UNUSED void *sizes, G_GNUC_UNUSED const struct hit *hits,
                        G_GNUC_UNUSED uint32_t count, G_GNUC_UNUSED GError **error)
{
    return true;
}

/* Until more than `done` templates are, and the time has passed; then until the count next moves. */
static struct search_status wait_beyond(struct search *search, uint32_t done, double seconds)
{
    struct search_status status = search_wait(search, seconds);
    for (done = MAX(done, status.done); status.state == SEARCH_RUNNING && status.done == done;)
        status = search_wait(search, 0.002);
    return status;
}

static bool time_work(struct pace *pace, struct engine *engine, const struct work *work, GError **error)
{
    double start = clock_now();
    struct search *search = search_new_for(engine, work, error);
    if (!search)
        return false;
    search_run(search, &(struct search_settings){0});
    struct search_status first = wait_beyond(search, 0, 0);
    double middle = clock_now();
    struct search_status last = wait_beyond(search, first.done, MEASURED_S);
    pace->template_s = last.done > first.done ? (clock_now() - middle) / (last.done - first.done)
                                              : last.times.elapsed_s / MAX(last.done, 1);
    pace->setup_s = fmax(middle - start - first.done * pace->template_s, 0);
    g_snprintf(pace->device, sizeof pace->device, "%s (%s, %s)", engine_device(engine)->name,
               engine_backend(engine), search_method(search));
    if (last.state == SEARCH_FAILED)
        g_propagate_error(error, g_error_copy(search_error(search)));
    search_free(search);
    return last.state != SEARCH_FAILED;
}

bool pace_measure(struct pace *pace, const struct series *series, const struct options *options,
                  const GArray *templates, GError **error)
{
    struct sizes sizes;
    if (!sizes_compute(&sizes, series, options, error))
        return false;
    struct orbit_sampling sampling;
    struct job_spec spec = sizes_spec(&sizes, series, &sampling);
    g_autoptr(GArray) zones = sizes_zones(&sizes, series->format, options->box);
    spec.zones = (const void *)zones->data;
    spec.zone_count = zones->len;

    g_autofree struct orbit *orbits = g_new(struct orbit, TEMPLATES);
    for (unsigned i = 0; i < TEMPLATES; i++)
        if (!orbit_prepare(&orbits[i], &g_array_index(templates, struct orbit_elements, i % templates->len),
                           &sampling, error))
            return false;
    g_autofree float *samples = g_new(float, series->count);
    struct noise noise;
    noise_seed(&noise, 1);
    for (uint32_t i = 0; i < series->count; i++)
        samples[i] = (float)(noise_uniform(&noise) - 0.5);
    spec.series = samples;

    struct engine *engine = engine_open(options, NULL, error);
    if (!engine)
        return false;
    struct work work = {.name = "estimate",
                        .spec = &spec,
                        .orbits = orbits,
                        .templates = TEMPLATES,
                        .lists = &sizes,
                        .thresholds = give_thresholds,
                        .enter = ignore_hits};
    bool timed = time_work(pace, engine, &work, error);
    engine_close(engine);
    return timed;
}
