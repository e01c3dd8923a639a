#include "workunits/program/bundle.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "workunits/engine/search.h"
#include "workunits/overlap.h"
#include "workunits/program/record.h"
#include "workunits/program/stop.h"
#include "workunits/program/watchdog.h"

#define POLL_S 0.1
#define HOLD_LIMIT_S 1.0 /* for batches in flight, when stopping */

/* The first of Einstein@Home's codes for each API, as a shell shows them. */
#define EXIT_CUDA (1001 % 256)
#define EXIT_OPENCL (2001 % 256)

struct bundle {
    const struct options *options;
    char *const *argv;
    struct frontend *frontend;
    struct engine *engine; /* opened once an input has been read, so that bad input is refused quickly */
    struct record record;  /* its times leave out the present search */
    double cpu_mark;       /* processor time that the record has, or that an earlier process has counted */
    bool tried;            /* some pair was not skipped */
    bool save_failed;
    bool again; /* the pair's checkpoint was wrong, and is gone */

    unsigned pair;
    struct workunit *unit;
    struct search *search;
    struct search_status status;
};

static int device_exit_code(const struct options *options)
{
    if (g_strcmp0(options->backend, "cpu") == 0)
        return 1;
    return g_strcmp0(options->backend, "opencl") == 0 ? EXIT_OPENCL : EXIT_CUDA;
}

static void limit_time(const struct bundle *bundle, const char *what)
{
    watchdog_begin(what, bundle->options->startup_s, device_exit_code(bundle->options));
}

static void make_room(const struct bundle *bundle)
{
    if (bundle->frontend->make_room)
        bundle->frontend->make_room(bundle->frontend);
}

static struct times times_so_far(const struct bundle *bundle)
{
    struct times sum = bundle->record.times, stint = bundle->status.times;
    stint.cpu_s = clock_process_cpu() - bundle->cpu_mark;
    stint.energy_j = NAN;
    times_add(&sum, &stint);
    return sum;
}

static GBytes *take_snapshot(const struct bundle *bundle)
{
    struct times times = times_so_far(bundle);
    return bundle->search ? search_snapshot(bundle->search, &times)
                          : workunit_snapshot(bundle->unit, bundle->status.done, &times);
}

/* A checkpoint that cannot be written is no reason to give up what it would have saved. */
static void save(struct bundle *bundle)
{
    g_autoptr(GBytes) snapshot = take_snapshot(bundle);
    g_autoptr(GError) error = NULL;
    if (workunit_save(bundle->unit, snapshot, &error)) {
        bundle->frontend->checkpointed(bundle->frontend);
    } else if (!bundle->save_failed) {
        make_room(bundle);
        log_warning("%s", error->message);
    }
    bundle->save_failed = error != NULL;
}

static bool has_progressed(const struct bundle *bundle)
{
    return bundle->status.done != workunit_restored_templates(bundle->unit);
}

/* Returns only if no other back end may go on. */
static enum bundle_end fall_back(struct bundle *bundle, const GError *cause)
{
    make_room(bundle);
    if (has_progressed(bundle))
        save(bundle);
    if (!stop_is_requested()) {
        g_autoptr(GBytes) snapshot = take_snapshot(bundle);
        engine_fall_back(bundle->engine, cause, snapshot);
    }
    return BUNDLE_FAILED;
}

static enum frontend_request poll_frontend(struct bundle *bundle)
{
    double part = (double)bundle->status.done / MAX(workunit_template_count(bundle->unit), 1);
    enum frontend_request request =
        bundle->frontend->poll(bundle->frontend, (bundle->pair + part) / bundle->options->inputs->len);
    return stop_is_requested() ? FRONTEND_STOP : request;
}

static bool stands_still(const struct search_status *before, const struct search_status *now)
{
    return now->state == SEARCH_RUNNING && now->done == before->done &&
           !(now->times.gpu_s > before->times.gpu_s);
}

/* Until the search has ended, or is to stop. Returns false if the device has failed or hangs. */
static bool supervise(struct bundle *bundle, GError **error)
{
    /* Counted, not timed, so that a process that was stopped or asleep sees no stall. */
    unsigned idle_polls = 0;
    struct search_settings settings = {.sync = bundle->options->spin ? SYNC_SPIN : SYNC_BLOCK};
    for (enum frontend_request last = FRONTEND_SUSPEND;;) {
        enum frontend_request request = poll_frontend(bundle);
        if (request != last && request == FRONTEND_GO_ON)
            search_run(bundle->search, &settings);
        else if (request != last && last == FRONTEND_GO_ON)
            search_hold(bundle->search);
        last = request;

        struct search_status before = bundle->status;
        bundle->status = search_wait(bundle->search, request == FRONTEND_STOP ? HOLD_LIMIT_S : POLL_S);
        if (bundle->status.retracted && !before.retracted)
            save(bundle);
        if (bundle->status.state == SEARCH_FAILED) {
            *error = g_error_copy(search_error(bundle->search));
            return false;
        }
        if (request == FRONTEND_STOP || bundle->status.state == SEARCH_FINISHED)
            return true;
        idle_polls = stands_still(&before, &bundle->status) ? idle_polls + 1 : 0;
        if (idle_polls * POLL_S >= bundle->options->stall_s)
            return error_set(error, ERROR_DEVICE, "no progress for %g s (--stall-seconds)",
                             bundle->options->stall_s);
        if (bundle->frontend->wants_checkpoint(bundle->frontend))
            save(bundle);
        if (bundle->status.state == SEARCH_HELD)
            clock_sleep(POLL_S);
    }
}

static void close_search(struct bundle *bundle)
{
    bundle->record.times = times_so_far(bundle);
    bundle->cpu_mark = clock_process_cpu();
    /* Freeing a search that still runs would wait for a device that may hang. */
    if (bundle->status.state != SEARCH_RUNNING) {
        limit_time(bundle, "freeing the device's memory");
        g_clear_pointer(&bundle->search, search_free);
        watchdog_end();
    }
    bundle->status = (struct search_status){0};
}

/* BUNDLE_DONE stands for the pass alone. */
static enum bundle_end search_pass(struct bundle *bundle, GError **error)
{
    if (!workunit_clean_series(bundle->unit, error))
        return BUNDLE_FAILED;
    limit_time(bundle, "planning the search");
    bundle->search = search_new(bundle->engine, bundle->unit, error);
    watchdog_end();
    if (!bundle->search)
        return fall_back(bundle, *error);
    bundle->record.method = search_method(bundle->search);
    if (!supervise(bundle, error))
        return fall_back(bundle, *error);
    bool searched = bundle->status.state == SEARCH_FINISHED;
    limit_time(bundle, "the recheck");
    enum search_verdict verdict = searched ? search_verify(bundle->search, error) : SEARCH_SOUND;
    watchdog_end();
    bundle->again = verdict == SEARCH_MISLED;
    if (verdict != SEARCH_SOUND)
        return bundle->again ? BUNDLE_STOPPED : fall_back(bundle, *error);
    if (!searched)
        save(bundle);
    return searched ? BUNDLE_DONE : BUNDLE_STOPPED;
}

static enum bundle_end search_pair(struct bundle *bundle, GError **error)
{
    enum bundle_end end = search_pass(bundle, error);
    while (end == BUNDLE_DONE && workunit_needs_pass(bundle->unit)) {
        close_search(bundle);
        workunit_next_pass(bundle->unit);
        save(bundle);
        end = search_pass(bundle, error);
    }
    if (end != BUNDLE_DONE || workunit_finish(bundle->unit, &bundle->frontend->author, error))
        return end;
    save(bundle);
    return BUNDLE_FAILED;
}

static bool open_engine(struct bundle *bundle, GError **error)
{
    double cpu_before = clock_process_cpu();
    limit_time(bundle, "opening the device");
    bundle->engine = engine_open(bundle->options, bundle->argv, error);
    watchdog_end();
    if (!bundle->engine)
        return false;
    stop_defer();
    bundle->record.backend = engine_backend(bundle->engine);
    bundle->record.device = engine_device(bundle->engine);
    GBytes *carried = engine_carried(bundle->engine);
    if (carried && workunit_restore(bundle->unit, carried))
        bundle->cpu_mark = cpu_before; /* the clock ran on when the process was replaced */
    return true;
}

static enum bundle_end run_pair(struct bundle *bundle, GError **error)
{
    bundle->unit = workunit_load(bundle->options, bundle->pair, NULL, error);
    if (bundle->unit && workunit_is_done(bundle->unit)) {
        log_info("%s exists already, so %s is skipped", (char *)bundle->options->outputs->pdata[bundle->pair],
                 (char *)bundle->options->inputs->pdata[bundle->pair]);
        return BUNDLE_DONE;
    }
    bundle->tried = true;
    if (!bundle->unit || (!bundle->engine && !open_engine(bundle, error)))
        return BUNDLE_FAILED;
    /* A checkpoint's times include the pairs before its own. */
    struct times restored = workunit_restored_times(bundle->unit);
    if (restored.elapsed_s > 0)
        bundle->record.times = restored;
    bundle->status.done = workunit_restored_templates(bundle->unit);
    if (bundle->status.done > 0)
        log_info("%s: resuming after %u of %u templates", workunit_name(bundle->unit), bundle->status.done,
                 workunit_template_count(bundle->unit));
    return search_pair(bundle, error);
}

static void close_pair(struct bundle *bundle)
{
    close_search(bundle);
    if (!bundle->search)
        g_clear_pointer(&bundle->unit, workunit_free);
    make_room(bundle);
}

enum bundle_end bundle_run(const struct options *options, char *const *argv, struct frontend *frontend,
                           GError **error)
{
    if (!overlap_check(options, NULL, error) || !record_check(options, error))
        return BUNDLE_FAILED;
    struct bundle bundle = {.options = options, .argv = argv, .frontend = frontend};
    g_autoptr(GError) failure = NULL;
    enum bundle_end end = BUNDLE_DONE;
    for (; bundle.pair < options->inputs->len && end == BUNDLE_DONE; bundle.pair++) {
        end = run_pair(&bundle, &failure);
        close_pair(&bundle);
        if (bundle.again) {
            bundle.again = false;
            end = run_pair(&bundle, &failure);
            close_pair(&bundle);
        }
    }

    bundle.record.state = end == BUNDLE_DONE ? "done" : failure ? "failed" : "aborted";
    bundle.record.error = end == BUNDLE_DONE ? NULL : failure ? failure->message : "stopped on request";
    if (bundle.tried && !record_write(&bundle.record, options, failure ? NULL : &failure))
        end = BUNDLE_FAILED;
    if (bundle.engine)
        engine_abandon(bundle.engine);
    if (failure)
        g_propagate_error(error, g_steal_pointer(&failure));
    return end;
}

int bundle_exit_code(const struct options *options, const GError *error)
{
    enum error_kind kind = error_kind(error);
    if (kind <= ERROR_USAGE)
        return (int)kind;
    if (kind == ERROR_STORAGE)
        return ERROR_IO;
    return device_exit_code(options);
}
