#include "preload/costs.h"

#include "preload/board.h"
#include "preload/profile.h"

enum { KINDS = 8192, TRIES = 16, RECENT = 16 };

/* A window disturbs how queues overlap, so this part of their estimated time is doubt. */
#define OVERLAP_DOUBT 0.15

static struct kind table[KINDS], overflow, *used[KINDS + 1] = {&overflow};
static int used_count = 1;

static struct {
    double measured, estimated, doubt, missed, foretold, stretches, probes_missed, probes_foretold;
    int64_t probes, tests, published;
} totals;

/* Of the probes since the last window's end; `real` and `foretold` only of those whose kinds were all known.
 */
static struct {
    double took, fresh, real, foretold;
} latest;

static double overlap = 1; /* the time in which any queue runs, over the sum of the queues' times */
static int windows;
static double last_ratio; /* of a probe's time to its price */
static uint16_t jumps;    /* a bit for each recent probe whose ratio was unlike the one before */
static int64_t ratio_count;
static bool steady;

struct kind *costs_kind(uint64_t code, uint64_t size)
{
    int dropped = GREATER(58 - __builtin_clzll(size | 1), 0); /* sizes within 3 % are one kind */
    uint64_t key = process_hash(process_hash(1, code), size >> dropped << dropped) | 1;
    for (uint64_t i = 0; i < TRIES; i++) {
        struct kind *kind = &table[((key >> 32) + i) % KINDS];
        if (!kind->key) {
            kind->key = key;
            used[used_count++] = kind;
        }
        if (kind->key == key)
            return kind;
    }
    return &overflow;
}

void costs_name(struct kind *kind, const char *name)
{
    if (!kind->kernel)
        kind->kernel = profile_kernel(kind == &overflow ? PROFILE_OTHERS : name);
}

void costs_guess(struct kind *kind, nanoseconds took)
{
    if (kind->weight > 0)
        return;
    kind->cost = kind->cost > 0 ? LESSER(kind->cost, (double)took) : (double)took;
    kind->low = kind->cost / 2;
}

/* Probes that agree with each other are steady even if the costs are off, as after one that a starting
 * neighbour has stretched. Such a stray makes two jumps. */
static void note_ratio(double ratio)
{
    bool jumped = ratio_count++ > 0 && (ratio < 0.95 * last_ratio || ratio > 1.05 * last_ratio);
    jumps = (uint16_t)(jumps << 1 | jumped);
    last_ratio = ratio;
    steady = ratio_count >= RECENT / 2 && __builtin_popcount(jumps) <= LESSER(ratio_count, RECENT) / 4;
}

/* A probe's time is shared among its launches in proportion to their costs so far. */
void costs_learn(struct kind *const *kinds, int count, nanoseconds took, nanoseconds fresh)
{
    double price = 0;
    bool known = true;
    for (int i = 0; i < count; i++) {
        if (kinds[i]->cost <= 0)
            kinds[i]->cost = (double)took / count;
        price += kinds[i]->cost;
        known &= kinds[i]->weight > 0;
    }
    double ratio = (double)took / price;
    latest.took += (double)took;
    latest.fresh += (double)fresh;
    if (known) {
        note_ratio(ratio);
        totals.probes_missed += ((double)took - price) * ((double)took - price);
        totals.probes_foretold += price;
        latest.real += (double)fresh;
        latest.foretold += price * overlap;
    }
    for (int i = 0; i < count; i++) {
        struct kind *kind = kinds[i];
        int times = 0, first = i;
        for (int j = count - 1; j >= 0; j--)
            if (kinds[j] == kind) {
                times++;
                first = j;
            }
        if (first < i)
            continue;
        double cost = kind->cost * ratio;
        bool lowest = kind->weight <= 0 || cost < kind->low;
        kind->low = lowest ? cost : kind->low + (cost - kind->low) / (steady ? 8 : 256);
        /* Steady costs follow the card's clock quickly; varying ones need a long memory. */
        kind->weight = LESSER(kind->weight + times, (steady ? 16.0 : 1024.0) * times);
        kind->cost += (cost - kind->cost) * times / kind->weight;
    }
}

void costs_charge(struct kind *const *kinds, int count, nanoseconds measured)
{
    double price = 0;
    for (int i = 0; i < count; i++)
        price += kinds[i]->cost;
    for (int i = 0; i < count; i++) {
        kinds[i]->launches++;
        kinds[i]->time += (double)measured * (price > 0 ? kinds[i]->cost / price : 1.0 / count);
    }
    totals.measured += (double)measured;
    totals.probes++;
}

void costs_doubt(nanoseconds doubt)
{
    totals.doubt += (double)doubt;
}

static bool is_sound(const struct kind *kind)
{
    return kind->weight > 0 && kind != &overflow;
}

static double owed_time(const struct kind *kind)
{
    return (double)kind->owed * kind->cost * overlap;
}

static double square_seconds(double time)
{
    return time * time * 1e-18;
}

void costs_settle(bool overlapping)
{
    if (latest.took <= 0)
        return;
    if (windows++ > 0 && latest.foretold > 0) {
        totals.tests++;
        totals.missed += square_seconds(latest.real - latest.foretold);
        totals.foretold += square_seconds(latest.foretold);
    }
    overlap = overlapping ? overlap + (latest.fresh / latest.took - overlap) / LESSER(windows, 8) : 1;
    latest.took = latest.fresh = latest.real = latest.foretold = 0;
    double stretch = 0;
    for (int i = 0; i < used_count; i++)
        if (is_sound(used[i])) {
            stretch += owed_time(used[i]);
            used[i]->time += owed_time(used[i]);
            used[i]->launches += used[i]->owed;
            used[i]->owed = 0;
        }
    totals.estimated += stretch;
    totals.stretches += square_seconds(stretch);
    totals.doubt += overlapping ? stretch * OVERLAP_DOUBT : 0;
}

bool costs_steady(void)
{
    return steady;
}

static void publish_kind(struct kind *kind)
{
    int64_t launches = kind->launches + kind->owed, time = (int64_t)(kind->time + owed_time(kind));
    if (!kind->kernel || (launches == kind->told_launches && time == kind->told_time))
        return;
    kind->kernel->launches += launches - kind->told_launches;
    kind->kernel->time += time - kind->told_time;
    kind->told_launches = launches;
    kind->told_time = time;
}

void costs_publish(int64_t launches, nanoseconds queued, bool overlapping)
{
    double sound = 0, guessed = 0;
    for (int i = 0; i < used_count; i++) {
        *(is_sound(used[i]) ? &sound : &guessed) += owed_time(used[i]);
        publish_kind(used[i]);
    }
    struct shared_figures *figures = &process_row()->figures;
    figures->launches = launches;
    figures->measured = (int64_t)totals.measured;
    figures->estimated = (int64_t)(totals.estimated + sound + guessed);
    figures->doubt = (int64_t)(totals.doubt + guessed + (overlapping ? sound * OVERLAP_DOUBT : 0));
    figures->probes = totals.probes;
    figures->queued = queued;
    figures->tests = totals.tests;
    if (totals.probes_foretold > 0)
        figures->variance = totals.probes_missed / (totals.probes_foretold * totals.probes_foretold);
    figures->missed = totals.missed;
    figures->foretold = totals.foretold;
    figures->stretches = totals.stretches + square_seconds(sound);
    int64_t busy = figures->measured + figures->estimated;
    board_seat()->busy += (uint64_t)(busy - totals.published);
    totals.published = busy;
}
