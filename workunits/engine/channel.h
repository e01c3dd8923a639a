/* The worker's end of its socket: one JSON object a line. For one thread. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define CHANNEL_LINE_LIMIT (16 << 20)

struct channel;

struct channel *channel_new(int descriptor, GError **error);

/* Takes the message. If the other end is gone, the message is dropped. */
void channel_send(struct channel *channel, json_t *message);

/* Reads what has arrived, and hands each whole message to `receive`, which does not own it. Returns false at
 * the end of the stream, with no error, and on a line that is not a JSON object. */
bool channel_read(struct channel *channel, void (*receive)(void *context, const json_t *message),
                  void *context, GError **error);

/* Any text as a JSON string; NULL or "" gives null. */
json_t *channel_text(const char *text);
