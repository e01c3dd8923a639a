/* What goes into a search's next batch, and what becomes of its hits. The engine's lock is held. */
#include <math.h>

#include "common/error.h"
#include "common/log.h"
#include "workunits/engine/internal.h"

uint32_t flight_templates_done(const struct search *search)
{
    return screening_done(search->screening);
}

bool flight_is_wanted(const struct search *search)
{
    return batches_pending(&search->batches) || screening_confirms(search->screening, true);
}

static void read_thresholds(const struct search *search, float thresholds[BACKEND_LEVELS])
{
    search->work.thresholds(search->work.lists, thresholds);
    screening_raise(search->screening, thresholds);
}

static void plan_confirming(struct flight *flight)
{
    struct search *search = flight->search;
    double each_s = batches_exact_seconds(&search->batches);
    flight->confirmed = screening_take(
        search->screening, (uint32_t)CLAMP(search->batches.turn_s / each_s, 2, BACKEND_BATCH_LIMIT) / 2 * 2);
    flight->batch.kind = BATCH_SEARCH;
    flight->batch.count = flight->confirmed->len;
    flight->batch.orbits = flight->gathered = g_new(struct orbit, flight->batch.count);
    for (uint32_t i = 0; i < flight->batch.count; i++)
        flight->gathered[i] = search->work.orbits[g_array_index(flight->confirmed, uint32_t, i)];
    flight->expected_s = flight->batch.count * each_s;
}

void flight_plan(struct flight *flight, struct search *search)
{
    *flight = (struct flight){.search = search, .trusts_screen = search->screens};
    struct batch *batch = &flight->batch;
    read_thresholds(search, batch->thresholds);
    if (screening_confirms(search->screening, !batches_pending(&search->batches))) {
        plan_confirming(flight);
        return;
    }
    search->batches.screen_room =
        search->screens ? screening_room(search->screening, search->batches.next_template, batch->thresholds)
                        : 0;
    batch->brightest = screening_brightest(search->screening);
    flight->expected_s = batches_next(&search->batches, batch);
    if (batch->kind != BATCH_SETUP)
        batch->orbits = search->work.orbits + batch->first;
}

/* One template that overflows again and again without raising a threshold would run for ever. */
static void check_headway(const struct flight *flight)
{
    struct search *search = flight->search;
    float now[BACKEND_LEVELS];
    read_thresholds(search, now);
    for (unsigned level = 0; level < BACKEND_LEVELS; level++)
        if (now[level] > flight->batch.thresholds[level])
            return;
    uint32_t index = flight->confirmed ? g_array_index(flight->confirmed, uint32_t, 0) : flight->batch.first;
    if (flight->batch.count == 1 && !search->error &&
        !(search->work.make_way && search->work.make_way(search->work.lists)))
        error_set(&search->error, ERROR_UNSUPPORTED,
                  "%s: template %u gives more equal sums than the %s back end has room for",
                  search->work.name, index + 1, search->engine->backend->name);
}

/* The screen has cleared templates and raised the thresholds of the others, perhaps before a checkpoint too,
 * so all are searched again. The lists hold only exact sums, and stay. */
static void distrust_screen(struct search *search)
{
    log_warning("%s: searching again without the screen: %s", search->work.name,
                search->screen_fault->message);
    search->screens = false;
    if (search->work.distrust_screen)
        search->work.distrust_screen(search->work.lists);
    screening_free(search->screening);
    search->screening = screening_new(search->work.wants_all, search->work.notable, 0);
    batches_rewind(&search->batches);
}

static void count_templates(const struct flight *flight, const struct outcome *outcome)
{
    struct tally *tally = &flight->search->tally;
    const struct batch *batch = &flight->batch;
    if (batch->kind == BATCH_SEARCH) {
        *(flight->confirmed ? &tally->confirmed : &tally->unscreened) += batch->count;
    } else if (batch->kind == BATCH_SCREEN) {
        *(outcome->overflowed ? &tally->overflowed : &tally->screened) += batch->count;
        for (uint32_t i = 0; !outcome->overflowed && i < outcome->hit_count; i++)
            tally->doubtful += isinf(outcome->hits[i].sum) != 0;
    }
}

/* Fails, and sets the search's `screen_fault`, if the screen has been outside its margin. */
static bool advance(const struct flight *flight, const struct outcome *outcome)
{
    struct search *search = flight->search;
    const struct batch *batch = &flight->batch;
    bool comes_again = batch->kind == BATCH_SCREEN && batch->first != search->batches.done;
    if (!flight->confirmed)
        batches_end(&search->batches, batch, outcome->gpu_s, outcome->overflowed);
    else if (!screening_return(search->screening, flight->confirmed, outcome, &search->screen_fault))
        return false;
    if (batch->kind == BATCH_SETUP || comes_again)
        return true;
    if (search->work.is_narrow && search->work.is_narrow(search->work.lists))
        screening_narrow(search->screening);
    float thresholds[BACKEND_LEVELS];
    search->work.thresholds(search->work.lists, thresholds);
    screening_enter(search->screening, batch, outcome, thresholds);
    return screening_settle(search->screening, search->batches.done, thresholds, &search->screen_fault);
}

bool flight_land(const struct flight *flight, const struct outcome *given, double busy_s, GError **error)
{
    struct search *search = flight->search;
    const struct batch *batch = &flight->batch;
    g_autofree struct hit *hits = g_memdup2(given->hits, given->hit_count * sizeof *hits);
    struct outcome outcome = *given;
    outcome.hits = hits;
    outcome.gpu_s = busy_s;
    for (struct hit *hit = hits; hit != hits + outcome.hit_count; hit++) {
        if (hit->level >= BACKEND_LEVELS || hit->template_index - batch->first >= batch->count ||
            !(hit->sum >= 0))
            return error_set(error, ERROR_DEVICE,
                             "the device gave an impossible sum: %g at level %u, template %u", hit->sum,
                             hit->level, hit->template_index);
        if (flight->confirmed)
            hit->template_index = g_array_index(flight->confirmed, uint32_t, hit->template_index);
    }
    count_templates(flight, &outcome);
    if (batch->kind == BATCH_SEARCH &&
        !search->work.enter(search->work.lists, hits, outcome.hit_count, error))
        return false;
    if (flight->trusts_screen && !search->screens)
        return true;
    if (!advance(flight, &outcome))
        distrust_screen(search);
    else if (batch->kind == BATCH_SEARCH && outcome.overflowed)
        check_headway(flight);
    return true;
}

void flight_clear(struct flight *flight)
{
    g_clear_pointer(&flight->confirmed, g_array_unref);
    g_clear_pointer(&flight->gathered, g_free);
    flight->search->in_flight--;
}
