/* What follows from the way in which an application ended. */
#pragma once

#include "client/keeper/folder.h"

/* BOINC's exit statuses. */
enum {
    VERDICT_DISK_LIMIT = 196,
    VERDICT_TIME_LIMIT = 197,
    VERDICT_MEMORY_LIMIT = 198,
    VERDICT_CANNOT_START = -185,
    VERDICT_TOO_MANY_RESTARTS = -226,
};

enum verdict_kind {
    VERDICT_NONE,
    VERDICT_DONE,
    VERDICT_STOPPED, /* as the daemon asked */
    VERDICT_STALLED, /* becomes one of the next two */
    VERDICT_AGAIN,   /* from its checkpoint, after a delay */
    VERDICT_FAILED,
    VERDICT_NO_STORAGE,
    VERDICT_BAD_FILE, /* a signed file must be fetched again */
};

struct verdict {
    enum verdict_kind kind;
    int code;
    double delay_s;
    char reason[1024];
};

struct verdict verdict_make(enum verdict_kind kind, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* For a slot that could not be set up, or whose outputs could not be kept. */
struct verdict verdict_of_error(const GError *error);

/* `status` is waitpid's, and `cause` is why the keeper stopped the application, if it did. It counts restarts
 * in the memo. */
struct verdict verdict_reach(int status, const struct verdict *cause, struct folder_memo *memo);
