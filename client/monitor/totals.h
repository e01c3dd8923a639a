/* Counters of all the work that was ever done here, in one account for each device, project and application.
 * They grow while tasks run. None is shown before it is on disk, so none is seen to fall, even after a kill.
 */
#pragma once

#include "client/core/queue.h"

struct store;
struct totals;

/* It waits for the disk, so it is for start-up only. */
struct totals *totals_load(struct store *store, GError **error);

/* Stores what is left. */
void totals_destroy(struct totals *totals);

void totals_note(struct totals *totals, const struct task *task, enum task_event event);

/* `accounts` is a borrowed array of {device, project, app}, each with those of elapsed_s, gpu_s, wait_s,
 * cpu_s, energy_j and unmeasured_s that were ever known, and the counts done, failed and aborted. While the
 * store is in trouble they are the last that were stored. */
typedef void totals_fn(json_t *accounts, void *data);
void totals_read(struct totals *totals, totals_fn *done, void *data);
