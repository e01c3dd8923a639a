/* Which user is at the other end of a connection, and whose a task is. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

/* A caller on another machine, or in another network namespace. */
#define PEER_UNKNOWN ((uid_t) - 1)

/* For a Unix or TCP socket, as the kernel tells. It does not wait. */
uid_t peer_of_socket(int socket);

/* The server notes the caller in each request's body, over whatever was sent there. A request that the daemon
 * makes itself, or a command with no daemon, has no note and counts as the daemon's own user's. */
void peer_note(json_t *body, uid_t user);
uid_t peer_of_request(const json_t *body);

/* Root and the daemon's own user, who can read the whole state anyway. */
bool peer_is_privileged(uid_t user);

/* The member of a submitted task's record that holds its user's id. */
#define PEER_OWNER "owner"

/* Takes a record, or a task's `extra`. A task with no owner, such as a project's, is everyone's. */
bool peer_may_handle(uid_t user, const json_t *record);
