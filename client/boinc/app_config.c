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
