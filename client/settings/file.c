#include "client/settings/file.h"

#include <confuse.h>
#include <string.h>

#include "common/error.h"
#include "common/file.h"

static const struct {
    const char *name;
    unsigned scope;
} sections[] = {{"gpu", SETTING_GPU}, {"project", SETTING_PROJECT}, {"app", SETTING_APP}};

struct reading {
    const char *path;
    GPtrArray *values;
    GError *error;
};

/* libconfuse's callbacks take no data of ours. */
static _Thread_local struct reading *reading;

static void on_error(cfg_t *section, const char *format, va_list arguments) G_GNUC_PRINTF(2, 0);
static void on_error(cfg_t *section, const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    if (!reading->error)
        error_set(&reading->error, ERROR_VALUE, "%s:%d: %s", reading->path, section->line, message);
}

static int on_version(cfg_t *section, cfg_opt_t *option)
{
    if (cfg_opt_getnint(option, 0) <= SETTINGS_FILE_VERSION)
        return 0;
    cfg_error(section, "written for a newer release of pulsard; this one reads version %d",
              SETTINGS_FILE_VERSION);
    return -1;
}

static int on_value(cfg_t *section, cfg_opt_t *option)
{
    const struct setting *setting = setting_find(cfg_opt_name(option));
    unsigned scope = SETTING_GLOBAL;
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
        if (g_str_equal(cfg_name(section), sections[i].name))
            scope = sections[i].scope;
    if (scope && !(setting->scopes & scope)) {
        cfg_error(section, "%s cannot be set for one %s", setting->name, cfg_name(section));
        return -1;
    }
    g_autofree char *origin = g_strdup_printf("%s:%d", reading->path, section->line);
    struct setting_value *value =
        setting_value_create(setting, cfg_opt_getnstr(option, 0), origin, &reading->error);
    if (!value)
        return -1;
    value->scope = scope;
    value->title = g_strdup(cfg_title(section));
    g_ptr_array_add(reading->values, value);
    return 0;
}

/* Every setting as text, wherever it stands, so that all are checked by the same code. */
static GArray *describe_settings(void)
{
    GArray *options = g_array_new(TRUE, TRUE, sizeof(cfg_opt_t));
    for (const struct setting *setting = settings_table; setting->name; setting++) {
        cfg_opt_t option = CFG_STR(setting->name, NULL, CFGF_NODEFAULT);
        option.validcb = on_value;
        g_array_append_val(options, option);
    }
    return options;
}

static void parse(const char *text)
{
    g_autoptr(GArray) inner = describe_settings();
    g_autoptr(GArray) outer = describe_settings();
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        cfg_opt_t section = CFG_SEC(sections[i].name, (cfg_opt_t *)inner->data, CFGF_MULTI | CFGF_TITLE);
        g_array_append_val(outer, section);
    }
    cfg_opt_t version = CFG_INT("version", 0, CFGF_NODEFAULT);
    version.validcb = on_version;
    g_array_append_val(outer, version);

    cfg_t *file = cfg_init((cfg_opt_t *)outer->data, CFGF_NONE);
    cfg_set_error_function(file, on_error);
    if (cfg_parse_buf(file, text) != CFG_SUCCESS)
        cfg_error(file, "cannot be understood");
    cfg_free(file);
}

/* libconfuse 3.3 counts each comment as several lines, so they are taken out first, leaving their line ends.
 */
static char *without_comments(const char *text)
{
    g_autoptr(GRegex) pattern =
        g_regex_new("(?:\"(?:[^\"\\\\]|\\\\.)*+\"|'(?:[^'\\\\]|\\\\.)*+')(*SKIP)(*FAIL)"
                    "|#[^\\n]*|(?<!\\S)(?://[^\\n]*|/\\*.*?\\*/)",
                    G_REGEX_DOTALL | G_REGEX_RAW, 0, NULL);
    char *blanked = g_strdup(text);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(pattern, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        int start, end;
        g_match_info_fetch_pos(match, 0, &start, &end);
        for (int i = start; i < end; i++)
            blanked[i] = text[i] == '\n' ? '\n' : ' ';
    }
    return blanked;
}

GPtrArray *settings_file_read(const char *path, GError **error)
{
    g_autoptr(GBytes) bytes = file_read(path, SETTINGS_FILE_LIMIT, error);
    if (!bytes)
        return NULL;
    const char *data = g_bytes_get_size(bytes) ? g_bytes_get_data(bytes, NULL) : "";
    if (strlen(data) != g_bytes_get_size(bytes)) {
        error_set(error, ERROR_FORMAT, "%s: not UTF-8 text", path);
        return NULL;
    }
    g_autoptr(GString) lines = g_string_new(g_str_has_prefix(data, "\xef\xbb\xbf") ? data + 3 : data);
    g_string_replace(lines, "\r\n", "\n", 0);
    g_autofree char *text = without_comments(g_strdelimit(lines->str, "\r", '\n'));
    struct reading this = {path, g_ptr_array_new_with_free_func(setting_value_destroy)};
    reading = &this;
    parse(text);
    reading = NULL;
    if (this.error) {
        g_propagate_error(error, this.error);
        g_clear_pointer(&this.values, g_ptr_array_unref);
    }
    return this.values;
}
