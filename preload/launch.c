#include "preload/launch.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "preload/glibc.h"
#include "preload/pace.h"
#include "preload/windows.h"

GLIBC_BIND(pthread_create);
GLIBC_BIND(pthread_detach);
GLIBC_BIND(pthread_sigmask);

/* Drivers spin when their queue is full, so with this much behind the running span we sleep instead. */
#define DEEP_WORK (6 * MS)
#define DEEP_LAUNCHES 768
#define POLL (150 * US)
enum { LOOKS = 3 };

static void (*visitor)(bool entering);
static bool company; /* or an order to keep a pace, for which a lane must be as shallow */
static nanoseconds deep_at;

static void visit(bool entering)
{
    if (visitor && !lanes_frozen())
        visitor(entering);
}

/* Returns how long it may rest. */
static nanoseconds keep_up(nanoseconds now)
{
    struct board_view view = board_look(now);
    /* Others that are held back for us must learn soon that our work has ended. */
    nanoseconds step = pace_in_force() ? MS : 4 * MS;
    if (lanes_state()->spans) {
        visit(true);
        lanes_cut_older(view.window ? now : now - step);
        lanes_harvest();
        visit(false);
    }
    bool ours = windows_tend(&view, now);
    if (view.company && (ours || (view.window && lanes_state()->spans)))
        return 2 * POLL;
    return view.company && lanes_state()->spans ? step : SHARED_PERIOD_NS;
}

static void *monitor(void *unused)
{
    hooks_bypass();
    process_lock();
    for (nanoseconds published = 0; process_active();) {
        nanoseconds now = process_now(), rest = keep_up(now);
        if (now - published >= SHARED_PERIOD_NS) {
            lanes_publish();
            pace_tend(now);
            published = now;
        }
        process_sleep(rest);
    }
    process_unlock();
    return unused;
}

static void read_last(void)
{
    keep_up(process_now());
    pace_tend(process_now());
    lanes_publish();
}

/* BOINC's library exits from a signal handler. If that has interrupted a call to the driver, another would
 * wait for ever for the driver's own lock. */
static void finish(void)
{
    process_close(hooks_bypass() ? lanes_publish : read_last);
}

bool launch_start(const struct shared_card *card, void (*visit_context)(bool entering))
{
    static bool started;
    if (!board_join(card))
        return false;
    if (visit_context)
        visitor = visit_context;
    if (started)
        return true;
    started = true;
    pace_tend(process_now());
    /* The program's signals must not land on our thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool running = pthread_create(&thread, NULL, monitor, NULL) == 0 && pthread_detach(thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    /* Registered after the driver's own handlers, it runs before them. */
    return (running && atexit(finish) == 0) || process_step_aside(ASIDE_THREAD);
}

/* How long to sleep because the lane is deep, or 0. Beside others it is kept shallow even when waits spin,
 * since they would have to wait for all of it before each window. */
static nanoseconds too_deep(const struct lane *lane, nanoseconds now)
{
    uint64_t spans = lane->tail - lane->head;
    if (spans < 2)
        return 0;
    if (lane->launches > DEEP_LAUNCHES)
        deep_at = now;
    nanoseconds behind = lane->queued - lane->ring[lane->head % LANES_RING].work;
    if (spans == LANES_RING)
        return GREATER(LESSER(behind / 4, 2 * MS), 10 * US);
    if (spans <= 3 || (!process_ledger()->sleep && !company) ||
        (lane->launches <= DEEP_LAUNCHES && behind <= DEEP_WORK))
        return 0;
    deep_at = now;
    return LESSER(behind / 4, 2 * MS);
}

/* Work may be waiting for something that the program does only after this launch. */
static bool has_stalled(nanoseconds began, nanoseconds now)
{
    const struct lanes_state *state = lanes_state();
    return state->spans && now - GREATER(began, state->progress) > PROCESS_TIMEOUT + 4 * state->queued;
}

/* Probes keep the proportions of the first guesses, and any one launch may be slow. */
static bool needs_look(const struct kind *kind)
{
    return kind->weight <= 0 && kind->looks < LOOKS;
}

static enum span_type choose_type(struct kind *kind, enum windows_advice advice, bool alone, nanoseconds now)
{
    if (needs_look(kind)) {
        kind->looks++;
        return SPAN_LOOK;
    }
    if (advice == WINDOWS_PROBE)
        return SPAN_WINDOW;
    return alone && kind->cost > MS && !lanes_overlapping(now) ? SPAN_LONG : SPAN_FREE;
}

/* No other thread may take the lane for another queue meanwhile. */
static void sleep_in(struct lane *lane, nanoseconds delay)
{
    lane->waiting++;
    process_sleep(delay);
    lane->waiting--;
}

/* Sleeps if the orders hold the lane back. A window of ours is not broken off, but paid for afterwards. */
static bool keep_pace(struct lane *lane, nanoseconds now)
{
    struct board_view view = board_look(now);
    nanoseconds delay = windows_tend(&view, now) ? 0 : pace_delay(now);
    if (!delay)
        return false;
    lanes_cut_older(now);
    sleep_in(lane, delay);
    return true;
}

/* Returns when the launch may go ahead. The lane then has an open span, unless none can be had. */
static void open_span(struct lane *lane, struct kind *kind, struct prerequisites after)
{
    for (nanoseconds began = process_now(), now = began, held = 0;
         process_active() && !lanes_frozen() && !lane->open;) {
        if (lanes_state()->spans > 1 || lanes_state()->window_probes || now > began)
            lanes_harvest();
        if (pace_in_force() && process_active() && keep_pace(lane, now)) {
            nanoseconds then = now;
            now = process_now();
            held += now - then;
            continue;
        }
        /* Said before looking, so that either we see a window or its owner sees us. */
        board_seat()->working = true;
        struct board_view view = board_look(now);
        company = view.company || pace_in_force();
        enum windows_advice advice = windows_advise(&view, now);
        nanoseconds delay = advice == WINDOWS_YIELD   ? POLL
                            : advice == WINDOWS_DRAIN ? POLL / 4
                                                      : too_deep(lane, now);
        if (delay && has_stalled(began + held, now))
            process_step_aside(ASIDE_STALLED);
        if (!process_active())
            return;
        if (!delay) {
            lanes_begin(lane, choose_type(kind, advice, !view.working, now), after, !view.working,
                        view.spans);
            return;
        }
        board_seat()->working = lanes_state()->spans > 0;
        if (advice == WINDOWS_YIELD || advice == WINDOWS_DRAIN)
            lanes_cut_older(now);
        sleep_in(lane, delay);
        nanoseconds then = now;
        now = process_now();
        if (advice == WINDOWS_YIELD)
            windows_yielded(now - then);
    }
}

static bool is_span_full(const struct lane *lane)
{
    return lane->open && lanes_span_full(lane, company || lane->touched - deep_at < 100 * MS);
}

static void end_pass(struct lane *lane, struct kind *kind, uintptr_t result)
{
    if ((int)result != 0) {
        process_lock();
        lanes_refused(lane, kind);
        process_unlock();
    }
    atomic_store_explicit(&lane->passing, false, memory_order_release);
}

/* Most launches leave nothing to do afterwards. A program that is bound by its launches feels even the lock.
 */
static uintptr_t pass(const struct call *call, struct lane *lane, struct kind *kind)
{
    atomic_store_explicit(&lane->passing, true, memory_order_relaxed);
    *call->sequel = (struct hooks_sequel){end_pass, lane, kind};
    return 0;
}

uintptr_t launch_run(const struct call *call, struct lane *lane, struct kind *kind,
                     struct prerequisites after, bool last)
{
    /* A probe must not hold a wait for another queue. */
    if (lane->open && (needs_look(kind) || (after.count && lane->open->type != SPAN_FREE)))
        lanes_cut(lane);
    if (!lane->open)
        open_span(lane, kind, after);
    if (!process_active())
        return hooks_forward(call);
    if (lane->open)
        lanes_add(lane, kind);
    else
        lanes_count(kind);
    if (last && lane->open && lane->open->type == SPAN_FREE && !lane->passing && !is_span_full(lane))
        return pass(call, lane, kind);
    lane->inside++;
    uintptr_t result = hooks_forward(call);
    lane->inside--;
    lanes_launched(lane);
    if ((int)result != 0)
        lanes_refused(lane, kind);
    if (is_span_full(lane))
        lanes_cut(lane);
    return result;
}
