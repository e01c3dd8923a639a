/* The starter's side of the library in preload/: one task's ledger, and the board that it shares with others.
 * The task can write both, so nothing read from them is trusted. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "client/sensors/estimate.h"
#include "preload/shared.h"

struct ledger;

/* Fails if the library is missing. The board is this user's, unless the environment names another. */
struct ledger *ledger_create(bool sleep, bool allow_cpu, GError **error);
void ledger_destroy(struct ledger *ledger);

/* Takes an environment, and returns it with the library added. */
char **ledger_environment(const struct ledger *ledger, char **environment);

/* Notes what the other tasks on the board have done. Call it several times a second while the task runs. */
void ledger_follow(struct ledger *ledger);

/* Whether a process is the task's, and whether it has been on the board at all. */
bool ledger_owns(const struct ledger *ledger, pid_t pid);
bool ledger_knows(const struct ledger *ledger, pid_t pid);

struct ledger_sum {
    struct estimate time; /* NAN if `unknown` is set */
    const char *unknown;  /* why, as a phrase that lives for ever; or NULL */
    int64_t launches;
    double others_s;         /* the GPU time of other tasks on its card meanwhile */
    double sharers;          /* the mean number of tasks there, itself included */
    struct shared_card card; /* its first; the texts are terminated, and empty if it used none */
    uint64_t card_key;
};

struct ledger_sum ledger_sum(const struct ledger *ledger, double elapsed_s);

/* The daemon keeps its tasks' files in another way, and shares these parts. The caller frees the path. */
char *ledger_find_library(GError **error);
char **ledger_add_library(char **environment, const char *library);
/* All that a ledger says by itself, which is all but `others_s` and `sharers`. */
struct ledger_sum ledger_add_up(const struct shared_ledger *shared, double elapsed_s);
