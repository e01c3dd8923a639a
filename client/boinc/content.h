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

/* Makes the folder that `path` is in. */
bool content_make_parent(const char *path, GError **error);

/* The size of the file system and what is free of it, in bytes; zeros if it will not say. */
void content_disk_space(const char *path, double *total, double *available);
