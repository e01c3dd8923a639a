/* A source gives tasks and takes their results. It adds tasks to the queue, makes them ready when their
 * inputs are in place, and retires them when their results are delivered. All methods run on the event loop.
 */
#pragma once

#include "client/core/demand.h"
#include "client/core/queue.h"
#include "client/core/services.h"

enum project_action {
    PROJECT_UPDATE,
    PROJECT_SUSPEND,
    PROJECT_RESUME,
    PROJECT_NO_NEW_WORK,
    PROJECT_ALLOW_WORK,
    PROJECT_RESET, /* give back every unfinished task */
    PROJECT_DETACH,
};

/* The end of an attach: the project's canonical URL and the members to set in its source_data (the reference
 * is taken), or else an error for the user. */
typedef void source_attached_fn(const char *url, json_t *source_data, const GError *error, void *data);

struct source {
    const char *kind;

    /* Starts serving one project, whose live tasks are already in the queue. Not called when offline. */
    void *(*open)(struct services *services, struct project *project);

    /* The loop has ended: no callback of the pool or the store will follow. */
    void (*close)(void *state);

    /* A task's outcome is durable. Called again after each start, just after `open`, until it is retired. */
    void (*deliver)(void *state, struct task *task);

    /* The rest may be NULL. */

    /* For --until-idle: whether it still has something to ask for or to send. Asked five times a second, and
     * only when no live task is left. */
    bool (*busy)(void *state);

    /* Adds members to the project's object in `status`; "note" is shown to people. Never a key. */
    void (*describe)(void *state, json_t *object);

    /* Checks a request {url, key, builtin: [APP...]}, and calls `done` once, now or later. Also called
     * offline. */
    void (*attach)(struct services *services, const json_t *request, source_attached_fn *done, void *data);

    /* An open project was attached again, so its source_data has changed. */
    void (*reattached)(void *state);

    /* Why a task may not start on a device, in a string that lives for ever; or NULL. */
    const char *(*unsuitable)(void *state, const struct task *task, const struct device *device);

    /* Fills in what a task asks of the host. Called in every round of scheduling. */
    void (*demand)(void *state, const struct task *task, struct demand *demand);

    /* Its part of control_project(). Also called offline. After a detach the project may be gone. */
    void (*command)(struct services *services, struct project *project, enum project_action action);

    /* Its part of control_task(), after the task has been suspended or resumed, or with `retry`. */
    void (*review)(void *state, struct task *task, bool retry);
};

/* Ends with NULL. */
extern const struct source *const sources_table[];

const struct source *source_find(const char *kind);

/* Opens a project, unless it is open or the services are offline. */
void source_open(struct services *services, struct project *project);

/* Opens every project and passes outcomes on; and closes them all. */
void *sources_start(struct services *services, GError **error);
void sources_stop(void *module);

/* Whether any source is busy. */
bool sources_busy(const struct services *services);
