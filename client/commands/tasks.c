/* The commands `tasks` and `stderr`. */
#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/commands/selection.h"
#include "common/error.h"

#define STATES "fetching|ready|suspended|prepared|running|stopping|finishing|done|failed|aborted"
#define TAB "        "

static const struct flag flags[] = {
    SELECTION_FLAGS,
    {"json", NULL, "Print an array with an object for each task"},
    {NULL},
};

static const struct column columns[] = {
    {"TASK", "task"},
    {"PROJECT", "project"},
    {"APP", "app"},
    {"STATE", "state"},
    {"DONE", "fraction", COLUMN_PERCENT},
    {"ELAPSED s", "elapsed_s", COLUMN_FIGURE},
    {"DEADLINE", "due"},
    {"DEVICE", "device"},
    {NULL},
};

static void add_row(struct output_table *table, json_t *task)
{
    if (values_get_real(task, "deadline") > 0) {
        g_autofree char *due = output_time(values_get_real(task, "deadline"));
        json_object_set_new(task, "due", json_string(due));
    }
    json_object_set_new(task, "state", json_string(output_task_state(task)));
    output_table_add(table, task);
}

static bool list_tasks(const struct invocation *invocation, GError **error)
{
    struct selection selection;
    if (!selection_read(&selection, invocation, STATES, error))
        return false;
    bool as_json = command_flag(invocation, "json"), whole = false;
    struct output_table *table = NULL;
    size_t count = 0;
    for (json_int_t after = 0; !whole;) {
        json_auto_t *page = call_api(invocation, "GET", "/api/tasks",
                                     json_pack("{so}", "after", json_sprintf("%lld", after)), error);
        if (!page)
            break;
        const json_t *tasks = json_object_get(page, "tasks");
        for (size_t i = 0; i < json_array_size(tasks); i++) {
            json_t *task = json_array_get(tasks, i);
            after = json_integer_value(json_object_get(task, "id"));
            if (!selection_holds(&selection, task))
                continue;
            if (as_json)
                output_json_element(task, count++);
            else
                add_row(table = table ? table : output_table_begin(columns), task);
        }
        whole = !json_is_true(json_object_get(page, "more"));
    }
    if (table)
        output_table_end(table);
    else if (whole && as_json)
        output_json_end(count);
    else if (whole)
        output_line(selection_is_asked(invocation) ? "No task matches." : "No task is on this host.");
    return whole;
}

static bool show_stderr(const struct invocation *invocation, GError **error)
{
    const char *name = invocation->operands[0];
    json_auto_t *reply =
        call_api(invocation, "GET", "/api/stderr", json_pack("{so}", "name", values_text(name)), error);
    if (!reply)
        return false;
    if (!values_get_text(reply, "text", NULL))
        return error_set(
            error, ERROR_VALUE,
            "no stderr is kept for '%s'; only the latest ended tasks of projects' applications have it",
            name);
    g_autoptr(GString) text = g_string_new(values_get_text(reply, "text", ""));
    g_string_replace(text, "\r\n", "\n", 0);
    g_string_replace(text, "\t", TAB, 0);
    g_auto(GStrv) lines = g_strsplit_set(g_strchomp(text->str), "\r\n", -1);
    for (char **line = lines; *line; line++)
        output_line("%s", *line);
    return true;
}

const struct command tasks_command = {"tasks", NULL, "List every task that is on this host", flags,
                                      .run = list_tasks};
const struct command stderr_command = {
    "stderr",          "NAME", "Print what an ended task's application wrote to stderr", NULL, 1, 1,
    .run = show_stderr};
