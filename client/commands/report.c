/* The command `report`: the records of ended tasks, as a table, CSV or JSON. */
#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/commands/selection.h"
#include "common/error.h"

static const struct flag flags[] = {
    SELECTION_FLAGS,
    {"days", "N", "Only tasks that ended in the last N days"},
    {"json", NULL, "Print an array with an object for each task"},
    {"csv", NULL, "Print comma-separated values"},
    {NULL},
};

static const char *const csv_fields[] = {
    "task",     "project", "app",         "app_version", "state",      "error",       "device", "driver",
    "backend",  "sync",    "elapsed_s",   "gpu_s",       "gpu_method", "gpu_error_s", "wait_s", "cpu_s",
    "energy_j", "sharers", "shared_with", "device_id",   "work",       "started",     "ended",  NULL,
};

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

struct visitor {
    struct selection selection;
    void (*visit)(json_t *record, void *data);
    void *data;
};

static void visit_if_selected(json_t *record, void *data)
{
    const struct visitor *visitor = data;
    if (selection_holds(&visitor->selection, record))
        visitor->visit(record, visitor->data);
}

/* Records come a page at a time and are not kept: parsed, each takes over 4 KB. */
static bool visit_all(const struct invocation *invocation, void (*visit)(json_t *record, void *data),
                      void *data, GError **error)
{
    struct call_range range = CALL_ALL_RECORDS;
    struct visitor visitor = {.visit = visit, .data = data};
    return selection_read(&visitor.selection, invocation, "done|failed|aborted", error) &&
           call_records(invocation, &range, visit_if_selected, &visitor, error);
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

static void print_csv_titles(void)
{
    json_auto_t *titles = values_from_strv((char *const *)csv_fields);
    output_csv(titles);
}

static void print_csv_line(json_t *record, void *count)
{
    if ((*(size_t *)count)++ == 0)
        print_csv_titles();
    json_auto_t *cells = json_array();
    for (const char *const *field = csv_fields; *field; field++) {
        json_t *value = json_object_get(record, *field);
        json_array_append_new(cells, json_is_array(value) ? join_neighbours(value)
                                                          : (value ? json_incref(value) : json_null()));
    }
    output_csv(cells);
}

static bool print_csv(const struct invocation *invocation, GError **error)
{
    size_t count = 0;
    if (!visit_all(invocation, print_csv_line, &count, error))
        return false;
    if (count == 0)
        print_csv_titles();
    return true;
}

static void print_json_element(json_t *record, void *count)
{
    output_json_element(record, (*(size_t *)count)++);
}

/* After a failure the array stays open, so that no reader takes a part for the whole. */
static bool print_json(const struct invocation *invocation, GError **error)
{
    size_t count = 0;
    if (!visit_all(invocation, print_json_element, &count, error))
        return false;
    output_json_end(count);
    return true;
}

struct sheet {
    struct output_table *table; /* NULL until the first record */
    struct output_notes *notes;
    GPtrArray *errors;
};

static void add_to_sheet(json_t *record, void *data)
{
    struct sheet *sheet = data;
    if (!sheet->table)
        sheet->table = output_table_begin(columns);
    output_table_add(sheet->table, record);
    output_notes_add(sheet->notes, record);
    const char *error = values_get_text(record, "error", NULL);
    if (error)
        g_ptr_array_add(sheet->errors, g_strconcat(values_get_text(record, "task", ""), ": ", error, NULL));
}

static bool print_table(const struct invocation *invocation, GError **error)
{
    g_autoptr(GPtrArray) errors = g_ptr_array_new_with_free_func(g_free);
    struct sheet sheet = {NULL, output_notes_begin(), errors};
    bool whole = visit_all(invocation, add_to_sheet, &sheet, error);
    if (sheet.table)
        output_table_end(sheet.table);
    else if (whole)
        output_line(selection_is_asked(invocation) ? "No ended task matches." : "No task has ended yet.");
    output_notes_end(sheet.notes);
    for (unsigned i = 0; i < errors->len; i++)
        output_line("%s", (const char *)errors->pdata[i]);
    return whole;
}

static bool report(const struct invocation *invocation, GError **error)
{
    if (command_flag(invocation, "json") && command_flag(invocation, "csv"))
        return error_set(error, ERROR_USAGE, "--json and --csv exclude each other");
    if (command_flag(invocation, "json"))
        return print_json(invocation, error);
    return command_flag(invocation, "csv") ? print_csv(invocation, error) : print_table(invocation, error);
}

const struct command report_command = {"report", NULL, "Show the times of ended tasks", flags, .run = report};
