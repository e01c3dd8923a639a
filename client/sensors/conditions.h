/* The conditions in which a task's work ran on a card, as members of its record. Any may be absent:
 *
 *   clock_mhz, memory_clock_mhz, temperature_c   means
 *   clock_max_mhz   the card's highest clock
 *   throttled       the part of the time for which the card held its clock down
 *   throttle        an array of the causes that it gave
 *
 * An idle card lowers its clocks and slows nobody by that, so a reading counts as far as the card was busy.
 */
#pragma once

#include <jansson.h>

struct conditions;

/* Goes on from the members of `earlier`, which may be NULL, and which stand for `busy_s` of the card's work.
 */
struct conditions *conditions_new(const json_t *earlier, double busy_s);
void conditions_free(struct conditions *conditions);

/* `sensors` is a reading as in sensors.h, or NULL, and has held for `seconds`. */
void conditions_add(struct conditions *conditions, const json_t *sensors, double seconds);

/* An object of the members so far. Borrowed. */
json_t *conditions_members(const struct conditions *conditions);
