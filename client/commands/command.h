/* A command of the command line. Each is a line of table.c, and has an entry in docs/commands.md. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "client/settings/settings.h"

struct flag {
    const char *name;  /* without its dashes */
    const char *value; /* what the help calls its value, or NULL if it takes none */
    const char *help;
    const char *setting; /* the setting that it overrides, or NULL */
    char letter;         /* or 0 */
};

/* A parsed command line. */
struct invocation {
    char *state_dir; /* absolute */
    bool state_dir_named;
    char *config;              /* the file that was read, or NULL */
    struct settings *settings; /* with the flags applied */
    GHashTable *flags;         /* name -> GPtrArray of its values */
    char **operands;
};

struct command {
    const char *name;
    const char *operands; /* for the help */
    const char *summary;
    const struct flag *flags; /* ends with a NULL name; may be NULL */
    int least, most;          /* how many operands it takes */
    bool is_daemon;           /* it keeps the state for itself */
    bool runs_operands;       /* they are a command line, so its own flags end at the first */

    /* On failure it sets the error, or has printed its own lines. NULL: pulsard-search has a command of this
     * name. */
    bool (*run)(const struct invocation *invocation, GError **error);
};

/* Ends with NULL. */
extern const struct command *const commands_table[];

/* A flag's last value, "" if it takes none, or NULL if it was not given; and all its values, or NULL. */
const char *command_flag(const struct invocation *invocation, const char *name);
const GPtrArray *command_flag_values(const struct invocation *invocation, const char *name);

/* Runs the command line, and returns the exit status. */
int command_main(int argc, char **argv);
