/* Threads for slow work, such as hashing or deleting files, which the event loop must not wait for. */
#pragma once

#include <stdbool.h>

struct event_base;
struct pool;
typedef void pool_fn(void *data);

struct pool *pool_create(struct event_base *base);

/* Calls work(data) on another thread, then done(data), unless NULL, on the loop. Jobs run in any order.
 * `work` may touch nothing but `data`. Once the loop has ended, no `done` is called. */
void pool_run(struct pool *pool, pool_fn *work, pool_fn *done, void *data);

/* Calls done(data) on the loop. The only function here that any thread may call. */
void pool_post(struct pool *pool, pool_fn *done, void *data);

/* Deletes a file, or a folder and all in it, without following links. A missing one is no fault. */
void pool_remove(struct pool *pool, const char *path);

/* The same, for work that is already off the loop. */
void pool_remove_now(const char *path);

/* Waits at most `timeout_s` for the work of every job, and tells whether it is over. */
bool pool_drain(struct pool *pool, double timeout_s);

/* If a job is stuck, the pool is left to the exit of the process. */
void pool_destroy(struct pool *pool);
