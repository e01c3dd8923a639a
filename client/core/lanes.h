/* The queue's order of one project's ready tasks, in a lane for each application version. */
#pragma once

#include "client/core/task.h"

/* It owns no task. The caller frees it. */
GHashTable *lanes_create(void);

/* Follows each change to what decides a task's place. One that is not ready has none. */
void lanes_place(GHashTable *lanes, struct task *task);
void lanes_remove(struct task *task);

unsigned lanes_count_suspended(GHashTable *lanes);

/* Adds the project's part of queue_front(). */
void lanes_add_front(GHashTable *lanes, unsigned depth, GPtrArray *front);
