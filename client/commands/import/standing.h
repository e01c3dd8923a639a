/* How a stock client stood: its account manager, its projects' flags, and what `import` leaves behind.
 * Nothing here writes to its folder. The caller owns what these return. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#include "client/xml/reader.h"

struct standing;

/* NULL if a file has a mistake. Any of them may be missing. `error` must not be NULL. The client's state and
 * options must outlast it. */
struct standing *standing_read(const char *dir, const struct xml *state, const struct xml *options,
                               GError **error);
void standing_free(struct standing *standing);

typedef struct standing Standing;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Standing, standing_free)

/* The body for POST /api/manager, or NULL if it has no login at a manager. */
json_t *standing_manager(const struct standing *standing);

/* The members suspended, no_new_work and managed, for POST /api/attach. */
json_t *standing_project(const struct standing *standing, const char *url);

/* A phrase for each thing that is not imported. */
char **standing_leftovers(const struct standing *standing);
