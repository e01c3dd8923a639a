#include "client/runners/slot/blame.h"

#include "client/devices/device.h"
#include "client/devices/health.h"
#include "client/sources/boinc/boinc.h"
#include "common/log.h"

/* It failed before, and that card has not been found at fault since. */
static bool is_second_failure(const struct task *task)
{
    return task->failed_on && health_faults(task->failed_on->health) == task->faults_then;
}

bool blame_excuses(struct task *task, bool slept, const char *reason)
{
    struct device *device = task->device;
    if (device->is_cpu)
        return false;
    bool excused = slept || device->fault || !is_second_failure(task);
    if (!slept && !device->fault) {
        task->failed_on = device;
        task->faults_then = health_faults(device->health);
        g_autofree char *version = boinc_task_version_key(task);
        health_note_application(device->health, version, false);
        excused |= boinc_task_note_failure(task);
    }
    if (!excused)
        return false;
    health_doubt(device->health);
    log_warning("%s: %s%s; the task will be started again%s", task->name, reason,
                slept ? " after the machine slept" : "",
                health_is_doubted(device->health) ? " once its card is tested" : "");
    return true;
}

void blame_clear(const struct task *task)
{
    g_autofree char *version = boinc_task_version_key(task);
    health_note_application(task->device->health, version, true);
}

const char *blame_objection(const struct task *task, const struct device *device)
{
    if (health_is_doubted(device->health))
        return "an application has failed on it, so it is being tested";
    if (task->failed_on && health_is_doubted(task->failed_on->health) && !device_obstacle(task->failed_on))
        return "the card on which the ready tasks failed is being tested";
    return NULL;
}
