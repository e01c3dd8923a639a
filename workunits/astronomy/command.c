#include "workunits/astronomy/command.h"

#include <stdio.h>

#include "common/file.h"
#include "common/log.h"
#include "workunits/options/names.h"

bool command_take_nothing(G_GNUC_UNUSED void *settings, G_GNUC_UNUSED const char *value,
                          G_GNUC_UNUSED GError **error)
{
    return true;
}

static void free_fields(const struct flag *flag, char *settings)
{
    for (;; flag++) {
        if (flag->type == FLAG_TEXT)
            g_free(*(char **)(settings + flag->offset));
        else if (flag->type == FLAG_LIST)
            g_ptr_array_unref(*(GPtrArray **)(settings + flag->offset));
        if (!flag->name)
            return;
    }
}

int command_run(const struct command *command, const char *const *args, void *settings)
{
    error_exit_without_memory();
    struct flags_report report;
    g_autoptr(GError) error = NULL;
    bool good = flags_parse(command->flags, args, settings, &report, &error);
    if (good && report.given & COMMAND_GIVEN_HELP) {
        g_autofree char *help = flags_help(command->flags);
        printf("usage: pulsard-search %s\n\n%s\n\n%s", command->usage, command->summary, help);
    } else if (good) {
        good = command->run(settings, report.given, &error);
    }
    good =
        good && ((fflush(stdout) == 0 && !ferror(stdout)) || error_system(&error, "cannot write the output"));
    free_fields(command->flags, settings);
    if (good)
        return 0;
    log_error("%s", error->message);
    return (int)(error_kind(error) > ERROR_USAGE ? ERROR_IO : error_kind(error));
}

bool command_check_output(const char *path, GError **error)
{
    if (!path)
        return error_set(error, ERROR_VALUE, "-o: no file is named; see --help");
    return file_check_absent(path, error) && names_check_writable(path, error);
}
