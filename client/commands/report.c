#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/core/values.h"
#include "common/error.h"

static const struct flag flags[] = {
    {"json", NULL, "Print an array with an object for each task"},
    {"csv", NULL, "Print comma-separated values"},
    {NULL},
};

static const char *const csv_fields[] = {
    "task",     "project", "app",         "app_version", "state",      "error",       "device", "driver",
    "backend",  "sync",    "elapsed_s",   "gpu_s",       "gpu_method", "gpu_error_s", "wait_s", "cpu_s",
    "energy_j", "sharers", "shared_with", "device_id",   "work",       "started",     "ended",  NULL,
};

static void keep_record(json_t *record, void *records)
{
    json_array_append(records, record);
}

static json_t *join_neighbours(const json_t *neighbours)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(neighbours); i++)
        g_string_append_printf(text, "%s%s %s", i ? "; " : "",
                               values_get_text(json_array_get(neighbours, i), "app", ""),
                               values_get_text(json_array_get(neighbours, i), "app_version", ""));
    return json_string(g_strchomp(text->str));
}

static void print_csv(const json_t *records)
{
    json_auto_t *titles = values_from_strv((char *const *)csv_fields);
    output_csv(titles);
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_auto_t *cells = json_array();
        for (const char *const *field = csv_fields; *field; field++) {
            json_t *value = json_object_get(json_array_get(records, i), *field);
            json_array_append_new(cells, json_is_array(value) ? join_neighbours(value)
                                                              : (value ? json_incref(value) : json_null()));
        }
        output_csv(cells);
    }
}

static void print_table(const json_t *records)
{
    static const struct column columns[] = {
        {"TASK", "task"},
        {"PROJECT", "project"},
        {"STATE", "state"},
        {"DEVICE", "device"},
        {"BACKEND", "backend"},
        {"ELAPSED s", "elapsed_s", COLUMN_FIGURE},
        {"GPU s", "gpu_s", COLUMN_FIGURE},
        {"WAIT s", "wait_s", COLUMN_FIGURE},
        {"CPU s", "cpu_s", COLUMN_FIGURE},
        {"SHARERS", "sharers", COLUMN_FIGURE},
        {NULL},
    };
    if (!json_array_size(records)) {
        output_line("No task has ended yet.");
        return;
    }
    output_table(columns, records);
    output_task_notes(records);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        if (values_get_text(record, "error", NULL))
            output_line("%s: %s", values_get_text(record, "task", ""), values_get_text(record, "error", ""));
    }
}

static bool report(const struct invocation *invocation, GError **error)
{
    if (command_flag(invocation, "json") && command_flag(invocation, "csv"))
        return error_set(error, ERROR_USAGE, "--json and --csv exclude each other");
    json_auto_t *records = json_array();
    struct call_range range = CALL_ALL_RECORDS;
    if (!call_records(invocation, &range, keep_record, records, error))
        return false;
    if (command_flag(invocation, "json"))
        output_json(records);
    else if (command_flag(invocation, "csv"))
        print_csv(records);
    else
        print_table(records);
    return true;
}

const struct command report_command = {"report", NULL, "Show the times of ended tasks", flags, .run = report};
