#include "client/store/store.h"

#include <malloc.h>

#include "client/base/pool.h"
#include "client/base/timer.h"
#include "client/store/copies.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"

#define RETRY_S 1.0
/* After so many requests at once, the memory that they took is given back. */
#define LARGE_BATCH 1000

/* A write, a query, or a mere callback. */
struct request {
    const char *sql;
    json_t *values;
    store_fn *durable;
    store_settled_fn *settled;
    store_rows_fn *done;
    void *data;
    json_t *rows;
    GError *error;
    GList *waiter; /* the loop's own: its link in `impatient`, until it has had an answer */
    struct store *store;
};

struct store {
    char *path;
    struct copies *copies;
    struct pool *pool;
    GThread *thread;

    /* The loop's own: requests gather here until its callback has returned. */
    GPtrArray *gathered;
    GQueue impatient; /* the requests that are answered at once if there is trouble */
    struct timer *hand_over, *stall_check;
    bool gathering;
    double timeout_s; /* or 0 */
    store_fn *observer;
    void *observer_data;

    GMutex database_lock; /* held while the connection is in use */
    GMutex lock;          /* guards the rest, and is never held across a wait for the disk */
    GCond changed;
    GPtrArray *handed;
    char *trouble;
    double busy_since; /* clock_now() at which the present batch began, or 0 */
    bool stalled, closing, closed;
};

static void free_request(void *data)
{
    struct request *request = data;
    json_decref(request->values);
    json_decref(request->rows);
    g_clear_error(&request->error);
    g_free(request);
}

static bool is_write(const struct request *request)
{
    return request->sql && !request->done;
}

static void answer_impatient(struct request *request, json_t *rows, const GError *error)
{
    g_queue_delete_link(&request->store->impatient, g_steal_pointer(&request->waiter));
    if (request->done)
        request->done(rows, error, request->data);
    else
        request->settled(error, request->data);
}

static void answer(void *data)
{
    struct request *request = data;
    if (request->durable)
        request->durable(request->data);
    else if (request->waiter)
        answer_impatient(request, request->rows, request->error);
    free_request(request);
}

static void tell_of_trouble(struct store *store)
{
    g_autofree char *trouble = store->impatient.length ? store_trouble(store) : NULL;
    if (!trouble)
        return;
    g_autoptr(GError) error = NULL;
    error_set(&error, ERROR_STORAGE, "%s", trouble);
    for (unsigned left = store->impatient.length; left > 0; left--)
        answer_impatient(g_queue_peek_head(&store->impatient), NULL, error);
}

static bool commit(struct store *store, const GPtrArray *batch, GError **error)
{
    g_autoptr(GMutexLocker) held G_GNUC_UNUSED = g_mutex_locker_new(&store->database_lock);
    g_autofree struct statement *writes = g_new(struct statement, batch->len);
    size_t count = 0;
    for (unsigned i = 0; i < batch->len; i++) {
        const struct request *request = batch->pdata[i];
        if (is_write(request))
            writes[count++] = (struct statement){request->sql, request->values};
    }
    return copies_commit(store->copies, writes, count, error);
}

static void finish_batch(struct store *store, GPtrArray *batch)
{
    for (unsigned i = 0; i < batch->len; i++) {
        struct request *request = batch->pdata[i];
        if (is_write(request)) {
            free_request(request);
            continue;
        }
        if (request->done)
            request->rows =
                store_query_now(store, request->sql, g_steal_pointer(&request->values), &request->error);
        pool_post(store->pool, answer, request);
    }
    if (batch->len >= LARGE_BATCH)
        malloc_trim(0);
    g_ptr_array_set_size(batch, 0);
}

static void tell_observer(void *data)
{
    struct store *store = data;
    tell_of_trouble(store);
    if (store->observer)
        store->observer(store->observer_data);
}

static void note_trouble(struct store *store, const GError *error)
{
    if (error && !store->trouble)
        log_error("%s; trying again until it works", error->message);
    if (!error && (store->trouble || store->stalled))
        log_info("%s can be written again", store->path);
    if (store->stalled || g_strcmp0(store->trouble, error ? error->message : NULL) != 0)
        pool_post(store->pool, tell_observer, store);
    g_free(store->trouble);
    store->trouble = error ? g_strdup(error->message) : NULL;
    store->busy_since = 0;
    store->stalled = false;
}

static char *describe_stall(const struct store *store)
{
    return g_strdup_printf("cannot write %s: its disk has not answered for over %g s", store->path,
                           store->timeout_s);
}

static void check_stall(void *data)
{
    struct store *store = data;
    g_mutex_lock(&store->lock);
    bool busy = !store->stalled && (store->busy_since > 0 || store->handed->len || store->trouble);
    double left = store->timeout_s - (store->busy_since > 0 ? clock_now() - store->busy_since : 0);
    store->stalled |= busy && left <= 0;
    g_mutex_unlock(&store->lock);
    if (busy && left > 0) {
        timer_set(store->stall_check, left);
    } else if (busy) {
        g_autofree char *stall = describe_stall(store);
        log_warning("%s; waiting for it", stall);
        tell_observer(store);
    }
}

static gint64 in_seconds(double seconds)
{
    return g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
}

static void *serve(void *data)
{
    struct store *store = data;
    g_autoptr(GPtrArray) batch = g_ptr_array_new();
    g_mutex_lock(&store->lock);
    for (bool last = false; !last;) {
        for (gint64 retry = in_seconds(RETRY_S); store->trouble && !store->closing;)
            if (!g_cond_wait_until(&store->changed, &store->lock, retry))
                break;
        while (!batch->len && !store->handed->len && !store->closing)
            g_cond_wait(&store->changed, &store->lock);
        last = store->closing;
        store->busy_since = clock_now();
        g_ptr_array_extend_and_steal(batch, store->handed);
        store->handed = g_ptr_array_new();
        g_mutex_unlock(&store->lock);

        g_autoptr(GError) error = NULL;
        if (commit(store, batch, &error))
            finish_batch(store, batch);
        g_mutex_lock(&store->lock);
        note_trouble(store, error);
    }
    g_ptr_array_set_free_func(batch, free_request);
    store->closed = true;
    g_cond_broadcast(&store->changed);
    g_mutex_unlock(&store->lock);
    return NULL;
}

static void hand_over(void *data)
{
    struct store *store = data;
    if (store->gathering)
        return;
    g_mutex_lock(&store->lock);
    g_ptr_array_extend_and_steal(store->handed, store->gathered);
    g_cond_broadcast(&store->changed);
    g_mutex_unlock(&store->lock);
    store->gathered = g_ptr_array_new();
    if (store->timeout_s > 0 && !timer_is_set(store->stall_check))
        timer_set(store->stall_check, store->timeout_s);
    tell_of_trouble(store);
}

struct store *store_open(const char *path, bool thorough, struct event_base *base, struct pool *pool,
                         GError **error)
{
    struct copies *copies = copies_open(path, thorough, error);
    if (!copies)
        return NULL;
    struct store *store = g_new(struct store, 1);
    *store = (struct store){.path = g_strdup(path),
                            .copies = copies,
                            .pool = pool,
                            .gathered = g_ptr_array_new(),
                            .hand_over = timer_new(base, hand_over, store),
                            .stall_check = timer_new(base, check_stall, store),
                            .handed = g_ptr_array_new()};
    g_mutex_init(&store->database_lock);
    g_mutex_init(&store->lock);
    g_cond_init(&store->changed);
    store->thread = g_thread_new("store", serve, store);
    return store;
}

bool store_close(struct store *store, double timeout_s)
{
    g_queue_clear(&store->impatient);
    store->gathering = false;
    hand_over(store);
    timer_destroy(store->hand_over);
    timer_destroy(store->stall_check);
    g_mutex_lock(&store->lock);
    store->closing = true;
    g_cond_broadcast(&store->changed);
    for (gint64 end = in_seconds(timeout_s); !store->closed;)
        if (!g_cond_wait_until(&store->changed, &store->lock, end))
            break;
    bool closed = store->closed;
    g_mutex_unlock(&store->lock);
    if (!closed)
        return false; /* the thread still uses the store */

    g_thread_join(store->thread);
    bool saved = !store->trouble;
    copies_close(store->copies);
    g_mutex_clear(&store->database_lock);
    g_mutex_clear(&store->lock);
    g_cond_clear(&store->changed);
    g_ptr_array_unref(store->gathered);
    g_ptr_array_unref(store->handed);
    g_free(store->trouble);
    g_free(store->path);
    g_free(store);
    return saved;
}

/* A copy that shares nothing with the loop's objects, which may change while the thread reads it. */
static json_t *freeze(json_t *values)
{
    json_t *frozen = json_array();
    for (size_t i = 0; i < json_array_size(values); i++) {
        json_t *value = json_array_get(values, i);
        if (json_is_object(value) || json_is_array(value)) {
            char *text = json_dumps(value, JSON_COMPACT);
            json_array_append_new(frozen, json_string_nocheck(text));
            free(text);
        } else {
            json_array_append_new(frozen, json_copy(value));
        }
    }
    json_decref(values);
    return frozen;
}

static void gather(struct store *store, struct request request)
{
    if (!store->gathered->len)
        timer_set(store->hand_over, 0);
    struct request *kept = g_memdup2(&request, sizeof request);
    g_ptr_array_add(store->gathered, kept);
    if (!kept->done && !kept->settled)
        return;
    g_queue_push_tail(&store->impatient, kept);
    kept->waiter = store->impatient.tail;
    kept->store = store;
}

void store_gather(struct store *store, bool gathering)
{
    store->gathering = gathering;
    timer_set(store->hand_over, 0);
}

bool store_is_gathering(const struct store *store)
{
    return store->gathering;
}

void store_write(struct store *store, const char *sql, json_t *values)
{
    gather(store, (struct request){.sql = sql, .values = freeze(values)});
}

void store_then(struct store *store, store_fn *durable, void *data)
{
    gather(store, (struct request){.durable = durable, .data = data});
}

void store_await(struct store *store, store_settled_fn *settled, void *data)
{
    gather(store, (struct request){.settled = settled, .data = data});
}

void store_query(struct store *store, const char *sql, json_t *values, store_rows_fn *done, void *data)
{
    gather(store, (struct request){.sql = sql, .values = freeze(values), .done = done, .data = data});
}

json_t *store_query_now(struct store *store, const char *sql, json_t *values, GError **error)
{
    g_mutex_lock(&store->database_lock);
    json_t *rows = copies_query(store->copies, sql, values, error);
    g_mutex_unlock(&store->database_lock);
    json_decref(values);
    return rows;
}

char *store_trouble(struct store *store)
{
    g_mutex_lock(&store->lock);
    char *trouble = store->stalled ? describe_stall(store) : g_strdup(store->trouble);
    g_mutex_unlock(&store->lock);
    return trouble;
}

void store_set_timeout(struct store *store, double seconds)
{
    store->timeout_s = seconds;
}

void store_observe(struct store *store, store_fn *observer, void *data)
{
    store->observer = observer;
    store->observer_data = data;
}
