#include "backends/gpu/true_time.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TIMER_ERROR 5e-6
#define TICK (1U << STAMP_SHIFT)
/* A block lives some tens of microseconds on any card, and another process's slice lasts hundreds. */
#define LONGEST_OWN_GAP 100e-6
/* A kernel that runs this long may never get through a slice whole, so that all its spans look alike. */
#define LONGEST_CHECKED_SPAN 1e-3
#define HISTORY 64
/* Interruptions may have missed the short kernels so far: by the rule of three, this many slices of 2 ms. */
#define UNSEEN_SLICES_S (3 * 2e-3)
/* How much more than the short kernels suggest may be hidden in the long ones. */
#define WITNESS_MARGIN 2

struct true_time true_time_of_turn(double duration)
{
    return (struct true_time){duration, TIMER_ERROR, "turns"};
}

struct true_time true_time_from_stamps(const struct reply *reply, double duration)
{
    uint32_t whole = reply->ended - reply->began; /* wraps after four seconds */
    if (whole == 0)
        return true_time_of_turn(duration);
    /* The ring holds only the end of a batch that was stretched beyond it, and that stands for the whole. */
    uint32_t span = MIN(duration < 4 ? whole : UINT32_MAX, TICK * (STAMP_LIMIT - 2));
    double kernels = duration < 4 ? 1e-9 * whole : duration, stretch = kernels / (1e-9 * span), away = 0,
           gaps = 0;
    uint32_t start = reply->ended - span, last = 0, ticks = span / TICK + 2;
    for (uint32_t tick = 0; tick <= ticks; tick++) {
        uint32_t stamp =
            tick < ticks ? reply->stamps[((start >> STAMP_SHIFT) + tick) % STAMP_LIMIT] - start : span;
        if (stamp < last || stamp > span)
            continue; /* left by an earlier batch */
        /* A gap includes the last moments of the blocks before it, and that makes up for cold caches after.
         */
        if (1e-9 * (stamp - last) > LONGEST_OWN_GAP) {
            away += 1e-9 * (stamp - last) * stretch;
            gaps += stretch;
        }
        last = stamp;
    }
    /* The transfers at either end may each have waited for another process's slice. */
    if (duration - kernels > 2 * LONGEST_OWN_GAP) {
        away += duration - kernels - LONGEST_OWN_GAP / 2;
        gaps++;
    }
    if (gaps == 0)
        return true_time_of_turn(duration);
    double own = MAX(duration - away, 0),
           error = gaps * LONGEST_OWN_GAP / 2 + (stretch > 1.001 ? own / sqrt(gaps / stretch + 1) / 2 : 0);
    return (struct true_time){own, MIN(error, duration), "stamps"};
}

struct stage {
    const char *name;
    uint64_t size;
    uint32_t seen, ranked;
    double recent[HISTORY], usual;
};

struct clipper {
    GArray *stages;
    /* Short kernels show their interruptions, and so are a sample of what befalls the long ones. */
    double short_s, long_s;
    double suspicion; /* time taken from short kernels, whose like in long ones is not yet in any bound */
};

struct clipper *clipper_create(void)
{
    struct clipper *clipper = g_new(struct clipper, 1);
    *clipper = (struct clipper){g_array_new(FALSE, TRUE, sizeof(struct stage)), .suspicion = UNSEEN_SLICES_S};
    return clipper;
}

void clipper_destroy(struct clipper *clipper)
{
    g_array_unref(clipper->stages);
    g_free(clipper);
}

static struct stage *find_stage(struct clipper *clipper, const struct gpu_span *span)
{
    for (guint i = 0; i < clipper->stages->len; i++) {
        struct stage *stage = &g_array_index(clipper->stages, struct stage, i);
        if (stage->size == span->size && strcmp(stage->name, span->stage) == 0)
            return stage;
    }
    g_array_append_vals(clipper->stages, &(struct stage){.name = span->stage, .size = span->size}, 1);
    return &g_array_index(clipper->stages, struct stage, clipper->stages->len - 1);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The lower quartile stays true until three spans in four are stretched. */
static void learn(struct clipper *clipper, const struct gpu_span *spans, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct stage *stage = find_stage(clipper, &spans[i]);
        stage->recent[stage->seen++ % HISTORY] = spans[i].end - spans[i].start;
    }
    for (guint i = 0; i < clipper->stages->len; i++) {
        struct stage *stage = &g_array_index(clipper->stages, struct stage, i);
        if (stage->ranked == stage->seen)
            continue;
        stage->ranked = stage->seen;
        double sorted[HISTORY];
        uint32_t known = MIN(stage->seen, HISTORY);
        memcpy(sorted, stage->recent, sizeof sorted);
        qsort(sorted, known, sizeof *sorted, compare_doubles);
        stage->usual = sorted[known / 4];
    }
}

/* How much of a batch's `unchecked_s` may have been other processes' time. */
static double doubt_long_kernels(struct clipper *clipper, double unchecked_s)
{
    clipper->long_s += unchecked_s;
    if (unchecked_s <= 0 || clipper->short_s <= 0)
        return unchecked_s;
    double scale = clipper->long_s / clipper->short_s;
    double doubt = MIN(clipper->suspicion * scale, unchecked_s);
    /* What a long siege has run up must not outlast it for ever. */
    clipper->suspicion = MIN(clipper->suspicion - doubt / scale, 8 * UNSEEN_SLICES_S);
    return doubt;
}

struct true_time clipper_measure(struct clipper *clipper, const struct gpu_span *spans, uint32_t count,
                                 double duration)
{
    learn(clipper, spans, count);
    double away = 0, error = TIMER_ERROR, last_end = 0, unchecked = 0;
    for (uint32_t i = 0; i < count; i++) {
        double usual = find_stage(clipper, &spans[i])->usual, taken = spans[i].end - spans[i].start;
        if (spans[i].start - last_end > LONGEST_OWN_GAP)
            away += spans[i].start - last_end;
        bool witness = usual <= LONGEST_CHECKED_SPAN && !spans[i].transfer;
        if (taken > 1.5 * usual + LONGEST_OWN_GAP) {
            clipper->suspicion += witness ? WITNESS_MARGIN * (taken - usual) : 0;
            away += taken - usual;
            error += 0.1 * usual + 0.5 * LONGEST_OWN_GAP;
            taken = usual;
        }
        if (usual > LONGEST_CHECKED_SPAN)
            unchecked += taken - LONGEST_CHECKED_SPAN;
        clipper->short_s += witness ? taken : 0;
        last_end = spans[i].end;
    }
    error += doubt_long_kernels(clipper, unchecked);
    return (struct true_time){MAX(duration - away, 0), fabs(error), away > 0 ? "clipped" : "turns"};
}
