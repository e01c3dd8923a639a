#include "client/commands/import/standing.h"

#include "client/boinc/app_files.h"
#include "client/boinc/signature.h"
#include "client/boinc/url.h"
#include "common/error.h"

enum { MODE_ALWAYS = 1, MODE_NEVER = 3 };

/* Each document is NULL if there is no such file. */
struct standing {
    const struct xml *state, *options; /* borrowed */
    struct xml *manager, *login;
    char *manager_url;
};

void standing_free(struct standing *standing)
{
    xml_free(standing->manager);
    xml_free(standing->login);
    g_free(standing->manager_url);
    g_free(standing);
}

static bool read_file(struct xml **document, const char *dir, const char *name, const char *root,
                      GError **error)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    *document = app_files_read_xml(path, root, APP_FILES_MAX_BYTES, error);
    return !*error;
}

static bool check_manager(struct standing *standing, const char *dir, GError **error)
{
    const char *key = xml_string(standing->manager, "signing_key", "");
    standing->manager_url = url_canonical(xml_string(standing->manager, "url", ""), NULL);
    if (standing->manager && (!standing->manager_url || (*key && !signature_key_is_valid(key))))
        return error_set(error, ERROR_FORMAT, "%s/acct_mgr_url.xml: it has no valid <%s>", dir,
                         standing->manager_url ? "signing_key" : "url");
    return true;
}

struct standing *standing_read(const char *dir, const struct xml *state, const struct xml *options,
                               GError **error)
{
    g_autoptr(Standing) standing = g_new(struct standing, 1);
    *standing = (struct standing){state, options};
    bool whole = read_file(&standing->manager, dir, "acct_mgr_url.xml", "acct_mgr", error) &&
                 read_file(&standing->login, dir, "acct_mgr_login.xml", "acct_mgr_login", error) &&
                 check_manager(standing, dir, error);
    return whole ? g_steal_pointer(&standing) : NULL;
}

static bool has_login(const struct standing *standing)
{
    const struct xml *login = standing->login;
    return standing->manager &&
           (*xml_string(login, "authenticator", "") ||
            (*xml_string(login, "login", "") && *xml_string(login, "password_hash", "")));
}

/* Its <opaque> and its host's id stay behind, or the manager would take the two clients for one. */
json_t *standing_manager(const struct standing *standing)
{
    if (!has_login(standing))
        return NULL;
    const struct xml *login = standing->login;
    return json_pack("{ss sb ss ss ss ss ss}", "action", "join", "later", true, "url", standing->manager_url,
                     "signing_key", xml_string(standing->manager, "signing_key", ""), "name",
                     xml_string(login, "login", ""), "password_hash", xml_string(login, "password_hash", ""),
                     "authenticator", xml_string(login, "authenticator", ""));
}

json_t *standing_project(const struct standing *standing, const char *url)
{
    XML_EACH (project, standing->state, "project") {
        g_autofree char *own = url_canonical(xml_string(project, "master_url", ""), NULL);
        if (own && url_same_site(own, url))
            return json_pack("{sb sb sb}", "suspended", xml_flag(project, "suspended_via_gui"), "no_new_work",
                             xml_flag(project, "dont_request_more_work"), "managed",
                             xml_flag(project, "attached_via_acct_mgr"));
    }
    return json_object();
}

G_GNUC_PRINTF(2, 3) static void add(GStrvBuilder *lines, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_strv_builder_add(lines, line);
}

/* A project's results follow it in the file. */
static void list_projects(GStrvBuilder *lines, const struct xml *state)
{
    XML_EACH (project, state, "project") {
        const char *url = xml_string(project, "master_url", "");
        int tasks = 0;
        for (const struct xml *next = xml_next(project, NULL);
             next && !g_str_equal(xml_name(next), "project"); next = xml_next(next, NULL))
            tasks += g_str_equal(xml_name(next), "result");
        if (tasks > 0)
            add(lines, "%d task%s of %s", tasks, tasks == 1 ? "" : "s", url);
        if (xml_flag(project, "detach_when_done") && !xml_flag(project, "attached_via_acct_mgr"))
            add(lines, "the order to detach %s when done", url);
    }
}

static void list_modes(GStrvBuilder *lines, const struct xml *state)
{
    static const char *const MODES[][2] = {
        {"user_run_request", "run"}, {"user_gpu_request", "GPU"}, {"user_network_request", "network"}};
    for (size_t i = 0; i < G_N_ELEMENTS(MODES); i++) {
        int64_t mode = xml_integer(state, MODES[i][0], 0);
        if (mode == MODE_ALWAYS || mode == MODE_NEVER)
            add(lines, "the %s mode '%s'", MODES[i][1], mode == MODE_ALWAYS ? "always" : "never");
    }
}

static bool is_imported(const char *option)
{
    static const char *const TAKEN[] = {"no_gpus",           "exclude_gpu", "exclusive_app",
                                        "exclusive_gpu_app", "proxy_info",  NULL};
    return g_strv_contains(TAKEN, option) || g_pattern_match_simple("ignore_*_dev", option);
}

/* BOINC's tools write every option, most of them as 0 or -1 for "not set". */
static void list_options(GStrvBuilder *lines, const struct xml *options)
{
    g_autoptr(GString) names = g_string_new(NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    XML_EACH (option, options, NULL) {
        const char *name = xml_name(option), *text = xml_text(option);
        bool set = *text && (!g_ascii_isdigit(text[*text == '-']) || g_ascii_strtod(text, NULL) > 0);
        if (set && !is_imported(name) && g_hash_table_add(seen, (char *)name))
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
    }
    if (names->len)
        add(lines, "these options of cc_config.xml: %s", names->str);
}

static bool uses_proxy(const struct xml *parent)
{
    const struct xml *proxy = xml_child(parent, "proxy_info");
    return *xml_string(proxy, "http_server_name", "") || *xml_string(proxy, "socks_server_name", "");
}

char **standing_leftovers(const struct standing *standing)
{
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    list_projects(lines, standing->state);
    list_modes(lines, standing->state);
    list_options(lines, standing->options);
    if (uses_proxy(standing->state) || uses_proxy(standing->options))
        add(lines, "the proxy; see the setting 'proxy'");
    if (standing->manager && !has_login(standing))
        add(lines, "the account manager %s, for which it has no login", standing->manager_url);
    add(lines, "its GUI RPC password, and the hosts that may call it");
    add(lines, "its downloads, job logs, statistics and host records; each project will see a new host");
    return g_strv_builder_end(lines);
}
