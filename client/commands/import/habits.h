/* When and how a stock client works: its computing preferences, their override, and the programs for which it
 * pauses. Its list of projects comes along. */
#pragma once

#include "client/commands/command.h"
#include "client/xml/reader.h"

struct habits;

/* Only reads. `state` and `options` are as in struct stock. NULL if a file that a person wrote has a mistake.
 * `error` must not be NULL. */
struct habits *habits_read(const char *stock_dir, const struct xml *state, const struct xml *options,
                           GError **error);
void habits_free(struct habits *habits);

typedef struct habits Habits;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Habits, habits_free)

/* Prints what it takes. What pulsard has of its own stays. `running` tells whether a daemon is. */
bool habits_take(const struct habits *habits, const struct invocation *invocation, bool running,
                 GError **error);
