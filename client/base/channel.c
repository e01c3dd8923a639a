#include "client/base/channel.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/base/child.h"
#include "common/error.h"
#include "common/log.h"

#define CHILD_DESCRIPTOR 3
#define LINE_LIMIT (1 << 20)

struct channel {
    struct child *child;
    struct bufferevent *stream;
    const struct channel_listener *listener;
    void *data;
};

static void on_readable(struct bufferevent *stream, void *data)
{
    struct channel *channel = data;
    struct evbuffer *input = bufferevent_get_input(stream);
    for (char *line; (line = evbuffer_readln(input, NULL, EVBUFFER_EOL_LF)); free(line)) {
        json_auto_t *message = json_loads(line, 0, NULL);
        if (json_is_object(message))
            channel->listener->message(message, channel->data);
        else
            log_warning("process %d sent a line that is not JSON", channel_pid(channel));
    }
    if (evbuffer_get_length(input) > LINE_LIMIT) {
        evbuffer_drain(input, evbuffer_get_length(input));
        channel_kill(channel);
    }
}

static void on_exited(int status, void *data)
{
    struct channel *channel = data;
    /* The signal may overtake its last words. */
    struct evbuffer *input = bufferevent_get_input(channel->stream);
    evbuffer_unfreeze(input, 0);
    while (evbuffer_read(input, bufferevent_getfd(channel->stream), -1) > 0)
        on_readable(channel->stream, channel);
    channel->listener->exited(status, channel->data);
}

struct channel *channel_open(struct event_base *base, char **argv, const struct channel_listener *listener,
                             void *data, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_system(error, "cannot make a socket for %s", argv[0]);
        return NULL;
    }
    evutil_make_socket_nonblocking(ends[0]);
    struct channel *channel = g_new(struct channel, 1);
    *channel =
        (struct channel){NULL, bufferevent_socket_new(base, ends[0], BEV_OPT_CLOSE_ON_FREE), listener, data};
    bufferevent_setcb(channel->stream, on_readable, NULL, NULL, channel);
    bufferevent_enable(channel->stream, EV_READ);
    channel->child = child_spawn(base, argv, ends[1], CHILD_DESCRIPTOR, -1, on_exited, channel, error);
    close(ends[1]);
    if (!channel->child)
        g_clear_pointer(&channel, channel_destroy);
    return channel;
}

void channel_destroy(struct channel *channel)
{
    child_destroy(channel->child);
    bufferevent_free(channel->stream);
    g_free(channel);
}

void channel_abandon(struct channel *channel)
{
    g_clear_pointer(&channel->child, child_abandon);
    channel_destroy(channel);
}

void channel_send(struct channel *channel, json_t *message)
{
    char *line = json_dumps(message, JSON_COMPACT);
    evbuffer_add_printf(bufferevent_get_output(channel->stream), "%s\n", line);
    free(line);
    json_decref(message);
}

void channel_kill(struct channel *channel)
{
    child_kill(channel->child);
}

pid_t channel_pid(const struct channel *channel)
{
    return child_pid(channel->child);
}
