/* Whole files, read and written safely. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Opens a plain file for reading, or gives -1. It never waits for a pipe that has been put in its place. */
int file_open_plain(const char *path, int flags, struct stat *status);

/* Reads a file of at most `limit` bytes. A NUL that the size leaves out follows the data. */
GBytes *file_read(const char *path, size_t limit, GError **error);

/* Goes on after a short write. On failure errno says why. */
bool file_write_all(int descriptor, const char *data, size_t size);

/* A name that ends so is ours, and whoever writes the same file next removes what a kill has left there. */
#define FILE_TEMPORARY ".pulsard.tmp"

/* Where `path` is written before it gets its name. The caller frees it. */
char *file_temporary(const char *path);

/* Writes the temporary, syncs it, renames it and syncs the folder: after a crash the file is whole, old or
 * new. */
bool file_write(const char *path, const void *data, size_t size, mode_t mode, GError **error);

/* The same, but it fails if something has that name by then. */
bool file_create(const char *path, const void *data, size_t size, mode_t mode, GError **error);

/* Fails if anything has this name, even a link that leads nowhere. */
bool file_check_absent(const char *path, GError **error);

/* Where symbolic links lead from `path`, even if nothing is there yet, so that writing keeps them. The caller
 * frees it. */
char *file_follow_links(const char *path);

/* Renames, and syncs the new name's folder. */
bool file_rename(const char *from, const char *to, GError **error);

/* Syncs the folder that holds `path`, so that its name outlasts a power cut. */
bool file_sync_name(const char *path, GError **error);

/* Makes a folder and its parents where they are missing, durably. Sets errno if it fails. */
bool file_make_folder(const char *path, mode_t mode);

/* The paths of a folder's entries whose names are wanted, in order, without hidden ones. */
GPtrArray *file_list(const char *folder, bool (*wanted)(const char *name), GError **error);

/* The path of `relative` as seen from the running program's folder. The caller frees it. */
char *file_beside_program(const char *relative);
