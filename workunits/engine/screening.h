/* Decides which of a task's templates need searching in float32, from what the half-precision screen saw.
 *
 * A screened sum brackets the true one. The lower ends raise the thresholds; a template whose upper end still
 * passes them is a contender, and is searched again exactly. Only exact sums reach the result. Confirming is
 * put off for a while, since most contenders are overtaken meanwhile. Arithmetic only. */
#pragma once

#include "backends/backend.h"

struct sieve;

/* With `wants_all`, thresholds never rise. */
struct sieve *sieve_new(bool wants_all);
void sieve_free(struct sieve *sieve);

/* Raises the work's own thresholds to where a sum can still be among the hundred best bins of all levels. */
void sieve_raise(const struct sieve *sieve, float thresholds[BACKEND_LEVELS]);

/* Whether a batch from template `first` on, with these thresholds, is worth screening. */
bool sieve_screens(const struct sieve *sieve, uint32_t first, const float thresholds[BACKEND_LEVELS]);

/* Takes the outcome of any batch of templates; `thresholds` are the work's own. */
void sieve_enter(struct sieve *sieve, const struct batch *batch, const struct outcome *outcome,
                 const float thresholds[BACKEND_LEVELS]);

/* Whether contenders should be confirmed now. They all are once `nothing_else` is left to give out. */
bool sieve_confirms(const struct sieve *sieve, bool nothing_else);

/* Gives out at most `most` contenders, as template numbers; the caller frees the array. */
GArray *sieve_take(struct sieve *sieve, uint32_t most);

/* Those templates have been searched exactly, or if that overflowed, must be given out again. */
void sieve_return(struct sieve *sieve, const GArray *templates, bool overflowed);

/* The first template that is still to be confirmed, or UINT32_MAX. */
uint32_t sieve_first_open(const struct sieve *sieve);
