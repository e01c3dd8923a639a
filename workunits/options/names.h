/* File names on the search's command line. In a BOINC slot, relative ones are logical names: a small file
 * that holds <soft_link>PATH</soft_link> stands for PATH. BOINC's library would resolve them only in the
 * working directory, while a worker's tasks each have a folder of their own. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Whether `name` is a logical one. `dir` is a worker's task's folder, or NULL for the working directory. The
 * names of submitted files are absolute, so none is. */
bool names_is_logical(const char *dir, const char *name);

/* The name that `name` stands for, still relative to `dir`, which may be NULL. The caller frees it. */
char *names_follow(const char *dir, const char *name);

/* The same as a path that can be opened, or NULL if `name` is. The caller frees it. */
char *names_resolve(const char *dir, const char *name);

/* The same for a file to write: past symbolic links, which a rename would replace. */
char *names_destination(const char *dir, const char *name);

/* The .inf that goes with a PRESTO series, which may be missing, or NULL for another format. The caller frees
 * it. */
char *names_find_inf(const char *dir, const char *name);

/* Whether a file could be put at `path` now, so that a long search does not find out at its end. */
bool names_check_writable(const char *path, GError **error);
