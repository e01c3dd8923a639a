/* One loaded work unit on an engine. Any thread may call these, except from the task's own notice. */
#pragma once

#include "common/times.h"
#include "workunits/engine/engine.h"
#include "workunits/workunit.h"

struct task;

enum task_state {
    TASK_HELD,     /* takes no turns, and has no batch in flight */
    TASK_RUNNING,  /* takes turns, or its last ones are still in flight */
    TASK_SEARCHED, /* every template is in its lists */
    TASK_FAILED,   /* the device failed; its snapshot is still good */
};

struct task_settings {
    const char *group; /* groups share the device by weight, and the tasks of a group rotate; NULL is "" */
    double weight;     /* 0 is 1 */
    enum sync_mode sync;
};

struct task_status {
    enum task_state state;
    uint32_t done;      /* templates that are finished, with no gap before them */
    struct times times; /* since task_new; cpu_s is 0, since only the caller can know it, and energy_j NAN */
};

/* Allocates and plans, which may be slow, and drops the unit's series. The task is held, and will go on from
 * the unit's restored templates. While it runs, it enters hits into `unit`, which must outlive it. Fails as
 * job_create does. */
struct task *task_new(struct engine *engine, struct workunit *unit, GError **error);

/* Holds it first, if it is running. */
void task_free(struct task *task);

/* `notice` is called on the thread that gives turns, when the task leaves TASK_RUNNING. It must return at
 * once, and must not call the engine. Set it before task_run. */
void task_set_notice(struct task *task, void (*notice)(void *context), void *context);

/* Admits it to the turns, which starts its elapsed time, or changes its settings. */
void task_run(struct task *task, const struct task_settings *settings);

/* Suspends or stops it: no further batch starts. It is held once those in flight have ended, in about 40 ms;
 * task_wait waits for that. */
void task_hold(struct task *task);

/* Sleeps while it is running, for at most `seconds`, which may be 0 or INFINITY. */
struct task_status task_wait(struct task *task, double seconds);

enum task_verdict {
    TASK_SOUND,
    TASK_UNCHECKED,   /* the device failed to give the series back */
    TASK_MISCOMPUTED, /* the device is wrong, and all that has had turns on it is tainted */
    TASK_MISLED,      /* the checkpoint that it went on from was wrong; no error is set */
};

/* Checks a searched task's series and best candidates on the host, which takes some milliseconds and holds up
 * no turn. Only a sound task's result may be written. A tainted one loses its checkpoint here. */
enum task_verdict task_verify(struct task *task, GError **error);

/* Whether its candidates must be thrown away. */
bool task_is_tainted(struct task *task);

/* The unit's checkpoint, with these times, at any moment; of a tainted task, only the times. The caller
 * unrefs it. */
GBytes *task_snapshot(struct task *task, const struct times *times);

/* Why it is TASK_FAILED; the engine owns it. */
const GError *task_error(const struct task *task);

/* How it transforms, for people: "screened", "fused", "cuFFT", "VkFFT" or "FFTW". */
const char *task_method(const struct task *task);
