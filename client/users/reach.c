#include "client/users/reach.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/spool/spool.h"
#include "client/users/peer.h"
#include "common/error.h"
#include "workunits/names.h"

/* With a slash at its end. What does not exist yet is resolved as making its folders would leave it. */
static char *resolve(const char *path)
{
    g_autofree char *real = realpath(path, NULL);
    if (real)
        return g_build_filename(real, "/", NULL);
    g_autofree char *parent = g_path_get_dirname(path), *name = g_path_get_basename(path);
    if (strlen(path) >= PATH_MAX || g_str_equal(parent, path))
        return g_strconcat(path, "/", NULL);
    g_autofree char *folder = resolve(parent), *joined = g_canonicalize_filename(name, folder);
    real = realpath(joined, NULL);
    return g_build_filename(real ? real : joined, "/", NULL);
}

struct reach reach_of(uid_t user, const char *state_dir, const char *batch_folder)
{
    g_autofree char *named = g_build_filename(state_dir, SPOOL_FOLDER, NULL);
    char *spool = resolve(named);
    return (struct reach){user, resolve(state_dir), spool, g_strconcat(spool, batch_folder, "/", NULL)};
}

struct reach reach_of_task(uid_t user, const char *state_dir, const char *task_dir)
{
    struct reach reach = reach_of(user, state_dir, "none");
    if (g_str_has_prefix(task_dir, reach.spool)) {
        const char *name = task_dir + strlen(reach.spool);
        g_free(reach.batch);
        reach.batch = g_strdup_printf("%s%.*s/", reach.spool, (int)strcspn(name, "/"), name);
    }
    return reach;
}

void reach_clear(struct reach *reach)
{
    g_free(reach->state);
    g_free(reach->spool);
    g_free(reach->batch);
}

static bool is_the_daemons_alone(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & (S_IRGRP | S_IROTH));
}

static bool check_one(const struct reach *reach, const char *path, GError **error)
{
    if (!path || !g_path_is_absolute(path)) /* which is refused for itself */
        return true;
    g_autofree char *real = resolve(path);
    if (g_str_has_prefix(real, reach->batch))
        return true;
    if (g_str_has_prefix(real, reach->spool))
        return error_set(error, ERROR_VALUE, "%s belongs to another submission", path);
    return peer_is_privileged(reach->user) ||
           !(g_str_has_prefix(real, reach->state) || is_the_daemons_alone(path)) ||
           error_set(error, ERROR_VALUE, "%s belongs to the service", path);
}

bool reach_check(const struct reach *reach, const char *path, GError **error)
{
    g_autofree char *inf = path ? names_find_inf(NULL, path) : NULL;
    return check_one(reach, path, error) && check_one(reach, inf, error);
}
