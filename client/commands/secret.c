#include "client/commands/secret.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"

#define SECRET_LIMIT 1024

char *secret_read(const char *flag, const char *what, GError **error)
{
    char line[SECRET_LIMIT + 3] = "";
    g_autofree char *prompt = g_strdup_printf("The account's %s: ", what);
    const char *typed = isatty(STDIN_FILENO) ? getpass(prompt) : fgets(line, sizeof line, stdin);
    if (typed && g_str_has_prefix(typed, "\xef\xbb\xbf"))
        typed += 3;
    size_t length = typed ? strcspn(typed, "\r\n") : 0;
    if (length > 0 && length <= SECRET_LIMIT)
        return g_strndup(typed, length);
    error_set(error, ERROR_VALUE, "%s: standard input does not start with a %s of at most %d bytes", flag,
              what, SECRET_LIMIT);
    return NULL;
}
