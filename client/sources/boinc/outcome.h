/* A task's way from its outcome to the server's acknowledgement. */
#pragma once

#include "client/sources/boinc/internal.h"

/* Learns from a task that has its outcome. */
void outcome_note(struct boinc_task *boinc_task);

/* Uploads the outputs that the application of an unfinished task has handed over, among them now the one of
 * that name, unless it is NULL. */
void outcome_upload_early(struct boinc_task *boinc_task, const char *name);

/* Uploads, and then waits to be reported. */
void outcome_deliver(struct boinc_task *boinc_task);
void outcome_retire(struct boinc_task *boinc_task);

/* The device time that it has had. */
double outcome_used_s(const struct task *task);

/* Stops the uploads, if any are under way, of a result that its project no longer wants. */
void outcome_withdraw(struct boinc_task *boinc_task);
