/* Whole files, read and written safely. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* Reads a file of at most `limit` bytes. A NUL that the size leaves out follows the data. */
GBytes *file_read(const char *path, size_t limit, GError **error);

/* Goes on after a short write. On failure errno says why. */
bool file_write_all(int descriptor, const char *data, size_t size);

#define FILE_TEMPORARY ".tmp"

/* Writes PATH.tmp, syncs it, renames it and syncs the folder: after a crash the file is whole, old or new. */
bool file_write(const char *path, const void *data, size_t size, mode_t mode, GError **error);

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
