/* What the library of preload/ says from inside a process that the stock client has started. The task wrote
 * it, as another user, so it is copied and never mapped, and nothing in it is trusted. */
#pragma once

#include "client/sensors/ledger.h"

/* Where `pulsard preload` has the tasks keep their ledgers, unless our environment names another folder. */
#define INSIDE_FOLDER_NAME "pulsard-boinc"
#define INSIDE_FOLDER "/run/" INSIDE_FOLDER_NAME

struct inside;

struct inside *inside_create(pid_t pid, int slot);
void inside_destroy(struct inside *inside); /* NULL is allowed */

/* From the start of the process. */
struct inside_reading {
    bool found;            /* it has made a ledger; if not, the rest is empty */
    struct ledger_sum sum; /* with `others_s` */
    struct profile profile;
};

/* It keeps the ledger open, so the last figures can be read after the task has gone. */
struct inside_reading inside_read(struct inside *inside, double elapsed_s);
