#include "workunits/engine/batches.h"

/* A batch of n times the templates searched so far brings about 100 n hits a level, and a GPU has room for
 * about 2000. Work that has overflowed once is likely to again, so it grows more carefully. */
enum { FIRST_LIMIT = 4, GROWTH = 8, GROWTH_AFTER_OVERFLOW = 2, SHRINKAGE = 4 };

struct batches batches_begin(uint32_t steps, uint32_t templates, uint32_t done, const struct costs *costs)
{
    return (struct batches){
        .steps = done < templates ? steps : 0,
        .templates = templates,
        .next_template = done,
        .done = done,
        .step_limit = costs->step.count > 0 ? BACKEND_BATCH_LIMIT : 1,
        .template_limit = FIRST_LIMIT,
        .growth = GROWTH,
        .costs = *costs,
        .turn_s = BATCHES_TURN_S,
    };
}

bool batches_pending(const struct batches *batches)
{
    return batches->next_template < batches->templates;
}

bool batches_need_setup(const struct batches *batches)
{
    return batches->next_step < batches->steps;
}

bool batches_amid_setup(const struct batches *batches)
{
    return batches->next_step > 0 && batches_need_setup(batches);
}

static uint32_t count_for_a_turn(const struct cost *cost, double turn_s, uint32_t limit)
{
    if (cost->count == 0)
        return 1;
    if (cost->seconds * limit <= turn_s * cost->count)
        return limit;
    return MAX(1, (uint32_t)(turn_s * cost->count / cost->seconds + 0.5));
}

static struct cost *cost_of(struct batches *batches, enum batch_kind kind)
{
    struct costs *costs = &batches->costs;
    return kind == BATCH_SETUP ? &costs->step : kind == BATCH_SCREEN ? &costs->screened : &costs->template;
}

double batches_exact_seconds(const struct batches *batches)
{
    const struct costs *costs = &batches->costs;
    if (costs->screened.seconds > 0)
        return 2 * costs->screened.seconds / costs->screened.count;
    return costs->template.seconds > 0 ? costs->template.seconds / costs->template.count : batches->turn_s;
}

double batches_next(struct batches *batches, struct batch *batch)
{
    bool setup = batches_need_setup(batches);
    batch->kind = setup ? BATCH_SETUP : batches->screen_room ? BATCH_SCREEN : BATCH_SEARCH;
    const struct cost *cost = cost_of(batches, batch->kind);
    uint32_t *next = setup ? &batches->next_step : &batches->next_template;
    uint32_t count =
        count_for_a_turn(cost, batches->turn_s, setup ? batches->step_limit : batches->template_limit);
    if (batch->kind == BATCH_SCREEN)
        count = MAX(MIN(count, batches->screen_room), 2);
    if (!setup && count > 1)
        count -= count % (count < 256 ? 2 : 32); /* back ends search in pairs, and best in whole rounds */

    batch->first = *next;
    batch->count = MIN(count, (setup ? batches->steps : batches->templates) - *next);
    *next += batch->count;
    return cost->count > 0 ? batch->count * cost->seconds / cost->count : batches->turn_s;
}

static void learn(struct cost *cost, double seconds, uint32_t count)
{
    cost->seconds = cost->seconds / 2 + seconds;
    cost->count = cost->count / 2 + count;
}

static void raise_limit(uint32_t *limit, uint32_t count)
{
    *limit = MIN(MAX(*limit, count), BACKEND_BATCH_LIMIT);
}

void batches_rewind(struct batches *batches)
{
    batches->next_template = batches->done = 0;
    batches->template_limit = FIRST_LIMIT;
}

void batches_end(struct batches *batches, const struct batch *batch, double seconds, bool overflowed)
{
    if (batch->kind == BATCH_SETUP) {
        learn(&batches->costs.step, seconds, batch->count);
        raise_limit(&batches->step_limit, batch->count * GROWTH);
        return;
    }
    if (!overflowed)
        learn(cost_of(batches, batch->kind), seconds, batch->count);
    if (batch->first != batches->done)
        return; /* it was queued behind one that overflowed, and will be given out again */
    if (overflowed) {
        batches->next_template = batches->done;
        batches->template_limit = MAX(1, batch->count / SHRINKAGE);
        batches->growth = GROWTH_AFTER_OVERFLOW;
    } else {
        batches->done += batch->count;
        raise_limit(&batches->template_limit, batch->count * batches->growth);
    }
}
