#include "client/http/http.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/http/multi.h"
#include "client/http/sink.h"
#include "common/error.h"

enum { PIECE = 256 << 10, CRAWL_BYTES_PER_S = 64, CONNECT_S = 120 };
enum direction { DOWN, UP, DIRECTIONS };

struct http {
    struct event_base *base;
    struct multi *multi; /* NULL until the first call, since starting libcurl takes megabytes */
    struct pool *pool;
    GSList *transfers[DIRECTIONS]; /* the calls that move a file */
    double speeds[DIRECTIONS];
};

/* While the call is on the pool, the file's buffer, `position`, `sink`, `saving` and `disk_error` are the
 * pool's. libcurl may call back even then, since a pause holds up only one direction. */
struct http_call {
    struct http *http;
    CURL *easy; /* NULL once cancelled */
    struct curl_slist *headers;
    http_done_fn *done;
    void *data;
    struct http_request request; /* its numbers only */
    char *send_path;
    struct sink sink; /* with no path unless the reply is saved */
    enum sink_result saving;

    GString *body;
    size_t body_sent, header_bytes;
    GString *outgoing, *incoming; /* read but not sent; received but not saved */
    int64_t position;             /* in the file: the first byte of whichever of the two belongs to it */
    int64_t received;             /* of the reply's body, as libcurl gives it */
    curl_off_t traffic_told;
    bool on_pool, receiving, ended, rewind_due;
    bool encoded, is_html; /* as the latest headers say */
    CURLcode code;
    GError *disk_error;
    struct http_reply reply;
    char curl_error[CURL_ERROR_SIZE];
};

static void call_free(struct http_call *call)
{
    g_string_free(call->body, true);
    g_string_free(call->outgoing, true);
    g_string_free(call->incoming, true);
    g_clear_error(&call->disk_error);
    g_free(call->send_path);
    sink_clear(&call->sink);
    g_free(call);
}

/* No share is so small that it would be taken for a stall. */
static void share_speed(const struct http *http, enum direction way)
{
    unsigned count = g_slist_length(http->transfers[way]);
    for (const GSList *item = http->transfers[way]; item; item = item->next) {
        double share = http->speeds[way] > 0 ? fmax(http->speeds[way] / count, 4 * CRAWL_BYTES_PER_S) : 0;
        curl_easy_setopt(((struct http_call *)item->data)->easy,
                         way == DOWN ? CURLOPT_MAX_RECV_SPEED_LARGE : CURLOPT_MAX_SEND_SPEED_LARGE,
                         (curl_off_t)share);
    }
}

void http_limit_speeds(struct http *http, double down, double up)
{
    http->speeds[DOWN] = down;
    http->speeds[UP] = up;
    share_speed(http, DOWN);
    share_speed(http, UP);
}

static void change_transfers(struct http_call *call, bool joins)
{
    if (!call->sink.path && !call->send_path)
        return;
    enum direction way = call->sink.path ? DOWN : UP;
    GSList **list = &call->http->transfers[way];
    *list = joins ? g_slist_prepend(*list, call) : g_slist_remove(*list, call);
    share_speed(call->http, way);
}

static void let_go_of_curl(struct http_call *call)
{
    change_transfers(call, false);
    multi_remove(call->http->multi, call->easy);
    g_clear_pointer(&call->easy, curl_easy_cleanup);
    g_clear_pointer(&call->headers, curl_slist_free_all);
}

static bool status_is_good(long status)
{
    return status == 200 || status == 206;
}

static char *judge(struct http_call *call)
{
    struct http_reply *reply = &call->reply;
    if (call->disk_error) {
        reply->outcome = HTTP_DISK;
        return g_strdup(call->disk_error->message);
    }
    if (call->header_bytes > HTTP_MAX_HEADER_BYTES) {
        reply->outcome = HTTP_BROKEN;
        return g_strdup_printf("the reply's headers are longer than %d bytes", HTTP_MAX_HEADER_BYTES);
    }
    if (reply->outcome == HTTP_TOO_LARGE || call->saving == SINK_TOO_LARGE) {
        reply->outcome = HTTP_TOO_LARGE;
        return g_strdup_printf("the reply is longer than %" G_GINT64_FORMAT " bytes", call->request.limit);
    }
    if (call->saving == SINK_GARBLED) {
        reply->outcome = HTTP_BROKEN;
        return g_strdup("the reply cannot be decoded as gzip or deflate");
    }
    if (reply->status >= 400 || (call->code == CURLE_OK && !status_is_good(reply->status))) {
        reply->outcome = HTTP_REFUSED;
        return g_strdup_printf("HTTP status %ld", reply->status);
    }
    if (call->code == CURLE_OK)
        return NULL;
    reply->outcome = HTTP_BROKEN;
    return g_strdup(call->curl_error[0] ? call->curl_error : curl_easy_strerror(call->code));
}

double http_take_traffic(struct http_call *call)
{
    curl_off_t down = 0, up = 0, before = call->traffic_told;
    curl_easy_getinfo(call->easy, CURLINFO_SIZE_DOWNLOAD_T, &down);
    curl_easy_getinfo(call->easy, CURLINFO_SIZE_UPLOAD_T, &up);
    call->traffic_told = down + up;
    return (double)MAX(call->traffic_told - before, 0); /* a redirect starts the counts again */
}

static void finish(struct http_call *call)
{
    curl_off_t retry_after = 0;
    curl_easy_getinfo(call->easy, CURLINFO_RETRY_AFTER, &retry_after);
    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &call->reply.status);
    g_autofree char *problem = judge(call);
    call->reply.problem = problem;
    call->reply.body = call->incoming;
    const char *first = call->sink.path ? &call->sink.first : call->incoming->str;
    call->reply.is_page = call->is_html && strchr("<\r\n ", *first);
    call->reply.retry_after_s = (double)retry_after;
    call->reply.traffic_bytes = http_take_traffic(call);
    let_go_of_curl(call);
    call->done(&call->reply, call->data);
    call_free(call);
}

static void read_piece(void *data)
{
    struct http_call *call = data;
    g_string_set_size(call->outgoing, (size_t)MIN(PIECE, call->request.send_end - call->position));
    int file = open(call->send_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t got = file < 0 ? -1 : pread(file, call->outgoing->str, call->outgoing->len, call->position);
    if (got < 0)
        error_system(&call->disk_error, "cannot read %s", call->send_path);
    else if (got == 0)
        error_set(&call->disk_error, ERROR_IO, "%s has shrunk", call->send_path);
    g_string_truncate(call->outgoing, (size_t)MAX(got, 0));
    if (file >= 0)
        close(file);
}

static void write_piece(void *data)
{
    struct http_call *call = data;
    call->saving = sink_write(&call->sink, call->incoming, &call->disk_error);
}

static void rewind_file(struct http_call *call)
{
    call->rewind_due = false;
    call->position = call->request.offset;
    g_string_truncate(call->outgoing, 0);
}

static void resume(struct http_call *call)
{
    CURLcode code = curl_easy_pause(call->easy, CURLPAUSE_CONT);
    /* That is the answer between two connections, where a redirect has ended the pause already. */
    if (code != CURLE_OK && code != CURLE_BAD_FUNCTION_ARGUMENT) {
        call->code = code;
        call->ended = true;
    }
}

static void back_from_pool(void *data)
{
    struct http_call *call = data;
    call->on_pool = false;
    if (!call->easy) {
        call_free(call);
        return;
    }
    if (call->sink.path) {
        call->position = call->sink.size;
        g_string_truncate(call->incoming, 0);
    }
    if (call->rewind_due)
        rewind_file(call);
    call->ended |= call->disk_error || call->saving != SINK_WRITTEN;
    if (!call->ended)
        resume(call);
    if (call->ended && !call->on_pool)
        finish(call);
}

static void go_to_pool(struct http_call *call, pool_fn *work)
{
    if (call->on_pool)
        return;
    call->on_pool = true;
    pool_run(call->http->pool, work, back_from_pool, call);
}

static void on_ended(void *owner, CURLcode code)
{
    struct http_call *call = owner;
    call->ended = true;
    call->code = code;
    if (call->on_pool)
        return;
    if (call->sink.path && (call->receiving || code == CURLE_OK))
        go_to_pool(call, write_piece);
    else
        finish(call);
}

static size_t on_header(char *line, size_t unit G_GNUC_UNUSED, size_t size, void *data)
{
    struct http_call *call = data;
    call->header_bytes += size;
    if (call->header_bytes > HTTP_MAX_HEADER_BYTES)
        return 0; /* libcurl keeps them all, and only its newer releases bound them */
    g_autofree char *text = g_strndup(line, size);
    if (g_ascii_strncasecmp(text, "Date:", 5) == 0)
        call->reply.date = fmax((double)curl_getdate(text + 5, NULL), 0);
    else if (g_str_has_prefix(text, "HTTP/"))
        call->encoded = false;
    else if (g_ascii_strncasecmp(text, "Content-Encoding:", 17) == 0)
        call->encoded |=
            !g_regex_match_simple("^\\s*(identity|none)?\\s*$", text + 17, G_REGEX_CASELESS | G_REGEX_RAW, 0);
    return size;
}

/* A range counts bytes as they are sent, so the rest of a file must come as it is. */
static bool takes_encoding(const struct http_call *call)
{
    return !call->request.verbatim && !(call->sink.path && call->request.offset > 0);
}

static bool begin_receiving(struct http_call *call)
{
    long status = 0;
    char *type = NULL;
    curl_off_t length = -1;
    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(call->easy, CURLINFO_CONTENT_TYPE, &type);
    curl_easy_getinfo(call->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    call->receiving = status_is_good(status);
    call->is_html = type && g_str_has_prefix(type, "text/html");
    call->reply.has_length = length >= 0;
    if (call->sink.path) {
        call->sink.encoded = call->encoded && takes_encoding(call);
        if (status == 200)
            call->position = call->sink.size = 0;
    }
    return call->receiving;
}

static size_t on_receive(char *bytes, size_t unit G_GNUC_UNUSED, size_t size, void *data)
{
    struct http_call *call = data;
    if (size == 0 || (!call->receiving && !begin_receiving(call)))
        return 0;
    if (call->sink.path && (call->on_pool || call->incoming->len >= PIECE)) {
        go_to_pool(call, write_piece);
        return CURL_WRITEFUNC_PAUSE;
    }
    /* The sink bounds the file, but encoded data could go on for ever and yield nothing. */
    call->received += (int64_t)size;
    if ((call->sink.path ? (call->received - PIECE) / 2 : call->received) > call->request.limit) {
        call->reply.outcome = HTTP_TOO_LARGE;
        return 0;
    }
    g_string_append_len(call->incoming, bytes, (gssize)size);
    return size;
}

static size_t on_send(char *bytes, size_t unit G_GNUC_UNUSED, size_t room, void *data)
{
    struct http_call *call = data;
    if (call->body_sent < call->body->len) {
        size_t size = MIN(room, call->body->len - call->body_sent);
        memcpy(bytes, call->body->str + call->body_sent, size);
        call->body_sent += size;
        return size;
    }
    if (!call->send_path || call->position >= call->request.send_end)
        return 0;
    if (call->on_pool || call->outgoing->len == 0) {
        go_to_pool(call, read_piece);
        return CURL_READFUNC_PAUSE;
    }
    size_t size = MIN(room, call->outgoing->len);
    memcpy(bytes, call->outgoing->str, size);
    g_string_erase(call->outgoing, 0, (gssize)size);
    call->position += (int64_t)size;
    return size;
}

/* The body is sent again after a redirect, or if a kept connection proves dead. */
static int on_rewind(void *data, curl_off_t offset, int origin)
{
    struct http_call *call = data;
    if (offset != 0 || origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    call->body_sent = 0;
    if (call->on_pool)
        call->rewind_due = true;
    else
        rewind_file(call);
    return CURL_SEEKFUNC_OK;
}

/* Applications must not inherit a connection. */
static curl_socket_t open_socket(void *data G_GNUC_UNUSED, curlsocktype purpose G_GNUC_UNUSED,
                                 struct curl_sockaddr *address)
{
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void trust_only(CURL *easy, const char *ca_file)
{
    curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL); /* the system's folder would count as well */
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(easy, CURLOPT_CA_CACHE_TIMEOUT, 0L); /* a change to the file would take a day */
#endif
}

/* libcurl reads the other variables itself. It ignores HTTP_PROXY, which the stock client uses for all. */
static const char *proxy_for(const struct http_route *route, bool secure)
{
    if (route->proxy && *route->proxy)
        return route->proxy;
    const char *const others[] = {"all_proxy", "ALL_PROXY", secure ? "https_proxy" : "http_proxy",
                                  secure ? "HTTPS_PROXY" : NULL, NULL};
    for (const char *const *name = others; *name; name++) {
        const char *value = g_getenv(*name);
        if (value && *value)
            return NULL;
    }
    return g_getenv("HTTP_PROXY");
}

static void set_route(CURL *easy, const struct http_request *request)
{
    bool secure = g_ascii_strncasecmp(request->url, "https:", 6) == 0;
    /* Only a download, which holds no secret and is checked, may be sent on from HTTPS to HTTP. */
    bool keep_secure = !request->save_path && secure;
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_REDIR_PROTOCOLS_STR, keep_secure ? "https" : "http,https");
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* never wait for a name lookup that hangs */
#else
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
    curl_easy_setopt(easy, CURLOPT_REDIR_PROTOCOLS,
                     (long)(CURLPROTO_HTTPS | (keep_secure ? 0 : CURLPROTO_HTTP)));
#endif
    const struct http_route *route = &request->route;
    long timeout = (long)ceil(route->timeout_s);
    g_autoptr(GString) url = g_string_new(request->url);
    g_string_replace(url, " ", "%20", 0); /* servers put files' names in as they are */
    curl_easy_setopt(easy, CURLOPT_URL, url->str);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, (long)HTTP_MAX_REDIRECTS);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, MIN(timeout, CONNECT_S));
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, (long)CRAWL_BYTES_PER_S);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, timeout);
    if (!request->save_path && !request->send_path)
        curl_easy_setopt(easy, CURLOPT_TIMEOUT, 2 * timeout);
    const char *proxy = proxy_for(route, secure);
    if (proxy && *proxy)
        curl_easy_setopt(easy, CURLOPT_PROXY, proxy);
    if (proxy && proxy != route->proxy) { /* the stock client's names; a login in the URL goes first */
        curl_easy_setopt(easy, CURLOPT_PROXYUSERNAME, g_getenv("HTTP_USER_NAME"));
        curl_easy_setopt(easy, CURLOPT_PROXYPASSWORD, g_getenv("HTTP_USER_PASSWD"));
    }
    curl_easy_setopt(easy, CURLOPT_PROXYAUTH, CURLAUTH_ANY);
    if (route->ca_file && *route->ca_file)
        trust_only(easy, route->ca_file);
}

static void set_post(struct http_call *call)
{
    int64_t tail = call->send_path ? call->request.send_end - call->request.offset : 0;
    call->headers = curl_slist_append(call->headers, "Expect:");
    curl_easy_setopt(call->easy, CURLOPT_POST, 1L);
    curl_easy_setopt(call->easy, CURLOPT_POSTREDIR, (long)CURL_REDIR_POST_ALL);
    curl_easy_setopt(call->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call->body->len + tail);
    curl_easy_setopt(call->easy, CURLOPT_READFUNCTION, on_send);
    curl_easy_setopt(call->easy, CURLOPT_READDATA, call);
    curl_easy_setopt(call->easy, CURLOPT_SEEKFUNCTION, on_rewind);
    curl_easy_setopt(call->easy, CURLOPT_SEEKDATA, call);
}

static void set_reply(struct http_call *call)
{
    if (call->sink.path && call->position > 0) {
        g_autofree char *range = g_strdup_printf("%" G_GINT64_FORMAT "-", call->position);
        curl_easy_setopt(call->easy, CURLOPT_RANGE, range);
    }
    if (takes_encoding(call) && call->sink.path)
        call->headers = curl_slist_append(call->headers, "Accept-Encoding: gzip");
    else if (takes_encoding(call))
        curl_easy_setopt(call->easy, CURLOPT_ACCEPT_ENCODING, "gzip, deflate");
    curl_easy_setopt(call->easy, CURLOPT_WRITEFUNCTION, on_receive);
    curl_easy_setopt(call->easy, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(call->easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(call->easy, CURLOPT_HEADERDATA, call);
    curl_easy_setopt(call->easy, CURLOPT_ERRORBUFFER, call->curl_error);
}

struct http_call *http_start(struct http *http, const struct http_request *request, http_done_fn *done,
                             void *data)
{
    if (!http->multi)
        http->multi = multi_create(http->base, on_ended);
    struct http_call *call = g_new(struct http_call, 1);
    *call = (struct http_call){
        .http = http,
        .easy = curl_easy_init(),
        .done = done,
        .data = data,
        .request = *request,
        .send_path = g_strdup(request->send_path),
        .sink = {.path = g_strdup(request->save_path), .size = request->offset, .limit = request->limit},
        .body = g_string_new(request->body ? request->body->str : NULL),
        .outgoing = g_string_new(NULL),
        .incoming = g_string_new(NULL),
        .position = request->offset,
    };
    curl_easy_setopt(call->easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(call->easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(call->easy, CURLOPT_USERAGENT, "BOINC client (pulsard " PACKAGE_VERSION ")");
    set_route(call->easy, request);
    set_reply(call);
    if (request->body)
        set_post(call);
    curl_easy_setopt(call->easy, CURLOPT_HTTPHEADER, call->headers);
    change_transfers(call, true);
    multi_add(http->multi, call->easy);
    return call;
}

void http_cancel(struct http_call *call)
{
    if (!call)
        return;
    let_go_of_curl(call);
    if (!call->on_pool)
        call_free(call);
}

int64_t http_position(const struct http_call *call)
{
    return call->position;
}

struct http *http_create(struct event_base *base, struct pool *pool)
{
    struct http *http = g_new(struct http, 1);
    *http = (struct http){.base = base, .pool = pool};
    return http;
}

void http_destroy(struct http *http)
{
    if (http->multi)
        multi_destroy(http->multi);
    g_free(http);
}
