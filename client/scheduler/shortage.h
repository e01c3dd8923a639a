/* When tasks that found no room, on a disk or on a device, are tried again. They are the oldest, so they go
 * first each time, and enough of them would keep a card from all others. Their tries are therefore spaced. */
#pragma once

#include "client/core/queue.h"

struct shortage;

struct shortage *shortage_create(struct queue *queue);
void shortage_destroy(struct shortage *shortage);

/* Both defer a task that has just left its device. The first also defers those that write to the same place;
 * `spent_s` is how long this try ran. For the second, it is how long the device rests. */
void shortage_of_storage(struct shortage *shortage, struct task *task, double spent_s, const char *error);
void shortage_of_memory(struct shortage *shortage, struct task *task, double spent_s, const char *error);

/* If the task had been deferred here, there is room again, and the others need not sit out their waits. */
void shortage_note_success(struct shortage *shortage, struct task *task);
