#include "client/sources/boinc/manager/roll.h"

#include <math.h>

#include "client/base/values.h"
#include "client/devices/devices.h"
#include "client/sources/boinc/managed.h"
#include "client/sources/boinc/outcome.h"
#include "client/sources/boinc/project.h"
#include "client/xml/writer.h"

#define TOTALS "manager_totals"

/* BOINC's estimated credit: 200 for a day at a peak speed of 1 GFLOPS. */
static const double CREDIT_PER_OPERATION = 200 / 86400e9;

static bool is_boinc(const struct project *row)
{
    return g_str_equal(row->kind, boinc_source.kind);
}

GPtrArray *roll_projects(const struct services *services)
{
    const GPtrArray *all = queue_projects(services->queue);
    GPtrArray *rows = g_ptr_array_new();
    for (unsigned i = 0; i < all->len; i++) {
        if (is_boinc(all->pdata[i]))
            g_ptr_array_add(rows, all->pdata[i]);
    }
    return rows;
}

const char *roll_host_cpid(const struct services *services)
{
    g_autoptr(GPtrArray) rows = roll_projects(services);
    for (unsigned i = 0; i < rows->len; i++) {
        const struct project *row = rows->pdata[i];
        const char *id = project_of(row) ? project_of(row)->account->host_cpid
                                         : values_get_text(row->source_data, "host_cpid", "");
        if (*id)
            return id;
    }
    return NULL;
}

static void add(json_t *totals, const char *name, double amount)
{
    if (isfinite(amount))
        json_object_set_new(totals, name, values_real(values_get_real(totals, name) + amount));
}

void roll_count(struct services *services, const struct task *task)
{
    struct project *row = task->project;
    if (!is_boinc(row) || task->outcome == TASK_ABORTED)
        return;
    if (!json_object_get(row->source_data, TOTALS))
        json_object_set_new(row->source_data, TOTALS, json_object());
    json_t *totals = json_object_get(row->source_data, TOTALS);
    const struct device *device = task->device_id ? devices_find(services->devices, task->device_id) : NULL;
    add(totals, task->outcome == TASK_DONE ? "njobs_success" : "njobs_error", 1);
    if (device) {
        double used_s = outcome_used_s(task);
        add(totals, device->is_cpu ? "cpu_time" : "gpu_time", used_s);
        add(totals, device->is_cpu ? "cpu_ec" : "gpu_ec",
            used_s * boinc_device_flops(device) * CREDIT_PER_OPERATION);
    }
    queue_save_project(services->queue, row);
}

/* A dynamic manager turns to other projects when one fails, or has no work. */
static void write_totals(GString *out, const struct project *row)
{
    static const char *const SUMS[] = {"cpu_time", "cpu_ec", "gpu_time", "gpu_ec"};
    const json_t *totals = json_object_get(row->source_data, TOTALS);
    for (size_t i = 0; i < G_N_ELEMENTS(SUMS); i++)
        xml_put_real(out, SUMS[i], values_get_real(totals, SUMS[i]));
    xml_put_integer(out, "njobs_success", values_get_int(totals, "njobs_success"));
    xml_put_integer(out, "njobs_error", values_get_int(totals, "njobs_error"));
    const struct boinc_project *project = project_of(row);
    xml_put_integer(out, "nrpc_failures", project ? project->pace.failures : 0);
    for (enum boinc_resource resource = 0; project && resource < BOINC_RESOURCES; resource++) {
        if (project->pace.dry[resource] > 0)
            xml_put(out, "sched_req_no_work", boinc_resource_name(resource));
    }
}

static void write_project(GString *out, const struct project *row, bool with_totals)
{
    struct boinc_account *account = boinc_account_from_json(row->source_data);
    xml_open(out, "project");
    xml_put(out, "url", row->url);
    xml_put(out, "project_name", row->name);
    xml_put_integer(out, "hostid", account->hostid);
    xml_put_real(out, "resource_share",
                 project_of(row) ? project_share(project_of(row))
                                 : managed_share(row, account->resource_share));
    xml_put_integer(out, "attached_via_acct_mgr", managed_terms(row) != NULL);
    xml_put_integer(out, "suspended_via_gui", row->suspended);
    xml_put_integer(out, "dont_request_more_work", account->no_new_work);
    xml_put_integer(out, "detach_when_done", managed_is_leaving(row));
    if (managed_was_attached(row)) /* a key that the owner gave is none of its business */
        xml_put(out, "account_key", account->key);
    if (with_totals)
        write_totals(out, row);
    xml_close(out, "project");
    boinc_account_free(account);
}

void roll_write(GString *out, const struct services *services, bool with_totals)
{
    g_autoptr(GPtrArray) rows = roll_projects(services);
    for (unsigned i = 0; i < rows->len; i++)
        write_project(out, rows->pdata[i], with_totals);
}
