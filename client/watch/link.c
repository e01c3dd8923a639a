#include "client/watch/link.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include "client/base/address.h"
#include "client/base/timer.h"

#define END_OF_MESSAGE "\003"

/* The client has one thread, and does not answer while it copies or hashes a large file. */
#define TIMEOUT_S 30.0

struct link {
    struct event_base *base;
    struct bufferevent *stream;
    struct timer *failure;
    const char *problem; /* for when that timer fires */
    size_t searched;
    link_fn *done;
    void *data;
};

void link_close(struct link *link)
{
    g_clear_pointer(&link->stream, bufferevent_free);
    timer_cancel(link->failure);
    link->done = NULL;
}

static void fail(struct link *link, const char *problem)
{
    link_fn *done = link->done;
    link_close(link);
    if (done)
        done(NULL, problem, link->data);
}

static void on_failure(void *data)
{
    struct link *link = data;
    fail(link, link->problem);
}

static void on_event(struct bufferevent *stream G_GNUC_UNUSED, short what, void *data)
{
    if (what & BEV_EVENT_EOF)
        fail(data, "it hung up");
    else if (what & BEV_EVENT_ERROR)
        fail(data, g_strerror(errno ? errno : ECONNREFUSED));
}

static void on_readable(struct bufferevent *stream, void *data)
{
    struct link *link = data;
    struct evbuffer *input = bufferevent_get_input(stream);
    struct evbuffer_ptr from;
    evbuffer_ptr_set(input, &from, link->done ? link->searched : 0, EVBUFFER_PTR_SET);
    ev_ssize_t length = evbuffer_search(input, END_OF_MESSAGE, 1, &from).pos;
    link->searched = evbuffer_get_length(input);
    if (!link->done || link->searched > XML_MAX_BYTES) {
        fail(link, "its reply is too long");
        return;
    }
    if (length < 0)
        return;
    g_autoptr(XmlDocument) reply =
        xml_parse((char *)evbuffer_pullup(input, length + 1), (size_t)length, "boinc_gui_rpc_reply", NULL);
    evbuffer_drain(input, link->searched);
    if (!reply) {
        fail(link, "what answers there is not a BOINC client");
        return;
    }
    link_fn *done = link->done;
    link->done = NULL;
    timer_cancel(link->failure);
    done(reply, NULL, link->data);
}

static bool connect_to(struct link *link, const char *text)
{
    struct address address;
    link->stream = bufferevent_socket_new(link->base, -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(link->stream, on_readable, NULL, on_event, link);
    bufferevent_enable(link->stream, EV_READ);
    return address_parse(text, &address, NULL) &&
           bufferevent_socket_connect(link->stream, (struct sockaddr *)&address.socket, address.length) == 0;
}

void link_call(struct link *link, const char *address, const char *call, link_fn *done)
{
    bool open = link->stream || connect_to(link, address);
    link->problem = open ? "it does not answer" : g_strerror(errno);
    link->done = done;
    link->searched = 0;
    timer_set(link->failure, open ? TIMEOUT_S : 0);
    evbuffer_add_printf(bufferevent_get_output(link->stream),
                        "<boinc_gui_rpc_request>\n%s\n</boinc_gui_rpc_request>\n" END_OF_MESSAGE, call);
}

struct link *link_create(struct event_base *base, void *data)
{
    struct link *link = g_new(struct link, 1);
    *link = (struct link){.base = base, .failure = timer_new(base, on_failure, link), .data = data};
    return link;
}

void link_destroy(struct link *link)
{
    link_close(link);
    timer_destroy(link->failure);
    g_free(link);
}
