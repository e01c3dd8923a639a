/* This process's part in a measurement: its row of the ledger, its one lock, and whether it has stepped
 * aside. Unless a header says otherwise, every function of the library is called with the lock held. The lock
 * is let go for every sleep, and for every call that the program itself asked for. */
#pragma once

#include <stdbool.h>

#include "preload/shared.h"

typedef int64_t nanoseconds;
#define US INT64_C(1000)
#define MS INT64_C(1000000)

/* The longest that a launch is held back, beyond what the work before it should take. */
#define PROCESS_TIMEOUT (2000 * MS)

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* These need no lock. The ledger is NULL if nobody is measuring. */
struct shared_ledger *process_ledger(void);
bool process_active(void);
nanoseconds process_now(void);
void process_lock(void);
void process_unlock(void);

/* Maps a file of just that size, or returns NULL. `path` may be NULL. With `descriptor`, it is left open. */
void *process_map(const char *path, uint64_t size, bool writable, int *descriptor);

/* Called without the lock when a process that is not active launches work. */
void process_note_unmeasured(void);

/* Takes a row at first use. NULL if there is none left. */
struct shared_row *process_row(void);

/* From now on calls are only forwarded. Returns false. */
bool process_step_aside(enum shared_aside why);

/* Steps aside unless a driver's status is 0, and returns whether it was. */
bool process_check(int status);

/* Ends the measurement after `last` has run, unless the lock cannot be had. Called without it. */
void process_close(void (*last)(void));

/* Sleeps without the lock; a signal may end it early. And by how much short sleeps have been overrunning. */
void process_sleep(nanoseconds length);
nanoseconds process_oversleep(void);

static inline uint64_t process_hash(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

uint64_t process_hash_text(const char *text);
