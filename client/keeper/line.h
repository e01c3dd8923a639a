/* A keeper's end of its socket to the daemon: JSON, an object a line. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

struct line {
    GString *input;
    bool closed; /* the daemon is gone */
};

/* Takes the reference. */
void line_send(json_t *message);

/* The next message, or NULL if none is whole within `timeout_s` or `alarm` becomes readable first. */
json_t *line_receive(struct line *line, int alarm, double timeout_s);
