/* A child process. It inherits no descriptor but those named, has a process group of its own, so that a key
 * press on the terminal reaches the daemon alone, and is killed if the daemon dies. */
#pragma once

#include <glib.h>
#include <sys/types.h>

struct child;
struct event_base;

/* `status` is waitpid's. The callback may destroy the child. */
typedef void child_exit_fn(int status, void *data);

/* The child gets the caller's `descriptor` as `as_descriptor`; its standard error is `errors`, or the
 * log if that is -1. The caller still closes its own. */
struct child *child_spawn(struct event_base *base, char **argv, int descriptor, int as_descriptor, int errors,
                          child_exit_fn *exited, void *data, GError **error);

/* Kills it first if it still runs, without waiting. */
void child_destroy(struct child *child);

/* Destroys it without a kill, for a child that ends by itself. */
void child_abandon(struct child *child);

pid_t child_pid(const struct child *child);

/* Kills its whole process group. */
void child_kill(struct child *child);

/* "exit status 3", or "signal 9 (Killed)". The caller frees it. */
char *child_describe_status(int status);
