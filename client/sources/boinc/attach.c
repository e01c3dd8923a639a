#include "client/sources/boinc/attach.h"

#include <string.h>

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/boinc/bounds.h"
#include "client/boinc/url.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/managed.h"
#include "common/error.h"

enum {
    WRONG_PASSWORD = -206,
    NO_ACCOUNT = -136,
    MAX_BUILTIN = 64,
    LOOKUP_TIMEOUT_S = 20,
    CHECK_TIMEOUT_S = 5
};

struct attach {
    struct services *services;
    struct http *http;
    char *url;
    json_t *request;
    source_attached_fn *done;
    void *data;
    bool confirmed;  /* the project knows the key */
    json_t *members; /* the outcome, or else the error */
    GError *error;
};

char *attach_password_hash(const char *email, const char *password)
{
    g_autofree char *lower = g_ascii_strdown(email, -1);
    g_autofree char *both = g_strconcat(password, lower, NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_MD5, both, -1);
}

static bool is_word(const char *text)
{
    return strlen(text) <= 200 && g_regex_match_simple("\\A[A-Za-z0-9_.+-]+\\z", text, G_REGEX_RAW, 0);
}

static void conclude(void *data)
{
    g_autofree struct attach *attach = data;
    g_clear_pointer(&attach->http, http_destroy);
    attach->done(attach->error ? NULL : attach->url, attach->members, attach->error, attach->data);
    g_clear_error(&attach->error);
    json_decref(attach->request);
    g_free(attach->url);
}

bool attach_is_key(const char *text)
{
    return is_word(text);
}

struct project *attach_find(const struct queue *queue, const char *url)
{
    const GPtrArray *rows = queue_projects(queue);
    for (unsigned i = 0; i < rows->len; i++) {
        struct project *row = rows->pdata[i];
        if (strcmp(row->kind, boinc_source.kind) != 0)
            continue;
        g_autofree char *moved = url_canonical(values_get_text(row->source_data, "moved_url", ""), NULL);
        if (url_same_site(row->url, url) || (moved && url_same_site(moved, url)))
            return row;
    }
    return NULL;
}

/* Only a server says that two addresses are one project's, so its word must not change that project's key. */
static void join_attached(struct attach *attach, const char *key, GError **error)
{
    g_autofree char *given = url_canonical(values_get_text(attach->request, "url", ""), NULL);
    const struct project *row = attach_find(attach->services->queue, attach->url);
    if (!row || queue_find_project(attach->services->queue, given))
        return;
    if (g_str_equal(key, values_get_text(row->source_data, "key", "")))
        values_replace(&attach->url, row->url);
    else
        error_set(error, ERROR_VALUE, "%s: already attached as %s, with another key", given, row->url);
}

/* A project that the owner attaches again is no longer the account manager's. */
static void add_standing(const struct attach *attach)
{
    static const char *const FLAGS[] = {"suspended", "no_new_work"};
    if (queue_find_project(attach->services->queue, attach->url)) {
        json_object_update_new(attach->members, json_pack("{sn sn}", MANAGED, MANAGED_LEAVING));
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(FLAGS); i++) {
        if (json_is_true(json_object_get(attach->request, FLAGS[i])))
            json_object_set_new(attach->members, FLAGS[i], json_true());
    }
    if (json_is_true(json_object_get(attach->request, "managed")))
        json_object_set_new(attach->members, MANAGED, json_pack("{sb}", "attached", true));
}

/* Takes the error. */
static void finish(struct attach *attach, const char *key, GError *error)
{
    if (!error && !is_word(key))
        error_set(&error, ERROR_VALUE,
                  "--key: an account key is one word of letters, digits and underscores");
    if (!error)
        join_attached(attach, key, &error);
    g_auto(GStrv) builtin = values_to_strv(json_object_get(attach->request, "builtin"));
    attach->error = error;
    if (!error)
        attach->members = json_pack("{ss so sb sb}", "key", key, "builtin", values_from_strv(builtin),
                                    "detaching", false, "key_confirmed", attach->confirmed);
    if (!error)
        add_standing(attach);
    if (attach->http)
        pool_post(attach->services->pool, conclude,
                  attach); /* the client cannot go within its own callback */
    else
        conclude(attach);
}

static bool has_email(const struct attach *attach)
{
    return *values_get_text(attach->request, "email", "");
}

static void get(struct attach *attach, const char *url, http_done_fn *done)
{
    struct http_request request = {url, boinc_project_route(attach->services, attach->url),
                                   BOINC_MAX_ANSWER_BYTES};
    /* Someone is waiting. */
    request.route.timeout_s =
        MIN(request.route.timeout_s, has_email(attach) ? LOOKUP_TIMEOUT_S : CHECK_TIMEOUT_S);
    http_start(attach->http, &request, done, attach);
}

static void looked_up(const struct http_reply *reply, void *data)
{
    struct attach *attach = data;
    const char *email = values_get_text(attach->request, "email", "");
    g_autoptr(XmlDocument) account = xml_parse(reply->body->str, reply->body->len, "account_out", NULL);
    g_autoptr(XmlDocument) refusal = xml_parse(reply->body->str, reply->body->len, "error", NULL);
    const char *key = xml_string(account, "authenticator", "");
    GError *error = NULL;
    if (reply->problem)
        error_set(&error, ERROR_IO, "%s: cannot look up the account: %s", attach->url, reply->problem);
    else if (xml_integer(refusal, "error_num", 0) == WRONG_PASSWORD)
        error_set(&error, ERROR_VALUE, "%s: the password for %s is wrong", attach->url, email);
    else if (xml_integer(refusal, "error_num", 0) == NO_ACCOUNT)
        error_set(&error, ERROR_VALUE, "%s: no account has the e-mail address %s", attach->url, email);
    else if (refusal)
        error_set(&error, ERROR_IO, "%s says: %.200s", attach->url,
                  xml_string(refusal, "error_msg", "error"));
    else if (!is_word(key))
        error_set(&error, ERROR_FORMAT, "%s: the answer is not a BOINC project's; is the URL right?",
                  attach->url);
    attach->confirmed = !error;
    finish(attach, key, error);
}

/* Only a plain no refuses the key: the project may be out of reach, or lack this page. */
static void key_checked(const struct http_reply *reply, void *data)
{
    struct attach *attach = data;
    g_autoptr(XmlDocument) account = xml_parse(reply->body->str, reply->body->len, "am_get_info_reply", NULL);
    g_autoptr(XmlDocument) refusal = xml_parse(reply->body->str, reply->body->len, "error", NULL);
    GError *error = NULL;
    attach->confirmed = xml_flag(account, "success");
    if (!attach->confirmed && xml_integer(refusal, "error_num", 0) == NO_ACCOUNT)
        error_set(&error, ERROR_VALUE, "%s: the account key is wrong: no account there has it", attach->url);
    finish(attach, values_get_text(attach->request, "key", ""), error);
}

static bool should_check_key(const struct attach *attach)
{
    const char *key = values_get_text(attach->request, "key", "");
    return json_is_true(json_object_get(attach->request, "check_key")) && is_word(key);
}

static char *account_page(const struct attach *attach)
{
    const json_t *request = attach->request;
    if (!has_email(attach)) {
        g_autofree char *key = g_uri_escape_string(values_get_text(request, "key", ""), NULL, false);
        return g_strconcat("am_get_info.php?account_key=", key, NULL);
    }
    g_autofree char *lower = g_ascii_strdown(values_get_text(request, "email", ""), -1);
    g_autofree char *email = g_uri_escape_string(lower, NULL, false);
    g_autofree char *hash = g_uri_escape_string(values_get_text(request, "password_hash", ""), NULL, false);
    return g_strdup_printf("lookup_account.php?email_addr=%s&passwd_hash=%s", email, hash);
}

/* People give the address of a project's web site, which need not be the one that names its schedulers. */
static void take_master_url(struct attach *attach, const struct xml *config)
{
    if (queue_find_project(attach->services->queue, attach->url))
        return;
    g_autofree char *master = url_canonical(xml_string(config, "master_url", ""), NULL);
    if (master && url_is_as_secure(master, attach->url) && !url_same_site(master, attach->url))
        values_replace(&attach->url, master);
}

static bool check_folder(const struct attach *attach, GError **error)
{
    g_autofree char *folder = url_folder_name(attach->url);
    const GPtrArray *rows = queue_projects(attach->services->queue);
    for (unsigned i = 0; i < rows->len; i++) {
        const struct project *row = rows->pdata[i];
        g_autofree char *taken = strcmp(row->kind, boinc_source.kind) == 0 ? url_folder_name(row->url) : NULL;
        if (g_strcmp0(taken, folder) == 0 && strcmp(row->url, attach->url) != 0)
            return error_set(error, ERROR_VALUE, "%s: already attached as %s", attach->url, row->url);
    }
    return true;
}

/* The configuration is optional. It may name other addresses, but no less secure ones. */
static void configured(const struct http_reply *reply, void *data)
{
    struct attach *attach = data;
    http_done_fn *next = has_email(attach) ? looked_up : key_checked;
    if (reply->outcome == HTTP_BROKEN) {
        next(reply, attach);
        return;
    }
    g_autoptr(XmlDocument) config = xml_parse(reply->body->str, reply->body->len, "project_config", NULL);
    GError *error = NULL;
    take_master_url(attach, config);
    const char *key = values_get_text(attach->request, "key", "");
    /* A weak key, which is a user's number, an underscore and a hash, is known to the scheduler alone. */
    bool usable = attach_find(attach->services->queue, attach->url) || check_folder(attach, &error);
    if (!usable || (!has_email(attach) && strchr(key, '_'))) {
        finish(attach, key, error);
        return;
    }
    g_autofree char *base = url_canonical(xml_string(config, "web_rpc_url_base", ""), NULL);
    g_autofree char *page = account_page(attach);
    g_autofree char *url =
        g_strconcat(base && url_is_as_secure(base, attach->url) ? base : attach->url, page, NULL);
    get(attach, url, next);
}

static bool check_request(const struct attach *attach, GError **error)
{
    g_auto(GStrv) builtin = values_to_strv(json_object_get(attach->request, "builtin"));
    if (g_strv_length(builtin) > MAX_BUILTIN)
        return error_set(error, ERROR_VALUE, "--builtin: more than %d applications", MAX_BUILTIN);
    for (char **app = builtin; *app; app++) {
        if (!is_word(*app))
            return error_set(error, ERROR_VALUE, "--builtin: \"%.100s\" is not an application's short name",
                             *app);
    }
    return check_folder(attach, error);
}

void attach_start(struct services *services, const json_t *request, source_attached_fn *done, void *data)
{
    GError *error = NULL;
    struct attach *attach = g_new(struct attach, 1);
    *attach = (struct attach){
        services, NULL, url_canonical(values_get_text(request, "url", ""), &error), json_deep_copy(request),
        done,     data};
    if (!attach->url || !check_request(attach, &error) || !(has_email(attach) || should_check_key(attach))) {
        finish(attach, values_get_text(request, "key", ""), error);
        return;
    }
    g_autofree char *url = g_strconcat(attach->url, "get_project_config.php", NULL);
    attach->http = http_create(services->base, services->pool);
    get(attach, url, configured);
}
