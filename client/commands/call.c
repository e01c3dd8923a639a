#include "client/commands/call.h"

#include <curl/curl.h>
#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/base/state_dir.h"
#include "client/base/values.h"
#include "client/core/api.h"
#include "client/daemon/assembly.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"

#define TIMEOUT_S 180
#define RETRY_S 0.02

struct call {
    const struct invocation *invocation;
    const char *method, *path;
    json_t *body;
    long status;
    json_t *reply;
    struct services *services; /* while it is served here */
};

/* Negative if nobody listens. */
static int connect_to_daemon(const struct invocation *invocation)
{
    struct sockaddr_un address;
    int folder = state_dir_socket_address(invocation->state_dir, &address);
    if (folder < 0)
        return -1;
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection >= 0 && connect(connection, (struct sockaddr *)&address, sizeof address) != 0) {
        close(connection);
        connection = -1;
    }
    close(folder);
    return connection;
}

bool call_finds_daemon(const struct invocation *invocation)
{
    int connection = connect_to_daemon(invocation);
    return connection >= 0 && close(connection) == 0;
}

static size_t collect(char *piece, size_t size, size_t count, void *text)
{
    g_string_append_len(text, piece, (gssize)(size * count));
    return size * count;
}

static char *url_of(const struct call *call)
{
    GString *url = g_string_new("http://localhost");
    g_string_append(url, call->path);
    json_t *parameters = g_str_equal(call->method, "GET") ? call->body : NULL;
    char separator = '?';
    for (void *at = json_object_iter(parameters); at; at = json_object_iter_next(parameters, at)) {
        g_string_append_printf(url, "%c%s=", separator, json_object_iter_key(at));
        g_string_append_uri_escaped(url, json_string_value(json_object_iter_value(at)), NULL, FALSE);
        separator = '&';
    }
    return g_string_free(url, FALSE);
}

static CURLcode transfer(struct call *call, const char *socket_path, const char *token)
{
    g_autofree char *url = url_of(call);
    g_autoptr(GString) text = g_string_new(NULL);
    char *body = json_dumps(call->body, JSON_COMPACT);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, socket_path);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, text);
    if (token) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &call->status);
    curl_easy_cleanup(curl);
    free(body);
    if (code == CURLE_OK)
        call->reply = json_loadb(text->str, text->len, 0, NULL);
    return code;
}

/* True with no reply means that the daemon has just gone, and that it is safe to ask again. */
static bool ask_daemon(struct call *call, GError **error)
{
    const char *state_dir = call->invocation->state_dir;
    bool is_change = !g_str_equal(call->method, "GET");
    g_autofree char *token = is_change ? state_dir_read_token(state_dir, error) : NULL;
    if (is_change && !token)
        return false;
    struct sockaddr_un address;
    int folder = state_dir_socket_address(state_dir, &address);
    if (folder < 0)
        return true;
    CURLcode code = transfer(call, address.sun_path, token);
    close(folder);
    if (call->reply || code == CURLE_COULDNT_CONNECT || (!is_change && code != CURLE_OK))
        return true;
    if (code == CURLE_OK)
        return error_set(error, ERROR_IO, "the daemon on %s answered with HTTP status %ld", state_dir,
                         call->status);
    return error_set(error, ERROR_IO, "the daemon on %s did not answer: %s", state_dir,
                     curl_easy_strerror(code));
}

static void on_answer(enum api_status status, json_t *reply, void *data)
{
    struct call *call = data;
    call->status = status;
    call->reply = json_incref(reply);
    event_base_loopbreak(call->services->base);
}

static bool serve_here(struct call *call, GError **error)
{
    struct services services = {
        .settings = call->invocation->settings, .state_dir = call->invocation->state_dir, .offline = true};
    static bool checked; /* a long report opens the state for each of its pages */
    services.state_checked = checked;
    services.store_only = api_needs_only_store(call->method, call->path);
    if (!assembly_open(&services, error))
        return false;
    checked = true;
    log_configure(LOG_STYLE_COMMAND, LOG_LEVEL_WARNING);
    call->services = &services;
    api_handle(&services, call->method, call->path, call->body, on_answer, call);
    if (!call->reply)
        event_base_dispatch(services.base);
    call->services = NULL;
    assembly_close(&services, TIMEOUT_S);
    log_configure(LOG_STYLE_COMMAND, LOG_LEVEL_INFO);
    return true;
}

static bool attempt(struct call *call, GError **error)
{
    if (call_finds_daemon(call->invocation))
        return ask_daemon(call, error);
    if (!state_dir_prepare(call->invocation->state_dir, error))
        return false;
    int lock;
    enum state_dir_lock_result result = state_dir_lock(call->invocation->state_dir, false, &lock, error);
    if (result != STATE_LOCKED)
        return result == STATE_BUSY;
    bool served = serve_here(call, error);
    close(lock);
    return served;
}

json_t *call_api(const struct invocation *invocation, const char *method, const char *path, json_t *body,
                 GError **error)
{
    json_auto_t *owned = body ? body : json_object();
    struct call call = {.invocation = invocation, .method = method, .path = path, .body = owned};
    for (double end = clock_now() + TIMEOUT_S; attempt(&call, error); clock_sleep(RETRY_S)) {
        if (call.reply && call.status == API_OK)
            return call.reply;
        if (call.reply) {
            error_set(error, call.status == API_UNAVAILABLE ? ERROR_STORAGE : ERROR_VALUE, "%s",
                      values_get_text(call.reply, "error", "refused"));
            json_decref(call.reply);
            break;
        }
        if (clock_now() > end) {
            error_set(error, ERROR_IO, "%s is locked by a process that does not answer",
                      invocation->state_dir);
            break;
        }
    }
    return NULL;
}

json_t *call_outcomes(const struct invocation *invocation, const struct call_range *range, GError **error)
{
    json_t *ids = json_pack("{so so}", "first_id", json_sprintf("%lld", range->first_id), "last_id",
                            json_sprintf("%lld", range->last_id));
    return call_api(invocation, "GET", "/api/outcomes", ids, error);
}

bool call_records(const struct invocation *invocation, struct call_range *range,
                  void (*visit)(json_t *record, void *data), void *data, GError **error)
{
    for (;;) {
        json_t *parameters =
            json_pack("{so so so}", "after", json_sprintf("%lld", range->after), "first_id",
                      json_sprintf("%lld", range->first_id), "last_id", json_sprintf("%lld", range->last_id));
        json_auto_t *page = call_api(invocation, "GET", "/api/report", parameters, error);
        if (!page)
            return false;
        const json_t *records = json_object_get(page, "records");
        for (size_t i = 0; i < json_array_size(records); i++)
            visit(json_array_get(records, i), data);
        range->after = MAX(range->after, json_integer_value(json_object_get(page, "last")));
        if (!json_is_true(json_object_get(page, "more")))
            return true;
    }
}
