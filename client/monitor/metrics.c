/* Every figure is a member of an object of `status`, or of an account of the totals, and is a line of a table
 * here. What is unknown gives no sample. */
#include "client/monitor/metrics.h"

#include "client/base/values.h"
#include "client/core/api.h"
#include "client/monitor/monitor.h"
#include "client/monitor/totals.h"
#include "client/sources/boinc/boinc.h"

struct metric {
    const char *name; /* after "pulsard_"; a counter's ends in "_total" */
    const char *key;
    const char *help;
    const char *label; /* if not NULL, the member is an object, and this label takes its keys */
    double scale;      /* to the base unit; 0 means 1 */
};

static const struct metric daemon_metrics[] = {
    {"build_info", "one", "Always 1; the label is the release."},
    {NULL},
};

static const struct metric state_metrics[] = {
    {"state_writable", "writable", "Whether the state can be written to disk."},
    {NULL},
};

static const struct metric account_metrics[] = {
    {"gpu_seconds_total", "gpu_s", "Time during which the device ran the tasks' work."},
    {"wait_seconds_total", "wait_s",
     "Time during which started tasks waited while the device served others."},
    {"elapsed_seconds_total", "elapsed_s", "Wall time of tasks, while started and not paused."},
    {"unmeasured_seconds_total", "unmeasured_s", "The part of the elapsed time whose GPU time is unknown."},
    {"cpu_seconds_total", "cpu_s", "Processor time of tasks."},
    {"energy_joules_total", "energy_j", "The tasks' part of the card's energy."},
    {"tasks_ended_total", "ended", "Tasks that have ended, by outcome.", "state"},
    {NULL},
};

static const struct metric device_descriptions[] = {
    {"device_info", "one", "Always 1; the labels describe the device and its chosen back end."},
    {NULL},
};

static const struct metric device_metrics[] = {
    {"device_present", "present", "Whether the latest probe found the device."},
    {"device_usable", "usable", "Whether tasks may run on the device just now."},
    {"device_held", "causes", "1 for each cause that keeps tasks off the device.", "cause"},
    {"device_running_tasks", "running", "Tasks that have a place on the device."},
    {"device_memory_bytes", "memory_bytes", "The device's memory."},
    {"device_memory_used_bytes", "memory_used_bytes", "Device memory in use by all processes."},
    {"device_temperature_celsius", "temperature_c", "The card's temperature."},
    {"device_power_watts", "power_w", "The power that the card draws."},
    {"device_power_limit_watts", "power_limit_w", "The card's power limit."},
    {"device_utilization_ratio", "utilization", "How busy the driver finds the card, from 0 to 1."},
    {"device_clock_hertz", "clock_mhz", "The card's core clock.", .scale = 1e6},
    {"device_memory_clock_hertz", "memory_clock_mhz", "The card's memory clock.", .scale = 1e6},
    {"device_pcie_lanes", "pcie_width", "The width of the card's PCIe link."},
    {"device_throttled", "throttled", "1 for each cause that holds the card's clocks down.", "cause"},
    {NULL},
};

static const struct metric project_descriptions[] = {
    {"project_info", "one", "Always 1; the label is the project's name."},
    {NULL},
};

static const struct metric project_metrics[] = {
    {"tasks", "counts", "Live tasks, by state.", "state"},
    {"project_suspended", "suspended", "Whether the project is suspended."},
    {"project_no_new_work", "no_new_work", "Whether no more work is fetched from the project."},
    {"project_resource_share", "resource_share", "The project's resource share."},
    {"project_credit", "credit", "Total credit, as the project last gave it.", "holder"},
    {"project_recent_credit", "recent_credit", "Recent average credit a day.", "holder"},
    {"project_queued_seconds", "queued_s", "The device time that the project's tasks are forecast to need."},
    {"project_tasks_at_risk", "at_risk", "Tasks that must run first to meet their deadlines."},
    {"project_contact_failing", "failing", "Whether the latest contact with the scheduler failed."},
    {"project_last_contact_timestamp_seconds", "last_contact", "When the scheduler last answered."},
    {"project_next_deadline_timestamp_seconds", "next_deadline", "The earliest deadline of its tasks."},
    {"transfers", "transfer_files", "Files that are being transferred, or wait to be.", "direction"},
    {"transfers_failing", "transfer_failing", "Transfers that have failed at least once.", "direction"},
    {"transfer_remaining_bytes", "transfer_bytes", "Bytes still to be transferred.", "direction"},
    {NULL},
};

static void append_label(GString *labels, const char *name, const char *value)
{
    g_autoptr(GString) escaped = g_string_new(value);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    g_string_replace(escaped, "\n", "\\n", 0);
    g_string_append_printf(labels, "%s%s=\"%s\"", labels->len ? "," : "", name, escaped->str);
}

static void append_sample(GString *out, const struct metric *metric, const GString *labels,
                          const json_t *value)
{
    if (!json_is_number(value) && !json_is_boolean(value))
        return;
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    double number = json_is_true(value) ? 1 : json_number_value(value) * (metric->scale ? metric->scale : 1);
    g_string_append_printf(out, "pulsard_%s%s%s%s %s\n", metric->name, labels->len ? "{" : "", labels->str,
                           labels->len ? "}" : "", g_ascii_formatd(text, sizeof text, "%.15g", number));
}

static void append_samples(GString *out, const struct metric *metric, const json_t *row,
                           const char *const *label_names)
{
    g_autoptr(GString) labels = g_string_new(NULL);
    for (; *label_names; label_names++)
        append_label(labels, *label_names, values_get_text(row, *label_names, ""));
    json_t *value = json_object_get(row, metric->key);
    if (!metric->label) {
        append_sample(out, metric, labels, value);
        return;
    }
    size_t common = labels->len;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        append_label(g_string_truncate(labels, common), metric->label, json_object_iter_key(at));
        append_sample(out, metric, labels, json_object_iter_value(at));
    }
}

/* Each row gives a sample, whose labels are its members of those names. */
static void append_families(GString *out, const struct metric *metrics, const json_t *rows,
                            const char *const *label_names)
{
    for (const struct metric *metric = metrics; metric->name; metric++) {
        g_string_append_printf(out, "# HELP pulsard_%s %s\n# TYPE pulsard_%s %s\n", metric->name,
                               metric->help, metric->name,
                               g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
        for (size_t i = 0; i < json_array_size(rows); i++)
            append_samples(out, metric, json_array_get(rows, i), label_names);
    }
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void add_to(json_t *object, const char *key, double amount)
{
    json_object_set_new(object, key, json_real(values_get_real(object, key) + amount));
}

static json_t *account_row(const json_t *account)
{
    json_t *row = json_deep_copy(account);
    json_object_set_new(row, "ended",
                        json_pack("{sf sf sf}", "done", values_get_real(row, "done"), "failed",
                                  values_get_real(row, "failed"), "aborted",
                                  values_get_real(row, "aborted")));
    return row;
}

static void complete_device(json_t *device, const json_t *tasks)
{
    const char *id = values_get_text(device, "id", "");
    int running = 0;
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *task = json_array_get(tasks, i);
        running += g_str_equal(values_get_text(task, "state", ""), "running") &&
                   g_str_equal(values_get_text(task, "device_id", ""), id);
    }
    json_t *held = json_object(), *holds = json_object_get(device, "holds");
    for (void *at = json_object_iter(holds); at; at = json_object_iter_next(holds, at))
        json_object_set_new(held, json_object_iter_key(at), json_true());
    json_object_del(device, "clock_mhz"); /* the probe's is the highest, not the present one */
    json_object_update(device, json_object_get(device, "sensors"));
    json_t *throttled = json_object();
    g_auto(GStrv) causes = values_to_strv(json_object_get(device, "throttle"));
    for (char **cause = causes; *cause; cause++)
        json_object_set_new(throttled, *cause, json_true());
    json_object_update_new(device, json_pack("{ss si si so so}", "device", id, "one", 1, "running", running,
                                             "causes", held, "throttled", throttled));
}

static json_t *directions(void)
{
    return json_pack("{si si}", "download", 0, "upload", 0);
}

/* `status` lists only the first few transfers. */
static void add_transfers(json_t *project, const struct project *row)
{
    json_auto_t *transfers = boinc_transfers(row, SIZE_MAX);
    json_t *files = directions(), *failing = directions(), *bytes = directions();
    for (size_t i = 0; i < json_array_size(transfers); i++) {
        const json_t *transfer = json_array_get(transfers, i);
        const char *direction = values_get_text(transfer, "direction", "");
        add_to(files, direction, 1);
        add_to(failing, direction, values_get_real(transfer, "failures") > 0);
        add_to(bytes, direction,
               MAX(values_get_real(transfer, "bytes") - values_get_real(transfer, "done_bytes"), 0));
    }
    json_object_update_new(project, json_pack("{so so so}", "transfer_files", files, "transfer_failing",
                                              failing, "transfer_bytes", bytes));
}

static void complete_project(json_t *project, const struct queue *queue)
{
    const char *url = values_get_text(project, "url", "");
    json_object_update_new(project, json_pack("{ss si}", "project", url, "one", 1));
    const struct project *row = queue_find_project(queue, url);
    if (!row || !boinc_account(row))
        return;
    add_transfers(project, row);
    json_object_update_new(project, json_pack("{sb s{sf sf} s{sf sf}}", "failing",
                                              !!values_get_text(project, "problem", NULL), "credit", "user",
                                              values_get_real(project, "user_credit"), "host",
                                              values_get_real(project, "host_credit"), "recent_credit",
                                              "user", values_get_real(project, "user_recent_credit"), "host",
                                              values_get_real(project, "host_recent_credit")));
}

struct scrape {
    struct services *services;
    GString *text;
    metrics_fn *done;
    void *data;
};

static void on_status(enum api_status outcome G_GNUC_UNUSED, json_t *reply, void *data)
{
    g_autofree struct scrape *scrape = data;
    g_autoptr(GString) out = scrape->text;
    json_auto_t *status = json_deep_copy(reply);
    json_t *devices = json_object_get(status, "devices"), *projects = json_object_get(status, "projects");
    for (size_t i = 0; i < json_array_size(devices); i++)
        complete_device(json_array_get(devices, i), json_object_get(status, "tasks"));
    for (size_t i = 0; i < json_array_size(projects); i++)
        complete_project(json_array_get(projects, i), scrape->services->queue);
    json_auto_t *daemon = json_pack("[{ss si sb}]", "version", PACKAGE_VERSION, "one", 1, "writable",
                                    !values_get_text(status, "trouble", NULL));

    append_families(out, daemon_metrics, daemon, LABELS("version"));
    append_families(out, state_metrics, daemon, LABELS(NULL));
    append_families(out, device_descriptions, devices,
                    LABELS("device", "name", "vendor", "backend", "driver"));
    append_families(out, device_metrics, devices, LABELS("device"));
    append_families(out, project_descriptions, projects, LABELS("project", "name"));
    append_families(out, project_metrics, projects, LABELS("project"));
    scrape->done(out, scrape->data);
}

static void on_totals(json_t *accounts, void *data)
{
    struct scrape *scrape = data;
    json_auto_t *rows = json_array(), *no_parameters = json_object();
    for (size_t i = 0; i < json_array_size(accounts); i++)
        json_array_append_new(rows, account_row(json_array_get(accounts, i)));
    append_families(scrape->text, account_metrics, rows, LABELS("device", "project", "app"));
    api_handle(scrape->services, "GET", "/api/status", no_parameters, on_status, scrape);
}

void metrics_write(struct services *services, metrics_fn *done, void *data)
{
    struct scrape scrape = {services, g_string_new(NULL), done, data};
    totals_read(services->monitor->totals, on_totals, g_memdup2(&scrape, sizeof scrape));
}
