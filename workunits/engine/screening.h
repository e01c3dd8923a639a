/* Decides which of a search's templates need searching in float32, from what the half-precision screen saw.
 *
 * A screened sum brackets the true one. The lower ends raise the thresholds; a template whose upper end still
 * passes them is a contender, and is searched again exactly. Only exact sums reach the result. Confirming is
 * put off for a while, since most contenders are overtaken meanwhile, and it also checks the brackets.
 * Arithmetic only. */
#pragma once

#include "backends/backend.h"

struct screening;

/* With `wants_all`, thresholds never rise. `notable` is that of the work's lists; see toplist.h. */
struct screening *screening_new(bool wants_all, const float notable[BACKEND_LEVELS]);
void screening_free(struct screening *screening);

/* Raises the work's own thresholds to where a sum can still be notable, or among the hundred best bins of
 * all levels. */
void screening_raise(const struct screening *screening, float thresholds[BACKEND_LEVELS]);

/* Whether a batch from template `first` on, with these thresholds, is worth screening. */
bool screening_screens(const struct screening *screening, uint32_t first,
                       const float thresholds[BACKEND_LEVELS]);

/* Takes the outcome of any batch of templates; `thresholds` are the work's own. */
void screening_enter(struct screening *screening, const struct batch *batch, const struct outcome *outcome,
                     const float thresholds[BACKEND_LEVELS]);

/* Whether contenders should be confirmed now. They all are once `nothing_else` is left to give out. */
bool screening_confirms(const struct screening *screening, bool nothing_else);

/* Gives out at most `most` contenders, as template numbers; the caller frees the array. */
GArray *screening_take(struct screening *screening, uint32_t most);

/* Holds the exact sums of those templates, whose numbers the hits bear, against their brackets. Call it
 * before screening_return. If it fails, nothing that was concluded from the screen stands. */
bool screening_check(const struct screening *screening, const GArray *templates, const struct batch *batch,
                     const struct outcome *outcome, GError **error);

/* Those templates have been searched exactly, or if that overflowed, must be given out again. */
void screening_return(struct screening *screening, const GArray *templates, bool overflowed);

/* The first template that is still to be confirmed, or UINT32_MAX. */
uint32_t screening_first_open(const struct screening *screening);
