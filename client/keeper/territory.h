/* Where an application may write, for the calls that its tracer makes in its place. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "client/keeper/contain.h"

/* Real paths, each with a slash at its end. */
struct territory {
    GPtrArray *writable, *hidden;
};

void territory_init(struct territory *territory, const struct containment *containment);

/* Whether the file that we hold open lies within it. */
bool territory_holds(const struct territory *territory, int descriptor);
