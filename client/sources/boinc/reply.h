/* Acts on a scheduler's reply. It all happens in one callback, so the store commits all of it or none. */
#pragma once

#include "client/sources/boinc/internal.h"

/* Takes a whole reply, and counts the new tasks of each resource. */
void reply_apply(struct boinc_project *project, const struct xml *xml, int new_tasks[BOINC_RESOURCES]);
