#include "client/settings/lists.h"

#include "common/error.h"

char **lists_parse_environment(const char *value, GError **error)
{
    char **words = NULL;
    g_autoptr(GError) fault = NULL;
    if (!g_shell_parse_argv(value, NULL, &words, &fault) && fault->code != G_SHELL_ERROR_EMPTY_STRING) {
        error_set(error, ERROR_VALUE, "%s", fault->message);
        return NULL;
    }
    return words ? words : g_new0(char *, 1);
}

bool lists_check_environment(const char *value, GError **error)
{
    g_auto(GStrv) words = lists_parse_environment(value, error);
    for (char **word = words; word && *word; word++)
        if (!g_regex_match_simple("^[A-Za-z_][A-Za-z0-9_]*=", *word, G_REGEX_RAW, 0))
            return error_set(error, ERROR_VALUE, "'%s' is not NAME=VALUE", *word);
    return words != NULL;
}

bool lists_check_paths(const char *value, GError **error)
{
    g_auto(GStrv) paths = g_strsplit(value, ":", -1);
    for (char **path = paths; *path; path++)
        if (!g_path_is_absolute(*path))
            return error_set(error, ERROR_VALUE, "'%s' is not an absolute path", *path);
    return true;
}
