/* Cuts one task's work into batches: the set-up's steps, then the templates. Arithmetic only. */
#pragma once

#include "backends/backend.h"

#define BATCHES_TURN_S 0.020

/* Sums over recent batches, the newest counting most. All zeros is unknown. */
struct cost {
    double seconds, count;
};

struct costs {
    struct cost step, template;
};

struct batches {
    uint32_t steps, next_step;
    uint32_t templates, next_template;
    uint32_t done; /* the leading templates whose every hit has been entered: what a checkpoint may claim */
    uint32_t step_limit, template_limit, growth;
    struct costs costs;
};

struct batches batches_begin(uint32_t steps, uint32_t templates, uint32_t done, const struct costs *costs);

/* Whether there is a batch to give out. An overflow can make this true again. */
bool batches_pending(const struct batches *batches);

/* Whether the next batch is of the set-up, and whether some of the set-up has been given out already. */
bool batches_need_setup(const struct batches *batches);
bool batches_amid_setup(const struct batches *batches);

/* Gives out the next batch's kind, first and count, and returns the seconds that it should take. */
double batches_next(struct batches *batches, struct batch *batch);

/* Batches must end in the order in which they were given out. */
void batches_end(struct batches *batches, const struct batch *batch, double seconds, bool overflowed);
