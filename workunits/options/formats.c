#include "workunits/options/formats.h"

#include <string.h>

bool formats_has_suffix(const char *name, const char *suffix)
{
    size_t length = strlen(name), tail = strlen(suffix);
    return length >= tail && g_ascii_strcasecmp(name + length - tail, suffix) == 0;
}

enum format formats_of(const char *name)
{
    if (formats_has_suffix(name, ".dat"))
        return FORMAT_PRESTO;
    if (formats_has_suffix(name, ".tim") || formats_has_suffix(name, ".fil"))
        return FORMAT_SIGPROC;
    return strstr(name, ".binary") ? FORMAT_BINARY : strstr(name, ".bin4") ? FORMAT_BIN4 : FORMAT_UNKNOWN;
}

bool formats_is_series(const char *name)
{
    return g_regex_match_simple("\\.(dat|tim|(bin4|binary)(\\.gz)?)$", name, G_REGEX_CASELESS | G_REGEX_RAW,
                                0);
}

bool formats_is_einstein(enum format format)
{
    return format == FORMAT_BIN4 || format == FORMAT_BINARY;
}

char *formats_companion(const char *name)
{
    if (formats_of(name) != FORMAT_PRESTO)
        return NULL;
    int stem = (int)(strlen(name) - strlen("dat"));
    return g_strdup_printf("%.*s%s", stem, name, g_str_has_suffix(name, "DAT") ? "INF" : "inf");
}
