/* What is stored of the account manager that the host has joined, and what its replies may change in that.
 * Texts are never NULL. */
#pragma once

#include <jansson.h>

#include "client/xml/reader.h"

/* BOINC's error numbers, which its tools show. */
enum {
    MEMBERSHIP_FAILED = -1,
    MEMBERSHIP_BAD_XML = -112,
    MEMBERSHIP_BAD_SIGNATURE = -120,
    MEMBERSHIP_HTTP_FAILED = -184,
};

struct membership {
    char *url;
    char *login, *password_hash; /* both are dropped once there is an authenticator */
    char *authenticator;
    char *signing_key; /* the first that it sent */
    char *opaque;      /* the manager's own note on this host, as it came */
    char *host_cpid;   /* as last sent */

    char *name, *user_name, *team_name;
    bool dynamic;    /* it chooses the projects, and wants to know of their work */
    char **messages; /* of the latest reply */

    double last_sync; /* Unix time, or 0 */
    json_t *next;     /* an expiry; empty if a sync is due */
    int failures;     /* in a row */
    char *problem;    /* of the latest of those */
};

struct membership *membership_from_json(const json_t *object);
json_t *membership_to_json(const struct membership *membership);
void membership_free(void *membership);

const char *membership_name(const struct membership *membership);

/* Returns 0 if the reply is whole, is no refusal, and has the manager's key. Otherwise it returns an error
 * number, and sets `error`. */
int membership_check_reply(const struct membership *membership, const struct xml *reply, GError **error);

/* For a reply that has passed every check. It logs the reply's messages. */
void membership_read_reply(struct membership *membership, const struct xml *reply);
