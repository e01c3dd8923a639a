/* What the engine's own files share. */
#pragma once

#include "workunits/engine/batches.h"
#include "workunits/engine/screening.h"
#include "workunits/engine/search.h"
#include "workunits/engine/trace.h"
#include "workunits/engine/turns.h"

/* What is searched, and where its hits go: a work unit, or the known-answer search. */
struct work {
    const char *name;
    const struct job_spec *spec;
    const struct orbit *orbits;
    uint32_t templates, done;
    void *lists;
    void (*thresholds)(void *lists, float thresholds[BACKEND_LEVELS]);
    bool (*enter)(void *lists, const struct hit *hits, uint32_t count, GError **error);
    bool wants_all; /* every sum above its thresholds, and not only those that can reach a result */
    float notable[BACKEND_LEVELS]; /* as in toplist.h */
    /* A template has overflowed and raised no threshold. Returns whether it may do better next time. May be
     * NULL. */
    bool (*make_way)(void *lists);
    bool (*is_narrow)(void *lists); /* whether the lists have ceased to keep notable sums; may be NULL */
    void (*distrust_screen)(void *lists); /* told once the screen has been outside its margin; may be NULL */
    bool shuns_screen;
};

/* How many templates have gone each way. Some go several. */
struct tally {
    uint32_t screened, doubtful, overflowed, confirmed, unscreened;
};

/* The engine's lock guards all that changes here, and the work's lists. */
struct search {
    struct seat seat; /* first, so that a seat is its search */
    struct engine *engine;
    struct work work;
    struct job *job;
    struct costs *shared_costs; /* the engine's, for this padded length */
    uint32_t track;             /* in the trace */

    enum search_state state;
    bool holding;
    enum sync_mode sync;
    GError *error;
    GCond settled;
    void (*notice)(void *context);
    void *notice_context;

    struct batches batches;
    struct screening *screening;
    bool screens;
    GError *screen_fault; /* why it has stopped trusting the screen, or NULL */
    struct tally tally;
    unsigned in_flight;
    double admitted;    /* when it last became SEARCH_RUNNING */
    struct times times; /* elapsed_s stops at `admitted` while it runs */
    const char *last_method;

    bool had_turns, unverified, tainted, whitens_noise;
    GArray *inherited; /* struct hit: what its checkpoint held; NULL if it is no work unit */
};

struct flight {
    struct search *search;
    struct batch batch;
    double expected_s, queued;
    bool trusts_screen;
    GArray *confirmed;      /* the templates of a batch that confirms the screen's contenders, or NULL */
    struct orbit *gathered; /* their orbits */
};

/* The leading templates whose every hit has been entered: what a checkpoint may claim. */
uint32_t flight_templates_done(const struct search *search);
/* Whether the search has a batch to give out. */
bool flight_is_wanted(const struct search *search);
void flight_plan(struct flight *flight, struct search *search);
/* Flights land in the order in which they were planned. Fails with ERROR_DEVICE on an impossible hit. */
bool flight_land(const struct flight *flight, const struct outcome *given, double busy_s, GError **error);
/* Ends it, landed or not. */
void flight_clear(struct flight *flight);

struct engine {
    const struct backend *backend;
    struct device *device;
    struct device_info info;
    struct trace *trace; /* or NULL */
    GThread *thread;

    /* For falling back. */
    const struct options *options;
    char *const *argv;
    GBytes *carried;

    GMutex lock;
    GCond wake;
    bool closing;
    GError *failure;
    GPtrArray *running;  /* struct search */
    double wanted_since; /* when `running` last ceased to be empty */
    struct turns *turns;
    struct search *in_setup; /* has the device's scratch memory */
    struct flight flights[BACKEND_QUEUE_DEPTH];
    unsigned in_flight;
    double turn_s, duty, rest_until;
    GHashTable *costs; /* padded length to struct costs */
    bool miscomputes;
};

/* Opens one device and starts the thread, with no choice and no known-answer search. `trace` may be NULL; it
 * passes to the engine only by engine_adopt_trace, so that the search before that is left out of it. */
struct engine *engine_start(const struct backend *backend, const struct device_info *info,
                            struct device_options options, struct trace *trace, GError **error);
void engine_adopt_trace(struct engine *engine, struct trace *trace);

/* With the lock held: ends a running search's turns, if it has no batch in flight and no reason to go on. */
void engine_settle(struct engine *engine, struct search *search);

/* Notes what search_verify will need, while the unit still has its series. */
void verify_begin(struct search *search, const struct workunit *unit);
/* With the lock held. */
bool verify_is_tainted(const struct search *search);

/* `work` is copied, but not what it points to; its spec is needed only during the call. */
struct search *search_new_for(struct engine *engine, const struct work *work, GError **error);
