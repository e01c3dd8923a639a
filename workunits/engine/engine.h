/* An open device, and the thread that gives its searches their turns. A process has at most one. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "backends/backend.h"
#include "workunits/engine/company.h"
#include "workunits/options/options.h"

struct engine;

/* Chooses a device, opens it and runs the known-answer search. Call it before other threads start, since it
 * sets environment variables. Where a back end is refused and the options allow another, it says why and goes
 * on to the next, if need be by replacing the process, as engine_fall_back does. `argv` is main's; with NULL,
 * the process is never replaced. Both arguments must outlive the engine. */
struct engine *engine_open(const struct options *options, char *const *argv, GError **error);

/* Every search must have been freed. Finishes the trace. */
void engine_close(struct engine *engine);

/* Finishes the trace, and leaves the device to the process's exit, which is quicker than engine_close. */
void engine_abandon(struct engine *engine);

const char *engine_backend(const struct engine *engine);
const struct device_info *engine_device(const struct engine *engine);

/* The greatest share of the time, 0 to 1, that the device may be busy. */
void engine_set_duty(struct engine *engine, double duty);

/* From the first call on, it shares the card with the applications on the boards. */
void engine_set_company(struct engine *engine, const struct company_terms *terms);

/* If `cause` is the device's or the back end's fault and the options allow another back end, this says why
 * and replaces the process with one that has the same arguments and will choose the next. There,
 * engine_carried gives `carry`, which may be NULL. Otherwise it returns. */
void engine_fall_back(struct engine *engine, const GError *cause, GBytes *carry);

/* What the process before this one carried over, or NULL. The engine owns it. */
GBytes *engine_carried(const struct engine *engine);
