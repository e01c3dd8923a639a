/* What a card's sensors add to the records of the tasks on it: each one's part of the energy, the mean clocks
 * and temperature meanwhile, and the names of its neighbours. */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"

struct usage;

/* The module; it sets services->usage. */
void *usage_start(struct services *services, GError **error);
void usage_stop(void *module);

/* The task starts to use the card of that id, and stops; between them, the module sets its times.energy_j. A
 * NULL usage is allowed, and so is leaving twice. */
void usage_enter(struct usage *usage, struct task *task, const char *card);
void usage_leave(struct usage *usage, struct task *task);

/* How many tasks are on a card. */
unsigned usage_count(const struct usage *usage, const char *card);
