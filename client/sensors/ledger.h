/* The starter's side of the library in preload/: one task's ledger, and the board that it shares with others.
 * The task can write both, so nothing read from them is trusted. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "client/core/profile.h"
#include "client/sensors/estimate.h"
#include "preload/shared.h"

struct ledger;

/* Fails if the library is missing. The board is this user's, unless the environment names another. */
struct ledger *ledger_create(bool sleep, bool allow_cpu, GError **error);
void ledger_destroy(struct ledger *ledger);

/* They hold from the task's next launch on, but not once the library has stepped aside. */
struct ledger_orders {
    bool sleep;    /* waits give the core back */
    bool turns;    /* tasks with this order have the card one at a time */
    double weight; /* tasks whose weights are all equal run freely */
    /* The range of the true weights on the card, so that no task gains by claiming another; 0 if unknown. */
    double lightest, heaviest;
    double duty; /* above 0 and up to 1, for the whole card: give each task on it the same */
};

void ledger_order(struct ledger *ledger, const struct ledger_orders *orders);

/* Takes an environment, and returns it with the library added. */
char **ledger_environment(const struct ledger *ledger, char **environment);

/* Notes what the other tasks on the board have done. Call it several times a second while the task runs. */
void ledger_follow(struct ledger *ledger);

/* Whether a process is the task's, and whether it has been on the board lately. */
bool ledger_owns(const struct ledger *ledger, pid_t pid);
bool ledger_knows(const struct ledger *ledger, pid_t pid, double within_s);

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

struct profile ledger_profile(const struct ledger *ledger, const struct ledger_sum *sum, double elapsed_s);

/* The daemon keeps its tasks' files in another way, and shares these parts. The caller frees the path. */
char *ledger_find_library(GError **error);
char **ledger_add_library(char **environment, const char *library);
/* As far as its rows are taken; the caller frees it. NULL if the task has cut the file short. */
struct shared_ledger *ledger_copy(int file);
/* All that a ledger says by itself, which is all but `others_s` and `sharers`. */
struct ledger_sum ledger_add_up(const struct shared_ledger *shared, double elapsed_s);
/* It writes only the orders, which all stand before `loaded`. */
void ledger_write_orders(struct shared_ledger *shared, const struct ledger_orders *orders);
/* `sum` is from the same `elapsed_s`. All zeros if its time is unknown. */
struct profile ledger_read_profile(const struct shared_ledger *shared, const struct ledger_sum *sum,
                                   double elapsed_s);
