#include "client/runners/slot/init_data.h"

#include "client/base/values.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/host.h"
#include "client/sources/boinc/summary.h"
#include "client/xml/writer.h"

/* Tells the library to map boinc_mmap_file. */
#define MAPPED_FILE_KEY (-1)

static int opencl_index(const struct device *device)
{
    const json_t *opencl = host_api(device, "opencl");
    return opencl ? values_get_int(opencl, "index_in_platform") : -1;
}

int init_data_device_number(const struct device *device)
{
    const json_t *cuda = host_api(device, "cuda");
    return cuda ? values_get_int(cuda, "index") : opencl_index(device);
}

static void put_account(GString *out, const struct boinc_account *account)
{
    xml_put_integer(out, "userid", account->userid);
    xml_put_integer(out, "teamid", account->teamid);
    xml_put_integer(out, "hostid", account->hostid);
    xml_put_short(out, "user_name", account->user_name);
    xml_put_short(out, "team_name", account->team_name);
    xml_put_real(out, "user_total_credit", account->user_total_credit);
    xml_put_real(out, "user_expavg_credit", account->user_expavg_credit);
    xml_put_real(out, "host_total_credit", account->host_total_credit);
    xml_put_real(out, "host_expavg_credit", account->host_expavg_credit);
    xml_put_real(out, "resource_share_fraction", 1);
    g_autofree char *preferences = boinc_account_app_preferences(account);
    if (preferences)
        g_string_append_printf(out, "<project_preferences>\n%s</project_preferences>\n", preferences);
}

static void put_job(GString *out, const struct task *task, const struct boinc_job *job)
{
    xml_put(out, "wu_name", job->wu_name);
    xml_put(out, "result_name", task->name);
    xml_put_integer(out, "slot", task->id);
    xml_put_real(out, "starting_elapsed_time", task->times.elapsed_s);
    xml_put_real(out, "rsc_fpops_est", job->rsc_fpops_est);
    xml_put_real(out, "rsc_fpops_bound", job->rsc_fpops_bound);
    xml_put_real(out, "rsc_memory_bound", job->rsc_memory_bound);
    xml_put_real(out, "rsc_disk_bound", job->rsc_disk_bound);
    xml_put_real(out, "computation_deadline", task->deadline);
    xml_put_real(out, "fraction_done_start", 0);
    xml_put_real(out, "fraction_done_end", 1);
}

static void put_version(GString *out, const struct task *task, const struct boinc_version *version)
{
    bool on_gpu = version->resource != BOINC_CPU;
    xml_put(out, "app_name", version->app_name);
    xml_put_integer(out, "app_version", version->version_num);
    xml_put(out, "plan_class", version->plan_class);
    xml_put(out, "gpu_type", on_gpu ? boinc_resource_name(version->resource) : "");
    xml_put_integer(out, "gpu_device_num", on_gpu ? init_data_device_number(task->device) : -1);
    xml_put_integer(out, "gpu_opencl_dev_index", on_gpu ? opencl_index(task->device) : -1);
    xml_put_real(out, "gpu_usage", !on_gpu ? 0 : task->gpu_share > 0 ? task->gpu_share : version->gpu_usage);
    xml_put_real(out, "ncpus", task->cpus > 0 ? task->cpus : version->avg_ncpus);
    for (unsigned i = 0; i < version->files->len; i++)
        xml_put(out, "app_file", ((const struct boinc_file *)version->files->pdata[i])->name);
}

/* Unlike the stock client's, it does not hold the account's key. */
char *init_data_make(const struct services *services, const struct task *task)
{
    const struct boinc_account *account = boinc_account(task->project);
    struct setting_scope scope = dispatch_scope(task, task->device);
    GString *out = g_string_new(NULL);
    xml_put_integer(out, "major_version", BOINC_MAJOR);
    xml_put_integer(out, "minor_version", BOINC_MINOR);
    xml_put_integer(out, "release", BOINC_RELEASE);
    xml_put_integer(out, "shm_key", MAPPED_FILE_KEY);
    xml_put(out, "project_dir", boinc_project_dir(task->project));
    xml_put(out, "boinc_dir", services->state_dir);
    xml_put_real(out, "checkpoint_period", settings_real(services->settings, "checkpoint_seconds", &scope));
    put_account(out, account);
    put_job(out, task, boinc_task_job(task));
    put_version(out, task, boinc_task_version(task));
    summary_write_host(out, services, task->project);
    summary_write_preferences(out, services);
    return g_string_free(out, FALSE);
}
