/* One line on standard error for each message, from any thread. Control characters are replaced, so text
 * from a server or a file name cannot forge a line or drive the terminal. */
#pragma once

#include <glib.h>

/* The values are syslog's priorities. */
enum log_level { LOG_LEVEL_ERROR = 3, LOG_LEVEL_WARNING = 4, LOG_LEVEL_INFO = 6, LOG_LEVEL_DEBUG = 7 };

enum log_style {
    LOG_STYLE_COMMAND, /* "program: text", the default */
    LOG_STYLE_DATED,   /* with the time, for a long run */
    LOG_STYLE_JOURNAL, /* with a priority prefix, for systemd's journal */
};

/* Call before threads start. Messages less urgent than `least` are dropped; the default is INFO. */
void log_configure(enum log_style style, enum log_level least);

/* Call before threads start. Each finished line then goes to `sink` instead of standard error. */
typedef void log_sink(const char *line);
void log_divert(log_sink *sink);

/* The line, with its end, that a printable text makes. The caller frees it. */
char *log_format(enum log_level level, const char *text);

void log_write(enum log_level level, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Also gives each message's printable text to one listener, or to none. It is called on the thread that logs,
 * and must not log. */
typedef void log_listener(enum log_level level, const char *text, void *data);
void log_listen(log_listener *listener, void *data);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* A copy that is valid UTF-8 and safe to print: each control character becomes "?". The caller frees it. */
char *log_printable(const char *text);
