#include "workunits/overlap.h"

#include <stdint.h>
#include <sys/stat.h>

#include "common/checkpoint_files.h"
#include "common/error.h"
#include "common/file.h"
#include "workunits/options/names.h"

/* What is added to a file's name for the others that writing it replaces. */
static const char *const IN_PLACE[] = {NULL};
static const char *const DURABLY[] = {FILE_TEMPORARY, NULL};
static const char *const WITH_PREVIOUS[] = {FILE_TEMPORARY, CHECKPOINT_PREVIOUS, NULL};

struct use {
    const char *flag;
    char *path;
    const char *const *suffixes; /* NULL if it is only read */
};

static void clear_use(void *use)
{
    g_free(((struct use *)use)->path);
}

/* Takes the path, which may be NULL. */
static void add(GArray *uses, const char *flag, char *path, const char *const *suffixes)
{
    struct use use = {flag, path, suffixes};
    if (path)
        g_array_append_val(uses, use);
}

/* Those that are only read come first. */
static GArray *list_uses(const struct options *options, const char *dir)
{
    GArray *uses = g_array_new(FALSE, FALSE, sizeof(struct use));
    g_array_set_clear_func(uses, clear_use);
    for (unsigned i = 0; i < options->inputs->len; i++) {
        add(uses, "-i", names_resolve(dir, options->inputs->pdata[i]), NULL);
        add(uses, "-i", names_find_inf(dir, options->inputs->pdata[i]), NULL);
    }
    add(uses, "-t", names_resolve(dir, options->bank), NULL);
    add(uses, "-l", names_resolve(dir, options->zap_list), NULL);
    add(uses, "--known", names_resolve(dir, options->known), NULL);
    for (unsigned i = 0; i < options->outputs->len; i++)
        add(uses, "-o", names_destination(dir, options->outputs->pdata[i]), DURABLY);
    add(uses, "-c", names_destination(dir, options->checkpoint), WITH_PREVIOUS);
    add(uses, "--times", names_destination(dir, options->times), DURABLY);
    add(uses, "--trace", g_strdup(options->trace), IN_PLACE);
    return uses;
}

static char *inode_text(const struct stat *status, const char *name)
{
    return g_strdup_printf("%ju:%ju/%s", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino, name);
}

/* The same text for all paths to one file. One that does not exist yet is known by its folder and name. */
static char *identify(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return inode_text(&status, "");
    g_autofree char *end = file_follow_links(path);
    g_autofree char *folder = g_path_get_dirname(end), *name = g_path_get_basename(end);
    return stat(folder, &status) == 0 ? inode_text(&status, name) : g_steal_pointer(&end);
}

static bool spares(const struct use *writer, const struct use *owner, GError **error)
{
    return !owner || owner == writer ||
           error_set(error, ERROR_VALUE, "%s: writing %s would replace %s, a file of %s", writer->flag,
                     writer->path, owner->path, owner->flag);
}

bool overlap_check(const struct options *options, const char *dir, GError **error)
{
    g_autoptr(GArray) uses = list_uses(options, dir);
    g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < uses->len; i++) {
        struct use *use = &g_array_index(uses, struct use, i);
        g_autofree char *identity = identify(use->path);
        if (use->suffixes && !spares(use, g_hash_table_lookup(owners, identity), error))
            return false;
        g_hash_table_insert(owners, g_steal_pointer(&identity), use);
    }
    for (unsigned i = 0; i < uses->len; i++) {
        const struct use *use = &g_array_index(uses, struct use, i);
        for (const char *const *suffix = use->suffixes; suffix && *suffix; suffix++) {
            g_autofree char *path = g_strconcat(use->path, *suffix, NULL), *identity = identify(path);
            if (!spares(use, g_hash_table_lookup(owners, identity), error))
                return false;
        }
    }
    return true;
}
