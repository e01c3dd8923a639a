/* A short search with stored answers, which a device must pass before it gets real work. */
#pragma once

#include "workunits/engine/engine.h"

/* The strongest bins of each level are the answers. */
#define KNOWN_ANSWERS_PER_LEVEL 6
#define KNOWN_ANSWER_COUNT (BACKEND_LEVELS * KNOWN_ANSWERS_PER_LEVEL)

extern const struct hit known_answers[KNOWN_ANSWER_COUNT];

/* Runs the search. Returns the best struct hit of each level and bin, by level and then strongest first. The
 * caller frees it. Fails with ERROR_VALUE if the sums overflow the back end, which right ones never do. */
GArray *known_answer_search(struct engine *engine, GError **error);

/* Holds such hits against the stored answers. The error, an ERROR_DEVICE, names the first difference. */
bool known_answer_compare(const GArray *found, GError **error);

/* Both, on each plainer path in turn while the numbers are wrong. Every failure is ERROR_DEVICE, but for
 * ERROR_DEVICE_MEMORY. */
bool known_answer_check(struct engine *engine, GError **error);
