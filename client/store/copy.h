/* One database file that holds the state, or a part of it. These wait for the disk. */
#pragma once

#include "client/store/seal.h"

struct copy {
    char *path;
    sqlite3 *database; /* NULL unless open */
    struct seal seal;
    int version;
};

enum copy_verdict {
    COPY_GOOD, /* and open */
    COPY_MISSING,
    COPY_DAMAGED,    /* with the error set to how */
    COPY_UNREADABLE, /* it has a bad sector, or its disk is away, so it may be whole; with the error set */
    COPY_REFUSED,    /* it is newer, or cannot be judged just now; with the error set */
};

/* Opens and checks it, and changes nothing. */
enum copy_verdict copy_examine(struct copy *copy, bool thorough, GError **error);

/* Opens a new state in memory, with no path. */
bool copy_create(struct copy *copy, GError **error);

/* Makes an examined file ready for writes, and brings its layout up to date. */
bool copy_activate(struct copy *copy, GError **error);

/* Durably replaces the file at `path`, which must not be open, and its journal. */
bool copy_write(const struct copy *source, const char *path, GError **error);

void copy_close(struct copy *copy);
