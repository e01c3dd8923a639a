/* Drives libcurl's transfers from the event loop. */
#pragma once

#include <curl/curl.h>

struct event_base;
struct multi;

/* `ended` gets the handle's CURLOPT_PRIVATE. The handle stays in the set until it is removed. */
typedef void multi_ended_fn(void *owner, CURLcode code);

struct multi *multi_create(struct event_base *base, multi_ended_fn *ended);
void multi_destroy(struct multi *multi);
void multi_add(struct multi *multi, CURL *easy);
void multi_remove(struct multi *multi, CURL *easy);
