/* `status --watch`: the dashboard's twin in the terminal. */
#pragma once

#include "client/commands/command.h"

/* Draws the status each second until a signal, or "q", ends it. If the output is no terminal, the frames
 * follow one another as plain text. */
bool follow_status(const struct invocation *invocation, GError **error);
