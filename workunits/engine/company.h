/* A worker's seat among the applications that share its card through the boards of preload/shared.h. It keeps
 * their windows, takes windows of its own, and keeps to its weight. Whatever their seats say, it waits for
 * only a part of its time. It maps no board, so none can make it fault.
 *
 * A process has one seat, from company_join() until it exits. Before that, the other calls change nothing.
 * All are made under the engine's lock. */
#pragma once

#include <stdbool.h>

#include "backends/backend.h"

struct company_terms {
    const char *boards, *board; /* the folder of them all, and our own */
    double weight;
    double share;  /* our part of all the weights on the card */
    bool weighted; /* they differ, so that part is a limit while others have work */
};

/* A later call only changes the weights. */
void company_join(const struct company_terms *terms, const struct device_info *card);
double company_share(void);

/* Whether the engine has searches to run, and whether any turn is on the card. */
void company_show(bool present, bool working);

/* How long to wait before asking again; or 0, and then a turn must be given at once. */
double company_ask(unsigned in_flight);

/* The oldest turn has ended. If others took a part of it that the back end cannot see, its time becomes what
 * such a turn took alone. Turns with the same `shape` and kind cost the same for each template. */
void company_land(const void *shape, const struct batch *batch, struct outcome *outcome);
