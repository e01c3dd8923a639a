/* The daemon opens a submitted task's files with its own rights, which must not become the submitter's. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct reach {
    uid_t user;
    char *state, *spool, *batch; /* real paths that end with a slash */
};

/* These wait for the disk. `batch_folder` is the name of the one folder of the spool that is the user's. */
struct reach reach_of(uid_t user, const char *state_dir, const char *batch_folder);
/* The same for a task that was accepted before, from the real path that its folder had then. */
struct reach reach_of_task(uid_t user, const char *state_dir, const char *task_dir);
void reach_clear(struct reach *reach);

typedef struct reach Reach;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reach, reach_clear)

/* Refuses a path into another batch; and unless the user is privileged, one into the rest of the state, or to
 * a file that is the daemon's alone. `path` may be NULL, or not exist yet. A series' .inf is checked too. */
bool reach_check(const struct reach *reach, const char *path, GError **error);
