/* `tasks_per_gpu = auto`: a tuner for each card and application, fed only while that application has the card
 * to itself, at the count on trial. The evidence is kept in the state. */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"
#include "client/scheduler/tuner.h"

struct tuning;

struct tuning *tuning_create(struct services *services);
void tuning_destroy(struct tuning *tuning);

/* How many tasks like this one to run on a device. `*on_trial` says that the card should prefer them. */
int tuning_count(const struct tuning *tuning, const struct task *task, const struct device *device,
                 bool *on_trial);

/* The greatest count of any application on a device, and at least 1. */
int tuning_places(const struct tuning *tuning, const struct device *device);

/* After each round of scheduling, for each device, with the tasks on all devices. These two return true if a
 * count has changed. */
bool tuning_review(struct tuning *tuning, const struct device *device, const GPtrArray *placed,
                   bool out_of_memory);

/* The task has just done `fraction` of its work, in `seconds`. */
bool tuning_feed(struct tuning *tuning, const struct task *task, double fraction, double seconds);

/* Forgets the evidence for a device, or for all if NULL. */
void tuning_reset(struct tuning *tuning, const struct device *device);

/* An array of the tuners' objects, each with its device_id, project, app and app_version. */
json_t *tuning_to_json(const struct tuning *tuning);
