/* What follows from the way in which an application ended. */
#pragma once

#include "client/keeper/folder.h"

/* BOINC's exit statuses. */
enum {
    APP_EXIT_DISK_LIMIT = 196,
    APP_EXIT_TIME_LIMIT = 197,
    APP_EXIT_MEMORY_LIMIT = 198,
    APP_EXIT_CANNOT_START = -185,
    APP_EXIT_TOO_MANY_RESTARTS = -226,
};

enum app_exit_kind {
    APP_EXIT_NONE,
    APP_EXIT_DONE,
    APP_EXIT_STOPPED, /* as the daemon asked */
    APP_EXIT_STALLED, /* becomes the next */
    APP_EXIT_AGAIN,   /* from its checkpoint, after a delay */
    APP_EXIT_FAILED,
    APP_EXIT_NO_STORAGE,
    APP_EXIT_BAD_FILE, /* a signed file must be fetched again */
};

struct app_exit {
    enum app_exit_kind kind;
    int code;
    double delay_s;
    char reason[1024];
};

struct app_exit app_exit_make(enum app_exit_kind kind, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* For a slot that could not be set up, or whose outputs could not be kept. */
struct app_exit app_exit_of_error(const GError *error);

/* `status` is waitpid's, and `cause` is why the keeper stopped the application, if it did. It counts restarts
 * in the memo. */
struct app_exit app_exit_judge(int status, const struct app_exit *cause, struct folder_memo *memo);
