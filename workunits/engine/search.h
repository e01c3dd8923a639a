/* One loaded work unit on an engine. Any thread may call these, except from the search's own notice. */
#pragma once

#include "common/times.h"
#include "workunits/engine/engine.h"
#include "workunits/workunit.h"

struct search;

enum search_state {
    SEARCH_HELD,     /* takes no turns, and has no batch in flight */
    SEARCH_RUNNING,  /* takes turns, or its last ones are still in flight */
    SEARCH_FINISHED, /* every template is in its lists */
    SEARCH_FAILED,   /* the device failed; its snapshot is still good */
};

struct search_settings {
    const char *group; /* groups share the device by weight, and the searches of a group rotate; NULL is "" */
    double weight;     /* 0 is 1 */
    enum sync_mode sync;
};

struct search_status {
    enum search_state state;
    uint32_t done; /* templates that are finished, with no gap before them */
    /* It has found the screen wrong, and has begun again. Earlier checkpoints claim too much, so once this
     * turns true, a new one is due at once. */
    bool retracted;
    struct times
        times; /* since search_new; cpu_s is 0, since only the caller can know it, and energy_j NAN */
};

/* Allocates and plans, which may be slow, and drops the unit's series. The search is held, and will go on
 * from the unit's restored templates. While it runs, it enters hits into `unit`, which must outlive it. Fails
 * as job_create does. */
struct search *search_new(struct engine *engine, struct workunit *unit, GError **error);

/* Holds it first, if it is running. */
void search_free(struct search *search);

/* `notice` is called on the thread that gives turns, when the search leaves SEARCH_RUNNING. It must return at
 * once, and must not call the engine. Set it before search_run. */
void search_set_notice(struct search *search, void (*notice)(void *context), void *context);

/* Admits it to the turns, which starts its elapsed time, or changes its settings. */
void search_run(struct search *search, const struct search_settings *settings);

/* Suspends or stops it: no further batch starts. It is held once those in flight have ended, in about 40 ms;
 * search_wait waits for that. */
void search_hold(struct search *search);

/* Sleeps while it is running, for at most `seconds`, which may be 0 or INFINITY. */
struct search_status search_wait(struct search *search, double seconds);

enum search_verdict {
    SEARCH_SOUND,
    SEARCH_UNCHECKED,   /* the device failed to give the series back */
    SEARCH_MISCOMPUTED, /* the device is wrong, and all that has had turns on it is tainted */
    SEARCH_MISLED,      /* the checkpoint that it went on from was wrong; no error is set */
};

/* Checks a finished search's series and best candidates on the host, which takes some milliseconds and holds
 * up no turn. Only a sound search's result may be written. A tainted one loses its checkpoint here. */
enum search_verdict search_verify(struct search *search, GError **error);

/* Whether its candidates must be thrown away. */
bool search_is_tainted(struct search *search);

/* The unit's checkpoint, with these times, at any moment; of a tainted search, only the times. The caller
 * unrefs it. */
GBytes *search_snapshot(struct search *search, const struct times *times);

/* Why it is SEARCH_FAILED; the engine owns it. */
const GError *search_error(const struct search *search);

/* How it transforms, for people: "screened", "fused", "cuFFT", "VkFFT" or "FFTW". */
const char *search_method(const struct search *search);
