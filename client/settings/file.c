#include "client/settings/file.h"

#include <confuse.h>
#include <string.h>

#include "common/error.h"
#include "common/file.h"

/* Each may stand inside those before it. */
static const struct {
    const char *name;
    unsigned scope;
} sections[] = {{"gpu", SETTING_GPU}, {"project", SETTING_PROJECT}, {"app", SETTING_APP}};

#define SECTIONS G_N_ELEMENTS(sections)

struct reading {
    const char *path;
    GPtrArray *values;
    GPtrArray *owners; /* for each value, the innermost section around it that is still open */
    GError *error;
};

/* libconfuse's callbacks take no data of ours. */
static _Thread_local struct reading *reading;

static void on_error(cfg_t *section, const char *format, va_list arguments) G_GNUC_PRINTF(2, 0);
static void on_error(cfg_t *section, const char *format, va_list arguments)
{
    if (reading->error)
        return;
    if (g_str_equal(format, "no such option '%s'")) {
        const char *name = va_arg(arguments, const char *);
        if (strstr("gpu project app version", name) && strlen(name) > 2)
            error_set(&reading->error, ERROR_VALUE, "'%s' cannot stand inside %s", name, cfg_name(section));
        else if (g_regex_match_simple("^\\[|^(gpus?|projects?|apps?)$", name, G_REGEX_CASELESS | G_REGEX_RAW,
                                      0))
            error_set(&reading->error, ERROR_VALUE,
                      "a section is gpu, project or app, as in: gpu \"ID\" { ... }");
        else
            setting_find(name, &reading->error);
    }
    if (!reading->error) {
        g_autofree char *message = g_strdup_vprintf(format, arguments);
        error_set(&reading->error, ERROR_VALUE, "%s%s", message,
                  g_str_has_suffix(message, "token ','") ? "; a list needs quotes, and a fraction a point"
                                                         : "");
    }
    g_prefix_error(&reading->error, "%s:%d: ", reading->path, section->line);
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
    if (reading->values->len >= SETTINGS_VALUE_LIMIT) {
        cfg_error(section, "more values than the limit of %d", SETTINGS_VALUE_LIMIT);
        return -1;
    }
    g_autofree char *origin = g_strdup_printf("%s:%d", reading->path, section->line);
    struct setting_value *value = setting_value_create(setting_find(cfg_opt_name(option), NULL),
                                                       cfg_opt_getnstr(option, 0), origin, &reading->error);
    if (!value)
        return -1;
    g_ptr_array_add(reading->values, value);
    g_ptr_array_add(reading->owners, section);
    return 0;
}

/* A section knows nothing of those around it, so each narrows its values as it closes. */
static int on_section(cfg_t *parent, cfg_opt_t *option)
{
    GPtrArray *owners = reading->owners;
    cfg_t *closed = owners->len ? owners->pdata[owners->len - 1] : NULL;
    for (size_t kind = 0; closed && kind < SECTIONS; kind++) {
        if (!g_str_equal(sections[kind].name, cfg_opt_name(option)) ||
            !g_str_equal(sections[kind].name, cfg_name(closed)))
            continue;
        for (unsigned i = owners->len; i-- > 0 && owners->pdata[i] == closed;) {
            owners->pdata[i] = parent;
            if (!setting_value_narrow(reading->values->pdata[i], sections[kind].scope, cfg_title(closed),
                                      &reading->error))
                return -1;
        }
    }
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
    /* Level 0 is the top of the file, and level N the inside of section N - 1. */
    GArray *levels[SECTIONS + 1];
    for (size_t level = SECTIONS + 1; level-- > 0;) {
        levels[level] = describe_settings();
        for (size_t i = level; i < SECTIONS; i++) {
            cfg_opt_t section =
                CFG_SEC(sections[i].name, (cfg_opt_t *)levels[i + 1]->data, CFGF_MULTI | CFGF_TITLE);
            section.validcb = on_section;
            g_array_append_val(levels[level], section);
        }
    }
    cfg_opt_t version = CFG_INT("version", 0, CFGF_NODEFAULT);
    version.validcb = on_version;
    g_array_append_val(levels[0], version);

    cfg_t *file = cfg_init((cfg_opt_t *)levels[0]->data, CFGF_NONE);
    cfg_set_error_function(file, on_error);
    if (cfg_parse_buf(file, text) != CFG_SUCCESS)
        cfg_error(file, "cannot be understood");
    cfg_free(file);
    for (size_t level = 0; level <= SECTIONS; level++)
        g_array_unref(levels[level]);
}

#define SKIP_QUOTES(closing)                                                                                 \
    "(?:\"(?:[^\"\\\\\\n]++|\\\\[^\\n])*+\"" closing "|'(?:[^'\\\\\\n]++|\\\\[^\\n])*+'" closing             \
    ")(*SKIP)(*FAIL)|"
#define SKIP_CLOSED SKIP_QUOTES("")
/* What is never closed is passed once, or a file full of openings would take hours. */
#define SKIP_QUOTED SKIP_QUOTES("?")

static GRegex *pattern_of(const char *pattern)
{
    return g_regex_new(pattern, G_REGEX_DOTALL | G_REGEX_MULTILINE | G_REGEX_RAW, G_REGEX_MATCH_NEWLINE_LF,
                       NULL);
}

static gboolean keep_line_ends(const GMatchInfo *match, GString *result, void *data G_GNUC_UNUSED)
{
    g_autofree char *comment = g_match_info_fetch(match, 0);
    g_string_append(result, g_strcanon(comment, "\n", ' '));
    return FALSE;
}

/* libconfuse 3.3 counts each comment as several lines, and looks for a missing value on the lines that
 * follow. So comments are blanked first, and such a value is written out as empty. */
static char *tidy(const char *text)
{
    g_autoptr(GRegex) comment =
        pattern_of(SKIP_QUOTED "#[^\\n]*|(?<!\\S)(?://[^\\n]*|/\\*(?:[^*]++|\\*(?!/))*+(*COMMIT)\\*/)");
    g_autoptr(GRegex) no_value =
        pattern_of(SKIP_QUOTED "(?:=|(^[ \\t]*+(?!(?:gpu|project|app)\\b)[\\w-]++))(?=[ \\t]*(?:$|\\}))");
    g_autofree char *blanked = g_regex_replace_eval(comment, text, -1, 0, 0, keep_line_ends, NULL, NULL);
    return blanked ? g_regex_replace(no_value, blanked, -1, 0, "\\1=\"\"", 0, NULL) : NULL;
}

static bool refuse_at(const char *path, const char *text, int offset, const char *fault, GError **error)
{
    int line = 1;
    for (int i = 0; i < offset; i++)
        line += text[i] == '\n';
    return error_set(error, ERROR_VALUE, "%s:%d: %s", path, line, fault);
}

/* libconfuse would blame the end of the file for these, or let them swallow the rest of it. */
static bool check_closed(const char *path, const char *text, GError **error)
{
    g_autoptr(GRegex) pattern = pattern_of(SKIP_CLOSED "[\"'{}]|(?<!\\S)/\\*");
    g_autoptr(GMatchInfo) match = NULL;
    int depth = 0, opened = 0, count = 0, at;
    for (g_regex_match(pattern, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_match_info_fetch_pos(match, 0, &at, NULL);
        if (text[at] != '{' && text[at] != '}')
            return refuse_at(path, text, at,
                             text[at] == '/' ? "the comment is not closed" : "the quote is not closed",
                             error);
        if (text[at] == '{' && ++count > SETTINGS_SECTION_LIMIT)
            return refuse_at(path, text, at,
                             "more sections than the limit of " G_STRINGIFY(SETTINGS_SECTION_LIMIT), error);
        opened = depth == 0 ? at : opened;
        depth += text[at] == '{' ? 1 : -1;
    }
    return depth <= 0 || refuse_at(path, text, opened, "the section is not closed", error);
}

GPtrArray *settings_file_read(const char *path, GError **error)
{
    g_autoptr(GBytes) bytes = file_read(path, SETTINGS_FILE_LIMIT, error);
    if (!bytes)
        return NULL;
    const char *data = g_bytes_get_size(bytes) ? g_bytes_get_data(bytes, NULL) : "";
    g_autoptr(GString) lines = g_string_new(NULL);
    for (const char *at = g_str_has_prefix(data, "\xef\xbb\xbf") ? data + 3 : data; *at; at++)
        if (at[0] != '\r' || at[1] != '\n')
            g_string_append_c(lines, *at == '\r' ? '\n' : *at);
    g_autofree char *text = tidy(lines->str);
    if (!text || strlen(data) != g_bytes_get_size(bytes)) {
        error_set(error, ERROR_FORMAT, "%s: not UTF-8 text", path);
        return NULL;
    }
    if (!check_closed(path, text, error))
        return NULL;
    g_autoptr(GPtrArray) owners = g_ptr_array_new();
    struct reading this = {path, g_ptr_array_new_with_free_func(setting_value_unref), owners};
    reading = &this;
    parse(text);
    reading = NULL;
    if (this.error) {
        g_propagate_error(error, this.error);
        g_clear_pointer(&this.values, g_ptr_array_unref);
    }
    return this.values;
}
