/* A project's application versions: its own, the volunteer's and ours, and which cards suit them. */
#pragma once

#include "client/sources/boinc/internal.h"

/* The speed by which its tasks' estimates and limits are read. A server scales those to the speed it is told.
 */
double versions_flops(const struct boinc_version *version);

bool versions_anonymous(const struct boinc_project *project);

/* Those that a request lists; the caller frees the array. */
GPtrArray *versions_listed(const struct boinc_project *project);

/* Makes one for each --builtin application on each kind of device that there is. */
void versions_update_builtin(struct boinc_project *project);

/* For a task that has just come, and for one that is in the queue. */
const struct boinc_version *versions_choose(const struct boinc_project *project, const char *app,
                                            const struct boinc_job *job);
const struct boinc_version *versions_find(const struct boinc_task *boinc_task);

/* Takes a version that the server sent, unless it is refused. */
bool versions_add(struct boinc_project *project, struct boinc_version *version, GError **error);

/* Forgets versions that have a successor and no task. */
void versions_prune(struct boinc_project *project);

/* Why the owner's settings keep the project, or one of its applications, off a device; or NULL. */
const char *versions_exclusion(const struct boinc_project *project, const char *app,
                               const struct device *device);

/* Whether it has work saved by a model of card that it can still have. Another might go on wrongly. */
bool versions_tied(const struct boinc_task *boinc_task);

/* Whether its version may be unable to run on this device, and a usable one gives no such cause for doubt. */
bool versions_has_better_card(const struct boinc_task *boinc_task, const struct device *device);

/* Why a task cannot run on a device, or NULL. */
const char *versions_unsuitable(const struct boinc_task *boinc_task, const struct device *device);

/* The most tasks of an application that may run at once on the host, or 0. */
int versions_cap(const struct boinc_project *project, const char *app);
