#include "preload/lanes.h"

#include <stddef.h>

#include "preload/board.h"
#include "preload/profile.h"

enum { LANES = 128, COVERED = 64 };

#define PROBE_WORK (500 * US)
#define SHORT_SPAN_WORK (2 * MS)
#define SHORT_SPAN_LAUNCHES 192
#define STAMPS_COST 1300        /* what a pair of stamps adds to a probe, as an empty pair shows on an H100 */
#define UNKNOWN_WORK (100 * US) /* planned for a launch whose kind has no cost yet */
#define LONG_LAUNCH (200 * US)  /* alone between stamps, it takes about as long as among others */
#define LONG_FIRST (5 * MS)     /* the same for a kind's first launch, which may load its code */
#define LONGEST_PLUG (2 * MS)
#define LATEST_START (10 * US) /* a shorter plug would end before the launch behind it */

static struct lane lanes[LANES];
static int lane_count, frozen;
static struct lanes_state state;
static nanoseconds plug_length = 200 * US, frozen_at;
static int burst = LANES_BURST;
static bool counted_blind, worked; /* the second, when the figures were last published */
static int64_t published_launches;

static bool is_launching(const struct lane *lane)
{
    return lane->inside || lane->passing;
}

struct lane *lanes_at(int index)
{
    return index < lane_count ? &lanes[index] : NULL;
}

struct lane *lanes_find(uintptr_t key)
{
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++)
        if (lane->key == key && lane->head < lane->tail)
            return lane;
    return NULL;
}

struct lane *lanes_get(const struct lanes_api *api, uintptr_t key, void *queue)
{
    struct lane *spare = NULL;
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++) {
        if (lane->key == key && lane->api == api)
            return lane;
        if (lane->head == lane->tail && !is_launching(lane) && !lane->waiting)
            spare = lane;
    }
    if (!spare && lane_count == LANES) {
        process_step_aside(ASIDE_QUEUES);
        return NULL;
    }
    if (!spare)
        spare = &lanes[lane_count++];
    spare->api = api;
    spare->key = key;
    spare->queue = queue;
    spare->private = false;
    spare->dry_at = 0;
    return spare;
}

/* Idle lanes that are plugged in quick succession start together, or they would overlap less than usual. */
static void plug(struct lane *lane, nanoseconds length, struct prerequisites after, nanoseconds now)
{
    static const struct lane *last;
    static nanoseconds last_end;
    if (lane->dry_at <= now && lane != last && last_end - now > LATEST_START)
        length = last_end - now;
    else if (lane->dry_at <= now)
        last_end = now + length;
    last = lane;
    lane->api->plug(lane, length, after);
    lane->dry_at = GREATER(lane->dry_at, now) + length * 7 / 8;
}

void lanes_begin(struct lane *lane, enum span_type type, struct prerequisites after, bool alone,
                 uint64_t others)
{
    nanoseconds now = process_now();
    if ((uint64_t)state.spans > lane->tail - lane->head)
        state.overlapped = now;
    struct span *span = lane->open = &lane->ring[lane->tail++ % LANES_RING];
    span->type = type;
    span->from = span->to = NULL;
    span->count = 0;
    span->work = span->low = span->gap = 0;
    span->opened = lane->touched = now;
    span->others = others;
    span->spoilt = !alone;
    state.spans++;
    board_seat()->spans++;
    if (type == SPAN_FREE)
        return;
    nanoseconds length = type == SPAN_WINDOW ? plug_length : type == SPAN_LOOK ? 50 * US : 0;
    bool plugged = length && lane->dry_at - now < length;
    if (plugged)
        plug(lane, length, after, now);
    span->cover = lane->dry_at - now;
    span->from = lane->api->stamp(lane, true, after);
    if (type == SPAN_WINDOW) {
        state.window_probes++;
        state.probed++;
        state.overhead += (plugged ? length : 0) + 30 * US;
    }
}

void lanes_add(struct lane *lane, struct kind *kind)
{
    struct span *span = lane->open;
    nanoseconds work = kind->cost > 0 ? (nanoseconds)kind->cost : UNKNOWN_WORK;
    if (span->type != SPAN_FREE && span->count < LANES_BURST) {
        span->kinds[span->count] = kind;
    } else {
        kind->owed++;
        span->spoilt = true;
    }
    /* A program that is bound by its launches feels even a look at the clock. */
    if (span->count++ % 16 == 15 || work > 20 * US || span->type != SPAN_FREE)
        lane->touched = process_now();
    span->work += work;
    span->low += (nanoseconds)kind->low;
    lane->launches++;
    lane->queued += work;
    span->needed_at = lane->dry_at;
    lane->dry_at = GREATER(lane->dry_at, lane->touched) + (nanoseconds)kind->low;
    state.launches++;
    state.queued += work;
    state.probed_work += span->type == SPAN_WINDOW ? work : 0;
}

void lanes_launched(struct lane *lane)
{
    struct span *span = lane->open;
    if (span && span->type != SPAN_FREE)
        span->gap += GREATER(process_now() - span->needed_at, 0);
}

bool lanes_span_full(const struct lane *lane, bool short_spans)
{
    const struct span *span = lane->open;
    if (lane->private || span->type == SPAN_LOOK || span->type == SPAN_LONG)
        return true;
    if (span->type == SPAN_WINDOW)
        return span->count >= burst || span->work > PROBE_WORK ||
               lane->touched - span->opened > GREATER(span->cover, LONGEST_PLUG) * 3 / 4;

    return short_spans ? span->work > SHORT_SPAN_WORK || span->count >= SHORT_SPAN_LAUNCHES
                       : span->work > 4 * SHORT_SPAN_WORK;
}

void lanes_refused(struct lane *lane, struct kind *kind)
{
    if (lane->open)
        lane->open->spoilt = true;
    kind->owed--;
    state.launches--;
}

/* A plug that was too short grows. If the longest is too short, the program pauses, and probes must end
 * sooner. */
static void fit_probes(bool dry, int count)
{
    if (dry && plug_length == LONGEST_PLUG)
        burst = GREATER(count / 2, 1);
    else if (!dry)
        burst = LESSER(burst + 1 + burst / 8, LANES_BURST);
    plug_length =
        dry ? LESSER(2 * plug_length, LONGEST_PLUG) : GREATER(plug_length - plug_length / 16, 50 * US);
}

void lanes_cut(struct lane *lane)
{
    struct span *span = lane->open;
    if (!span || is_launching(lane) || frozen || !process_active())
        return;
    lane->open = NULL;
    span->to = lane->api->stamp(lane, span->type != SPAN_FREE, (struct prerequisites){0});
    lane->api->flush(lane);
    if (span->type == SPAN_FREE || !process_active())
        return;
    /* While the first stamp still waits, no launch has come late. */
    bool begun = lane->api->passed(span->from);
    nanoseconds now = process_now(), open = begun ? now - span->opened : 0;
    span->gap = lane->api->prompt ? LESSER(span->gap + GREATER(now - lane->dry_at, 0), open) : open;
    if (span->type == SPAN_WINDOW && span->gap * 20 > span->work)
        fit_probes(true, span->count);
    else if (span->type == SPAN_WINDOW)
        fit_probes(false, span->count);
}

void lanes_cut_older(nanoseconds moment)
{
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++)
        if (lane->touched <= moment)
            lanes_cut(lane);
}

void lanes_cut_probes(void)
{
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++)
        if (lane->open && lane->open->type != SPAN_FREE)
            lanes_cut(lane);
}

/* How much of a stretch of the device's clock no recent probe has covered. */
static nanoseconds cover(nanoseconds start, nanoseconds end)
{
    static struct stretch {
        nanoseconds start, end;
    } covered[COVERED];
    static int count;
    struct stretch joined = {start, end};
    nanoseconds fresh = end - start;
    int kept = 0;
    for (int i = count == COVERED; i < count; i++) {
        struct stretch old = covered[i];
        if (old.end < start || old.start > end) {
            covered[kept++] = old;
            continue;
        }
        fresh -= LESSER(end, old.end) - GREATER(start, old.start);
        joined = (struct stretch){LESSER(joined.start, old.start), GREATER(joined.end, old.end)};
    }
    covered[kept] = joined;
    count = kept + 1;
    return fresh;
}

static void owe(const struct span *span)
{
    for (int i = 0; span->type != SPAN_FREE && i < LESSER(span->count, LANES_BURST); i++)
        span->kinds[i]->owed++;
}

static void read_probe(struct lane *lane, const struct span *span, nanoseconds now)
{
    nanoseconds start = 0, end = 0;
    lane->api->read(span->from, span->to, &start, &end);
    if (end < start)
        process_step_aside(ASIDE_DRIVER);
    if (!process_active() || !span->count)
        return;
    nanoseconds took = GREATER(end - start - STAMPS_COST, span->count * INT64_C(500));
    /* To judge a gap by the time that came out would drop the quicker launches of a kind, and so raise its
     * cost. */
    nanoseconds expected = span->type == SPAN_LOOK ? took : span->work;
    bool sound = !span->spoilt && board_look(now).spans == span->others && span->gap * 20 < expected;
    nanoseconds fresh = sound ? cover(end - took, end) : 0;
    /* Outside a window, another lane's launches may have run meanwhile, and are counted too. */
    sound &= span->type == SPAN_WINDOW || !lanes_overlapping(now);
    if (sound && (span->type != SPAN_LOOK || took > (span->kinds[0]->cost > 0 ? LONG_LAUNCH : LONG_FIRST)))
        costs_learn(span->kinds, span->count, took, fresh);
    else if (span->count == 1)
        costs_guess(span->kinds[0], took);
    if (sound)
        costs_charge(span->kinds, span->count, fresh);
    else
        owe(span);
}

static void retire(struct lane *lane, const struct span *span)
{
    lane->launches -= span->count;
    lane->queued -= span->work;
    state.queued -= span->work;
    state.done += span->work;
    state.window_probes -= span->type == SPAN_WINDOW;
    if (--state.spans > 0)
        return;
    atomic_store_explicit(&board_seat()->lapse, process_now() + SHARED_GRACE_NS, memory_order_relaxed);
    board_seat()->working = false;
}

static void harvest_lane(struct lane *lane, nanoseconds now)
{
    for (; lane->head < lane->tail && process_active(); lane->head++) {
        const struct span *span = &lane->ring[lane->head % LANES_RING];
        int passed = span->to ? lane->api->passed(span->to) : 0;
        if (!passed || !process_check(passed < 0))
            break;
        if (span->type == SPAN_FREE)
            lane->api->release(span->to);
        else
            read_probe(lane, span, now);
        retire(lane, span);
        state.progress = now;
    }
    nanoseconds rest = 0;
    for (uint64_t i = lane->head + 1; i < lane->tail; i++)
        rest += lane->ring[i % LANES_RING].low;
    if (lane->head == lane->tail)
        lane->dry_at = LESSER(lane->dry_at, now);
    else if (lane->ring[lane->head % LANES_RING].to)
        lane->dry_at = GREATER(lane->dry_at, now + rest);
}

void lanes_harvest(void)
{
    if (!state.spans || frozen)
        return;
    nanoseconds now = process_now();
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++)
        if (lane->head < lane->tail)
            harvest_lane(lane, now);
}

void lanes_drained(struct lane *lane, int64_t launches)
{
    if (!lane->open || lane->open->type != SPAN_FREE || is_launching(lane) || launches != state.launches)
        return;
    retire(lane, lane->open);
    lane->open = NULL;
    lane->tail--;
    lane->dry_at = 0;
}

void lanes_forget(const struct lanes_api *api)
{
    for (struct lane *lane = lanes; lane < lanes + lane_count; lane++) {
        if (lane->api != api)
            continue;
        for (lane->open = NULL; lane->head < lane->tail; lane->head++) {
            const struct span *span = &lane->ring[lane->head % LANES_RING];
            owe(span);
            costs_doubt(span->work);
            retire(lane, span);
        }
    }
}

void lanes_freeze(int change)
{
    if (!frozen) {
        lanes_cut_older(INT64_MAX);
        frozen_at = process_now();
    }
    frozen = GREATER(frozen + change, 0);
    if (!frozen && counted_blind) {
        costs_doubt(process_now() - frozen_at);
        counted_blind = false;
    }
}

bool lanes_frozen(void)
{
    return frozen > 0;
}

void lanes_count(struct kind *kind)
{
    kind->owed++;
    state.launches++;
    counted_blind |= frozen > 0;
}

const struct lanes_state *lanes_state(void)
{
    return &state;
}

bool lanes_overlapping(nanoseconds now)
{
    return state.overlapped && now - state.overlapped < 1000 * MS;
}

void lanes_publish(void)
{
    /* Nothing is known of a first launch that has not ended, except for how long it has been there. */
    nanoseconds now = process_now(), unseen = state.spans ? state.queued : 0;
    for (const struct lane *lane = lanes; lane < lanes + lane_count; lane++)
        if (lane->head < lane->tail && lane->ring[lane->head % LANES_RING].type != SPAN_FREE)
            unseen = GREATER(unseen, now - lane->ring[lane->head % LANES_RING].opened);
    profile_publish(worked || state.spans || state.launches != published_launches, now);
    worked = state.spans;
    published_launches = state.launches;
    costs_publish(state.launches, unseen, lanes_overlapping(now));
}
