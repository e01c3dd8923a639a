#include "common/log.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

/* A search that has lost the reader of its log still has a result to write. */
static void write_to_stderr(const char *line)
{
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    if (fputs(line, stderr) == EOF && errno == EPIPE)
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static log_sink *current_sink = write_to_stderr;
static enum log_style current_style = LOG_STYLE_COMMAND;
static enum log_level least_urgent = LOG_LEVEL_INFO;
static GMutex listening;
static log_listener *current_listener;
static void *listener_data;

void log_listen(log_listener *listener, void *data)
{
    g_mutex_lock(&listening);
    current_listener = listener;
    listener_data = data;
    g_mutex_unlock(&listening);
}

void log_divert(log_sink *sink)
{
    current_sink = sink;
}

void log_configure(enum log_style style, enum log_level least)
{
    current_style = style;
    least_urgent = least;
}

/* These would turn round the rest of the line. */
static gboolean reorders(gunichar character)
{
    return (character >= 0x202A && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
}

char *log_printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *printable = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        g_string_append_unichar(printable,
                                g_unichar_iscntrl(character) || reorders(character) ? '?' : character);
    }
    return g_string_free(printable, FALSE);
}

static char *line_prefix(enum log_level level)
{
    if (current_style == LOG_STYLE_JOURNAL)
        return g_strdup_printf("<%d>", level);
    if (current_style == LOG_STYLE_COMMAND)
        return g_strdup_printf("%s: ", program_invocation_short_name);
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    return g_date_time_format(now, level == LOG_LEVEL_ERROR ? "%F %T error: " : "%F %T ");
}

char *log_format(enum log_level level, const char *text)
{
    g_autofree char *prefix = line_prefix(level);
    return g_strconcat(prefix, level == LOG_LEVEL_WARNING ? "warning: " : "", text, "\n", NULL);
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level > least_urgent)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = log_printable(raw);
    g_autofree char *line = log_format(level, text);
    current_sink(line);
    g_mutex_lock(&listening);
    if (current_listener)
        current_listener(level, text, listener_data);
    g_mutex_unlock(&listening);
}
