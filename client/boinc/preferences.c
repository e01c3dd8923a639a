#include "client/boinc/preferences.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "client/base/values.h"
#include "client/boinc/app_files.h"
#include "client/boinc/bounds.h"
#include "client/xml/writer.h"
#include "common/error.h"

enum { DAYS = 7 };

static const double LARGEST = G_MAXINT;

/* Those that pulsard does not follow are kept for applications, and for the tools' dialogs. */
static const struct preference {
    const char *name;
    enum { FLAG, WHOLE, REAL } kind;
    bool followed;
    double absent; /* what the stock client takes for a followed one that a web site leaves out */
} TABLE[] = {
    {"run_on_batteries", FLAG, true},
    {"run_if_user_active", FLAG, true},
    {"run_gpu_if_user_active", FLAG, true},
    {"idle_time_to_run", REAL, true, 3},
    {"start_hour", REAL, true},
    {"end_hour", REAL, true},
    {"net_start_hour", REAL, true},
    {"net_end_hour", REAL, true},
    {"work_buf_min_days", REAL, true, 0.1},
    {"work_buf_additional_days", REAL, true, 0.5},
    {"disk_interval", REAL, true, 60},
    {"disk_max_used_gb", REAL, true},
    {"disk_max_used_pct", REAL, true, 90},
    {"disk_min_free_gb", REAL, true, 0.1},
    {"max_bytes_sec_down", REAL, true},
    {"max_bytes_sec_up", REAL, true},
    {"daily_xfer_limit_mb", REAL, true},
    {"daily_xfer_period_days", WHOLE, true},
    {"battery_charge_min_pct", REAL},
    {"battery_max_temperature", REAL},
    {"confirm_before_connecting", FLAG},
    {"cpu_scheduling_period_minutes", REAL},
    {"cpu_usage_limit", REAL},
    {"dont_verify_images", FLAG},
    {"hangup_if_dialed", FLAG},
    {"leave_apps_in_memory", FLAG},
    {"max_cpus", WHOLE},
    {"max_ncpus_pct", REAL},
    {"network_wifi_only", FLAG},
    {"niu_cpu_usage_limit", REAL},
    {"niu_max_ncpus_pct", REAL},
    {"niu_suspend_cpu_usage", REAL},
    {"override_file_present", FLAG},
    {"ram_max_used_busy_pct", REAL},
    {"ram_max_used_idle_pct", REAL},
    {"suspend_cpu_usage", REAL},
    {"suspend_if_no_recent_input", REAL},
    {"vm_max_used_pct", REAL},
    {NULL},
};

static const struct week {
    const char *key, *start, *end;
} WEEKS[] = {{"day_prefs", "start_hour", "end_hour"}, {"net_day_prefs", "net_start_hour", "net_end_hour"}};

/* As in the stock client, a day whose hours are equal has none of its own. */
static void read_day(json_t *set, const struct xml *element, const struct week *week)
{
    int64_t day = xml_integer(element, "day_of_week", -1);
    double start = xml_real(element, week->start, 0), end = xml_real(element, week->end, 0);
    if (day < 0 || day >= DAYS || start == end)
        return;
    json_auto_t *addition = json_pack("{s{s[ff]}}", week->key, (char[]){(char)('0' + day), '\0'}, start, end);
    json_object_update_recursive(set, addition);
}

json_t *preferences_read(const struct xml *element)
{
    json_t *set = json_object();
    for (const struct preference *each = TABLE; each->name; each++) {
        double value =
            each->kind == FLAG ? xml_flag(element, each->name) : xml_real(element, each->name, NAN);
        if (xml_child(element, each->name) && !isnan(value))
            json_object_set_new(set, each->name, json_real(CLAMP(value, 0, LARGEST)));
    }
    XML_EACH (day, element, "day_prefs") {
        for (size_t i = 0; i < G_N_ELEMENTS(WEEKS); i++)
            read_day(set, day, &WEEKS[i]);
    }
    return set;
}

json_t *preferences_read_venues(const struct xml *element)
{
    json_t *venues = json_pack("{so}", "", preferences_read(element));
    XML_EACH (venue, element, "venue") {
        const char *name = xml_attribute(venue, "name");
        if (name && *name && strlen(name) <= BOINC_MAX_NAME_BYTES)
            json_object_set_new(venues, name, preferences_read(venue));
    }
    return venues;
}

json_t *preferences_read_override(const struct xml *root, GError **error)
{
    if (!xml_check_pairs(root, error))
        return NULL;
    for (const struct preference *each = TABLE; each->name; each++) {
        const char *text = xml_string(root, each->name, "");
        if (*text && isnan(xml_real(root, each->name, NAN))) {
            error_set(error, ERROR_VALUE, "<%s>: '%.40s' is not a number", each->name, text);
            return NULL;
        }
    }
    json_t *set = preferences_read(root);
    if (*xml_string(root, "host_venue", ""))
        json_object_set_new(set, "host_venue", values_text(xml_string(root, "host_venue", "")));
    return set;
}

json_t *preferences_load_override(const char *dir, GError **error)
{
    g_autofree char *path = g_build_filename(dir, PREFERENCES_OVERRIDE_FILE, NULL);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0)
        return NULL;
    g_autoptr(XmlDocument) root = app_files_read_xml(path, PREFERENCES_ELEMENT, BOINC_MAX_TEXT_BYTES, error);
    json_t *set = root ? preferences_read_override(root, error) : NULL;
    if (root && !set)
        g_prefix_error(error, "%s: ", path);
    return set;
}

json_t *preferences_combine(json_t *web, json_t *override)
{
    json_t *all = web ? json_deep_copy(web) : json_pack("{sf}", "run_if_user_active", 1.0);
    json_auto_t *own = json_deep_copy(override);
    json_object_update_recursive(all, own);
    for (const struct preference *each = TABLE; each->name; each++)
        if (each->followed && !json_object_get(all, each->name))
            json_object_set_new(all, each->name, json_real(each->absent));
    return all;
}

static void write_day(GString *out, const json_t *set, int day)
{
    g_autoptr(GString) hours = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(WEEKS); i++) {
        const json_t *span =
            json_object_get(json_object_get(set, WEEKS[i].key), (char[]){(char)('0' + day), '\0'});
        if (span) {
            xml_put_real(hours, WEEKS[i].start, json_number_value(json_array_get(span, 0)));
            xml_put_real(hours, WEEKS[i].end, json_number_value(json_array_get(span, 1)));
        }
    }
    if (!hours->len)
        return;
    xml_open(out, "day_prefs");
    xml_put_integer(out, "day_of_week", day);
    g_string_append(out, hours->str);
    xml_close(out, "day_prefs");
}

void preferences_write(GString *out, const json_t *set)
{
    static const char *const texts[] = {"source_project", "host_venue"};
    xml_open(out, PREFERENCES_ELEMENT);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (json_object_get(set, texts[i]))
            xml_put_short(out, texts[i], values_get_text(set, texts[i], ""));
    if (json_object_get(set, "mod_time"))
        xml_put_real(out, "mod_time", values_get_real(set, "mod_time"));
    for (const struct preference *each = TABLE; each->name; each++) {
        if (!json_object_get(set, each->name))
            continue;
        if (each->kind == REAL)
            xml_put_real(out, each->name, values_get_real(set, each->name));
        else
            xml_put_integer(out, each->name, values_get_int(set, each->name));
    }
    for (int day = 0; day < DAYS; day++)
        write_day(out, set, day);
    xml_close(out, PREFERENCES_ELEMENT);
}
