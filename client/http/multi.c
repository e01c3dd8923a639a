#include "client/http/multi.h"

#include <event2/event.h>
#include <glib.h>

#include "client/base/timer.h"

struct multi {
    CURLM *curl;
    struct event_base *base;
    struct timer *timer;
    GHashTable *watches; /* socket -> struct event */
    multi_ended_fn *ended;
};

static void advance(struct multi *multi, curl_socket_t socket, int ready)
{
    int count = 0;
    curl_multi_socket_action(multi->curl, socket, ready, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(multi->curl, &count));) {
        char *owner = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        if (message->msg == CURLMSG_DONE)
            multi->ended(owner, message->data.result);
    }
}

static void on_socket(evutil_socket_t socket, short what, void *data)
{
    advance(data, socket, (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(void *data)
{
    advance(data, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy G_GNUC_UNUSED, curl_socket_t socket, int what, void *data,
                        void *unused G_GNUC_UNUSED)
{
    struct multi *multi = data;
    g_hash_table_remove(multi->watches, GINT_TO_POINTER(socket));
    if (what == CURL_POLL_REMOVE)
        return 0;
    short kinds = EV_PERSIST | (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
    struct event *watch = event_new(multi->base, socket, kinds, on_socket, multi);
    g_hash_table_insert(multi->watches, GINT_TO_POINTER(socket), watch);
    event_add(watch, NULL);
    return 0;
}

static int set_timer(CURLM *curl G_GNUC_UNUSED, long milliseconds, void *data)
{
    struct multi *multi = data;
    /* The loop's clock is coarser than libcurl's, which does not ask again if it is woken too soon. */
    if (milliseconds < 0)
        timer_cancel(multi->timer);
    else
        timer_set(multi->timer, milliseconds == 0 ? 0 : (double)milliseconds / 1000 + 0.01);
    return 0;
}

static void free_watch(void *watch)
{
    event_free(watch);
}

struct multi *multi_create(struct event_base *base, multi_ended_fn *ended)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct multi *multi = g_new0(struct multi, 1);
    multi->curl = curl_multi_init();
    multi->base = base;
    multi->timer = timer_new(base, on_timer, multi);
    multi->watches = g_hash_table_new_full(NULL, NULL, NULL, free_watch);
    multi->ended = ended;
    curl_multi_setopt(multi->curl, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi->curl, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->curl, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi->curl, CURLMOPT_TIMERDATA, multi);
    return multi;
}

void multi_destroy(struct multi *multi)
{
    curl_multi_cleanup(multi->curl);
    g_hash_table_unref(multi->watches);
    timer_destroy(multi->timer);
    g_free(multi);
    curl_global_cleanup();
}

void multi_add(struct multi *multi, CURL *easy)
{
    curl_multi_add_handle(multi->curl, easy);
}

void multi_remove(struct multi *multi, CURL *easy)
{
    curl_multi_remove_handle(multi->curl, easy);
}
