/* A child process that speaks JSON, an object a line, on its descriptor 3. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <sys/types.h>

struct channel;
struct event_base;

struct channel_listener {
    void (*message)(const json_t *message, void *data);
    /* After its last message. `status` is waitpid's. Only this callback may destroy the channel. */
    void (*exited)(int status, void *data);
};

struct channel *channel_open(struct event_base *base, char **argv, const struct channel_listener *listener,
                             void *data, GError **error);
void channel_destroy(struct channel *channel);

/* Destroys it without a kill: the child only sees its socket close. */
void channel_abandon(struct channel *channel);

/* Takes the reference. */
void channel_send(struct channel *channel, json_t *message);

void channel_kill(struct channel *channel);
pid_t channel_pid(const struct channel *channel);
