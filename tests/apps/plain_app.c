/* A BOINC application that counts steps, checkpoints after each, and writes what it saw to "out".
 *
 *   --steps N, --step-s S   how much to do
 *   --at N ACTION           on reaching step N for the first time: hang, deaf, leave, later, crash, fail
 *   --always                the action is taken at every start, not only the first
 *   --gate N                waits at step N until "gate" exists in the project's folder, still checkpointing
 *   --linger                see app_linger()
 *   --needs NAME            fails at its next step whenever that file is missing from the project's folder
 *   --eat-mb N              holds that much memory
 *   --shell COMMAND         runs it at each start, and adds its output to "out" */
#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/apps/app.h"

static void act(const char *action)
{
    if (g_str_equal(action, "leave"))
        _exit(0);
    if (g_str_equal(action, "later"))
        app_temporary_exit(2, "GPU memory is short");
    if (g_str_equal(action, "crash"))
        raise(SIGSEGV);
    if (g_str_equal(action, "fail"))
        app_finish(42);
    if (g_str_equal(action, "deaf"))
        app_begin_critical_section();
    for (;;)
        g_usleep(100000);
}

static void checkpoint(int step)
{
    g_autofree char *text = g_strdup_printf("%d", step);
    app_begin_critical_section();
    g_file_set_contents_full("step", text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644, NULL);
    app_end_critical_section();
    app_checkpoint_completed();
}

static void wait_at_gate(int step)
{
    g_autofree char *gate = g_build_filename(app_project_dir(), "gate", NULL);
    while (access(gate, F_OK) != 0) {
        g_usleep(50000);
        checkpoint(step);
    }
}

static void run_shell(const char *command)
{
    g_autofree char *output = NULL;
    g_spawn_sync(NULL, (char *[]){"/bin/sh", "-c", (char *)command, NULL}, NULL, 0, NULL, NULL, &output, NULL,
                 NULL, NULL);
    app_say("%s", output ? output : "no shell\n");
}

static void need(const char *name)
{
    g_autofree char *path = g_build_filename(app_project_dir(), name, NULL);
    if (access(path, F_OK) != 0)
        _exit(43);
}

static int number(char **argv, const char *flag, int otherwise)
{
    char **value = app_flag(argv, flag);
    return value ? (int)strtol(*value, NULL, 10) : otherwise;
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    if (app_init() != 0)
        return 1;
    g_autofree char *saved = NULL, *words = g_strjoinv("|", argv + 1);
    int step = g_file_get_contents("step", &saved, NULL, NULL) ? (int)strtol(saved, NULL, 10) : 0;
    int steps = number(argv, "--steps", 2);
    double step_s = app_flag(argv, "--step-s") ? g_ascii_strtod(*app_flag(argv, "--step-s"), NULL) : 0.05;
    bool acts = !saved || app_flag(argv, "--always");
    app_say("start %d\nargs %s\n", step, words);
    app_describe_slot();
    if (app_flag(argv, "--linger"))
        app_linger();
    if (app_flag(argv, "--shell"))
        run_shell(*app_flag(argv, "--shell"));
    g_autofree char *meal = g_strnfill((size_t)number(argv, "--eat-mb", 0) << 20, 'x');

    for (; step < steps; checkpoint(++step)) {
        app_fraction_done((double)step / steps);
        if (acts && step == number(argv, "--at", -1))
            act(app_flag(argv, "--at")[1]);
        if (step == number(argv, "--gate", -1))
            wait_at_gate(step);
        if (app_flag(argv, "--needs"))
            need(*app_flag(argv, "--needs"));
        g_usleep((gulong)(step_s * G_USEC_PER_SEC));
    }
    app_say("ate %zu\nend %.3f\n", strlen(meal), (double)g_get_real_time() / G_USEC_PER_SEC);
    return app_finish(0);
}
