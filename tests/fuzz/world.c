#include "tests/fuzz/world.h"

#include <event2/event.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "client/base/child.h"
#include "client/base/pool.h"
#include "client/base/timer.h"
#include "client/http/http.h"
#include "client/policy/desktop.h"
#include "client/store/store.h"
#include "client/watch/link.h"
#include "tests/fuzz/wrap.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define QUIET_ROUNDS 3
#define ROUND_LIMIT 10000
#define SHORT_PAUSE_S 0.1

struct job {
    pool_fn *work, *done;
    void *data;
};

struct http_call {
    enum world_request kind;
    char *save_path;
    http_done_fn *done;
    void *data;
};

struct child {
    char **argv;
    int descriptor;
    child_exit_fn *exited;
    void *data;
};

static GQueue jobs, calls, children;
static const char *devices;
static struct store *empty_store;
static link_fn *link_done;
static void *link_data;
static evconnlistener_cb accepted;
static void *accepted_data;
static int http_socket; /* the latest, which stands for the TCP port */

__typeof__(store_open) real_store_open REAL(store_open);
__typeof__(timer_set) real_timer_set REAL(timer_set);
__typeof__(link_create) real_link_create REAL(link_create);

static void check_inside(const char *path)
{
    g_autofree char *plain = g_canonicalize_filename(path, NULL);
    g_assert_true(g_str_has_prefix(plain, fuzz_folder()));
}

STAND_IN(void, pool_run, (struct pool * pool, pool_fn *work, pool_fn *done, void *data))
{
    g_queue_push_tail(&jobs, g_memdup2(&(struct job){work, done, data}, sizeof(struct job)));
}

STAND_IN(void, pool_post, (struct pool * pool, pool_fn *done, void *data))
{
    stand_in_pool_run(pool, NULL, done, data);
}

STAND_IN(void, pool_remove, (struct pool * pool, const char *path))
{
    check_inside(path);
    pool_remove_now(path);
}

STAND_IN(void, timer_set, (struct timer * timer, double seconds))
{
    g_assert_true(!isnan(seconds));
    real_timer_set(timer, seconds < SHORT_PAUSE_S ? 0 : seconds);
}

STAND_IN(int, fsync, (int descriptor))
{
    return 0;
}

STAND_IN(int, kill, (pid_t pid, int number))
{
    return 0;
}

/* One store serves every input, and stays empty. */
STAND_IN(struct store *, store_open,
         (const char *path, bool thorough, struct event_base *base, struct pool *pool, GError **error))
{
    if (!empty_store) {
        struct event_base *idle = event_base_new();
        empty_store = real_store_open(path, thorough, idle, pool_create(idle), error);
    }
    return empty_store;
}

STAND_IN(bool, store_close, (struct store * store, double timeout_s))
{
    return true;
}

STAND_IN(void, store_write, (struct store * store, const char *sql, json_t *values))
{
    g_assert_true(values || !strchr(sql, '?')); /* json_pack fails on what is not UTF-8, or not finite */
    json_decref(values);
}

STAND_IN(void, store_then, (struct store * store, store_fn *durable, void *data))
{
    stand_in_pool_post(NULL, durable, data);
}

struct waiter {
    store_settled_fn *settled;
    void *data;
};

static void settle(void *data)
{
    g_autofree struct waiter *waiter = data;
    waiter->settled(NULL, waiter->data);
}

STAND_IN(void, store_await, (struct store * store, store_settled_fn *settled, void *data))
{
    stand_in_pool_post(NULL, settle, g_memdup2(&(struct waiter){settled, data}, sizeof(struct waiter)));
}

struct query {
    store_rows_fn *done;
    void *data;
};

static void give_no_rows(void *data)
{
    g_autofree struct query *query = data;
    json_auto_t *rows = json_array();
    query->done(rows, NULL, query->data);
}

STAND_IN(void, store_query,
         (struct store * store, const char *sql, json_t *values, store_rows_fn *done, void *data))
{
    stand_in_store_write(store, sql, values);
    stand_in_pool_post(NULL, give_no_rows, g_memdup2(&(struct query){done, data}, sizeof(struct query)));
}

STAND_IN(enum desktop_answer, desktop_user_is_active, (double quiet_s, const char **why))
{
    return DESKTOP_NO;
}

STAND_IN(struct http_call *, http_start,
         (struct http * http, const struct http_request *request, http_done_fn *done, void *data))
{
    enum world_request kind = request->save_path ? WORLD_DOWNLOAD : WORLD_PAGE;
    if (request->body)
        kind = strstr(request->body->str, "<scheduler_request>") ? WORLD_SCHEDULER : WORLD_UPLOAD;
    if (request->body && strstr(request->body->str, "<acct_mgr_request>"))
        kind = WORLD_MANAGER;
    if (request->save_path || request->send_path)
        check_inside(request->save_path ? request->save_path : request->send_path);
    struct http_call call = {kind, g_strdup(request->save_path), done, data};
    g_queue_push_tail(&calls, g_memdup2(&call, sizeof call));
    return g_queue_peek_tail(&calls);
}

STAND_IN(void, http_cancel, (struct http_call * call))
{
    if (g_queue_remove(&calls, call))
        g_free(call->save_path);
    g_free(call);
}

STAND_IN(int64_t, http_position, (const struct http_call *call))
{
    return 0;
}

STAND_IN(double, http_take_traffic, (struct http_call * call))
{
    return 1 << 20;
}

static void answer(struct http_call *call, const struct part *part)
{
    struct http_call ended = *call;
    g_autoptr(GString) body = g_string_new(NULL);
    if (part && call->save_path)
        fuzz_write(call->save_path, part->data, part->size);
    else if (part)
        g_string_append_len(body, part->data, (gssize)part->size);
    stand_in_http_cancel(call);
    ended.done(part ? &(struct http_reply){HTTP_DONE, NULL, 200, body, .has_length = true}
                    : &(struct http_reply){HTTP_BROKEN, "no connection", 0, body},
               ended.data);
}

void world_answer(enum world_request kind, const struct part *part)
{
    GList *item = calls.head;
    while (item && ((struct http_call *)item->data)->kind != kind)
        item = item->next;
    if (item)
        answer(item->data, part);
}

static void end_probe(void *data)
{
    struct child *child = data;
    if (g_queue_find(&children, child))
        child->exited(0, child->data);
}

STAND_IN(struct child *, child_spawn,
         (struct event_base * base, char **argv, int descriptor, int as_descriptor, int errors,
          child_exit_fn *exited, void *data, GError **error))
{
    struct child *child = g_new(struct child, 1);
    *child = (struct child){g_strdupv(argv), dup(descriptor), exited, data};
    g_queue_push_head(&children, child);
    fcntl(child->descriptor, F_SETFL, O_NONBLOCK);
    if (as_descriptor == STDOUT_FILENO && write(descriptor, devices, strlen(devices)) >= 0)
        stand_in_pool_post(NULL, end_probe, child);
    return child;
}

STAND_IN(void, child_destroy, (struct child * child))
{
    if (!g_queue_remove(&children, child))
        return;
    close(child->descriptor);
    g_strfreev(child->argv);
    g_free(child);
}

STAND_IN(void, child_abandon, (struct child * child))
{
    stand_in_child_destroy(child);
}

STAND_IN(void, child_kill, (struct child * child))
{
}

STAND_IN(pid_t, child_pid, (const struct child *child))
{
    return G_MAXINT;
}

static int lacks_word(const void *child, const void *word)
{
    return !g_strv_contains((const char *const *)((const struct child *)child)->argv, word);
}

void world_speak_as(const char *word, const struct part *part)
{
    const GList *found = g_queue_find_custom(&children, word, lacks_word);
    const struct child *child = found ? found->data : NULL;
    if (child && part->size == 0) {
        child->exited(0, child->data);
    } else if (child) {
        send(child->descriptor, part->data, part->size, MSG_NOSIGNAL);
        send(child->descriptor, "\n", 1, MSG_NOSIGNAL);
    }
}

STAND_IN(struct link *, link_create, (struct event_base * base, void *data))
{
    link_data = data;
    return real_link_create(base, data);
}

STAND_IN(void, link_call, (struct link * link, const char *address, const char *call, link_fn *done))
{
    link_done = done;
}

void world_answer_as_stock_client(const struct part *part)
{
    g_autoptr(XmlDocument) reply = xml_parse(part->data, part->size, "boinc_gui_rpc_reply", NULL);
    link_fn *done = link_done;
    link_done = NULL;
    if (done)
        done(reply, reply ? NULL : "no reply", link_data);
}

/* The HTTP server accepts by itself, so it gets a local socket that the kernel names. */
static struct evconnlistener *listen_for_http(struct event_base *base, unsigned flags)
{
    http_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    g_assert_true(http_socket >= 0 &&
                  bind(http_socket, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) == 0);
    return evconnlistener_new(base, NULL, NULL, flags, -1, http_socket);
}

int world_connect_http(void)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    int caller = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    g_assert_true(caller >= 0 && getsockname(http_socket, (struct sockaddr *)&address, &length) == 0 &&
                  connect(caller, (struct sockaddr *)&address, length) == 0);
    return caller;
}

/* A listener without a callback, on a socket without an address, hears nothing. */
STAND_IN(struct evconnlistener *, evconnlistener_new_bind,
         (struct event_base * base, evconnlistener_cb callback, void *data, unsigned flags, int backlog,
          const struct sockaddr *address, int length))
{
    if (!callback)
        return listen_for_http(base, flags);
    accepted = callback;
    accepted_data = data;
    return evconnlistener_new(base, NULL, NULL, flags | LEV_OPT_DISABLED, 0, socket(AF_UNIX, SOCK_STREAM, 0));
}

int world_connect(void)
{
    int ends[2];
    g_assert_true(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct sockaddr_in peer = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    accepted(NULL, ends[0], (struct sockaddr *)&peer, sizeof peer, accepted_data);
    return ends[1];
}

void world_open(const char *listing)
{
    g_assert_true(jobs.length == 0 && calls.length == 0 && children.length == 0);
    signal(SIGPIPE, SIG_IGN);
    devices = listing;
    link_done = NULL;
}

void world_settle(const struct services *services)
{
    for (int round = 0, quiet = 0; quiet < QUIET_ROUNDS; round++, quiet++) {
        g_assert_cmpint(round, <, ROUND_LIMIT);
        event_base_loop(services->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
        for (unsigned left = jobs.length; left > 0; left--, quiet = 0) {
            g_autofree struct job *job = g_queue_pop_head(&jobs);
            if (job->work)
                job->work(job->data);
            if (job->done)
                job->done(job->data);
        }
    }
}

void world_hang_up(const struct services *services)
{
    for (int round = 0; calls.head && round < ROUND_LIMIT; round++) {
        answer(calls.head->data, NULL);
        world_settle(services);
    }
}
