/* The trickles that wait for a project's scheduler or for its applications. They are stored with the project,
 * since one may outlast its task. This file also has the functions of boinc.h that a keeper's post needs. */
#pragma once

#include "client/sources/boinc/internal.h"

/* Whether some are a reason to contact the scheduler. */
bool trickles_are_due(const struct boinc_project *project);

/* A request carries all that wait to go up. */
size_t trickles_count(const struct boinc_project *project);
void trickles_write(GString *out, const struct boinc_project *project);

/* Takes the acknowledgement of the `sent` in the request, and the trickles for applications. The caller saves
 * the project. */
void trickles_take_reply(struct boinc_project *project, const struct xml *reply, size_t sent);

/* A keeper that was killed may have left some in the slot of a task that has now ended. Returns whether the
 * slot may go. If not, outcome_deliver() follows once they are stored. */
bool trickles_salvage(struct boinc_task *boinc_task);

/* Drops those for a task that will not run again. */
void trickles_drop_down(struct boinc_task *boinc_task);
