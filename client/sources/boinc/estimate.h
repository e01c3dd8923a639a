/* How long tasks take. The unit is the second of a whole device, however many tasks share it.
 *
 * `speeds` is a JSON object. For each application version and model of device it holds the ratio of what
 * tasks took to what the server guessed, so one application never colours the forecast of another. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/times.h"

/* What a task has kept from others so far. `sharers` is the mean number of tasks on its device. */
double estimate_used(const struct times *times, double sharers);

void estimate_learn(json_t *speeds, const char *app, const char *version, const char *model, double guess_s,
                    double used_s);

/* The ratio for that version on that model, else for the application's latest version there, else NAN. With a
 * NULL `app`, that of the last task to end on the model. */
double estimate_ratio(const json_t *speeds, const char *app, const char *version, const char *model);

/* Whether this very version has finished a task on that model. */
bool estimate_has_learnt(const json_t *speeds, const char *app, const char *version, const char *model);

/* What is left of a task that was expected to take `expected_s`. Its own progress soon outweighs that. */
double estimate_remaining(double expected_s, double fraction, double used_s);
