/* Decides which of a search's templates need searching in float32, from what the half-precision screen saw.
 *
 * A screened sum brackets the true one. The lower ends raise the thresholds; a template whose upper end still
 * passes them is a contender, and is searched again exactly. Only exact sums reach the result. Confirming is
 * put off for a while, since most contenders are overtaken meanwhile, and it also checks the brackets.
 * Arithmetic only. */
#pragma once

#include "backends/backend.h"

struct screening;

/* With `wants_all`, thresholds never rise. `notable` is that of the work's lists; see toplist.h. The first
 * `done` templates are finished. */
struct screening *screening_new(bool wants_all, const float notable[BACKEND_LEVELS], uint32_t done);
void screening_free(struct screening *screening);

/* The work's lists have been narrowed. */
void screening_narrow(struct screening *screening);

/* Raises the work's own thresholds to where a sum can still be notable, or among the hundred best bins of
 * all levels. */
void screening_raise(const struct screening *screening, float thresholds[BACKEND_LEVELS]);

/* How many templates from `first` on may be screened in one batch with these thresholds; 0 if the screen is
 * not worth it there. */
uint32_t screening_room(const struct screening *screening, uint32_t first,
                        const float thresholds[BACKEND_LEVELS]);

/* The largest sum of any kind so far. */
float screening_brightest(const struct screening *screening);

/* Takes the outcome of a batch of templates; `thresholds` are the work's own. Screened batches must come in
 * the bank's order, so leave out one that was queued behind an overflow. */
void screening_enter(struct screening *screening, const struct batch *batch, const struct outcome *outcome,
                     const float thresholds[BACKEND_LEVELS]);

/* Whether contenders should be confirmed now. They all are once `nothing_else` is left to give out. */
bool screening_confirms(const struct screening *screening, bool nothing_else);

/* Gives out the best contenders, but at most `most`, as template numbers; the caller frees the array. */
GArray *screening_take(struct screening *screening, uint32_t most);

/* Those templates have been searched exactly, or if that overflowed, must be given out again. The hits bear
 * their numbers. Fails if one is above its bracket, and then nothing stands that the screen has cleared. */
bool screening_return(struct screening *screening, const GArray *templates, const struct outcome *outcome,
                      GError **error);

/* Call it after each batch, with the count of leading templates that have been searched or screened. Fails
 * likewise, if a lower end has raised the thresholds and no exact sum has borne it out. */
bool screening_settle(struct screening *screening, uint32_t passed, const float thresholds[BACKEND_LEVELS],
                      GError **error);

/* The leading templates that owe nothing to a bracket that is still unchecked. */
uint32_t screening_done(const struct screening *screening);
