/* The state on disk: SQLite, on a thread of its own. Requests are served in order. All writes made within one
 * callback of the loop land in one transaction. A commit that fails is tried again until it succeeds. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

struct event_base;
struct pool;
struct store;

/* Opens, creates or repairs the database, as copies_open() does, and brings its schema up to date. */
struct store *store_open(const char *path, bool thorough, struct event_base *base, struct pool *pool,
                         GError **error);

/* Commits what is left, calling no callbacks. False if that failed or took longer than `timeout_s`. */
bool store_close(struct store *store, double timeout_s);

/* `sql` is one statement, in a string that lives for ever. `values` is NULL or an array for its parameters,
 * and the reference is taken; objects and arrays in it are bound as JSON text, as they are at the time of the
 * call. */
void store_write(struct store *store, const char *sql, json_t *values);

/* While it is on, requests wait, so that the writes of several callbacks make one transaction. */
void store_gather(struct store *store, bool gathering);
bool store_is_gathering(const struct store *store);

/* Calls durable(data) on the loop once every earlier write is on disk. */
typedef void store_fn(void *data);
void store_then(struct store *store, store_fn *durable, void *data);

/* For one who owes an answer: the same, but as soon as there is trouble it is called with that instead. The
 * writes are still tried until they succeed. */
typedef void store_settled_fn(const GError *trouble, void *data);
void store_await(struct store *store, store_settled_fn *settled, void *data);

/* Reads, after every earlier write. `rows` is an array of arrays, which the callback borrows; NULL on error.
 * Trouble counts as one, as for store_await(). A column whose name ends in "_json" is parsed. */
typedef void store_rows_fn(json_t *rows, const GError *error, void *data);
void store_query(struct store *store, const char *sql, json_t *values, store_rows_fn *done, void *data);

/* The same, but it waits for the disk and ignores pending writes: for start-up only. The caller owns the
 * rows. */
json_t *store_query_now(struct store *store, const char *sql, json_t *values, GError **error);

/* Why commits are failing or stalled just now, or NULL. The caller frees it. */
char *store_trouble(struct store *store);

/* A commit that takes longer counts as stalled. */
void store_set_timeout(struct store *store, double seconds);

/* The one observer, or NULL, is called on the loop whenever the trouble changes. */
void store_observe(struct store *store, store_fn *observer, void *data);
