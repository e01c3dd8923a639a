/* An HTTP client on the event loop. It speaks HTTP and HTTPS only, verifies certificates, follows redirects
 * and bounds every reply. Files are read and written on the pool. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { HTTP_MAX_REDIRECTS = 10, HTTP_MAX_URL = 4096, HTTP_MAX_HEADER_BYTES = 256 << 10 };

struct event_base;
struct pool;
struct http;
struct http_call;

/* How to reach servers. Empty or NULL strings leave the choice to the environment and the system. */
struct http_route {
    const char *proxy;
    const char *ca_file;
    double timeout_s; /* how long a transfer may crawl; a reply in memory must be whole within twice that */
};

/* Everything is copied. */
struct http_request {
    const char *url;
    struct http_route route;
    int64_t limit; /* the most bytes that the reply, or the saved file, may have once decoded */

    /* Makes it a POST. The bytes of `send_path` from `offset` to `send_end`, if that is given, follow it. */
    const GString *body;
    const char *send_path;
    int64_t send_end;

    /* Saves the reply here, after the `offset` bytes that the file has if the server honours the range. */
    const char *save_path;
    int64_t offset;
    bool verbatim; /* the file is itself compressed, so a Content-Encoding is not to be undone */
};

enum http_outcome {
    HTTP_DONE,      /* status 200 or 206, and the whole reply */
    HTTP_REFUSED,   /* another status */
    HTTP_TOO_LARGE, /* past the limit */
    HTTP_BROKEN,    /* no connection, a bad certificate, a cut, a stall */
    HTTP_DISK,      /* our own file failed */
};

struct http_reply {
    enum http_outcome outcome;
    const char *problem; /* one line, unless done; it names no more of the URL than the host */
    long status;
    const GString *body; /* empty if saved to a file */
    bool is_page;        /* an HTML page, such as a network's login page */
    bool has_length;     /* the server said how long it would be */
    double date;         /* the server's clock as Unix time, or 0 */
    double retry_after_s;
    double traffic_bytes; /* what http_take_traffic() has not yet given */
};

/* Called once, never from within http_start. The call is gone by then, and the reply goes afterwards. */
typedef void http_done_fn(const struct http_reply *reply, void *data);

struct http *http_create(struct event_base *base, struct pool *pool);

/* Its calls must have ended or been cancelled. Not from within a callback. */
void http_destroy(struct http *http);

/* Bytes a second, or 0 for no limit. The calls that save a file share the first, and those that send one the
 * second, at once. */
void http_limit_speeds(struct http *http, double down, double up);

struct http_call *http_start(struct http *http, const struct http_request *request, http_done_fn *done,
                             void *data);

/* No callback follows. Takes NULL. */
void http_cancel(struct http_call *call);

/* The bytes of both bodies, as they travelled, since this was last asked. */
double http_take_traffic(struct http_call *call);

/* How far into its file a call has come. */
int64_t http_position(const struct http_call *call);
