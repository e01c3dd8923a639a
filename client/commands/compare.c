/* The command `compare`, which prints the daemon's comparison as tables and sentences. */
#include <math.h>

#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"

static const struct flag flags[] = {
    {"by", "WHAT", "version (the default), backend, sync, device, driver or neighbours"},
    {"project", "NAME|URL", "Only this project"},
    {"app", "NAME", "Only this application"},
    {"days", "N", "Only tasks that ended in the last N days"},
    {"margin", "PERCENT", "A smaller difference is of no account (2)"},
    {"json", NULL, "Print JSON"},
    {NULL},
};

static json_t *show_interval(const json_t *interval)
{
    double mean = values_get_reading(interval, "mean"), half = values_get_reading(interval, "high") - mean;
    if (!(mean > 0))
        return json_null();
    int decimals = (int)CLAMP(3 - floor(log10(mean)), 0, 6);
    return isnan(half) ? json_sprintf("%.*f", decimals, mean)
                       : json_sprintf("%.*f ± %.*f", decimals, mean, decimals, half);
}

static json_t *show_rest_of_card(const json_t *rates)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 1; i < json_array_size(rates); i++)
        g_string_append_printf(text, "%s%.1f %s", i > 1 ? ", " : "",
                               values_get_real(json_array_get(rates, i), "tasks_per_hour"),
                               values_get_text(json_array_get(rates, i), "app", ""));
    return values_text(text->len ? text->str : NULL);
}

static void print_groups(const char *by, const json_t *groups)
{
    g_autofree char *title = g_ascii_strup(by, -1);
    const struct column columns[] = {
        {title, "name"},
        {"TASKS", "tasks", COLUMN_COUNT},
        {"GPU s", "gpu"},
        {"ELAPSED s", "elapsed"},
        {"ENERGY J", "energy"},
        {"SHARERS", "sharers", COLUMN_FIGURE},
        {"CARD TASKS/h", "card_tasks_per_hour", COLUMN_FIGURE},
        {"AND OF OTHERS", "others"},
        {NULL},
    };
    json_auto_t *rows = json_deep_copy(groups);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        for (const char *const *key = (const char *const[]){"gpu", "elapsed", "energy", NULL}; *key; key++)
            json_object_set_new(row, *key, show_interval(json_object_get(row, *key)));
        json_object_set_new(row, "others", show_rest_of_card(json_object_get(row, "card_throughput")));
    }
    output_table(columns, rows);
}

static void print_heading(const json_t *comparison)
{
    const char *device = values_get_text(comparison, "device", NULL);
    const char *family = values_get_text(comparison, "family", NULL);
    bool is_search = g_str_equal(values_get_text(comparison, "unit", ""), "work");
    g_autofree char *unit =
        family ? g_strdup_printf("the family %s", family)
               : g_strdup_printf("%.4g %s", values_get_real(comparison, "typical_work"),
                                 is_search ? "templates times padded length" : "estimated operations");
    output_line("%s, %s%s%s, for a task of %s:", values_get_text(comparison, "project", ""),
                values_get_text(comparison, "app", ""), device ? ", on " : "", device ? device : "", unit);
}

static void print_comparison(const char *by, const json_t *comparison)
{
    print_heading(comparison);
    print_groups(by, json_object_get(comparison, "groups"));
    const json_t *verdicts = json_object_get(comparison, "verdicts");
    if (!json_array_size(verdicts))
        output_line("There is only one group, so nothing to compare by %s yet.", by);
    for (size_t i = 0; i < json_array_size(verdicts); i++) {
        output_line("%s", values_get_text(json_array_get(verdicts, i), "sentence", ""));
        g_auto(GStrv) notes = values_to_strv(json_object_get(json_array_get(verdicts, i), "notes"));
        for (char **note = notes; *note; note++)
            output_line("  %s", *note);
    }
}

static bool compare(const struct invocation *invocation, GError **error)
{
    json_t *parameters = json_object();
    for (const struct flag *flag = flags; flag->name; flag++)
        if (flag->value && command_flag(invocation, flag->name))
            json_object_set_new(parameters, flag->name, values_text(command_flag(invocation, flag->name)));
    json_auto_t *reply = call_api(invocation, "GET", "/api/compare", parameters, error);
    if (!reply)
        return false;
    if (command_flag(invocation, "json")) {
        output_json(reply);
        return true;
    }
    const json_t *comparisons = json_object_get(reply, "comparisons");
    if (!json_array_size(comparisons))
        output_line("Too few tasks to say: no such task is done yet.");
    for (size_t i = 0; i < json_array_size(comparisons); i++) {
        if (i > 0)
            output_line("%s", "");
        print_comparison(values_get_text(reply, "by", ""), json_array_get(comparisons, i));
    }
    return true;
}

const struct command compare_command = {
    "compare", NULL, "Say which version or setting is faster, by GPU time", flags, .run = compare};
