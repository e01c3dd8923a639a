#include "client/commands/pause.h"

#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "common/clock.h"
#include "common/error.h"

#define POLL_S 0.2

static const struct flag pause_flags[] = {
    {"gpu", "CARD", "Only the card with this number, id or PCI address"},
    {"for", "TIME", "Resume after this long, as in 90s, 45m, 1h30m or 2d"},
    {"wait", NULL, "Return when the tasks have left the cards"},
    {NULL},
};

static const struct flag resume_flags[] = {
    {"gpu", "CARD", "Only the card with this number, id or PCI address"},
    {"force", NULL, "Run even while the settings would pause, as on battery"},
    {"for", "TIME", "Force it only for this long"},
    {NULL},
};

/* 0 if it is not a time. */
static double read_seconds(const char *text)
{
    static const char units[] = "smhd";
    static const double unit_s[] = {1, 60, 3600, 86400};
    if (!g_regex_match_simple("^(\\d{1,9}(\\.\\d+)?|(\\d{1,9}(\\.\\d+)?[smhd])+)\\z", text, G_REGEX_RAW, 0))
        return 0;
    double seconds = 0;
    for (char *end; *text; text = end + (*end != '\0')) {
        double number = g_ascii_strtod(text, &end);
        seconds += number * (*end ? unit_s[strchr(units, *end) - units] : 1);
    }
    return seconds;
}

static void print_run_modes(const json_t *reply)
{
    const json_t *run_modes = json_object_get(reply, "orders");
    for (size_t i = 0; i < json_array_size(run_modes); i++)
        output_line("%s: %s", values_get_text(json_array_get(run_modes, i), "gpu", "All cards"),
                    values_get_text(json_array_get(run_modes, i), "text", ""));
}

static bool is_clearing(const json_t *status)
{
    const json_t *devices = json_object_get(status, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        const char *mode = values_get_text(device, "mode", "");
        if ((g_str_equal(mode, "pause") || g_str_equal(mode, "drain")) &&
            values_get_real(device, "task_count") > 0)
            return true;
    }
    return false;
}

static bool wait_until_clear(const struct invocation *invocation, GError **error)
{
    for (;; clock_sleep(POLL_S)) {
        json_auto_t *status = call_api(invocation, "GET", "/api/status", NULL, error);
        if (!is_clearing(status))
            return status != NULL;
    }
}

static bool set_run_mode(const struct invocation *invocation, const char *path, GError **error)
{
    const char *span = command_flag(invocation, "for");
    double seconds = span ? read_seconds(span) : 0;
    if (span && seconds <= 0)
        return error_set(error, ERROR_USAGE, "--for: '%s' is not a time such as 90s, 45m, 1h30m or 2d", span);
    json_t *body = json_pack("{so so sb}", "gpu", values_text(command_flag(invocation, "gpu")), "seconds",
                             span ? json_real(seconds) : json_null(), "force",
                             command_flag(invocation, "force") != NULL);
    json_auto_t *reply = call_api(invocation, "POST", path, body, error);
    print_run_modes(reply);
    return reply && (!command_flag(invocation, "wait") || wait_until_clear(invocation, error));
}

static bool run_pause(const struct invocation *invocation, GError **error)
{
    return set_run_mode(invocation, "/api/pause", error);
}

static bool run_drain(const struct invocation *invocation, GError **error)
{
    return set_run_mode(invocation, "/api/drain", error);
}

static bool run_resume(const struct invocation *invocation, GError **error)
{
    return set_run_mode(invocation, "/api/resume", error);
}

static void print_tuning(const json_t *tuning)
{
    output_line("%s runs %.0f at once of %s: %s", values_get_text(tuning, "device_id", ""),
                values_get_real(tuning, "count"), values_get_text(tuning, "app", ""),
                values_get_text(tuning, "verdict", ""));
    const json_t *trials = json_object_get(tuning, "trials");
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        output_line("  %2.0f at once: throughput %.2f, %.1f tasks an hour, over %.0f s",
                    values_get_real(trial, "count"), values_get_real(trial, "speedup"),
                    values_get_real(trial, "tasks_per_hour"), values_get_real(trial, "seconds"));
    }
}

void pause_print_status(const json_t *status)
{
    const json_t *devices = json_object_get(status, "devices"), *tuning = json_object_get(status, "tuning");
    const json_t *conditions = json_object_get(status, "conditions"),
                 *cores = json_object_get(status, "cores");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        if (values_get_text(device, "spare_reason", NULL) && !values_get_text(device, "idle_reason", NULL))
            output_line("%s has a place free: %s", values_get_text(device, "id", ""),
                        values_get_text(device, "spare_reason", ""));
    }
    for (size_t i = 0; i < json_array_size(tuning); i++)
        print_tuning(json_array_get(tuning, i));
    print_run_modes(status);
    const char *note = values_get_text(conditions, "user_note", NULL);
    if (!g_str_equal(values_get_text(conditions, "user", "unwatched"), "unwatched"))
        output_line("User: %s%s%s", values_get_text(conditions, "user", ""), note ? "; " : "",
                    note ? note : "");
    if (!g_str_equal(values_get_text(conditions, "power", "unwatched"), "unwatched"))
        output_line("Power: %s", values_get_text(conditions, "power", ""));
    if (values_get_real(cores, "reserved") > 0)
        output_line("Cores: %g of %g reserved", values_get_real(cores, "reserved"),
                    values_get_real(cores, "total"));
    if (values_get_text(status, "settings_trouble", NULL))
        output_line("Settings: %s", values_get_text(status, "settings_trouble", ""));
}

const struct command pause_command = {"pause", NULL, "Checkpoint the tasks and free the cards", pause_flags,
                                      .run = run_pause};
const struct command drain_command = {"drain", NULL, "Let the running tasks end, and start no more",
                                      pause_flags, .run = run_drain};
const struct command resume_command = {"resume", NULL, "End a pause or a drain", resume_flags,
                                       .run = run_resume};
