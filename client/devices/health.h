/* What follows from a device's failures: which back ends are given up, when it is set aside, and when it is
 * tried again. The self-test is the start of a worker, which runs the known-answer search. Our own kernels
 * may be what is wrong, so their failure keeps applications off a device only once one of those has failed
 * too. */
#pragma once

#include <stdbool.h>

struct device;
struct health;
struct services;

struct health *health_create(struct services *services, struct device *device);
void health_destroy(struct health *health);

/* A probe has found it again, after it had gone away. */
void health_note_return(struct health *health);

/* From its worker: a back end has passed the self-test; a task is done; a back end has failed. */
void health_note_pass(struct health *health, const char *backend);
void health_note_result(struct health *health);
void health_note_failure(struct health *health, const char *backend, const char *reason);

/* An application has failed. Asks for a self-test, if it has passed one with its present driver. No
 * application starts here until that has ended, or has proved impossible. */
void health_doubt(struct health *health);
void health_drop_doubt(struct health *health);
bool health_is_doubted(const struct health *health);

/* A start of an application has ended in success or in failure. `version` is any text that names its version.
 */
void health_note_application(struct health *health, const char *version, bool succeeded);

/* True for a while after several failures in a row, and for twice as long after each further one. */
bool health_keeps_failing(const struct health *health, const char *version);

/* Why applications of a plan class cannot run on it for the present, or NULL. */
const char *health_bar(const struct health *health, const char *plan_class);
