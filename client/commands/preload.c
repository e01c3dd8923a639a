/* The command `preload`: prints the step that loads the library of preload/ into the stock client's tasks. */
#include <stdio.h>

#include "client/commands/command.h"
#include "client/sensors/ledger.h"
#include "client/watch/inside.h"

#define UNIT "boinc-client.service"
#define DROP_INS "/etc/systemd/system/" UNIT ".d"
#define DROP_IN DROP_INS "/10-pulsard.conf"
/* A copy outlives pulsard's removal, can be read from the unit's sandbox, and only root can change it. */
#define COPIES "/usr/local/lib/pulsard-boinc"
#define COPY COPIES "/preload.so"
#define PRELOAD_LINE "Environment=LD_PRELOAD=" COPY
#define RESTART "systemctl daemon-reload\nsystemctl try-restart " UNIT "\n"

static const struct flag flags[] = {
    {"sync", "block|spin", "Tasks sleep while the card works, or wait as they did", "sync"},
    {"allow-cpu", NULL, "Count the processor as a card, if a task uses it through OpenCL"},
    {"undo", NULL, "Print the step that takes the library out again"},
    {NULL},
};

/* A client that still runs has the variable, so the library goes last. */
static const char undo[] =
    "# Takes pulsard's library out of the stock BOINC client's tasks, and restarts that client.\n"
    "# Nothing has been changed yet. To do it: pulsard preload --undo | sudo sh\n"
    "set -e\n"
    "rm -f " DROP_IN "\n" RESTART "rm -f " COPY "\n"
    "rmdir " COPIES " " DROP_INS " 2>/dev/null || true\n";

static bool print_step(const struct invocation *invocation, GError **error)
{
    if (command_flag(invocation, "undo")) {
        fputs(undo, stdout);
        return true;
    }
    g_autofree char *library = ledger_find_library(error);
    if (!library)
        return false;
    g_autofree char *quoted = g_shell_quote(library);
    bool spin = g_str_equal(settings_text(invocation->settings, "sync", NULL), "spin");
    printf("# Loads pulsard's library into the stock BOINC client's tasks, and restarts that client.\n"
           "# Nothing has been changed yet. To do it, repeat the command with: | sudo sh\n"
           "set -e\n"
           "umask 022\n"
           "unit=$(systemctl cat " UNIT ")\n"
           "install -D -m 644 %s " COPY "\n"
           "mkdir -p " DROP_INS "\n"
           "cat >" DROP_IN " <<'END'\n"
           "# From `pulsard preload`. To undo it without pulsard, delete this file, run `systemctl "
           "daemon-reload`,\n"
           "# restart the client, and delete " COPIES ".\n"
           "[Service]\n"
           "RuntimeDirectory=" INSIDE_FOLDER_NAME "\n"
           "Environment=" SHARED_STOCK_VARIABLE "=" INSIDE_FOLDER "\n"
           "%s%s"
           "END\n"
           "if printf '%%s\\n' \"$unit\" | grep '^[^#;]*LD_PRELOAD=' | grep -qvxF " PRELOAD_LINE "; then\n"
           "    echo 'The client keeps its own LD_PRELOAD. That must also name " COPY "' >&2\n"
           "else\n"
           "    echo " PRELOAD_LINE " >>" DROP_IN "\n"
           "fi\n" RESTART,
           quoted, spin ? "Environment=" SHARED_SPIN_VARIABLE "=1\n" : "",
           command_flag(invocation, "allow-cpu") ? "Environment=" SHARED_CPU_VARIABLE "=1\n" : "");
    return true;
}

const struct command preload_command = {
    "preload", NULL, "Print the step that gives the stock client's tasks GPU times and sleeping waits", flags,
    .run = print_step};
