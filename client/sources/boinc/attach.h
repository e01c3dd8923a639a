/* Checks a project's address and gets the account's key: the source's `attach`. A request has url, builtin,
 * and either key, or email and password_hash. A new project may also be given the way that it stood
 * elsewhere: suspended, no_new_work and managed. */
#pragma once

#include "client/core/source.h"

void attach_start(struct services *services, const json_t *request, source_attached_fn *done, void *data);

/* The attached project that has, or has moved to, this canonical address by either scheme; or NULL. */
struct project *attach_find(const struct queue *queue, const char *url);

/* Whether a text has the form of an account key. */
bool attach_is_key(const char *text);

/* What stands for a password on the wire. The caller frees it. */
char *attach_password_hash(const char *email, const char *password);
