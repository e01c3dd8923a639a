/* Holds launches back as the orders say: for a duty limit, for weights, and for turns. The others' seats may
 * lie, so whatever they say, a process keeps half of its share of the card and is never held for long. */
#pragma once

#include "preload/process.h"

/* Reads the orders, and counts what the others have had. Call it at least every SHARED_PERIOD_NS. */
void pace_tend(nanoseconds now);

/* False at the defaults: no duty limit, no turns, and no neighbour of another weight. */
bool pace_in_force(void);

/* How long to sleep before asking again, or 0 if a span may begin. */
nanoseconds pace_delay(nanoseconds now);
