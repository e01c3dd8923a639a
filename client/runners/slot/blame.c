#include "client/runners/slot/blame.h"

#include "client/devices/device.h"
#include "client/devices/health.h"
#include "client/sources/boinc/boinc.h"
#include "common/log.h"

void blame_open(const struct task *task)
{
    if (!task->device->is_cpu)
        health_doubt(task->device->health);
}

bool blame_is_pending(const struct task *task)
{
    return health_is_doubted(task->device->health) && !device_obstacle(task->device);
}

bool blame_falls_on_card(struct task *task, const char *reason)
{
    const struct device *device = task->device;
    const struct boinc_version *version = boinc_task_version(task);
    if (!device_defect(device) && !health_is_doubted(device->health) &&
        !health_bar(device->health, version ? version->plan_class : ""))
        return false;
    log_warning("%s: %s; its card may be at fault, so the task will be started again", task->name, reason);
    task->has_failed = false;
    return true;
}

bool blame_excuses(struct task *task, const char *reason)
{
    if (task->device->is_cpu)
        return false;
    g_autofree char *version = boinc_task_version_key(task);
    health_note_application(task->device->health, version, false);
    bool excused = boinc_task_note_failure(task) || !task->has_failed;
    task->has_failed = true;
    if (excused)
        log_warning("%s: %s; the task will be started again", task->name, reason);
    return excused;
}

void blame_clear(const struct task *task)
{
    g_autofree char *version = boinc_task_version_key(task);
    health_note_application(task->device->health, version, true);
}

const char *blame_objection(const struct device *device)
{
    return health_is_doubted(device->health) ? "an application has failed on it, so it is being tested"
                                             : NULL;
}
