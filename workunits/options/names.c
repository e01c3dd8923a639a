#include "workunits/options/names.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/file.h"
#include "workunits/options/formats.h"

#define LINK_SIZE_LIMIT 8192
#define LINK_OPEN "<soft_link>"
#define LINK_CLOSE "</soft_link>"

static char *within(const char *dir, const char *name)
{
    return dir && !g_path_is_absolute(name) ? g_build_filename(dir, name, NULL) : g_strdup(name);
}

bool names_is_logical(const char *dir, const char *name)
{
    return !g_path_is_absolute(name) && (dir || access("init_data.xml", F_OK) == 0);
}

char *names_follow(const char *dir, const char *name)
{
    g_autofree char *path = within(dir, name);
    struct stat status;
    bool may_link = names_is_logical(dir, name) && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                    status.st_size > 0 && status.st_size <= LINK_SIZE_LIMIT;
    g_autoptr(GBytes) bytes = may_link ? file_read(path, LINK_SIZE_LIMIT, NULL) : NULL;
    const char *text = bytes ? g_bytes_get_data(bytes, NULL) : NULL;
    if (!text)
        return g_strdup(name);
    g_autofree char *line = g_strndup(text, strcspn(text, "\n"));
    char *start = strstr(line, LINK_OPEN), *end = start ? strstr(start, LINK_CLOSE) : NULL;
    if (!end)
        return g_strdup(name);
    *end = '\0';
    return g_strdup(g_strstrip(start + strlen(LINK_OPEN)));
}

char *names_resolve(const char *dir, const char *name)
{
    g_autofree char *followed = name ? names_follow(dir, name) : NULL;
    return followed ? within(dir, followed) : NULL;
}

char *names_destination(const char *dir, const char *name)
{
    g_autofree char *path = names_resolve(dir, name);
    return path ? file_follow_links(path) : NULL;
}

/* Beside the name as given, where BOINC keeps its link, or else beside the file that this leads to. */
char *names_find_inf(const char *dir, const char *name)
{
    g_autofree char *companion = formats_companion(name), *first = names_resolve(dir, companion);
    if (first && g_file_test(first, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&first);
    g_autofree char *path = names_resolve(dir, name), *real = realpath(path, NULL);
    const char *bases[] = {path, real};
    for (size_t i = 0; i < G_N_ELEMENTS(bases); i++) {
        g_autofree char *found = bases[i] ? formats_companion(bases[i]) : NULL;
        if (found && g_file_test(found, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&found);
        if (!first)
            first = g_steal_pointer(&found);
    }
    return g_steal_pointer(&first);
}

bool names_check_writable(const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, ERROR_IO, "cannot write %s: it is not a regular file", path);
    g_autofree char *folder = g_path_get_dirname(path), *inside = g_strconcat(folder, "/.", NULL);
    return access(inside, W_OK) == 0 || error_system(error, "cannot write %s", path);
}
