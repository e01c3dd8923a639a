/* The state folder: where it is, who holds it, and how its daemon is reached. The caller frees every string.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/un.h>

#define STATE_ACCOUNTS "accounts.db"
#define STATE_CHECKPOINTS "checkpoints"
#define STATE_DATABASE "state.db"
#define STATE_GUI_RPC_PASSWORD "gui_rpc_auth.cfg"
#define STATE_MIRROR "mirror.db"
#define STATE_PREFERENCES "global_prefs_override.xml"
#define STATE_SOCKET "api.sock"
#define STATE_TOKEN "token"

/* The folder to use when none is named. A daemon takes the service's only if it owns it. */
char *state_dir_default(bool for_daemon);

/* Makes the folder if need be. It must belong to this user, or its files would end up with two owners, and
 * hold a state or be empty. */
bool state_dir_prepare(const char *state_dir, GError **error);

enum state_dir_lock_result { STATE_LOCKED, STATE_BUSY, STATE_LOCK_FAILED };

/* Takes the lock, which no child inherits; closing *descriptor gives it up. A daemon waits for a command to
 * finish, and fails beside another daemon. A command gets STATE_BUSY, with no error, while anyone holds it.
 */
enum state_dir_lock_result state_dir_lock(const char *state_dir, bool for_daemon, int *descriptor,
                                          GError **error);

/* The path of the socket or the token: in /run/pulsard for the service, else in the state folder. */
char *state_dir_runtime_path(const char *state_dir, const char *name);

/* An address for the socket, however long its path is. It lasts until the returned descriptor is closed; that
 * is negative, with errno set, if the folder is out of reach. */
int state_dir_socket_address(const char *state_dir, struct sockaddr_un *address);

char *state_dir_read_token(const char *state_dir, GError **error);

/* The service's token is for its group too, whose members are the permitted users. */
bool state_dir_write_token(const char *state_dir, const char *token, GError **error);
