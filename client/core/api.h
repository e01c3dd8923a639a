/* The JSON API, apart from how it is reached: over HTTP, or inside a command when no daemon runs. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

#include "client/core/services.h"

enum api_status {
    API_OK = 200,
    API_BAD_REQUEST = 400,
    API_UNAUTHORIZED = 401,
    API_FORBIDDEN = 403,
    API_NOT_FOUND = 404,
    API_BAD_METHOD = 405,
    API_UNAVAILABLE = 503,
};

/* `reply` is borrowed. Unless the status is API_OK, it is {"error": LINE}. */
typedef void api_answer_fn(enum api_status status, json_t *reply, void *data);

/* A handler answers each request exactly once, now or later, and that frees it. */
struct api_request {
    struct services *services;
    json_t *body; /* an object: a POST's body, or a GET's parameters as strings */
    api_answer_fn *answer;
    void *data;
};

struct api_route {
    const char *method; /* "GET" changes nothing; "POST" needs the token */
    const char *path;
    void (*handle)(struct api_request *request);
    bool offline;    /* it also works with no daemon, when services->dispatch is NULL */
    bool store_only; /* and then it needs nothing loaded, which for a long queue takes long */
};

/* Ends with a NULL method. */
extern const struct api_route api_routes[];

bool api_needs_only_store(const char *method, const char *path);

void api_handle(struct services *services, const char *method, const char *path, json_t *body,
                api_answer_fn *answer, void *data);

/* These take the reference to `reply`. The second answers once every change so far is on disk, or refuses
 * as soon as the disk fails. */
void api_reply(struct api_request *request, json_t *reply);
void api_reply_when_durable(struct api_request *request, json_t *reply);

/* What to say of a change that the disk failed to take. The caller frees it. */
char *api_describe_unsaved(const struct services *services, const GError *trouble);

void api_refuse(struct api_request *request, enum api_status status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Reads a GET's parameter, if it is given. Unless it is a whole number in the range, refuses and is false. */
bool api_number(struct api_request *request, const char *name, int64_t least, int64_t most, int64_t *number);

/* For a handler that would wait for the store: refuses, and returns true, while its commits are failing. */
bool api_refuse_if_unwritable(struct api_request *request);
