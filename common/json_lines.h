/* A child's end of its socket to the daemon: one JSON object a line. For one thread. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define JSON_LINES_DESCRIPTOR 3
#define JSON_LINES_ALL_DIGITS 17

struct json_lines;

/* NULL if the descriptor is not a socket. Reals are sent with `digits` significant digits, and a line of over
 * `line_limit` bytes is not waited for. */
struct json_lines *json_lines_open(int digits, size_t line_limit);
/* Leaves the socket open, since the daemon takes its closing for the child's end. */
void json_lines_free(struct json_lines *lines);

/* Takes the message. If the daemon is gone, the message is dropped. */
void json_lines_send(struct json_lines *lines, json_t *message);

/* The next message, which the caller owns. NULL, with no error, if the daemon is gone or sends nothing for
 * `timeout_s`, which may be INFINITY, or if the descriptor `alarm`, unless -1, becomes readable first. A line
 * that is too long, or no JSON object, is an error. */
json_t *json_lines_receive(struct json_lines *lines, int alarm, double timeout_s, GError **error);

/* Whether the daemon is gone, and all that it sent has been received. */
bool json_lines_ended(const struct json_lines *lines);

/* Any text as a JSON string; NULL or "" gives null. */
json_t *json_lines_text(const char *text);
