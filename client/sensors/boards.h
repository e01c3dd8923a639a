/* The files through which the daemon's tasks use the library in preload/. Each task gets a booth: a ledger
 * and a board that it alone can write. It can read the other booths' boards, and so agrees on windows with
 * them.
 *
 * They lie in a folder of /dev/shm, which exists while any booth does. The daemon never maps them, so nothing
 * that a task does to them can make it fault. */
#pragma once

#include "client/sensors/ledger.h"

struct boards;
struct booth;

struct boards *boards_create(void);
void boards_destroy(struct boards *boards); /* after every booth */

/* Fails if the library is missing, /dev/shm cannot be used, or all are taken. */
struct booth *boards_take(struct boards *boards, GError **error);
void boards_give_back(struct booth *booth);

/* They last as long as the booth. */
struct booth_paths {
    const char *library, *boards; /* to be read */
    const char *board, *ledger;   /* to be written as well */
};
struct booth_paths boards_paths(const struct booth *booth);

/* Takes an environment, and returns it with the library added. */
char **boards_environment(const struct booth *booth, char **environment);

void boards_order(const struct booth *booth, const struct ledger_orders *orders);

struct booth_reading {
    struct ledger_sum sum; /* of at most `elapsed_s` */
    struct profile profile;
    bool awaited; /* the library is in the task, which has launched nothing yet */
};

/* Meanwhile, the card has served others for `others_s`. */
struct booth_reading boards_read(const struct booth *booth, double elapsed_s, double others_s);
