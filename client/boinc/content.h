/* The slow work on a project's files, for the pool. No function here follows a symbolic link in the last part
 * of a path, since the project's applications can write to its folder. */
#pragma once

#include <stdint.h>

#include "client/boinc/records.h"

struct content {
    int64_t size;
    char md5[33];
    bool is_link; /* its first line is one of BOINC's soft links */
};

/* Where a file of a project's folder is. Its name may have subfolders, for which an application could put
 * links. */
struct content_place {
    char *path; /* leads into the folder that was found, whatever is renamed meanwhile */
    int folder;
};

/* With `make`, it makes the subfolders. Fails with ERROR_MISMATCH if one is a link or a file. */
bool content_find(const char *dir, const char *name, bool make, struct content_place *place, GError **error);

/* Takes a place whether or not it was found. */
void content_leave(struct content_place *place);

/* Where an unfinished transfer is kept. The caller frees it. */
char *content_scratch_path(const char *scratch_dir, const char *name, const char *suffix);

/* The name from which such a file's own was made. The caller frees it. */
char *content_scratch_owner(const char *scratch_name);

/* Where an output is kept once its application has asked for its upload. No server can name such a file. The
 * caller frees it. */
char *content_early_path(const char *dir, const char *name);

bool content_examine(const char *path, struct content *content, GError **error);

/* 0 if it is the file described, else the boinc_code that says why not. A signature is checked against `key`.
 */
int content_judge(const struct content *content, const struct boinc_file *file, const char *key,
                  GError **error);

/* Fails with ERROR_FORMAT if `from` is not gzip or holds more than `limit` bytes. */
bool content_inflate(const char *from, const char *to, int64_t limit, GError **error);

/* The same input always gives the same bytes, so an upload can resume after a restart. */
bool content_deflate(const char *from, const char *to, GError **error);

/* Makes a checked file durable under its final name. */
bool content_install(const char *from, const char *to, bool executable, GError **error);

/* Gives a plain file of a project's folder a second name, by a hard link. Returns 0 or an errno, which is
 * ENOENT if there is no such plain file. */
int content_pin(const char *dir, const char *name, const char *to);

/* Makes the folder that `path` is in. */
bool content_make_parent(const char *path, GError **error);

/* The size of the file system and what is free of it, in bytes; zeros if it will not say. */
void content_disk_space(const char *path, double *total, double *available);
