/* File names on the search's command line. They are BOINC's logical names: a small file that holds
 * <soft_link>PATH</soft_link> stands for PATH. BOINC's library would resolve them only in the working
 * directory, while a worker's tasks each have a folder of their own. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The name that `name` stands for, still relative to `dir`, which may be NULL. The caller frees it. */
char *names_follow(const char *dir, const char *name);

/* The same as a path that can be opened, or NULL if `name` is. The caller frees it. */
char *names_resolve(const char *dir, const char *name);

/* Whether two paths, which may be NULL or not exist yet, are one file. */
bool names_same_file(const char *a, const char *b);

/* Whether writing `path` could replace or remove `other`, which is so for the names of its temporary file
 * and, for a checkpoint, of the one before. Either may be NULL. */
bool names_displace(const char *path, bool is_checkpoint, const char *other);

/* Whether a file could be put at `path` now, so that a long search does not find out at its end. */
bool names_check_writable(const char *path, GError **error);
