#include "client/boinc/equivalents.h"

#include <math.h>

#include "client/base/values.h"
#include "client/settings/hours.h"
#include "client/settings/value.h"

enum { DAY_MINUTES = 24 * 60 };

/* The stock client holds at least this much work. */
static const double LEAST_BUFFER_HOURS = 0.05;

struct equivalent {
    const char *setting;
    const char *inputs[4];
    char *(*read)(const struct equivalent *rule, const json_t *all);
    void (*write)(const struct equivalent *rule, json_t *all, const struct settings *settings);
    double scale;      /* the setting's units in one of the preference's */
    bool zero_is_most; /* the preference's 0 is no limit */
};

static void put(json_t *all, const char *name, double value)
{
    json_object_set_new(all, name, json_real(value));
}

static char *number_for(const struct equivalent *rule, double value)
{
    const struct setting *setting = setting_find(rule->setting, NULL);
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    value = CLAMP(setting->type == SETTING_INT ? floor(value) : value, setting->least, setting->most);
    return g_strdup(g_ascii_formatd(text, sizeof text, "%.7g", value));
}

static char *read_number(const struct equivalent *rule, const json_t *all)
{
    double value = values_get_real(all, rule->inputs[0]);
    return number_for(rule, value == 0 && rule->zero_is_most ? G_MAXINT : value * rule->scale);
}

static void write_number(const struct equivalent *rule, json_t *all, const struct settings *settings)
{
    put(all, rule->inputs[0], settings_real(settings, rule->setting, NULL) / rule->scale);
}

/* Each input is a permission to run. */
static char *read_pause(const struct equivalent *rule, const json_t *all)
{
    bool pause = false;
    for (const char *const *input = rule->inputs; *input; input++)
        pause |= values_get_real(all, *input) == 0;
    return g_strdup(pause ? "true" : "false");
}

/* With no time to wait after the last input, the stock client never finds the computer in use. */
static char *read_use(const struct equivalent *rule, const json_t *all)
{
    return values_get_real(all, "idle_time_to_run") > 0 ? read_pause(rule, all) : g_strdup("false");
}

static void write_pause(const struct equivalent *rule, json_t *all, const struct settings *settings)
{
    for (const char *const *input = rule->inputs; *input; input++)
        put(all, *input, !settings_bool(settings, rule->setting, NULL));
}

static double low_hours(const json_t *all)
{
    return fmax(24 * values_get_real(all, "work_buf_min_days"), LEAST_BUFFER_HOURS);
}

static double high_hours(const json_t *all)
{
    return low_hours(all) + 24 * values_get_real(all, "work_buf_additional_days");
}

static char *read_buffer(const struct equivalent *rule, const json_t *all)
{
    return number_for(rule, high_hours(all));
}

static char *read_refill(const struct equivalent *rule, const json_t *all)
{
    return number_for(rule, 100 * low_hours(all) / high_hours(all));
}

static void write_buffer(const struct equivalent *rule, json_t *all, const struct settings *settings)
{
    double days = settings_real(settings, "work_buffer_hours", NULL) / 24;
    double low = days * settings_real(settings, "work_refill_percent", NULL) / 100;
    put(all, rule->inputs[0], low);
    put(all, rule->inputs[1], days - low);
}

/* A period of 0 lifts the preferences' limit, and must not lift one that the owner has set. */
static char *read_quota(const struct equivalent *rule, const json_t *all)
{
    return values_get_real(all, "daily_xfer_period_days") >= 1
               ? read_number(rule, all)
               : g_strdup(setting_find(rule->setting, NULL)->fallback);
}

static void write_quota(const struct equivalent *rule G_GNUC_UNUSED, json_t *all,
                        const struct settings *settings)
{
    put(all, "daily_xfer_limit_mb", settings_real(settings, "transfer_limit_mb", NULL));
    put(all, "daily_xfer_period_days", settings_real(settings, "transfer_limit_days", NULL));
}

static int minute_of(const json_t *hour)
{
    return (int)lround(60 * CLAMP(json_number_value(hour), 0, 24));
}

static void add_span(GString *text, const char *day, int start, int end)
{
    if (start != end)
        g_string_append_printf(text, "%s%s%02d:%02d-%02d:%02d", text->len ? ", " : "", day, start / 60,
                               start % 60, end / 60, end % 60);
}

/* BOINC judges a moment by its own day's hours, so those that cross midnight are two spans of that day. */
static void add_day(GString *text, const char *day, int start, int end)
{
    if (start == end) {
        add_span(text, day, 0, DAY_MINUTES);
    } else if (start < end || (!*day && start < DAY_MINUTES && end > 0)) {
        add_span(text, day, start, end);
    } else {
        add_span(text, day, 0, end);
        add_span(text, day, start, DAY_MINUTES);
    }
}

static char *read_hours(const struct equivalent *rule, const json_t *all)
{
    static const char *const names[] = {"sun ", "mon ", "tue ", "wed ", "thu ", "fri ", "sat "};
    int start = minute_of(json_object_get(all, rule->inputs[0]));
    int end = minute_of(json_object_get(all, rule->inputs[1]));
    const json_t *days = json_object_get(all, rule->inputs[2]);
    if (!days && (start == end || end - start == DAY_MINUTES))
        return g_strdup("");
    g_autoptr(GString) text = g_string_new(NULL);
    if (!days)
        add_day(text, "", start, end);
    for (size_t day = 0; days && day < G_N_ELEMENTS(names); day++) {
        const json_t *own = json_object_get(days, (char[]){(char)('0' + day), '\0'});
        add_day(text, names[day], own ? minute_of(json_array_get(own, 0)) : start,
                own ? minute_of(json_array_get(own, 1)) : end);
    }
    return g_strdup(text->len ? text->str : HOURS_NEVER);
}

static void drop_hours(const struct equivalent *rule, json_t *all,
                       const struct settings *settings G_GNUC_UNUSED)
{
    for (const char *const *input = rule->inputs; *input; input++)
        json_object_del(all, *input);
}

static const struct equivalent RULES[] = {
    {"pause_when_active", {"run_if_user_active", "run_gpu_if_user_active"}, read_use, write_pause},
    {"quiet_seconds", {"idle_time_to_run"}, read_number, write_number, 60},
    {"pause_on_battery", {"run_on_batteries"}, read_pause, write_pause},
    {"work_hours", {"start_hour", "end_hour", "day_prefs"}, read_hours, drop_hours},
    {"network_hours", {"net_start_hour", "net_end_hour", "net_day_prefs"}, read_hours, drop_hours},
    {"work_buffer_hours", {"work_buf_min_days", "work_buf_additional_days"}, read_buffer, write_buffer},
    {"work_refill_percent", {"work_buf_min_days", "work_buf_additional_days"}, read_refill, write_buffer},
    {"checkpoint_seconds", {"disk_interval"}, read_number, write_number, 1},
    {"disk_limit_gb", {"disk_max_used_gb"}, read_number, write_number, 1, true},
    {"disk_limit_percent", {"disk_max_used_pct"}, read_number, write_number, 1, true},
    {"disk_min_free_gb", {"disk_min_free_gb"}, read_number, write_number, 1},
    {"download_kib_per_second", {"max_bytes_sec_down"}, read_number, write_number, 1.0 / 1024},
    {"upload_kib_per_second", {"max_bytes_sec_up"}, read_number, write_number, 1.0 / 1024},
    {"transfer_limit_mb", {"daily_xfer_limit_mb", "daily_xfer_period_days"}, read_quota, write_quota, 1},
    {"transfer_limit_days", {"daily_xfer_period_days"}, read_quota, write_quota, 1},
    {NULL},
};

json_t *equivalents_to_settings(const json_t *all, const json_t *stated)
{
    json_t *texts = json_object();
    for (const struct equivalent *rule = RULES; rule->setting; rule++) {
        const char *const *input = rule->inputs;
        while (*input && !json_object_get(stated, *input))
            input++;
        g_autofree char *text = *input ? rule->read(rule, all) : NULL;
        if (text)
            json_object_set_new(texts, rule->setting, json_string(text));
    }
    return texts;
}

void equivalents_follow_settings(json_t *all, const struct settings *settings)
{
    for (const struct equivalent *rule = RULES; rule->setting; rule++) {
        g_autofree char *text = rule->read(rule, all);
        if (!g_str_equal(text, settings_text(settings, rule->setting, NULL)))
            rule->write(rule, all, settings);
    }
}
