/* pulsard-search: one search, as a command-line tool, a BOINC application, or the daemon's worker. */
#include <fenv.h>
#include <malloc.h>
#include <stdio.h>

#include "common/error.h"
#include "common/log.h"
#include "common/rusticl.h"
#include "workunits/program/commands.h"
#include "workunits/program/frontend.h"
#include "workunits/worker/modes.h"

static const struct {
    const char *name, *help;
    int (*run)(const char *const *args);
} commands[] = {
    {"bench", "time the search on each device and back end", bench_main},
    {"bank", "make a bank of orbits or accelerations", bank_main},
    {"simulate", "write a series with a pulsar in it", simulate_main},
    {"inspect", "rank and plot the candidates of results", inspect_main},
    {"validate", "tell whether two results agree", validate_main},
    {"merge", "join the results of a bank's parts", merge_main},
};

static int show_help(void)
{
    g_autofree char *flags = options_help();
    printf("usage: pulsard-search -i SERIES -o RESULT [-t BANK] [-l ZAPLIST] [FLAGS]\n"
           "       pulsard-search COMMAND [--help | FLAGS]\n\n"
           "Searches dedispersed time series for pulsars in circular orbits.\n\n%s\nCommands:\n",
           flags);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        printf("  %-10s %s\n", commands[i].name, commands[i].help);
    return 0;
}

/* One thread or another needs room for each task's series. By default each thread has a heap of its own,
 * which soon gives such room back, and fresh pages cost as much as reading the series does. */
static void reuse_memory(void)
{
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 128 << 20);
}

int main(int argc, char **argv)
{
    /* A library built with -ffast-math turns on flush-to-zero as it loads. Later threads inherit this. */
    fesetenv(FE_DFL_ENV);
    g_setenv(RUSTICL_VARIABLE, RUSTICL_DRIVERS, FALSE);
    const char *const *args = (const char *const *)argv + (argc > 0);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (g_strcmp0(args[0], commands[i].name) == 0)
            return commands[i].run(args + 1);

    g_autoptr(GError) error = NULL;
    g_autoptr(Options) options = options_parse(args, NULL, &error);
    if (!options) {
        log_error("%s", error->message);
        return (int)error_kind(error);
    }
    if (options->debug)
        log_configure(LOG_STYLE_COMMAND, LOG_LEVEL_DEBUG);
    reuse_memory();
    switch (options->mode) {
    case OPTIONS_HELP:
        return show_help();
    case OPTIONS_VERSION:
        puts("pulsard-search " PACKAGE_VERSION);
        return 0;
    case OPTIONS_WORKER:
        return worker_main(options);
    case OPTIONS_LIST_DEVICES:
        return listing_main(options);
    default:
        return slot_is_here() ? slot_main(options, argv) : terminal_main(options, argv);
    }
}
