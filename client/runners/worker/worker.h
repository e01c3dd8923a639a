/* The daemon's side of one device's worker (docs/worker-protocol.md). It outlives the process, which it
 * starts, replaces and, when a back end fails, starts on the next. */
#pragma once

#include "client/core/runner.h"

struct worker;

/* All workers count their processes in *starts, so that each process has a trace of its own. */
struct worker *worker_create(struct services *services, struct device *device, unsigned *starts);
void worker_destroy(struct worker *worker);

/* Starts, ends or reconfigures the process, as the device and the settings now demand. */
void worker_review(struct worker *worker);

/* Says, in each round, that a task waits which it could run. Without that, an idle process exits. */
void worker_want(struct worker *worker);

/* Why it cannot take a task just now, or NULL. */
const char *worker_objection(const struct worker *worker);
bool worker_has_process(const struct worker *worker);

/* As the runner's methods of these names. */
void worker_prepare(struct worker *worker, struct task *task);
void worker_run(struct worker *worker, struct task *task);
void worker_stop(struct worker *worker, struct task *task);

/* Has the process stop its tasks and exit. */
void worker_quit(struct worker *worker);
