#include "client/api/connections.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* libevent does not say when it closes a socket, and the number is then used again. The inode tells. */
struct connection {
    int descriptor;
    dev_t device;
    ino_t inode;
};

struct connections {
    unsigned limit;
    GArray *open;            /* struct connection, oldest first; some may have been closed */
    GPtrArray *arrivals;     /* streams that had no socket yet when we saw them */
    struct event *admission; /* runs in the same turn of the loop, before they are read */
};

static bool is_open(const struct connection *connection)
{
    struct stat status;
    return fstat(connection->descriptor, &status) == 0 && status.st_dev == connection->device &&
           status.st_ino == connection->inode;
}

static void make_room(struct connections *connections)
{
    GArray *open = connections->open;
    for (unsigned i = open->len; i-- > 0;)
        if (!is_open(&g_array_index(open, struct connection, i)))
            g_array_remove_index(open, i);
    if (open->len < connections->limit)
        return;
    /* The server sees the end of the stream, and frees the connection itself. */
    shutdown(g_array_index(open, struct connection, 0).descriptor, SHUT_RDWR);
    g_array_remove_index(open, 0);
}

static void admit(evutil_socket_t none G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    struct connections *connections = data;
    for (unsigned i = 0; i < connections->arrivals->len; i++) {
        int descriptor = bufferevent_getfd(connections->arrivals->pdata[i]);
        struct stat status;
        if (fstat(descriptor, &status) != 0)
            continue;
        if (connections->open->len >= connections->limit)
            make_room(connections);
        struct connection connection = {descriptor, status.st_dev, status.st_ino};
        g_array_append_val(connections->open, connection);
    }
    g_ptr_array_set_size(connections->arrivals, 0);
}

static struct bufferevent *on_arrival(struct event_base *base, void *data)
{
    struct connections *connections = data;
    struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_incref(stream);
    g_ptr_array_add(connections->arrivals, stream);
    event_active(connections->admission, 0, 0);
    return stream;
}

static void release(void *stream)
{
    bufferevent_decref(stream);
}

struct connections *connections_limit(struct event_base *base, struct evhttp *http, unsigned limit)
{
    struct connections *connections = g_new(struct connections, 1);
    *connections = (struct connections){limit, g_array_new(FALSE, FALSE, sizeof(struct connection)),
                                        g_ptr_array_new_with_free_func(release),
                                        event_new(base, -1, 0, admit, connections)};
    evhttp_set_bevcb(http, on_arrival, connections);
    return connections;
}

void connections_destroy(struct connections *connections)
{
    event_free(connections->admission);
    g_ptr_array_unref(connections->arrivals);
    g_array_unref(connections->open);
    g_free(connections);
}
