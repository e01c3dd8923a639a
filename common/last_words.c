#include "common/last_words.h"

#include <glib.h>
#include <string.h>
#include <unistd.h>

#define TAIL_BYTES 1000

char *last_words(int descriptor)
{
    char tail[TAIL_BYTES + 1] = "";
    if (pread(descriptor, tail, TAIL_BYTES, MAX(lseek(descriptor, 0, SEEK_END) - TAIL_BYTES, 0)) <= 0)
        return g_strdup("");
    const char *line_end = strrchr(g_strchomp(tail), '\n');
    return g_strconcat(*tail ? ": " : "", line_end ? line_end + 1 : tail, NULL);
}
