/* The flags by which `tasks` and `report` pick tasks. */
#pragma once

#include <jansson.h>

#include "client/commands/command.h"

// clang-format off
#define SELECTION_FLAGS \
    {"project", "NAME|URL", "Only this project"}, \
    {"app", "NAME", "Only this application"}, \
    {"state", "STATE", "Only tasks in this state; it may be given several times"}, \
    {"gpu", "CARD", "Only tasks that last ran on this card"}
// clang-format on

/* It borrows from the invocation. What is NULL or 0 picks all. */
struct selection {
    const char *project, *app;
    const GPtrArray *states;
    char card[128];
    double ended_after; /* Unix time */
};

/* `states` are those that --state may name, with bars between them. It also reads --days. */
bool selection_read(struct selection *selection, const struct invocation *invocation, const char *states,
                    GError **error);

/* Whether any of those flags is given. */
bool selection_is_asked(const struct invocation *invocation);

bool selection_holds(const struct selection *selection, const json_t *record);
