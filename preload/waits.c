#include "preload/waits.h"

#include <stddef.h>

#include "preload/windows.h"

enum { NOTES = 256 };

#define LEAD (15 * US)     /* the program's own wait must be under way before its work ends */
#define SHORTEST (15 * US) /* of sleeps */
#define BRIEF (400 * US)   /* a longer sleep is taken in parts */
#define LATE (150 * US)    /* waits that overrun by more are polled to their end */

static struct note {
    void *event;
    nanoseconds due;
} notes[NOTES];
static nanoseconds margin, lateness;

/* What is awaited: an event of the program's, or a lane's spans before `tail`, or else only the moment. */
struct goal {
    nanoseconds due;
    const struct lanes_api *api;
    void *event;
    const struct lane *lane;
    uint64_t tail;
};

static bool may_sleep(void)
{
    return process_active() && process_ledger()->sleep && !lanes_frozen();
}

static bool reached(const struct goal *goal)
{
    if (goal->event)
        return goal->api->passed(goal->event) != 0;
    lanes_harvest();
    return goal->lane->head >= LESSER(goal->tail, goal->lane->tail);
}

/* After the earliest end, it polls at intervals that are a small part of the wait so far, and spins while no
 * sleep is that short. Waking late idles a card that has no other process, so the part is then smaller. */
static void nap(const struct goal *goal)
{
    bool polls = goal->event || goal->lane;
    for (nanoseconds began = process_now(), now = began; may_sleep(); now = process_now()) {
        nanoseconds left = goal->due - now - process_oversleep() - margin - LEAD;
        if (now == began && left < SHORTEST)
            margin -= margin / 256;
        if (polls ? reached(goal) : left < SHORTEST)
            return;
        if (left >= SHORTEST) {
            process_sleep(LESSER(left > BRIEF ? left * 7 / 8 : left, 4 * MS));
            /* The margin grows until waking late costs 0.5 % of these waits. */
            nanoseconds late = LESSER(GREATER(process_now() + LEAD - goal->due, 0), 100 * US);
            if (left <= BRIEF)
                margin = GREATER(margin + (late - (goal->due - began) / 200) / 4, 0);
            continue;
        }
        bool company = board_seat() && board_look(now).company;
        nanoseconds step = (now - began) / (company ? 24 : 64) - process_oversleep();
        if (step > 5 * US && now > goal->due + 100 * US) {
            process_sleep(LESSER(step, MS));
        } else {
            process_unlock();
            while (process_now() < now + 3 * US)
                continue;
            process_lock();
        }
    }
}

/* Returns the earliest end of the lane's work. Waits that end on time need no stamp. */
static nanoseconds await_lane(struct lane *lane)
{
    bool polls = may_sleep() && (lateness > LATE || lane->dry_at - process_now() > 10 * MS);
    if (lane->open && (polls || lane->open->type != SPAN_FREE))
        lanes_cut(lane);
    struct goal goal = {.due = lane->dry_at, .tail = lane->tail};
    if (!may_sleep())
        return goal.due;
    if (lane->open)
        lane->api->flush(lane);
    else if (polls || lane->ring[(lane->tail - 1) % LANES_RING].type == SPAN_LOOK)
        goal.lane = lane;
    nap(&goal);
    return goal.due;
}

static void end_wait(nanoseconds due)
{
    if (!due || !process_active())
        return;
    nanoseconds now = process_now();
    lateness += (LESSER(GREATER(now - due, 0), 2 * MS) - lateness) / 8;
    lanes_harvest();
}

uintptr_t waits_for_lane(const struct call *call, struct lane *lane)
{
    int64_t launches = lanes_state()->launches;
    nanoseconds due = lane ? await_lane(lane) : 0;
    uintptr_t result = hooks_forward(call);
    if (lane && process_active())
        lanes_drained(lane, launches);
    end_wait(due);
    return result;
}

uintptr_t waits_for_all(const struct call *call, const struct lanes_api *api)
{
    int64_t launches = lanes_state()->launches;
    nanoseconds due = 0;
    struct lane *lane;
    lanes_cut_probes();
    for (int i = 0; (lane = lanes_at(i)); i++)
        if (lane->api == api && lane->head < lane->tail) {
            nanoseconds end = await_lane(lane);
            due = GREATER(due, end);
        }
    uintptr_t result = hooks_forward(call);
    for (int i = 0; (lane = lanes_at(i)) && process_active(); i++)
        if (lane->api == api)
            lanes_drained(lane, launches);
    end_wait(due);
    return result;
}

static struct note *note_of(const void *event)
{
    return &notes[(process_hash(1, (uintptr_t)event) >> 32) % NOTES];
}

void waits_note_event(void *event, const struct lane *lane)
{
    *note_of(event) = (struct note){event, lane ? lane->dry_at : 0};
}

void waits_for_event(const struct lanes_api *api, void *event)
{
    lanes_cut_probes();
    const struct note *note = note_of(event);
    if (event)
        nap(&(struct goal){.due = note->event == event ? note->due : 0, .api = api, .event = event});
}
