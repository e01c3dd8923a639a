/* The commands `status` and `devices`. */
#include "client/base/values.h"
#include "client/commands/account.h"
#include "client/commands/call.h"
#include "client/commands/follow.h"
#include "client/commands/manager.h"
#include "client/commands/output.h"
#include "client/commands/pause.h"

static const struct flag flags[] = {
    {"json", NULL, "Print JSON"},
    {NULL},
};

static const struct flag status_flags[] = {
    {"json", NULL, "Print JSON"},
    {"watch", NULL, "Draw it afresh each second, with timelines and bars; q quits"},
    {NULL},
};

static void print_sensors(const json_t *sensors)
{
    static const struct {
        const char *key, *unit;
        double scale;
    } shown[] = {{"utilization", "% busy", 100},
                 {"temperature_c", "°C", 1},
                 {"power_w", "W", 1},
                 {"clock_mhz", "MHz", 1}};
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(shown); i++)
        if (json_object_get(sensors, shown[i].key))
            g_string_append_printf(line, ", %.0f %s", values_get_real(sensors, shown[i].key) * shown[i].scale,
                                   shown[i].unit);
    const json_t *others = json_object_get(sensors, "others");
    for (size_t i = 0; i < json_array_size(others); i++)
        if (values_get_real(json_array_get(others, i), "share") >= 0.01)
            g_string_append_printf(line, "; %s has %.0f %%",
                                   values_get_text(json_array_get(others, i), "name", "an unknown process"),
                                   100 * values_get_real(json_array_get(others, i), "share"));
    if (line->len)
        output_line("  %s", line->str + 2);
}

static void print_turns(const json_t *turns)
{
    const char *mix = values_get_text(turns, "mix", NULL);
    if (mix && !json_is_true(json_object_get(turns, "settled")))
        output_line("  auto is trying turns for %s", mix);
    else if (mix)
        output_line("  %s run %s: turns changed the throughput by %+.0f %%", mix,
                    json_is_true(json_object_get(turns, "turns")) ? "in turns" : "freely",
                    100 * (values_get_real(turns, "speedup") - 1));
}

static void print_device(const json_t *device)
{
    const char *idle = values_get_text(device, "idle_reason", NULL);
    bool usable = json_is_true(json_object_get(device, "usable"));
    const char *id = values_get_text(device, "id", ""), *pci = values_get_text(device, "pci", id);
    g_autofree char *names = g_str_equal(id, pci) ? g_strdup(id) : g_strconcat(id, ", ", pci, NULL);
    g_autofree char *number = json_is_integer(json_object_get(device, "number"))
                                  ? g_strdup_printf("GPU %d, ", values_get_int(device, "number"))
                                  : g_strdup("");
    output_line("%s (%s), %s%.1f GiB: %s%s%s", values_get_text(device, "name", ""), names, number,
                values_get_real(device, "memory_bytes") / (1 << 30),
                usable ? values_get_text(device, "backend", "") : "not used",
                idle ? (usable ? ", idle: " : ": ") : "", idle ? idle : "");
    print_sensors(json_object_get(device, "sensors"));
    print_turns(json_object_get(device, "turns"));
}

static void print_backends(const json_t *device)
{
    const json_t *backends = json_object_get(device, "backends");
    for (size_t i = 0; i < json_array_size(backends); i++) {
        const json_t *backend = json_array_get(backends, i);
        const char *name = values_get_text(backend, "backend", "");
        const char *refusal = values_get_text(backend, "refusal", NULL);
        const char *choice =
            g_str_equal(name, values_get_text(device, "backend", "")) ? "chosen" : "available";
        output_line("  %-7s driver %s: %s%s", name, values_get_text(backend, "driver", "unknown"),
                    refusal ? "refused: " : choice, refusal ? refusal : "");
    }
}

static void print_problems(const json_t *reply)
{
    const json_t *problems = json_object_get(reply, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        output_line("No devices from %s: %s",
                    values_get_text(json_array_get(problems, i), "backend", "any API"),
                    values_get_text(json_array_get(problems, i), "reason", ""));
}

static void print_devices(const json_t *reply)
{
    const json_t *devices = json_object_get(reply, "devices");
    if (!json_array_size(devices))
        output_line("No device was found.");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        print_device(json_array_get(devices, i));
        print_backends(json_array_get(devices, i));
    }
    print_problems(reply);
}

static void print_project(json_t *project)
{
    g_autoptr(GString) counts = g_string_new(NULL);
    json_auto_t *phases = json_deep_copy(json_object_get(project, "counts"));
    int suspended = values_get_int(project, "suspended_tasks");
    json_object_set_new(phases, "ready", json_integer(values_get_int(phases, "ready") - suspended));
    json_object_set_new(phases, "suspended", json_integer(suspended));
    for (void *at = json_object_iter(phases); at; at = json_object_iter_next(phases, at))
        if (json_integer_value(json_object_iter_value(at)))
            g_string_append_printf(counts, "%s%lld %s", counts->len ? ", " : "",
                                   json_integer_value(json_object_iter_value(at)), json_object_iter_key(at));
    const char *note = values_get_text(project, "note", "");
    output_line("  %s: %s%s%s", values_get_text(project, "name", ""), counts->len ? counts->str : "no tasks",
                *note ? "; " : "", note);
    account_print(project);
}

static void print_watch(const json_t *watch)
{
    const char *note = values_get_text(watch, "note", NULL);
    if (json_is_object(watch))
        output_line("%s BOINC client at %s%s%s", note ? "Waiting for a" : "Watching the",
                    values_get_text(watch, "address", ""), note ? ": " : "", note ? note : "");
}

static void print_preferences(const json_t *preferences)
{
    const json_t *values = json_object_get(preferences, "values");
    if (values_get_text(preferences, "trouble", NULL))
        output_line("Trouble: %s", values_get_text(preferences, "trouble", ""));
    if (!values_get_text(preferences, "source", NULL) &&
        !json_is_true(json_object_get(preferences, "override")))
        return;
    if (!json_is_true(json_object_get(preferences, "followed"))) {
        output_line("Preferences: not followed, since follow_preferences is false");
        return;
    }
    g_autoptr(GHashTable) shown = g_hash_table_new(g_str_hash, g_str_equal);
    output_line("Preferences:");
    for (size_t i = 0; i < json_array_size(values); i++) {
        const char *origin = values_get_text(json_array_get(values, i), "origin", "");
        if (!g_hash_table_add(shown, (char *)origin))
            continue;
        output_line("  From %s:", origin);
        for (size_t j = i; j < json_array_size(values); j++) {
            const json_t *value = json_array_get(values, j);
            if (g_str_equal(values_get_text(value, "origin", ""), origin))
                output_line("    %s = %s", values_get_text(value, "name", ""),
                            *values_get_text(value, "value", "") ? values_get_text(value, "value", "")
                                                                 : "\"\"");
        }
    }
}

static size_t count_cards(const json_t *status)
{
    const json_t *devices = json_object_get(status, "devices");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(devices); i++)
        count += !json_is_true(json_object_get(json_array_get(devices, i), "is_cpu"));
    return count;
}

/* A model's name does not tell a host's cards apart. */
static void add_addresses(json_t *tasks, const json_t *devices)
{
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        json_t *task = json_array_get(tasks, i);
        const json_t *device = values_find(devices, "id", values_get_text(task, "device_id", ""));
        if (device)
            json_object_set_new(
                task, "device",
                json_sprintf("%s (%s)", values_get_text(device, "name", ""),
                             values_get_text(device, "pci", values_get_text(device, "id", ""))));
    }
}

static void print_launch_bound(const json_t *task)
{
    const json_t *profile = json_object_get(task, "profile");
    if (json_is_true(json_object_get(profile, "launch_bound")) &&
        json_is_number(json_object_get(task, "gpu_share")))
        output_line("%s is launch-bound: it makes %.0f launches a second, and the card idles between them "
                    "for %.0f %% "
                    "of the time. More tasks per card would help; try 'pulsard set tasks_per_gpu auto'",
                    values_get_text(task, "task", ""), values_get_real(profile, "launches_per_s"),
                    100 * values_get_real(profile, "gaps_s") / values_get_real(profile, "active_s"));
}

static void print_tasks(const json_t *status)
{
    static const struct column columns[] = {
        {"TASK", "task"},
        {"PROJECT", "project"},
        {"STATE", "state"},
        {"DONE", "fraction", COLUMN_PERCENT},
        {"DEVICE", "device"},
        {"BACKEND", "backend"},
        {"ELAPSED s", "elapsed_s", COLUMN_FIGURE},
        {"GPU s", "gpu_s", COLUMN_FIGURE},
        {"WAIT s", "wait_s", COLUMN_FIGURE},
        {NULL},
    };
    json_auto_t *tasks = json_deep_copy(json_object_get(status, "tasks"));
    for (size_t i = 0; i < json_array_size(tasks); i++)
        json_object_set_new(json_array_get(tasks, i), "state",
                            json_string(output_task_state(json_array_get(tasks, i))));
    if (count_cards(status) > 1)
        add_addresses(tasks, json_object_get(status, "devices"));
    if (json_array_size(tasks))
        output_table(columns, tasks);
    output_task_notes(tasks);
    for (size_t i = 0; i < json_array_size(tasks); i++)
        print_launch_bound(json_array_get(tasks, i));
}

static void print_status(const json_t *status)
{
    bool running = json_is_true(json_object_get(status, "running"));
    output_line("pulsard %s is %s on %s", values_get_text(status, "version", ""),
                running ? "running" : "not running", values_get_text(status, "state_dir", ""));
    if (values_get_text(status, "trouble", NULL))
        output_line("Trouble: %s", values_get_text(status, "trouble", ""));
    const json_t *devices = json_object_get(status, "devices"),
                 *projects = json_object_get(status, "projects");
    for (size_t i = 0; i < json_array_size(devices); i++)
        print_device(json_array_get(devices, i));
    if (running && count_cards(status) == 0) {
        print_problems(status);
        output_line("No card has been found yet; see 'pulsard doctor'");
    }
    pause_print_status(status);
    print_preferences(json_object_get(status, "preferences"));
    print_watch(json_object_get(status, "watch"));
    manager_print(status);
    output_line("Projects:");
    for (size_t i = 0; i < json_array_size(projects); i++)
        print_project(json_array_get(projects, i));
    print_tasks(status);
}

static bool show(const struct invocation *invocation, const char *path, void (*print)(const json_t *reply),
                 GError **error)
{
    json_auto_t *reply = call_api(invocation, "GET", path, NULL, error);
    if (reply)
        (command_flag(invocation, "json") ? output_json : print)(reply);
    return reply != NULL;
}

static bool show_status(const struct invocation *invocation, GError **error)
{
    if (command_flag(invocation, "watch"))
        return follow_status(invocation, error);
    return show(invocation, "/api/status", print_status, error);
}

static bool show_devices(const struct invocation *invocation, GError **error)
{
    return show(invocation, "/api/devices", print_devices, error);
}

const struct command status_command = {"status", NULL, "Show what each card and project is doing, and why",
                                       status_flags, .run = show_status};
const struct command devices_command = {"devices", NULL, "List the cards, their back ends, and each refusal",
                                        flags, .run = show_devices};
