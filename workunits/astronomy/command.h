/* What the astronomer's commands share. */
#pragma once

#include "common/error.h"
#include "workunits/options/flags.h"

struct command {
    const char *usage, *summary;
    const struct flag *flags;
    bool (*run)(void *settings, unsigned given, GError **error);
};

#define COMMAND_GIVEN_HELP (1u << 31)
#define COMMAND_HELP_FLAG                                                                                    \
    {'h', "help", NULL, "show this", FLAG_CUSTOM, .given = COMMAND_GIVEN_HELP, .take = command_take_nothing}

bool command_take_nothing(void *settings, const char *value, GError **error);

/* Reads the flags into `settings`, and shows the help or runs the command. Logs a failure, frees the strings
 * and lists that flags have set, and returns the exit code. */
int command_run(const struct command *command, const char *const *args, void *settings);

/* Whether -o names a file that does not exist yet, and can be written. */
bool command_check_output(const char *path, GError **error);
