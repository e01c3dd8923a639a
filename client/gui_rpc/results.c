/* Tasks as BOINC's results. The tools drop a result unless its application, version and work unit came first.
 */
#include <math.h>
#include <string.h>

#include "client/base/values.h"
#include "client/core/queue.h"
#include "client/devices/device.h"
#include "client/gui_rpc/call.h"
#include "client/sources/boinc/boinc.h"

/* For each project. The tools ask each second, and a reply is made on the event loop. */
#define UNSTARTED_LIMIT 2000

enum { PROCESS_ABSENT = 0, PROCESS_RUNNING = 1, PLACE_LOST = 1, PLACE_HELD = 2 };

/* What names a task's version and work unit. */
struct lineage {
    const char *unit, *platform, *plan_class;
    int version;
    const struct boinc_job *job; /* NULL for a local task */
};

static struct lineage lineage_of(const struct task *task)
{
    const struct boinc_job *job = boinc_task_job(task);
    if (job)
        return (struct lineage){job->wu_name, *job->platform ? job->platform : BOINC_PLATFORM,
                                job->plan_class, job->version_num, job};
    char *rest;
    gint64 major = g_ascii_strtoll(task->app_version, &rest, 10);
    gint64 minor = *rest == '.' ? g_ascii_strtoll(rest + 1, NULL, 10) : 0;
    return (struct lineage){task->name, BOINC_PLATFORM, "", (int)(CLAMP(major, 0, 999) * 100 + minor % 100)};
}

static void write_version_key(GString *out, const struct lineage *lineage)
{
    xml_put(out, "platform", lineage->platform);
    xml_put_integer(out, "version_num", lineage->version);
    xml_put(out, "plan_class", lineage->plan_class);
}

static bool is_new(GHashTable *written, const char *kind, const char *name, const struct lineage *version)
{
    return g_hash_table_add(written,
                            version ? g_strdup_printf("%s\n%s\n%s\n%d\n%s", kind, name, version->platform,
                                                      version->version, version->plan_class)
                                    : g_strjoin("\n", kind, name, NULL));
}

static void write_application(GString *out, const struct task *task, const struct lineage *lineage,
                              GHashTable *written)
{
    const struct boinc_version *version = boinc_task_version(task);
    if (is_new(written, "app", task->app, NULL)) {
        xml_open(out, "app");
        xml_put(out, "name", task->app);
        xml_put(out, "user_friendly_name",
                version && *version->user_friendly_name ? version->user_friendly_name : task->app);
        xml_close(out, "app");
    }
    if (!is_new(written, "version", task->app, lineage))
        return;
    xml_open(out, "app_version");
    xml_put(out, "app_name", task->app);
    write_version_key(out, lineage);
    xml_put_real(out, "avg_ncpus", version ? version->avg_ncpus : 0);
    xml_put_real(out, "flops", version ? version->flops : 0);
    if (version && version->resource != BOINC_CPU) {
        xml_open(out, "coproc");
        xml_put(out, "type", boinc_resource_name(version->resource));
        xml_put_real(out, "count", version->gpu_usage);
        xml_close(out, "coproc");
    }
    xml_close(out, "app_version");
}

static void write_unit(GString *out, const struct task *task, const struct lineage *lineage)
{
    xml_open(out, "workunit");
    xml_put(out, "name", lineage->unit);
    xml_put(out, "app_name", task->app);
    xml_put_integer(out, "version_num", lineage->version);
    if (lineage->job) {
        xml_put_real(out, "rsc_fpops_est", lineage->job->rsc_fpops_est);
        xml_put_real(out, "rsc_fpops_bound", lineage->job->rsc_fpops_bound);
        xml_put_real(out, "rsc_memory_bound", lineage->job->rsc_memory_bound);
        xml_put_real(out, "rsc_disk_bound", lineage->job->rsc_disk_bound);
    }
    xml_close(out, "workunit");
}

static enum boinc_state state_of(const struct task *task, const struct boinc_job *job)
{
    if (!task->outcome)
        return task->phase == TASK_FETCHING ? BOINC_STATE_DOWNLOADING : BOINC_STATE_READY;
    if (job && job->state != BOINC_STATE_NEW)
        return job->state;
    if (task->outcome == TASK_DONE)
        return BOINC_STATE_UPLOADING;
    return task->outcome == TASK_FAILED ? BOINC_STATE_COMPUTE_ERROR : BOINC_STATE_ABORTED;
}

static bool is_running(const struct task *task)
{
    return task->phase >= TASK_RUNNING && task->phase <= TASK_FINISHING;
}

static bool is_active(const struct task *task)
{
    return !task->outcome && (task->started > 0 || is_running(task));
}

/* In wall time, at the pace so far; before the start, its source's forecast. */
static double remaining_s(const struct task *task)
{
    if (task->outcome)
        return 0;
    return task->fraction > 0 ? task->times.elapsed_s * (1 / task->fraction - 1) : task->remaining_s;
}

static void write_activity(GString *out, const struct task *task, const struct lineage *lineage)
{
    xml_open(out, "active_task");
    xml_put_integer(out, "active_task_state", is_running(task) ? PROCESS_RUNNING : PROCESS_ABSENT);
    xml_put_integer(out, "scheduler_state", is_running(task) ? PLACE_HELD : PLACE_LOST);
    xml_put_integer(out, "app_version_num", lineage->version);
    xml_put_integer(out, "slot", task->id);
    xml_put_integer(out, "pid", values_get_int(task->extra, "pid"));
    xml_put_real(out, "fraction_done", task->fraction);
    xml_put_real(out, "current_cpu_time", task->times.cpu_s);
    xml_put_real(out, "elapsed_time", task->times.elapsed_s);
    xml_close(out, "active_task");
}

/* The tools have no field for GPU time, but show this text as it is. */
static void write_resources(GString *out, const struct task *task)
{
    if (!task->device_name)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    if (task->times.gpu_method[0] && isfinite(task->times.gpu_s))
        g_string_printf(text, "%.1f GPU s on ", task->times.gpu_s);
    xml_put_short(out, "resources", g_string_append(text, task->device_name)->str);
}

static void write_result(GString *out, const struct task *task, const struct lineage *lineage)
{
    enum boinc_state state = state_of(task, lineage->job);
    xml_open(out, "result");
    xml_put(out, "name", task->name);
    xml_put(out, "wu_name", lineage->unit);
    write_version_key(out, lineage);
    xml_put(out, "project_url", task->project->url);
    xml_put_real(out, "final_cpu_time", task->outcome ? task->times.cpu_s : 0);
    xml_put_real(out, "final_elapsed_time", task->outcome ? task->times.elapsed_s : 0);
    xml_put_integer(out, "exit_status", lineage->job ? lineage->job->exit_status : task->exit_code);
    xml_put_integer(out, "state", state);
    if (task->deadline > 0)
        xml_put_real(out, "report_deadline", task->deadline);
    xml_put_real(out, "received_time", task->received);
    xml_put_real(out, "estimated_cpu_time_remaining", remaining_s(task));
    xml_put_flag(out, "ready_to_report", task->outcome && state != BOINC_STATE_UPLOADING);
    if (task->outcome)
        xml_put_real(out, "completed_time", task->ended);
    xml_put_flag(out, "suspended_via_gui", task->suspended);
    xml_put_flag(out, "project_suspended_via_gui", task->project->suspended);
    xml_put_flag(out, "edf_scheduled", task->at_risk);
    if (is_active(task))
        write_activity(out, task, lineage);
    write_resources(out, task);
    xml_close(out, "result");
}

void results_write(GString *out, const struct services *services, const struct project *project,
                   bool active_only, bool parents)
{
    g_autoptr(GPtrArray) tasks = queue_tasks(services->queue, project);
    g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) units = g_string_new(NULL);
    g_autoptr(GString) results = g_string_new(NULL);
    for (unsigned i = 0, unstarted = 0; i < tasks->len; i++) {
        const struct task *task = tasks->pdata[i];
        if (!is_active(task) && (active_only || ++unstarted > UNSTARTED_LIMIT))
            continue;
        struct lineage lineage = lineage_of(task);
        if (parents)
            write_application(out, task, &lineage, written);
        if (parents && is_new(written, "unit", lineage.unit, NULL))
            write_unit(units, task, &lineage);
        write_result(results, task, &lineage);
    }
    g_string_append(g_string_append(out, units->str), results->str);
}
