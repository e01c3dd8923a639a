/* The screened templates that may yet have to be searched in float32, each with the upper ends of its sums.
 * An infinite one stands for a template that the screen cannot vouch for. */
#pragma once

#include "backends/backend.h"

/* Whether a sum can still change the result. Once it cannot, it never can again. */
typedef bool contenders_test(const struct hit *upper, const void *context);

struct contenders;

struct contenders *contenders_new(void);
void contenders_free(struct contenders *contenders);
uint32_t contenders_count(const struct contenders *contenders);

/* Takes the upper ends of all sums of a batch. Batches must come in the bank's order. */
void contenders_add(struct contenders *contenders, const struct hit *uppers, uint32_t count);

/* Drops the templates of which no sum matters, but for those that have been given out. */
void contenders_prune(struct contenders *contenders, contenders_test *matters, const void *context);

/* Whether any has not been given out. */
bool contenders_are_waiting(const struct contenders *contenders);

/* Gives out the best of those, but at most `most`, as template numbers. The caller frees the array. */
GArray *contenders_take(struct contenders *contenders, uint32_t most);

/* Whether an exact sum of a template that has been given out is within what the screen had listed. */
bool contenders_foresaw(const struct contenders *contenders, const struct hit *exact);

/* Drops templates that were given out, or lets them wait `again`. */
void contenders_return(struct contenders *contenders, const GArray *templates, bool again);
