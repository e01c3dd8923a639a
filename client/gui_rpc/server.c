/* Listens for BOINC's tools, and keeps their connections: the framing, the limits and the password. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "client/base/address.h"
#include "client/base/state_dir.h"
#include "client/base/values.h"
#include "client/core/api.h"
#include "client/gui_rpc/call.h"
#include "client/gui_rpc/gui_rpc.h"
#include "client/http/http.h"
#include "client/settings/settings.h"
#include "client/store/store.h"
#include "client/users/peer.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"

#define REQUEST_LIMIT (64 << 10)
#define CONNECTION_LIMIT 32
#define PASSWORD_LIMIT 255 /* as BOINC's tools read it */
#define PASSWORD_FILE_LIMIT 4096
#define SILENCE_LIMIT_S 600
#define WRONG_PASSWORD_DELAY_S 1
#define END_OF_MESSAGE "\003"

struct connection {
    struct call call;           /* first, so that a call is its connection */
    struct bufferevent *stream; /* NULL once the tool has gone */
    struct event *delay;
    struct xml *request; /* NULL between calls */
    const struct call_kind *kind;
    char *nonce;
    bool is_local, authorized;
};

static char *make_secret(void)
{
    unsigned char bytes[32];
    if (RAND_bytes(bytes, sizeof bytes) != 1)
        g_error("no random numbers");
    return g_compute_checksum_for_data(G_CHECKSUM_MD5, bytes, sizeof bytes);
}

static void free_connection(struct connection *connection)
{
    struct call *call = &connection->call;
    g_queue_remove(&call->rpc->connections, connection);
    g_clear_pointer(&connection->stream, bufferevent_free);
    g_clear_pointer(&connection->request, xml_free);
    event_free(connection->delay);
    joining_forget(&call->lookup);
    joining_forget(&call->configuration);
    json_decref(call->status);
    g_string_free(call->out, TRUE);
    g_free(connection->nonce);
    g_free(connection);
}

static void hang_up(struct connection *connection)
{
    g_clear_pointer(&connection->stream, bufferevent_free);
    if (!connection->request)
        free_connection(connection);
}

void call_end(struct call *call)
{
    struct connection *connection = (struct connection *)call;
    g_clear_pointer(&connection->request, xml_free);
    if (!connection->stream) {
        free_connection(connection);
        return;
    }
    xml_close(call->out, "boinc_gui_rpc_reply");
    g_string_append(call->out, END_OF_MESSAGE);
    bufferevent_write(connection->stream, call->out->str, call->out->len);
    g_string_free(call->out, TRUE); /* it may be large */
    call->out = g_string_new(NULL);
    g_clear_pointer(&call->status, json_decref);
}

static void say_success(struct call *call)
{
    xml_put_flag(call->out, "success", true);
    call_end(call);
}

static void on_settled(const GError *trouble, void *data)
{
    struct call *call = data;
    g_autofree char *message = trouble ? api_describe_unsaved(call->services, trouble) : NULL;
    if (message)
        call_fail(call, message);
    else
        say_success(call);
}

void call_succeed(struct call *call)
{
    store_await(call->services->store, on_settled, call);
}

void call_fail(struct call *call, const char *message)
{
    xml_put_short(call->out, "error", message);
    call_end(call);
}

static void on_posted(enum api_status status, json_t *reply, void *call)
{
    if (status == API_OK)
        say_success(call);
    else
        call_fail(call, values_get_text(reply, "error", ""));
}

void call_post(struct call *call, const char *path, json_t *body)
{
    api_handle(call->services, "POST", path, body, on_posted, call);
    json_decref(body);
}

static void give_nonce(struct connection *connection)
{
    g_free(connection->nonce);
    connection->nonce = make_secret();
    xml_put(connection->call.out, "nonce", connection->nonce);
    call_end(&connection->call);
}

static void on_delay_over(evutil_socket_t socket G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *call)
{
    call_end(call);
}

/* A nonce is good for one try. */
static void check_password(struct connection *connection)
{
    struct call *call = &connection->call;
    g_autofree char *nonce = g_steal_pointer(&connection->nonce);
    g_autofree char *both = g_strconcat(nonce ? nonce : "", call->rpc->password, NULL);
    g_autofree char *expected = g_compute_checksum_for_string(G_CHECKSUM_MD5, both, -1);
    const char *given = xml_string(call->arguments, "nonce_hash", "");
    connection->authorized =
        nonce && strlen(given) == strlen(expected) && CRYPTO_memcmp(given, expected, strlen(given)) == 0;
    xml_put_flag(call->out, connection->authorized ? "authorized" : "unauthorized", true);
    if (connection->authorized)
        call_end(call);
    else
        evtimer_add(connection->delay, &(struct timeval){WRONG_PASSWORD_DELAY_S});
}

static void on_status(enum api_status status G_GNUC_UNUSED, json_t *reply, void *data)
{
    struct connection *connection = data;
    connection->call.status = json_incref(reply);
    connection->kind->answer(&connection->call);
}

static bool is_allowed(const struct connection *connection, const struct call_kind *kind)
{
    if (connection->authorized || !connection->is_local)
        return connection->authorized;
    return !kind || kind->flags & CALL_OPEN ||
           (kind->flags & CALL_LOG &&
            peer_is_privileged(peer_of_socket(bufferevent_getfd(connection->stream))));
}

static void answer(struct connection *connection)
{
    struct call *call = &connection->call;
    const char *name = call->arguments ? xml_name(call->arguments) : "";
    const struct call_kind *kind = connection->kind = calls_find(name);
    bool allowed = is_allowed(connection, kind);
    g_autofree char *trouble =
        kind && kind->flags & CALL_WRITES ? store_trouble(call->services->store) : NULL;
    call->variant = kind ? kind->variant : 0;
    xml_open(call->out, "boinc_gui_rpc_reply");
    if (g_str_equal(name, "auth1")) {
        give_nonce(connection);
    } else if (g_str_equal(name, "auth2")) {
        check_password(connection);
    } else if (!allowed) {
        xml_put_flag(call->out, "unauthorized", true);
        call_end(call);
    } else if (!kind) {
        g_autofree char *message = g_strconcat("pulsard has no call ", name, NULL);
        call_fail(call, message);
    } else if (trouble) {
        call_fail(call, trouble);
    } else if (kind->flags & CALL_STATUS) {
        json_auto_t *no_parameters = json_object();
        api_handle(call->services, "GET", "/api/status", no_parameters, on_status, connection);
    } else {
        kind->answer(call);
    }
}

/* The next request waits until the last reply has left, so a tool that never reads costs one reply's memory.
 */
static void on_ready(struct bufferevent *stream, void *data)
{
    struct connection *connection = data;
    if (connection->request || evbuffer_get_length(bufferevent_get_output(stream)) > 0)
        return;
    if (connection->call.then_quit)
        kill(getpid(), SIGTERM);
    struct evbuffer *input = bufferevent_get_input(stream);
    ev_ssize_t size = evbuffer_search(input, END_OF_MESSAGE, 1, NULL).pos;
    if (size < 0 && evbuffer_get_length(input) < REQUEST_LIMIT)
        return;
    if (size > 0)
        connection->request =
            xml_parse((const char *)evbuffer_pullup(input, size), size, "boinc_gui_rpc_request", NULL);
    if (!connection->request) {
        hang_up(connection);
        return;
    }
    evbuffer_drain(input, size + 1);
    connection->call.arguments = xml_child(connection->request, NULL);
    answer(connection);
}

static void on_closed(struct bufferevent *stream G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *connection)
{
    hang_up(connection);
}

static bool is_loopback(const struct sockaddr *peer)
{
    if (peer->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)peer)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *address = &((const struct sockaddr_in6 *)peer)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

/* Idle strangers must not be able to keep the owner out. */
static bool make_room(struct gui_rpc *rpc)
{
    for (GList *link = rpc->connections.head; link && rpc->connections.length >= CONNECTION_LIMIT;
         link = link->next) {
        struct connection *connection = link->data;
        if (!connection->authorized && !connection->request) {
            free_connection(connection);
            return true;
        }
    }
    return rpc->connections.length < CONNECTION_LIMIT;
}

static void on_accepted(struct evconnlistener *listener G_GNUC_UNUSED, evutil_socket_t socket,
                        struct sockaddr *peer, int length G_GNUC_UNUSED, void *data)
{
    struct gui_rpc *rpc = data;
    if (!make_room(rpc)) {
        close(socket);
        return;
    }
    struct event_base *base = rpc->services->base;
    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){.call = {rpc, rpc->services, .out = g_string_new(NULL)},
                                      .stream = bufferevent_socket_new(base, socket, BEV_OPT_CLOSE_ON_FREE),
                                      .delay = evtimer_new(base, on_delay_over, connection),
                                      .is_local = is_loopback(peer)};
    g_queue_push_tail(&rpc->connections, connection);
    struct timeval silence = {SILENCE_LIMIT_S};
    bufferevent_set_timeouts(connection->stream, &silence, &silence);
    bufferevent_setwatermark(connection->stream, EV_READ, 0, REQUEST_LIMIT);
    bufferevent_setcb(connection->stream, on_ready, on_ready, on_closed, connection);
    bufferevent_enable(connection->stream, EV_READ);
}

/* The first line that is not blank, trimmed; or NULL. */
static char *password_in(const char *text)
{
    g_auto(GStrv) lines = g_strsplit_set(text + (g_str_has_prefix(text, "\xEF\xBB\xBF") ? 3 : 0), "\r\n", -1);
    for (char **line = lines; *line; line++)
        if (*g_strstrip(*line))
            return g_strdup(*line);
    return NULL;
}

/* The stock client takes an empty file for "no password", but projects' applications can reach the port. */
static char *load_password(const char *state_dir, GError **error)
{
    g_autofree char *path = g_build_filename(state_dir, STATE_GUI_RPC_PASSWORD, NULL);
    g_autofree char *password = NULL;
    if (g_file_test(path, G_FILE_TEST_EXISTS)) {
        g_autoptr(GBytes) bytes = file_read(path, PASSWORD_FILE_LIMIT, error);
        if (!bytes)
            return NULL;
        const char *text = g_bytes_get_size(bytes) ? g_bytes_get_data(bytes, NULL) : "";
        password = password_in(text);
        if (strlen(text) < g_bytes_get_size(bytes) || (password && strlen(password) > PASSWORD_LIMIT)) {
            error_set(error, ERROR_FORMAT, "%s: a password is one line of at most %d bytes of UTF-8", path,
                      PASSWORD_LIMIT);
            return NULL;
        }
    }
    if (!password) {
        password = make_secret();
        if (!file_write(path, password, strlen(password), 0600, error))
            return NULL;
        log_info("GUI RPC's new password is in %s", path);
    }
    return g_steal_pointer(&password);
}

void *gui_rpc_start(struct services *services, GError **error)
{
    struct gui_rpc *rpc = g_new(struct gui_rpc, 1);
    *rpc = (struct gui_rpc){.services = services, .started = clock_wall()};
    const char *text = settings_text(services->settings, "gui_rpc", NULL);
    struct address address;
    if (!address_parse(text, &address, NULL))
        return rpc;
    rpc->password = load_password(services->state_dir, error);
    if (!rpc->password) {
        gui_rpc_stop(rpc);
        return NULL;
    }
    rpc->listener = evconnlistener_new_bind(services->base, on_accepted, rpc,
                                            LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                            -1, (struct sockaddr *)&address.socket, address.length);
    if (!rpc->listener) {
        log_warning("cannot listen on %s: %s; going on without GUI RPC", text, g_strerror(errno));
        return rpc;
    }
    rpc->messages = messages_create();
    history_start(rpc);
    log_info("serving GUI RPC on %s", text);
    return rpc;
}

void gui_rpc_stop(void *module)
{
    struct gui_rpc *rpc = module;
    while (rpc->connections.head)
        free_connection(rpc->connections.head->data);
    history_stop(rpc);
    g_clear_pointer(&rpc->listener, evconnlistener_free);
    g_clear_pointer(&rpc->messages, messages_destroy);
    g_clear_pointer(&rpc->http, http_destroy);
    g_free(rpc->password);
    g_free(rpc);
}
