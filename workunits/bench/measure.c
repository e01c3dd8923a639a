#include "workunits/bench/measure.h"

#include <math.h>
#include <string.h>

#include "common/clock.h"
#include "workunits/bench/sample.h"
#include "workunits/engine/internal.h"
#include "workunits/results/result.h"

#define FALSE_ALARM 0.08F
#define FEW 4 /* templates */

/* The library's comes first, since the others are held against it. */
static const struct device_options paths[] = {
    {.library_fft = true}, {.screen = SCREEN_OFF}, {.two_pass_screen = true}, {.screen = SCREEN_AUTO}};

struct run {
    struct toplist lists[BACKEND_LEVELS];
    double elapsed_s, cpu_s;
    const char *method;
};

static void give_thresholds(void *run, float thresholds[BACKEND_LEVELS])
{
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++)
        thresholds[level] = toplist_threshold(&((struct run *)run)->lists[level]);
}

static bool enter(void *run, const struct hit *hits, uint32_t count, GError **error G_GNUC_UNUSED)
{
    for (uint32_t i = 0; i < count; i++)
        toplist_enter(&((struct run *)run)->lists[hits[i].level], &hits[i]);
    return true;
}

/* A whole search through the engine, as real work goes: whitening, turns, and confirming after the screen. */
static bool run_search(struct engine *engine, const struct sample *sample, uint32_t templates,
                       float false_alarm, enum sync_mode sync, struct run *run, GError **error)
{
    float floors[BACKEND_LEVELS];
    sample_thresholds(sample, false_alarm, floors);
    *run = (struct run){0};
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++)
        run->lists[level].floor = floors[level];
    struct work work = {"bench", &sample->spec, sample->orbits, templates, 0, run, give_thresholds, enter};
    struct search *search = search_new_for(engine, &work, error);
    if (!search)
        return false;
    double cpu_s = clock_process_cpu();
    search_run(search, &(struct search_settings){.sync = sync});
    struct search_status status = search_wait(search, INFINITY);
    run->cpu_s = clock_process_cpu() - cpu_s;
    run->elapsed_s = status.times.elapsed_s;
    run->method = search_method(search);
    if (status.state != SEARCH_FINISHED)
        g_propagate_error(error, g_error_copy(search_error(search)));
    search_free(search);
    return status.state == SEARCH_FINISHED;
}

/* How many of the reference's candidates the other run has too, with powers within 0.1 %. */
static uint32_t count_agreeing(const struct run *reference, const struct run *run)
{
    struct candidate expected[RESULT_SIZE], got[RESULT_SIZE];
    uint32_t expected_count = result_rank(reference->lists, expected), count = result_rank(run->lists, got),
             agreeing = 0;
    for (const struct candidate *a = expected; a < expected + expected_count; a++) {
        for (const struct candidate *b = got; b < got + count; b++)
            agreeing += a->bin == b->bin && a->harmonics == b->harmonics &&
                        a->template_index == b->template_index && fabs(b->power / a->power - 1) < 1e-3;
    }
    return agreeing;
}

/* The slope between a short and a long bank. The bank grows until the run lasts long enough. */
static json_t *time_templates(const struct measurement *measurement, struct engine *engine,
                              const struct sample *sample, enum sync_mode sync, GError **error)
{
    struct run shorter, longer;
    if (!run_search(engine, sample, FEW, FALSE_ALARM, sync, &shorter, error))
        return NULL;
    for (uint32_t templates = 2 * FEW;;) {
        if (!run_search(engine, sample, templates, FALSE_ALARM, sync, &longer, error))
            return NULL;
        double added_s = fmax(longer.elapsed_s - shorter.elapsed_s, 1e-9),
               each_s = added_s / (templates - FEW);
        if (added_s > measurement->seconds / 2 || templates == SAMPLE_TEMPLATES)
            return json_pack("{si sf sf sf}", "templates", (int)templates, "template_us", 1e6 * each_s,
                             "setup_ms", 1e3 * fmax(shorter.elapsed_s - FEW * each_s, 0), "cpu_share",
                             longer.cpu_s / longer.elapsed_s);
        templates =
            (uint32_t)MIN(MIN(32.0 * templates, FEW + measurement->seconds / each_s), SAMPLE_TEMPLATES);
    }
}

static void add_span(void *stages, const char *kind, const char *name, uint32_t lane G_GNUC_UNUSED,
                     double start, double end)
{
    if (strcmp(kind, "kernel") == 0 && strcmp(name, "begin") != 0 && strcmp(name, "end") != 0)
        json_object_set_new(stages, name,
                            json_real(json_real_value(json_object_get(stages, name)) + end - start));
}

/* Seconds for each kernel of one batch, divided by its count, in microseconds. */
static json_t *time_batch(const struct backend *backend, struct device *device, struct job *job,
                          const struct batch *batch, json_t *spans, GError **error)
{
    struct outcome outcome;
    json_object_clear(spans);
    if (!backend->enqueue(job, batch, error) || !backend->finish(device, SYNC_BLOCK, &outcome, error))
        return NULL;
    json_t *stages = json_object(), *seconds;
    const char *name;
    json_object_foreach(spans, name, seconds) json_object_set_new(
        stages, name,
        json_real(1e6 * json_real_value(seconds) / (batch->kind == BATCH_SETUP ? 1 : batch->count)));
    return stages;
}

/* With a timer after each kernel, and so on one queue: the stages add up to more than the time per template.
 */
static bool time_stages(const struct measurement *measurement, struct device_options options,
                        const struct sample *sample, json_t *path, GError **error)
{
    const struct backend *backend = measurement->backend;
    json_auto_t *spans = json_object();
    options.trace = add_span;
    options.trace_context = spans;
    struct device *device = backend->open(measurement->info->index, &options, error);
    struct job *job = device ? backend->job_create(device, &sample->spec, error) : NULL;
    bool timed = job != NULL;
    if (timed) {
        double each_us = json_real_value(json_object_get(json_object_get(path, "block"), "template_us"));
        uint32_t count = 2 * (uint32_t)CLAMP(1e4 / each_us, 1, 48);
        static const char *const keys[] = {"setup_stages_us", "stages_us", "copy"};
        struct batch batches[] = {
            {BATCH_SETUP, 0, backend->job_setup_steps(job)},
            {backend->job_screens(job) ? BATCH_SCREEN : BATCH_SEARCH, 0, count, sample->orbits},
            {BATCH_COPY, 0, count}};
        sample_thresholds(sample, FALSE_ALARM, batches[1].thresholds);
        for (size_t i = 0; timed && i < G_N_ELEMENTS(batches); i++)
            timed = json_object_set_new(path, keys[i],
                                        time_batch(backend, device, job, &batches[i], spans, error)) == 0;
        backend->job_destroy(job);
    }
    if (device)
        backend->close(device);
    return timed;
}

/* What our two passes must move for a template: the series, the resampled series and the data between the
 * passes twice each, and the power. The two-pass screen moves half of that. The filter bank has no such
 * model. */
static void add_bandwidths(json_t *path, const struct job_spec *spec, const char *method)
{
    double copy_us = json_real_value(json_object_get(json_object_get(path, "copy"), "copy"));
    double each_us = json_real_value(json_object_get(json_object_get(path, "block"), "template_us"));
    double bytes = 4.0 * (3.0 * spec->samples + 2.0 * spec->padded + spec->harmonics);
    double share = strcmp(method, "fused") == 0 ? 1 : strcmp(method, "screened") == 0 ? 0.5 : 0;
    if (json_object_get(json_object_get(path, "stages_us"), "zoom"))
        share = 0;
    json_object_del(path, "copy");
    json_object_set_new(path, "gb_per_s",
                        share > 0 ? json_real(1e-3 * share * bytes / each_us) : json_null());
    json_object_set_new(path, "copy_gb_per_s",
                        copy_us > 0 ? json_real(8e-3 * spec->padded / copy_us) : json_null());
}

/* Leaves out a path that turns out to be the one before it. `reference` is filled by the first that runs. */
static bool measure_path(const struct measurement *measurement, struct device_options options,
                         const struct sample *sample, struct run *reference, json_t *results, GError **error)
{
    options.cache_dir = measurement->cache_dir;
    struct engine *engine = engine_start(measurement->backend, measurement->info, options, NULL, error);
    if (!engine)
        return false;
    /* Every threshold starts at zero, so all hundred places fill; the screen joins in once they have risen.
     */
    struct run run = {0};
    bool measured =
        run_search(engine, sample, measurement->info->is_cpu ? FEW : 32 * FEW, 1, SYNC_BLOCK, &run, error);
    bool two_pass = measured && options.two_pass_screen && strcmp(run.method, "screened") == 0;
    const char *name = two_pass ? "two-pass" : run.method;
    const json_t *last = json_array_get(results, json_array_size(results) - 1);
    if (!measured || g_strcmp0(json_string_value(json_object_get(last, "fft")), name) == 0) {
        engine_close(engine);
        return measured;
    }
    json_auto_t *path =
        json_pack("{ss so}", "fft", name, "agreeing_of_100",
                  reference->method ? json_integer(count_agreeing(reference, &run)) : json_null());
    if (!reference->method)
        *reference = run;
    measured = json_object_set_new(path, "block",
                                   time_templates(measurement, engine, sample, SYNC_BLOCK, error)) == 0;
    bool detailed = !measurement->brief && measurement->backend->job_screens;
    if (measured && detailed)
        measured = json_object_set_new(path, "spin",
                                       time_templates(measurement, engine, sample, SYNC_SPIN, error)) == 0;
    engine_close(engine);
    if (measured && detailed) {
        measured = time_stages(measurement, options, sample, path, error);
        add_bandwidths(path, &sample->spec, run.method);
    }
    return measured && json_array_append(results, path) == 0;
}

json_t *measure_length(const struct measurement *measurement, uint32_t padded, GError **error)
{
    struct sample *sample = sample_new(padded, measurement->padding, error);
    if (!sample)
        return NULL;
    json_t *results = json_array(), *problems = json_array();
    struct run reference = {0};
    for (size_t i = 0; i < (measurement->backend->job_screens ? G_N_ELEMENTS(paths) : 1); i++) {
        g_autoptr(GError) problem = NULL;
        if (!measure_path(measurement, paths[i], sample, &reference, results, &problem))
            json_array_append_new(problems,
                                  json_string(problem ? problem->message : "a timing made no sense"));
    }
    json_t *figures = json_pack("{si si so so}", "padded", (int)padded, "samples", (int)sample->spec.samples,
                                "paths", results, "problems", problems);
    sample_free(sample);
    return figures;
}
