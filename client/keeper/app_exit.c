#include "client/keeper/app_exit.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "client/base/child.h"
#include "common/error.h"

#define RESTART_LIMIT 100
#define RESTART_DELAY_S 1
#define LONGEST_DELAY_S 86400
#define NOTE_LIMIT 4096

struct app_exit app_exit_make(enum app_exit_kind kind, int code, const char *format, ...)
{
    struct app_exit app_exit = {kind, code};
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(app_exit.reason, sizeof app_exit.reason, format, arguments);
    va_end(arguments);
    /* Text that was cut to fit may end within a character. */
    for (const char *bad; !g_utf8_validate(app_exit.reason, -1, &bad);)
        app_exit.reason[bad - app_exit.reason] = '?';
    return app_exit;
}

static struct app_exit after(double delay_s, struct app_exit app_exit)
{
    app_exit.delay_s = delay_s;
    return app_exit;
}

struct app_exit app_exit_of_error(const GError *error)
{
    if (error_kind(error) == ERROR_UNSUPPORTED)
        return after(LONGEST_DELAY_S, app_exit_make(APP_EXIT_AGAIN, 0, "%s", error->message));
    return app_exit_make(error_kind(error) == ERROR_STORAGE ? APP_EXIT_NO_STORAGE : APP_EXIT_FAILED,
                         APP_EXIT_CANNOT_START, "%s", error->message);
}

/* Both of the library's files hold a number and then, perhaps, a line of text. */
static bool read_note(const char *name, long *number, char *words, size_t size)
{
    g_autofree char *text = folder_read_end(name, 0, NOTE_LIMIT);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", 3);
    *number = lines[0] ? strtol(lines[0], NULL, 10) : 0;
    g_snprintf(words, size, "%s%s", lines[0] && lines[1] && *lines[1] ? ": " : "",
               lines[0] && lines[1] ? lines[1] : "");
    return text != NULL;
}

static bool was_sent_away(int status)
{
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGKILL ||
           number == SIGTERM;
}

static struct app_exit of_own_exit(int status)
{
    long number;
    char words[256];
    g_autofree char *how = child_describe_status(status);
    if (read_note(FOLDER_LATER, &number, words, sizeof words))
        return after((double)CLAMP(number, RESTART_DELAY_S, LONGEST_DELAY_S),
                     app_exit_make(APP_EXIT_AGAIN, 0, "its application asked to be started later%s", words));
    bool finished = read_note(FOLDER_FINISHED, &number, words, sizeof words);
    if (finished && number != 0)
        return app_exit_make(APP_EXIT_FAILED, (int)number, "its application finished with status %ld%s",
                             number, words);
    if (status == 0 || was_sent_away(status))
        return after(
            RESTART_DELAY_S,
            app_exit_make(APP_EXIT_AGAIN, 0, "its application left with %s before it had finished", how));
    return app_exit_make(APP_EXIT_FAILED, WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
                         "its application ended with %s", how);
}

/* Once it has said so, it may well be killed on its way out of a driver. */
static bool has_succeeded(int status)
{
    long number;
    char words[1];
    return (status == 0 || was_sent_away(status)) &&
           read_note(FOLDER_FINISHED, &number, words, sizeof words) && number == 0;
}

struct app_exit app_exit_judge(int status, const struct app_exit *cause, struct folder_memo *memo)
{
    /* Few applications check their writes, so one may say that it has finished with half an output. */
    if (cause->kind != APP_EXIT_NO_STORAGE && has_succeeded(status))
        return (struct app_exit){APP_EXIT_DONE};
    struct app_exit app_exit = cause->kind ? *cause : of_own_exit(status);
    if (app_exit.kind == APP_EXIT_STALLED) {
        memo->stalls++;
        app_exit.kind = APP_EXIT_AGAIN;
    } else if (app_exit.kind == APP_EXIT_AGAIN && ++memo->restarts >= RESTART_LIMIT) {
        return app_exit_make(APP_EXIT_FAILED, APP_EXIT_TOO_MANY_RESTARTS, "%s, %d times in a row",
                             app_exit.reason, memo->restarts);
    }
    return app_exit;
}
