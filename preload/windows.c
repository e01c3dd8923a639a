#include "preload/windows.h"

#include "preload/lanes.h"

enum {
    PROBES = 12,       /* a window ends with this many, or with WINDOW_WORK */
    FIRST_WINDOWS = 3, /* a new process has these without waiting for its turn */
    SHARE = 50,        /* windows that hold up others take one part in so many of the time */
    BUSY_SHARE = 20,   /* or in so many, if costs vary and the card is kept busy meanwhile */
    OWN_SHARE = 200,   /* plugs and stamps take one part in so many, or two if costs vary */
    YIELD_SHARE = 10,  /* and the most that we yield, in the long run */
};
#define WINDOW_WORK (60 * MS)
#define LEAST_PAUSE (20 * MS)
#define STEADY_PAUSE (2000 * MS)

static struct {
    nanoseconds opened;  /* 0 if there is none */
    nanoseconds granted; /* 0 while others still work */
    bool shared;
    struct lanes_state before;
} window;
static int windows_done;
static nanoseconds next_at, credit = PROCESS_TIMEOUT, credited_at;
static bool refusing;

static bool is_full(nanoseconds now)
{
    const struct lanes_state *state = lanes_state();
    int64_t probes = state->probed - window.before.probed;
    nanoseconds work = state->probed_work - window.before.probed_work;
    /* Queues overlap less at a window's edges, so it is longer for them. */
    if (lanes_overlapping(now))
        return probes >= 24 * PROBES || work >= 3 * WINDOW_WORK;
    /* Costs that vary need many probes, and have them if the card is kept busy meanwhile. */
    bool cheap = 2 * (now - window.granted) < 3 * work;
    return work >= WINDOW_WORK || (probes >= PROBES && (costs_steady() || !cheap));
}

/* How long everybody goes without a window after this one. */
static nanoseconds rest_after(nanoseconds now)
{
    nanoseconds length = LESSER(now - window.opened, PROCESS_TIMEOUT / 2);
    nanoseconds busy = costs_steady() ? 0 : lanes_state()->done - window.before.done;
    return GREATER((length - busy) * (SHARE - 1), length * (BUSY_SHARE - 1));
}

static void close_window(nanoseconds now)
{
    bool early = ++windows_done <= FIRST_WINDOWS;
    nanoseconds overhead = lanes_state()->overhead - window.before.overhead;
    nanoseconds pause = early ? 0 : overhead * (costs_steady() ? OWN_SHARE : OWN_SHARE / 2);
    if (window.shared && !early) {
        board_seat()->rest = now + rest_after(now);
        if (costs_steady()) /* leave the windows to those who need them */
            pause = GREATER(pause, STEADY_PAUSE);
    }
    next_at = now + GREATER(pause, LEAST_PAUSE);
    board_seat()->window = window.opened = 0;
    costs_settle(lanes_overlapping(now));
}

bool windows_tend(const struct board_view *view, nanoseconds now)
{
    if (!window.opened)
        return false;
    const struct lanes_state *state = lanes_state();
    window.shared |= view->working;
    bool left =
        !state->spans && now - GREATER(state->progress, window.opened) > (view->company ? 2 : 20) * MS;
    if (view->window && !window.granted)
        board_seat()->window = window.opened = 0;
    else if ((!state->window_probes && is_full(now)) || left || now - window.opened > PROCESS_TIMEOUT)
        close_window(now);
    return window.opened != 0;
}

static bool may_yield(nanoseconds now)
{
    credit = LESSER(credit + (now - credited_at) / YIELD_SHARE, PROCESS_TIMEOUT);
    credited_at = now;
    /* Once the credit is spent, it must grow enough to be of use. */
    refusing = credit <= (refusing ? PROCESS_TIMEOUT / 8 : 0);
    return !refusing;
}

void windows_yielded(nanoseconds length)
{
    credit -= length;
}

static bool is_due(const struct board_view *view, nanoseconds now)
{
    struct shared_seat *seat = board_seat();
    if (now < next_at)
        return false;
    if (windows_done < FIRST_WINDOWS || !view->company)
        return true;
    if (seat->asked)
        return !view->asked_earlier && now >= GREATER(view->rest, seat->rest);
    seat->asked = now;
    return false;
}

enum windows_advice windows_advise(const struct board_view *view, nanoseconds now)
{
    if (!windows_tend(view, now)) {
        if (view->window)
            return may_yield(now) ? WINDOWS_YIELD : WINDOWS_RUN;
        if (!is_due(view, now))
            return WINDOWS_RUN;
        window.granted = 0;
        window.shared = view->company;
        window.before = *lanes_state();
        board_seat()->window = window.opened = now;
        board_seat()->asked = 0;
    }
    /* Queues that run side by side stretch each other's work, so all of it must be probed or none. */
    bool apart = lanes_overlapping(now) && lanes_state()->spans;
    if (!window.granted && view->working)
        return WINDOWS_RUN;
    if (!window.granted && apart)
        return WINDOWS_DRAIN;
    window.granted = window.granted ? window.granted : now;
    if (!is_full(now))
        return WINDOWS_PROBE;
    return apart ? WINDOWS_DRAIN : WINDOWS_RUN;
}
