/* Cuts one search's work into batches: the set-up's steps, then the templates. Arithmetic only. */
#pragma once

#include "backends/backend.h"

#define BATCHES_TURN_S 0.020

/* Sums over recent batches, the newest counting most. All zeros is unknown. */
struct cost {
    double seconds, count;
};

struct costs {
    struct cost step, template, screened;
};

struct batches {
    uint32_t steps, next_step;
    uint32_t templates, next_template;
    uint32_t done; /* the leading templates that have been searched or screened */
    uint32_t step_limit, template_limit, growth;
    struct costs costs;
    double turn_s;        /* how long a batch should take */
    uint32_t screen_room; /* unless it is 0, the next templates go to the screen, and at most so many */
};

struct batches batches_begin(uint32_t steps, uint32_t templates, uint32_t done, const struct costs *costs);

/* Whether there is a batch to give out. An overflow can make this true again. */
bool batches_pending(const struct batches *batches);

/* Whether the next batch is of the set-up, and whether some of the set-up has been given out already. */
bool batches_need_setup(const struct batches *batches);
bool batches_amid_setup(const struct batches *batches);

/* Gives out the next batch's kind, first and count, and returns the seconds that it should take. */
double batches_next(struct batches *batches, struct batch *batch);

/* What a template in float32 should take, once some batch of templates has ended. */
double batches_exact_seconds(const struct batches *batches);

/* Gives out every template again. Those batches that are out now must not be ended. */
void batches_rewind(struct batches *batches);

/* Batches must end in the order in which they were given out. */
void batches_end(struct batches *batches, const struct batch *batch, double seconds, bool overflowed);
