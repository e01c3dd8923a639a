#include "client/boinc/app_config.h"

#include <math.h>

#include "client/boinc/bounds.h"
#include "common/error.h"

enum { LARGEST_NUMBER = 100000 };

static bool check_numbers(const struct xml *parent, GError **error)
{
    static const char *const NUMBERS[] = {
        "max_concurrent", "project_max_concurrent", "gpu_usage", "cpu_usage", "ngpus", "avg_ncpus", NULL};
    for (const char *const *name = NUMBERS; *name; name++) {
        const char *text = xml_string(parent, *name, "0");
        char *end;
        double number = g_ascii_strtod(text, &end);
        if (end == text || *end || !(number >= 0 && number <= LARGEST_NUMBER))
            return error_set(error, ERROR_VALUE, "<%s>: '%.40s' is not a number from 0 to %d", *name, text,
                             LARGEST_NUMBER);
    }
    return true;
}

bool app_config_check(const struct xml *config, GError **error)
{
    int count = 0;
    XML_EACH (entry, config, NULL) {
        bool is_app = g_str_equal(xml_name(entry), "app");
        if (!is_app && !g_str_equal(xml_name(entry), "app_version"))
            continue;
        if (++count > BOINC_MAX_VERSIONS)
            return error_set(error, ERROR_VALUE, "it has more than %d entries", BOINC_MAX_VERSIONS);
        if (!*xml_string(entry, is_app ? "name" : "app_name", ""))
            return error_set(error, ERROR_FORMAT, "an <%s> names no application", xml_name(entry));
        if (!check_numbers(entry, error) || !check_numbers(xml_child(entry, "gpu_versions"), error))
            return false;
    }
    return check_numbers(config, error);
}

static bool check_elements(const struct xml *parent, GError **error)
{
    static const struct {
        const char *parent, *children[6];
    } KNOWN[] = {
        {"app_config", {"app", "app_version", "project_max_concurrent", "report_results_immediately"}},
        {"app",
         {"name", "max_concurrent", "gpu_versions", "fraction_done_exact", "report_results_immediately"}},
        {"gpu_versions", {"gpu_usage", "cpu_usage"}},
        {"app_version", {"app_name", "plan_class", "avg_ncpus", "ngpus", "cmdline"}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(KNOWN); i++) {
        if (!g_str_equal(xml_name(parent), KNOWN[i].parent))
            continue;
        XML_EACH (child, parent, NULL) {
            if (!g_strv_contains(KNOWN[i].children, xml_name(child))) {
                g_autofree char *known = g_strjoinv(", ", (char **)KNOWN[i].children);
                return error_set(error, ERROR_FORMAT, "<%s> is ignored, since <%s> holds only %s",
                                 xml_name(child), KNOWN[i].parent, known);
            }
        }
    }
    return true;
}

static bool check_names(const struct xml *entry, const GPtrArray *versions, GError **error)
{
    bool is_app = g_str_equal(xml_name(entry), "app");
    const char *app = xml_string(entry, is_app ? "name" : "app_name", "");
    const char *plan_class = xml_string(entry, "plan_class", "");
    g_autoptr(GPtrArray) apps = g_ptr_array_new(), classes = g_ptr_array_new();
    for (unsigned i = 0; i < versions->len; i++) {
        const struct boinc_version *version = versions->pdata[i];
        bool named = g_str_equal(version->app_name, app);
        if (named && (is_app || g_str_equal(version->plan_class, plan_class)))
            return true;
        GPtrArray *names = named ? classes : apps;
        char *name = named ? version->plan_class : version->app_name;
        if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
            g_ptr_array_add(names, name);
    }
    bool app_is_known = classes->len > 0;
    GPtrArray *names = app_is_known ? classes : apps;
    g_ptr_array_add(names, NULL);
    g_autofree char *known = g_strjoinv("', '", (char **)names->pdata);
    if (app_is_known)
        return error_set(error, ERROR_VALUE, "%.100s has no plan class '%.100s' here so far, only '%.400s'",
                         app, plan_class, known);
    return error_set(error, ERROR_VALUE, "there is no application '%.100s' here so far, only '%.400s'", app,
                     known);
}

bool app_config_check_use(const struct xml *config, const GPtrArray *versions, GError **error)
{
    if (!config)
        return true;
    if (!xml_check_pairs(config, error) || !check_elements(config, error))
        return false;
    XML_EACH (entry, config, NULL) {
        if (!check_elements(entry, error) ||
            (xml_child(entry, "gpu_versions") && !check_elements(xml_child(entry, "gpu_versions"), error)))
            return false;
    }
    XML_EACH (entry, config, NULL) {
        bool names_app = g_str_equal(xml_name(entry), "app") || g_str_equal(xml_name(entry), "app_version");
        if (names_app && versions->len > 0 && !check_names(entry, versions, error))
            return false;
    }
    return true;
}

static const struct xml *find_app(const struct xml *config, const char *name)
{
    const struct xml *last = NULL;
    XML_EACH (app, config, "app")
        last = g_str_equal(xml_string(app, "name", ""), name) ? app : last;
    return last;
}

static void override(double *choice, double value)
{
    if (value > 0)
        *choice = value;
}

struct app_choices app_config_choices(const struct xml *config, const struct boinc_version *version)
{
    struct app_choices choices = {0};
    if (version->resource != BOINC_CPU) {
        const struct xml *shares = xml_child(find_app(config, version->app_name), "gpu_versions");
        choices.gpu_usage = xml_real(shares, "gpu_usage", 0);
        choices.cpu_usage = xml_real(shares, "cpu_usage", 0);
    }
    XML_EACH (entry, config, "app_version") {
        if (!g_str_equal(xml_string(entry, "app_name", ""), version->app_name) ||
            !g_str_equal(xml_string(entry, "plan_class", ""), version->plan_class))
            continue;
        override(&choices.gpu_usage, xml_real(entry, "ngpus", 0));
        override(&choices.cpu_usage, xml_real(entry, "avg_ncpus", 0));
        if (*xml_string(entry, "cmdline", ""))
            choices.cmdline = xml_string(entry, "cmdline", "");
    }
    return choices;
}

int app_config_limit(const struct xml *config, const char *app)
{
    return (int)ceil(app ? xml_real(find_app(config, app), "max_concurrent", 0)
                         : xml_real(config, "project_max_concurrent", 0));
}

bool app_config_reports_at_once(const struct xml *config)
{
    bool at_once = xml_flag(config, "report_results_immediately");
    XML_EACH (app, config, "app")
        at_once |= xml_flag(app, "report_results_immediately");
    return at_once;
}
