#include "client/api/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <netdb.h>
#include <openssl/crypto.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/api/connections.h"
#include "client/base/address.h"
#include "client/base/state_dir.h"
#include "client/base/values.h"
#include "client/core/api.h"
#include "client/dashboard/pages.h"
#include "client/settings/settings.h"
#include "client/users/privacy.h"
#include "common/error.h"
#include "common/log.h"

#define HEADERS_LIMIT (16 << 10)
#define SOCKET_BODY_LIMIT (32 << 20)
#define TCP_BODY_LIMIT (1 << 20)
#define VALUE_LIMIT 250000
#define CONNECTION_LIMIT 256
#define SILENCE_LIMIT_S 300
#define MAPPED "::ffff:"

struct server {
    struct services *services;
    struct evhttp *on_socket, *on_tcp;
    GSList *limits; /* struct connections, one for each */
    char *socket_path;
    char *authorization; /* the header that a change must bear */
};

static void answer(enum api_status status, json_t *reply, void *data)
{
    struct evhttp_request *request = data;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "application/json");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    char *text = json_dumps(reply, JSON_COMPACT);
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text);
    free(text);
    evhttp_send_reply(request, (int)status, NULL, NULL);
}

static void refuse(struct evhttp_request *request, enum api_status status, const char *message)
{
    json_auto_t *reply = json_pack("{ss}", "error", message);
    answer(status, reply, request);
}

static const char *header(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

static bool bears_token(const struct server *server, struct evhttp_request *request)
{
    const char *given = header(request, "Authorization");
    size_t length = strlen(server->authorization);
    return given && strlen(given) == length && CRYPTO_memcmp(given, server->authorization, length) == 0;
}

/* A token that only the daemon's user can read stands for that user, from wherever it is shown. */
static uid_t find_caller(const struct server *server, struct evhttp_request *request)
{
    struct bufferevent *stream = evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    uid_t user = peer_of_socket(bufferevent_getfd(stream));
    if (user != PEER_UNKNOWN || !bears_token(server, request))
        return user;
    g_autofree char *path = state_dir_runtime_path(server->services->state_dir, STATE_TOKEN);
    struct stat status;
    return stat(path, &status) == 0 && !(status.st_mode & (S_IRGRP | S_IROTH)) ? geteuid() : user;
}

struct exchange {
    struct evhttp_request *request;
    uid_t caller;
};

static void answer_caller(enum api_status status, json_t *reply, void *data)
{
    g_autofree struct exchange *exchange = data;
    privacy_filter(reply, exchange->caller);
    answer(status, reply, exchange->request);
}

static void pass_on(const struct server *server, struct evhttp_request *request, const char *method,
                    const char *path, json_t *body)
{
    struct exchange exchange = {request, find_caller(server, request)};
    peer_note(body, exchange.caller);
    api_handle(server->services, method, path, body, answer_caller, g_memdup2(&exchange, sizeof exchange));
}

static json_t *read_parameters(struct evhttp_request *request)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct evkeyvalq pairs;
    if (evhttp_parse_query_str(query ? query : "", &pairs) != 0)
        return NULL;
    json_t *parameters = json_object();
    for (const struct evkeyval *pair = pairs.tqh_first; pair; pair = pair->next.tqe_next)
        json_object_set_new(parameters, pair->key, values_text(pair->value));
    evhttp_clear_headers(&pairs);
    return parameters;
}

/* Parsed, a value of two bytes may take two hundred. Each but the first follows a comma or a bracket. */
static bool has_too_many_values(struct evhttp_request *request)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    const unsigned char *text = evbuffer_pullup(body, -1);
    size_t count = 0, size = evbuffer_get_length(body);
    bool quoted = false;
    for (size_t i = 0; i < size && count <= VALUE_LIMIT; i++) {
        count += !quoted && (text[i] == ',' || text[i] == '[' || text[i] == '{');
        quoted ^= text[i] == '"';
        i += text[i] == '\\';
    }
    return count > VALUE_LIMIT;
}

static json_t *read_body(struct evhttp_request *request, json_error_t *fault)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    size_t size = evbuffer_get_length(body);
    return size ? json_loadb((const char *)evbuffer_pullup(body, -1), size, 0, fault) : json_object();
}

static void on_request(struct evhttp_request *request, void *data)
{
    const struct server *server = data;
    bool is_change = evhttp_request_get_command(request) != EVHTTP_REQ_GET;
    if (is_change && !bears_token(server, request)) {
        refuse(request, API_UNAUTHORIZED,
               "a change needs the token from the daemon's file '" STATE_TOKEN "'");
        return;
    }
    if (!is_change && pages_serve(server->services, request))
        return;
    if (is_change && has_too_many_values(request)) {
        refuse(request, API_BAD_REQUEST,
               "the body has more values than the limit of " G_STRINGIFY(VALUE_LIMIT));
        return;
    }
    json_error_t fault = {.text = ""};
    json_auto_t *body = is_change ? read_body(request, &fault) : read_parameters(request);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    if (json_is_object(body) && path)
        pass_on(server, request, is_change ? "POST" : "GET", path, body);
    else if (json_error_code(&fault) == json_error_stack_overflow)
        refuse(request, API_BAD_REQUEST, "the body exceeds the depth of " G_STRINGIFY(JSON_PARSER_MAX_DEPTH));
    else
        refuse(request, API_BAD_REQUEST,
               is_change ? "the body is not a JSON object" : "the query is malformed");
}

/* Any name but these may be one that a web page has pointed at us. */
static bool is_our_host(struct evhttp_request *request, const char *host)
{
    struct bufferevent *stream = evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    struct sockaddr_storage local;
    socklen_t length = sizeof local;
    char reached[NI_MAXHOST] = "localhost";
    if (getsockname(bufferevent_getfd(stream), (struct sockaddr *)&local, &length) == 0)
        getnameinfo((struct sockaddr *)&local, length, reached, sizeof reached, NULL, 0, NI_NUMERICHOST);
    /* An IPv4 caller reaches a socket on [::] at a mapped address. */
    const char *plain = g_str_has_prefix(reached, MAPPED) ? reached + strlen(MAPPED) : reached;
    const char *const ours[] = {"localhost", "127.0.0.1", "::1", plain, NULL};
    g_autofree char *url = g_strconcat("http://", host, NULL);
    g_autofree char *name = NULL;
    return g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &name, NULL, NULL) && g_strv_contains(ours, name);
}

static void on_tcp_request(struct evhttp_request *request, void *data)
{
    const char *host = header(request, "Host"), *origin = header(request, "Origin");
    g_autofree char *own_origin = g_strconcat("http://", host, NULL);
    if (!host || !is_our_host(request, host))
        refuse(request, API_FORBIDDEN, "foreign Host; use localhost or the numeric address");
    else if (origin && !g_str_equal(origin, own_origin))
        refuse(request, API_FORBIDDEN, "foreign Origin");
    else
        on_request(request, data);
}

/* NULL, with errno set, if the address cannot be had. */
static struct evhttp *listen_on(struct server *server, const void *address, int length, ssize_t body_limit,
                                void (*handle)(struct evhttp_request *, void *))
{
    struct evconnlistener *listener = evconnlistener_new_bind(
        server->services->base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
        -1, address, length);
    if (!listener)
        return NULL;
    struct evhttp *http = evhttp_new(server->services->base);
    evhttp_bind_listener(http, listener);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
    evhttp_set_max_headers_size(http, HEADERS_LIMIT);
    evhttp_set_max_body_size(http, body_limit);
    evhttp_set_timeout(http, SILENCE_LIMIT_S);
    server->limits =
        g_slist_prepend(server->limits, connections_limit(server->services->base, http, CONNECTION_LIMIT));
    evhttp_set_gencb(http, handle, server);
    return http;
}

static bool listen_on_socket(struct server *server, GError **error)
{
    const char *state_dir = server->services->state_dir;
    server->socket_path = state_dir_runtime_path(state_dir, STATE_SOCKET);
    unlink(server->socket_path); /* we hold the lock, so it is a dead daemon's */
    struct sockaddr_un address;
    int folder = state_dir_socket_address(state_dir, &address);
    if (folder >= 0)
        server->on_socket = listen_on(server, &address, sizeof address, SOCKET_BODY_LIMIT, on_request);
    if (server->on_socket)
        chmod(server->socket_path, 0666); /* the folder decides who may look, and the token who may change */
    else
        error_system(error, "cannot listen on %s", server->socket_path);
    if (folder >= 0)
        close(folder);
    return server->on_socket != NULL;
}

static void listen_on_tcp(struct server *server)
{
    const char *text = settings_text(server->services->settings, "http", NULL);
    struct address address;
    if (!address_parse(text, &address, NULL))
        return;
    server->on_tcp = listen_on(server, &address.socket, address.length, TCP_BODY_LIMIT, on_tcp_request);
    server->services->http_address = server->on_tcp ? g_intern_string(text) : NULL;
    if (server->on_tcp)
        log_info("serving http://%s/", text);
    else
        log_warning("cannot listen on %s: %s; going on without it", text, g_strerror(errno));
}

/* The token outlasts restarts, so that scripts may keep it. */
static bool load_token(struct server *server, GError **error)
{
    g_autofree char *token = state_dir_read_token(server->services->state_dir, NULL);
    if (!token) {
        unsigned char secret[32];
        if (getrandom(secret, sizeof secret, 0) != sizeof secret)
            return error_system(error, "cannot make a token");
        token = g_compute_checksum_for_data(G_CHECKSUM_SHA256, secret, sizeof secret);
        if (!state_dir_write_token(server->services->state_dir, token, error))
            return false;
    }
    server->authorization = g_strconcat("Bearer ", token, NULL);
    return true;
}

void *server_start(struct services *services, GError **error)
{
    struct server *server = g_new0(struct server, 1);
    server->services = services;
    if (!load_token(server, error) || !listen_on_socket(server, error)) {
        server_stop(server);
        return NULL;
    }
    listen_on_tcp(server);
    return server;
}

void server_stop(void *module)
{
    struct server *server = module;
    if (server->on_socket)
        unlink(server->socket_path);
    g_slist_free_full(server->limits, (GDestroyNotify)connections_destroy);
    g_clear_pointer(&server->on_socket, evhttp_free);
    g_clear_pointer(&server->on_tcp, evhttp_free);
    g_free(server->socket_path);
    g_free(server->authorization);
    g_free(server);
}
