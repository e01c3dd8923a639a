#include "client/runners/slot/fallback.h"

#include "client/base/values.h"
#include "client/core/choices.h"
#include "client/devices/device.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/boinc/boinc.h"
#include "common/log.h"

#define KEPT_AS "without_library"
#define SUCCESSES_KEPT_AS "library_successes"
#define VERSION_LIMIT 1000
/* A version is forgiven one failure after so many of its tasks have succeeded with the library. */
#define PARDON_SUCCESSES 3

/* In a task's record: "with" once it has failed with the library, and "both" if it then failed without. */
#define FAILED "library_failure"
/* The model of that card. A success on another says nothing against the library. */
#define FAILED_ON "library_failed_on"

struct fallback {
    struct services *services;
    json_t *versions;  /* of {version}, which is a boinc_task_version_key(); the oldest first */
    json_t *successes; /* likewise of {version, count}, since its last pardon */
};

struct fallback *fallback_create(struct services *services)
{
    json_t *kept = choices_load(services->store, KEPT_AS, NULL); /* or they fail once more */
    json_t *successes = choices_load(services->store, SUCCESSES_KEPT_AS, NULL);
    struct fallback fallback = {services, kept ? kept : json_array(), successes ? successes : json_array()};
    return g_memdup2(&fallback, sizeof fallback);
}

void fallback_destroy(struct fallback *fallback)
{
    json_decref(fallback->versions);
    json_decref(fallback->successes);
    g_free(fallback);
}

const char *fallback_objection(const struct fallback *fallback, const struct task *task)
{
    struct setting_scope scope = dispatch_scope(task, task->device);
    const char *choice = settings_text(fallback->services->settings, "preload", &scope);
    g_autofree char *version = boinc_task_version_key(task);
    if (g_str_equal(choice, "off"))
        return "the library is turned off for it";
    if (json_object_get(task->extra, FAILED))
        return "it failed with the library, and went on without";
    if (g_str_equal(choice, "auto") && values_find(fallback->versions, "version", version))
        return "an earlier task of its version failed with the library, and succeeded without";
    return NULL;
}

bool fallback_note_failure(struct task *task, bool had_library, const char *reason)
{
    if (had_library) {
        log_warning("%s: %s; it is tried again without the library", task->name, reason);
        task_set_extra(task, FAILED_ON, values_text(task->device->name));
    }
    if (had_library || json_object_get(task->extra, FAILED))
        task_set_extra(task, FAILED, json_string(had_library ? "with" : "both"));
    return had_library;
}

static json_t *add_version(json_t *list, const char *version)
{
    json_t *entry = json_pack("{so}", "version", values_text(version));
    json_array_append_new(list, entry);
    if (json_array_size(list) > VERSION_LIMIT)
        json_array_remove(list, 0);
    return entry;
}

static void set_successes(struct fallback *fallback, const char *version, int count)
{
    json_t *entry = values_find(fallback->successes, "version", version);
    json_object_set_new(entry ? entry : add_version(fallback->successes, version), "count",
                        json_integer(count));
    choices_save(fallback->services->store, SUCCESSES_KEPT_AS, fallback->successes);
}

void fallback_note_success(struct fallback *fallback, const struct task *task)
{
    g_autofree char *version = boinc_task_version_key(task);
    int successes = values_get_int(values_find(fallback->successes, "version", version), "count");
    if (task->library == TASK_LIBRARY_ACTIVE && successes < PARDON_SUCCESSES)
        set_successes(fallback, version, successes + 1);
    if (!g_str_equal(values_get_text(task->extra, FAILED, ""), "with") ||
        !g_str_equal(values_get_text(task->extra, FAILED_ON, ""), task->device->name) ||
        values_find(fallback->versions, "version", version))
        return;
    if (successes >= PARDON_SUCCESSES) {
        set_successes(fallback, version, 0);
        return;
    }
    log_warning(
        "%s %s has succeeded only without the library, so it runs without from now on, unless you set "
        "preload = on",
        task->app, task->app_version);
    add_version(fallback->versions, version);
    choices_save(fallback->services->store, KEPT_AS, fallback->versions);
}
