#include <math.h>

#include "common/clock.h"
#include "common/log.h"
#include "workunits/engine/internal.h"

static struct costs *costs_for(struct engine *engine, uint32_t padded)
{
    struct costs *costs = g_hash_table_lookup(engine->costs, GUINT_TO_POINTER(padded));
    if (!costs) {
        costs = g_new0(struct costs, 1);
        g_hash_table_insert(engine->costs, GUINT_TO_POINTER(padded), costs);
    }
    return costs;
}

struct search *search_new_for(struct engine *engine, const struct work *work, GError **error)
{
    double start = clock_now();
    struct job *job = engine->backend->job_create(engine->device, work->spec, error);
    if (!job)
        return NULL;
    struct search *search = g_new0(struct search, 1);
    search->engine = engine;
    search->work = *work;
    search->job = job;
    search->screening = screening_new(work->wants_all, work->notable, work->done);
    search->screens =
        !work->shuns_screen && engine->backend->job_screens && engine->backend->job_screens(job);
    search->times.energy_j = NAN;
    g_cond_init(&search->settled);
    if (engine->trace)
        search->track = trace_search(engine->trace, work->name, start, clock_now());

    g_mutex_lock(&engine->lock);
    search->shared_costs = costs_for(engine, work->spec->padded);
    search->batches = batches_begin(engine->backend->job_setup_steps(job), work->templates, work->done,
                                    search->shared_costs);
    g_mutex_unlock(&engine->lock);
    return search;
}

static void unit_thresholds(void *unit, float thresholds[BACKEND_LEVELS])
{
    workunit_thresholds(unit, thresholds);
}

static bool unit_enter(void *unit, const struct hit *hits, uint32_t count, GError **error)
{
    return workunit_enter(unit, hits, count, error);
}

static bool unit_make_way(void *unit)
{
    return workunit_make_way(unit);
}

static bool unit_is_narrow(void *unit)
{
    float notable[BACKEND_LEVELS];
    workunit_notable(unit, notable);
    return notable[0] == 0;
}

static void unit_distrust_screen(void *unit)
{
    workunit_distrust_screen(unit);
}

struct search *search_new(struct engine *engine, struct workunit *unit, GError **error)
{
    struct work work = {
        .name = workunit_name(unit),
        .spec = workunit_spec(unit),
        .orbits = workunit_orbits(unit),
        .templates = workunit_template_count(unit),
        .done = workunit_restored_templates(unit),
        .lists = unit,
        .thresholds = unit_thresholds,
        .enter = unit_enter,
        .make_way = unit_make_way,
        .is_narrow = unit_is_narrow,
        .distrust_screen = unit_distrust_screen,
        .shuns_screen = workunit_distrusts_screen(unit),
    };
    workunit_notable(unit, work.notable);
    if (!workunit_fits(unit, engine_device(engine), error) || !workunit_clean_series(unit, error))
        return NULL;
    struct search *search = search_new_for(engine, &work, error);
    if (!search) {
        workunit_explain(unit, error);
        return NULL;
    }
    verify_begin(search, unit);
    workunit_drop_series(unit);
    return search;
}

static void log_tally(const struct search *search)
{
    const struct tally *tally = &search->tally;
    if (tally->screened + tally->overflowed > 0)
        log_debug("%s: templates: %u screened, %u doubtful, %u overflowed, %u confirmed, %u in float32 alone",
                  search->work.name, tally->screened, tally->doubtful, tally->overflowed, tally->confirmed,
                  tally->unscreened);
}

void search_free(struct search *search)
{
    struct engine *engine = search->engine;
    search_hold(search);
    search_wait(search, INFINITY);

    g_mutex_lock(&engine->lock);
    bool usable = !engine->failure;
    if (engine->in_setup == search) {
        engine->in_setup = NULL;
        g_cond_signal(&engine->wake);
    }
    g_mutex_unlock(&engine->lock);

    log_tally(search);
    if (usable) /* a failed device may only be closed */
        engine->backend->job_destroy(search->job);
    screening_free(search->screening);
    g_clear_pointer(&search->inherited, g_array_unref);
    g_clear_error(&search->error);
    g_clear_error(&search->screen_fault);
    g_cond_clear(&search->settled);
    g_free(search);
}

void search_set_notice(struct search *search, void (*notice)(void *context), void *context)
{
    search->notice = notice;
    search->notice_context = context;
}

static void admit(struct engine *engine, struct search *search)
{
    search->state = SEARCH_RUNNING;
    search->admitted = clock_now();
    if (engine->running->len == 0)
        engine->wanted_since = search->admitted;
    g_ptr_array_add(engine->running, search);
    /* It may have been prepared long ago, before anything was known of its length. */
    if (search->batches.next_step == 0)
        search->batches = batches_begin(search->batches.steps, search->batches.templates,
                                        search->batches.done, search->shared_costs);
    search->batches.turn_s = engine->turn_s;
}

void search_run(struct search *search, const struct search_settings *settings)
{
    struct engine *engine = search->engine;
    g_mutex_lock(&engine->lock);
    if (search->state == SEARCH_HELD)
        admit(engine, search);
    if (search->state == SEARCH_RUNNING) {
        search->holding = false;
        search->sync = settings->sync;
        turns_join(engine->turns, &search->seat, settings->group ? settings->group : "",
                   settings->weight > 0 ? settings->weight : 1);
        engine_settle(engine, search);
        g_cond_signal(&engine->wake);
    }
    g_mutex_unlock(&engine->lock);
}

void search_hold(struct search *search)
{
    g_mutex_lock(&search->engine->lock);
    search->holding = true;
    engine_settle(search->engine, search);
    g_mutex_unlock(&search->engine->lock);
}

static struct search_status read_status(const struct search *search)
{
    struct search_status status = {.state = search->state,
                                   .done = flight_templates_done(search),
                                   .retracted = search->screen_fault != NULL,
                                   .times = search->times};
    struct times *times = &status.times;
    if (search->state == SEARCH_RUNNING)
        times->elapsed_s += clock_now() - search->admitted;
    /* The device's clock and ours differ a little. */
    if (isfinite(times->wait_s))
        times->wait_s = fmax(0, fmin(times->wait_s, times->elapsed_s - times->gpu_s));
    return status;
}

struct search_status search_wait(struct search *search, double seconds)
{
    GMutex *lock = &search->engine->lock;
    gint64 deadline = g_get_monotonic_time() + (gint64)(fmin(seconds, 1e9) * G_USEC_PER_SEC);
    g_mutex_lock(lock);
    while (seconds > 0 && search->state == SEARCH_RUNNING &&
           g_cond_wait_until(&search->settled, lock, deadline))
        continue;
    struct search_status status = read_status(search);
    g_mutex_unlock(lock);
    return status;
}

GBytes *search_snapshot(struct search *search, const struct times *times)
{
    g_mutex_lock(&search->engine->lock);
    /* One template is left open until the check, so that whoever goes on makes the series and checks. */
    uint32_t done = MIN(flight_templates_done(search), search->work.templates - search->unverified);
    GBytes *snapshot = verify_is_tainted(search) ? workunit_blank_snapshot(search->work.lists, times)
                                                 : workunit_snapshot(search->work.lists, done, times);
    g_mutex_unlock(&search->engine->lock);
    return snapshot;
}

const GError *search_error(const struct search *search)
{
    return search->error ? search->error : search->engine->failure;
}

const char *search_method(const struct search *search)
{
    return search->screens ? "screened" : search->engine->backend->job_method(search->job);
}
