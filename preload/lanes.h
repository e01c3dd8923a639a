/* The work that this process has on the card. A lane is a stream or an in-order queue. Its launches are
 * grouped into spans, each of which ends with a stamp that shows when it is done. A probe is a span that
 * begins with one too, and is so timed. */
#pragma once

#include "preload/costs.h"

enum { LANES_RING = 64, LANES_BURST = 96 };

struct lane;

/* The events of the program's that a launch waits for. */
struct prerequisites {
    uint32_t count;
    void *const *events;
};

/* What CUDA and OpenCL do differently. A call that fails steps aside. */
struct lanes_api {
    /* Queues a kernel of one thread, which holds the lane up while the program fills it. */
    void (*plug)(struct lane *lane, nanoseconds length, struct prerequisites after);
    void *(*stamp)(struct lane *lane, bool timed, struct prerequisites after);
    /* 1 if an event has passed, 0 if not, -1 on an error, which is left to the caller. */
    int (*passed)(void *event);
    /* Gives a probe's ends on the device's clock, and lets go of both stamps. */
    void (*read)(void *from, void *to, nanoseconds *start, nanoseconds *end);
    void (*release)(void *untimed_stamp);
    void (*flush)(struct lane *lane);
    bool prompt; /* a launch is on its way to the device when its call returns, with no flush */
};

enum span_type {
    SPAN_FREE,
    SPAN_LOOK,   /* a probe of one launch, whose kind is new */
    SPAN_LONG,   /* a probe of one launch, so long that the stamps cost nothing */
    SPAN_WINDOW, /* a probe in a window */
};

struct span {
    enum span_type type;
    void *from, *to;
    int count;
    nanoseconds work, low;   /* its expected length, on average and at least */
    nanoseconds opened, gap; /* when it began; and for how long the lane may have run dry since */
    nanoseconds needed_at;   /* when the lane could run dry, but for the latest launch */
    nanoseconds cover;       /* how long the work before it should last */
    uint64_t others;         /* the board's count of spans when it began */
    bool spoilt;             /* its time is no more than an upper limit */
    struct kind *kinds[LANES_BURST];
};

struct lane {
    const struct lanes_api *api;
    uintptr_t key;
    void *queue;
    bool private;        /* only one thread can name it, so no span stays open */
    int inside;          /* threads that are in the driver, launching */
    atomic_bool passing; /* and one more, which will leave without the lock */
    int waiting;         /* threads whose launches are held back */
    struct span *open;
    uint64_t head, tail; /* the spans that are not known to be done */
    int launches;        /* in those spans */
    nanoseconds queued;  /* their work */
    nanoseconds dry_at;  /* the earliest moment at which they can be done */
    nanoseconds touched;
    struct span ring[LANES_RING];
};

/* NULL if it has no work; the second makes one, and is NULL only after stepping aside. */
struct lane *lanes_find(uintptr_t key);
struct lane *lanes_get(const struct lanes_api *api, uintptr_t key, void *queue);

/* For going through all; NULL after the last. */
struct lane *lanes_at(int index);

/* The ring must have room. `alone` says that no other process is working, with `others` from the same look.
 */
void lanes_begin(struct lane *lane, enum span_type type, struct prerequisites after, bool alone,
                 uint64_t others);

/* Adds a launch to the open span, and tells whether that span is now long enough. */
void lanes_add(struct lane *lane, struct kind *kind);
bool lanes_span_full(const struct lane *lane, bool short_spans);

/* The driver has returned from that launch. */
void lanes_launched(struct lane *lane);

/* Takes back the count of a launch that the driver refused. */
void lanes_refused(struct lane *lane, struct kind *kind);

/* Ends open spans: one lane's; all that have been left alone since a moment; or only the probes. */
void lanes_cut(struct lane *lane);
void lanes_cut_older(nanoseconds moment);
void lanes_cut_probes(void);

/* Reads the spans that are done. */
void lanes_harvest(void);

/* The program has seen the end of the lane's work, which included `launches` of all the lanes' launches so
 * far. */
void lanes_drained(struct lane *lane, int64_t launches);

/* Gives up an API's spans, whose context is about to go. */
void lanes_forget(const struct lanes_api *api);

/* While a graph is being captured, no call of ours may reach the driver. Launches are then only counted. */
void lanes_freeze(int change);
bool lanes_frozen(void);
void lanes_count(struct kind *kind);

struct lanes_state {
    int64_t launches;
    int spans, window_probes; /* not known to be done */
    nanoseconds queued, done; /* the expected work of those, and of all others so far */
    nanoseconds progress;     /* when a span was last seen to end */
    nanoseconds overlapped;   /* when two lanes last had work at once, or 0 */
    /* Running totals for probes in windows: their number, their work, and the device time that they wasted.
     */
    int64_t probed;
    nanoseconds probed_work, overhead;
};
const struct lanes_state *lanes_state(void);
bool lanes_overlapping(nanoseconds now);
void lanes_publish(void);
