#include "common/error.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"

static GQuark error_domain(void)
{
    return g_quark_from_static_string("pulsard");
}

bool error_set(GError **error, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(error_domain(), (int)kind, format, arguments));
    va_end(arguments);
    return false;
}

G_GNUC_PRINTF(3, 0)
static void from_errno(GError **error, bool writing, const char *format, va_list arguments)
{
    int cause = errno;
    g_autofree char *context = g_strdup_vprintf(format, arguments);
    bool storage = cause == ENOSPC || cause == EDQUOT || cause == EROFS || (writing && cause == EIO);
    error_set(error, storage ? ERROR_STORAGE : ERROR_IO, "%s: %s", context, g_strerror(cause));
}

bool error_system(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    from_errno(error, false, format, arguments);
    va_end(arguments);
    return false;
}

bool error_writing(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    from_errno(error, true, format, arguments);
    va_end(arguments);
    return false;
}

bool error_memory(GError **error, const char *path, size_t bytes)
{
    return error_set(
        error, ERROR_VALUE,
        "%s: too large for the memory, which has no room for %zu MiB more; split it, or allow more "
        "memory",
        path, (bytes >> 20) + 1);
}

static void on_fatal(const char *domain, GLogLevelFlags level, const char *message, void *data)
{
    const char *shortage = strstr(message, "failed to allocate");
    if (shortage) {
        log_error("the input is too large for the memory (%s); make it smaller, or allow more memory",
                  shortage);
        _exit(ERROR_VALUE);
    }
    g_log_default_handler(domain, level, message, data);
}

void error_exit_without_memory(void)
{
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, on_fatal, NULL);
}

enum error_kind error_kind(const GError *error)
{
    if (error->domain == error_domain())
        return (enum error_kind)error->code;
    bool storage = g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOSPC) ||
                   g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_ROFS);
    return storage ? ERROR_STORAGE : ERROR_IO;
}

/* GLib's number parsers judge by errno, and make their C locale on first use, under a lock. If another thread
 * holds that lock just then, errno is left set and a good number is refused. So the first use is here. */
__attribute__((constructor)) static void prime_number_parsers(void)
{
    (void)g_ascii_strtoll("0", NULL, 10);
}
