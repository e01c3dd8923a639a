#include "client/runners/slot/fallback.h"

#include "client/base/values.h"
#include "client/core/choices.h"
#include "client/devices/device.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/boinc/boinc.h"
#include "common/log.h"

#define KEPT_AS "without_library"
#define VERSION_LIMIT 1000

/* In a task's record: "with" once it has failed with the library, and "both" if it then failed without. */
#define FAILED "library_failure"
/* The model of that card. A success on another says nothing against the library. */
#define FAILED_ON "library_failed_on"

struct fallback {
    struct services *services;
    json_t *versions; /* of {version}, which is a boinc_task_version_key(); the oldest first */
};

struct fallback *fallback_create(struct services *services)
{
    json_t *kept = choices_load(services->store, KEPT_AS, NULL); /* or they fail once more */
    struct fallback fallback = {services, kept ? kept : json_array()};
    return g_memdup2(&fallback, sizeof fallback);
}

void fallback_destroy(struct fallback *fallback)
{
    json_decref(fallback->versions);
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

void fallback_note_success(struct fallback *fallback, const struct task *task)
{
    g_autofree char *version = boinc_task_version_key(task);
    if (!g_str_equal(values_get_text(task->extra, FAILED, ""), "with") ||
        !g_str_equal(values_get_text(task->extra, FAILED_ON, ""), task->device->name) ||
        values_find(fallback->versions, "version", version))
        return;
    log_warning(
        "%s %s has succeeded only without the library, so it runs without from now on, unless you set "
        "preload = on",
        task->app, task->app_version);
    json_array_append_new(fallback->versions, json_pack("{so}", "version", values_text(version)));
    if (json_array_size(fallback->versions) > VERSION_LIMIT)
        json_array_remove(fallback->versions, 0);
    choices_save(fallback->services->store, KEPT_AS, fallback->versions);
}
