/* Between the sensors and their meters. Readings are as in sampler.h. */
#pragma once

#include "client/sensors/meter.h"
#include "client/sensors/sensors.h"

/* The latest readings, oldest first, so that a meter can catch up on a process that started before it. */
const json_t *sensors_history(const struct sensors *sensors);

void sensors_add_meter(struct sensors *sensors, struct meter *meter);
void sensors_remove_meter(struct sensors *sensors, struct meter *meter);

/* Asks for a reading as soon as one can tell anything new. */
void sensors_hurry(struct sensors *sensors);

struct event_base *sensors_base(const struct sensors *sensors);

/* Whether a card's user keeps to the library's windows with the stock client's tasks, or else with ours: it
 * is a worker, or in a tree that is seated. */
bool sensors_is_seated(const struct sensors *sensors, const json_t *user, bool stock);

pid_t meter_root(const struct meter *meter);
bool meter_is_seated(const struct meter *meter, bool stock);

/* Whether a card's user belongs to the meter's tree. */
bool meter_owns(const struct meter *meter, const json_t *user);

/* `asked_at` is the clock_now() at which the reading was asked for. */
void meter_take(struct meter *meter, const json_t *reading, double asked_at);

/* The sensors are going away. */
void meter_detach(struct meter *meter);
