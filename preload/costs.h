/* What each kind of launch costs the device, and the GPU time that follows from it. A kind is a kernel, a
 * graph or a copy at one size. Most launches are only counted; probes time a few, and teach the costs. */
#pragma once

#include "preload/process.h"

struct kind {
    uint64_t key;
    double cost, low; /* nanoseconds, on average and at least; 0 if unknown */
    double weight;    /* launches behind the cost; 0 while it is a guess */
    int64_t owed;     /* launches that are not in the totals yet */
    int looks;        /* how often one launch was timed, for a first guess */
    /* For the profile: its launches and time that are in the totals, and what the ledger has been told. */
    struct shared_kernel *kernel; /* NULL until it has a name */
    int64_t launches, told_launches, told_time;
    double time;
};

/* Never NULL: kinds beyond the table's size count as one, whose time is all doubt. */
struct kind *costs_kind(uint64_t code, uint64_t size);

/* For the profile. Only its first name counts. */
void costs_name(struct kind *kind, const char *name);

/* One launch took at most this long. */
void costs_guess(struct kind *kind, nanoseconds took);

/* These launches ran back to back, with no other process on the card. `fresh` is the part of `took` that no
 * probe of another queue has covered. */
void costs_learn(struct kind *const *kinds, int count, nanoseconds took, nanoseconds fresh);

/* Adds to the GPU time what a probe has measured of these launches, and to the doubt. */
void costs_charge(struct kind *const *kinds, int count, nanoseconds measured);
void costs_doubt(nanoseconds doubt);

/* At the end of a window: prices the launches so far. `overlapping` says that queues have run side by side.
 */
void costs_settle(bool overlapping);

/* Whether recent probes agree with each other. */
bool costs_steady(void);

/* Writes the figures to the ledger and the board. */
void costs_publish(int64_t launches, nanoseconds queued, bool overlapping);
