#include "client/keeper/territory.h"

#include <stdlib.h>
#include <string.h>

static GPtrArray *real_prefixes(char **paths)
{
    GPtrArray *prefixes = g_ptr_array_new_with_free_func(g_free);
    for (; *paths; paths++) {
        g_autofree char *real = realpath(*paths, NULL);
        if (real)
            g_ptr_array_add(prefixes, g_build_filename(real, "/", NULL));
    }
    return prefixes;
}

void territory_init(struct territory *territory, const struct containment *containment)
{
    *territory = (struct territory){real_prefixes(containment->writable), real_prefixes(containment->hidden)};
}

static size_t longest_prefix(const GPtrArray *prefixes, const char *path)
{
    size_t longest = 0;
    for (unsigned i = 0; i < prefixes->len; i++)
        if (g_str_has_prefix(path, prefixes->pdata[i]))
            longest = MAX(longest, strlen(prefixes->pdata[i]));
    return longest;
}

/* A slot lies in a hidden folder, which may lie in a writable one, so the nearest decides. As in Landlock's
 * rules, the folders above a hidden one are left out. */
bool territory_holds(const struct territory *territory, int descriptor)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", descriptor);
    g_autofree char *real = g_file_read_link(link, NULL);
    if (!real)
        return false;
    g_autofree char *path = g_build_filename(real, "/", NULL);
    for (unsigned i = 0; i < territory->hidden->len; i++)
        if (g_str_has_prefix(territory->hidden->pdata[i], path))
            return false;
    return longest_prefix(territory->writable, path) > longest_prefix(territory->hidden, path);
}
