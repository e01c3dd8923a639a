/* The thread that gives turns. It only enqueues and finishes, and holds no lock while it does either. */
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "common/clock.h"
#include "common/error.h"
#include "workunits/engine/internal.h"

/* A turn that claims this much more than the host has seen pass has spanned a sleep of the machine. */
#define SLEEP_S 5.0

void engine_settle(struct engine *engine, struct search *search)
{
    if (search->state != SEARCH_RUNNING || search->in_flight > 0)
        return;
    if (flight_templates_done(search) == search->batches.templates)
        search->state = SEARCH_FINISHED;
    else if (search->error || engine->failure)
        search->state = SEARCH_FAILED;
    else if (search->holding)
        search->state = SEARCH_HELD;
    else
        return;
    search->times.elapsed_s += clock_now() - search->admitted;
    turns_leave(engine->turns, &search->seat);
    g_ptr_array_remove(engine->running, search);
    g_cond_broadcast(&search->settled);
    g_cond_signal(&engine->wake); /* another may be waiting for the scratch memory */
    if (search->notice)
        search->notice(search->notice_context);
}

/* Takes the error. */
static void fail(struct engine *engine, GError *error)
{
    engine->failure = error;
    while (engine->in_flight > 0)
        flight_clear(&engine->flights[--engine->in_flight]);
    while (engine->running->len > 0)
        engine_settle(engine, engine->running->pdata[0]);
}

static bool has_to_wait(const struct engine *engine, const struct search *search)
{
    return batches_need_setup(&search->batches) && engine->in_setup && engine->in_setup != search &&
           engine->in_setup->state == SEARCH_RUNNING;
}

static struct search *choose(struct engine *engine)
{
    for (unsigned i = 0; i < engine->running->len; i++) {
        struct search *search = engine->running->pdata[i];
        search->seat.ready =
            flight_is_wanted(search) && !has_to_wait(engine, search) && !search->holding && !search->error;
    }
    return (struct search *)turns_choose(engine->turns);
}

static void give_turn(struct engine *engine, struct search *search)
{
    struct flight *flight = &engine->flights[engine->in_flight++];
    flight_plan(flight, search);
    flight->queued = clock_now();
    search->in_flight++;
    search->had_turns = true;
    turns_give(engine->turns, &search->seat, flight->expected_s);
    if (flight->batch.kind == BATCH_SETUP) {
        if (engine->in_setup && engine->in_setup != search)
            engine->in_setup->batches.next_step = 0; /* it was held in the middle, and must begin again */
        engine->in_setup = batches_amid_setup(&search->batches) ? search : NULL;
    }

    GError *error = NULL;
    g_mutex_unlock(&engine->lock);
    bool queued = engine->backend->enqueue(search->job, &flight->batch, &error);
    g_mutex_lock(&engine->lock);
    if (!queued)
        fail(engine, error);
}

static void book_times(struct engine *engine, struct search *owner, const struct outcome *outcome)
{
    owner->times.gpu_s += outcome->gpu_s;
    owner->times.gpu_error_s += outcome->gpu_error_s;
    if (outcome->gpu_method && outcome->gpu_method != owner->last_method) {
        struct times method = {0};
        g_strlcpy(method.gpu_method, outcome->gpu_method, sizeof method.gpu_method);
        times_add(&owner->times, &method);
        owner->last_method = outcome->gpu_method;
    }
    /* What the owner did not get of its own turn went to another process. */
    owner->times.wait_s += outcome->end - outcome->start - outcome->gpu_s;
    for (unsigned i = 0; i < engine->running->len; i++) {
        struct search *search = engine->running->pdata[i];
        if (search != owner)
            search->times.wait_s += fmax(0, outcome->end - fmax(outcome->start, search->admitted));
    }
}

static void book_turn(struct engine *engine, const struct flight *flight, const struct outcome *outcome,
                      double busy_s)
{
    struct search *search = flight->search;
    book_times(engine, search, outcome);
    turns_correct(&search->seat, busy_s - flight->expected_s);
    *search->shared_costs = search->batches.costs;
    if (engine->duty > 0 && engine->duty < 1) {
        /* Counting from when the turn was due makes up for a late start. */
        double due = fmax(engine->rest_until, outcome->start - BATCHES_TURN_S);
        engine->rest_until = fmin(due, clock_now()) + busy_s / (engine->duty * company_share());
    }
}

/* A card's timer may run on while the machine sleeps, though the host's does not. */
static void discount_sleep(const struct flight *flight, struct outcome *outcome)
{
    double seen_s = clock_now() - flight->queued;
    if (fmax(outcome->gpu_s, outcome->end - outcome->start) < seen_s + SLEEP_S)
        return;
    outcome->gpu_s = outcome->gpu_error_s = fmin(flight->expected_s, seen_s);
    outcome->start = outcome->end - outcome->gpu_s;
}

static void finish_turn(struct engine *engine)
{
    struct flight flight = engine->flights[0];
    struct search *search = flight.search;
    enum sync_mode sync = search->sync;
    double wanted_since = engine->wanted_since;
    struct trace *trace = engine->trace;
    struct outcome outcome = {0};
    GError *error = NULL;

    g_mutex_unlock(&engine->lock);
    bool finished = engine->backend->finish(engine->device, sync, &outcome, &error);
    discount_sleep(&flight, &outcome);
    if (finished && trace)
        trace_turn(trace, search->track, &flight.batch, &outcome, wanted_since);
    g_mutex_lock(&engine->lock);

    if (finished)
        company_land(search->shared_costs, &flight.batch, &outcome);
    double busy_s = fmax(isfinite(outcome.gpu_s) ? outcome.gpu_s : outcome.end - outcome.start, 0);
    if (!finished || !flight_land(&flight, &outcome, busy_s, &error)) {
        fail(engine, error);
        return;
    }
    engine->in_flight--;
    memmove(engine->flights, engine->flights + 1, engine->in_flight * sizeof flight);
    book_turn(engine, &flight, &outcome, busy_s);
    flight_clear(&flight);
    engine_settle(engine, search);
}

static bool has_room(const struct engine *engine)
{
    if (engine->duty >= 1)
        return engine->in_flight < BACKEND_QUEUE_DEPTH;
    return engine->in_flight == 0 && engine->duty > 0;
}

/* The moment before which no turn may be given, or 0 if one is to be given now. */
static double find_start(const struct engine *engine)
{
    if (engine->rest_until > 0 && engine->rest_until > clock_now())
        return engine->rest_until;
    double delay_s = company_ask(engine->in_flight);
    return delay_s > 0 ? clock_now() + delay_s : 0;
}

static void *give_turns(void *data)
{
    /* Signals are for the program's own threads, and would only cut the waits here short. */
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV); /* faults still reach their handlers */
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    pthread_sigmask(SIG_BLOCK, &all, NULL);

    struct engine *engine = data;
    g_mutex_lock(&engine->lock);
    while (!engine->closing) {
        struct search *next = has_room(engine) ? choose(engine) : NULL;
        company_show(engine->running->len > 0, engine->in_flight > 0);
        double until = next ? find_start(engine) : 0;
        if (next && until == 0)
            give_turn(engine, next);
        else if (engine->in_flight > 0)
            finish_turn(engine);
        else if (next)
            g_cond_wait_until(&engine->wake, &engine->lock, (gint64)ceil(until * G_USEC_PER_SEC));
        else
            g_cond_wait(&engine->wake, &engine->lock);
    }
    g_mutex_unlock(&engine->lock);
    return NULL;
}

struct engine *engine_start(const struct backend *backend, const struct device_info *info,
                            struct device_options options, struct trace *trace, GError **error)
{
    options.trace = trace ? trace_span : NULL;
    options.trace_context = trace;
    struct device *device = backend->open(info->index, &options, error);
    if (!device)
        return NULL;
    struct engine *engine = g_new0(struct engine, 1);
    engine->backend = backend;
    engine->device = device;
    engine->info = *info;
    engine->running = g_ptr_array_new();
    engine->turns = turns_new();
    engine->duty = 1;
    engine->turn_s = BATCHES_TURN_S;
    engine->costs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_mutex_init(&engine->lock);
    g_cond_init(&engine->wake);
    engine->thread = g_thread_new("turns", give_turns, engine);
    return engine;
}

void engine_adopt_trace(struct engine *engine, struct trace *trace)
{
    trace_begin(trace, engine->info.name, engine->backend->name);
    g_mutex_lock(&engine->lock);
    engine->trace = trace;
    g_mutex_unlock(&engine->lock);
}

void engine_abandon(struct engine *engine)
{
    if (engine->trace)
        trace_end(engine->trace);
}

void engine_close(struct engine *engine)
{
    g_mutex_lock(&engine->lock);
    engine->closing = true;
    g_cond_signal(&engine->wake);
    g_mutex_unlock(&engine->lock);
    g_thread_join(engine->thread);

    engine->backend->close(engine->device);
    g_clear_pointer(&engine->trace, trace_free);
    g_clear_pointer(&engine->carried, g_bytes_unref);
    g_clear_error(&engine->failure);
    g_hash_table_unref(engine->costs);
    turns_free(engine->turns);
    g_ptr_array_unref(engine->running);
    g_cond_clear(&engine->wake);
    g_mutex_clear(&engine->lock);
    g_free(engine);
}

const char *engine_backend(const struct engine *engine)
{
    return engine->backend->name;
}

const struct device_info *engine_device(const struct engine *engine)
{
    return &engine->info;
}

void engine_set_duty(struct engine *engine, double duty)
{
    g_mutex_lock(&engine->lock);
    if (duty != engine->duty) {
        engine->duty = duty;
        engine->rest_until = 0;
        g_cond_signal(&engine->wake);
    }
    g_mutex_unlock(&engine->lock);
}

void engine_set_company(struct engine *engine, const struct company_terms *terms)
{
    g_mutex_lock(&engine->lock);
    company_join(terms, &engine->info);
    g_mutex_unlock(&engine->lock);
}
