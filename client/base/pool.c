#include "client/base/pool.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"

#define THREADS 4

struct pool {
    GThreadPool *threads;
    GAsyncQueue *finished; /* of struct job */
    int bell;
    struct event *event;
    int unfinished; /* atomic */
};

struct job {
    pool_fn *work, *done;
    void *data;
};

static struct job *job_new(pool_fn *work, pool_fn *done, void *data)
{
    return g_memdup2(&(struct job){work, done, data}, sizeof(struct job));
}

void pool_post(struct pool *pool, pool_fn *done, void *data)
{
    g_async_queue_push(pool->finished, job_new(NULL, done, data));
    eventfd_write(pool->bell, 1);
}

static void run_job(void *item, void *data)
{
    g_autofree struct job *job = item;
    struct pool *pool = data;
    job->work(job->data);
    if (job->done)
        pool_post(pool, job->done, job->data);
    g_atomic_int_add(&pool->unfinished, -1);
}

static void on_bell(evutil_socket_t bell, short what G_GNUC_UNUSED, void *data)
{
    struct pool *pool = data;
    eventfd_t rings;
    eventfd_read(bell, &rings);
    /* Only those that are there now, so that a job that posts another cannot starve the loop. */
    for (int left = g_async_queue_length(pool->finished); left > 0; left--) {
        g_autofree struct job *job = g_async_queue_pop(pool->finished);
        job->done(job->data);
    }
}

struct pool *pool_create(struct event_base *base)
{
    struct pool *pool = g_new0(struct pool, 1);
    pool->threads = g_thread_pool_new(run_job, pool, THREADS, FALSE, NULL);
    pool->finished = g_async_queue_new_full(g_free);
    pool->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pool->event = event_new(base, pool->bell, EV_READ | EV_PERSIST, on_bell, pool);
    event_add(pool->event, NULL);
    return pool;
}

void pool_run(struct pool *pool, pool_fn *work, pool_fn *done, void *data)
{
    g_atomic_int_inc(&pool->unfinished);
    g_thread_pool_push(pool->threads, job_new(work, done, data), NULL);
}

void pool_remove_now(const char *path)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_D) /* applications unpack archives that hold read-only folders */
            fchmodat(AT_FDCWD, entry->fts_path, S_IRWXU, AT_SYMLINK_NOFOLLOW);
        else if (remove(entry->fts_path) != 0 && errno != ENOENT)
            log_warning("cannot remove %s: %s", entry->fts_path, g_strerror(errno));
    }
    if (walk)
        fts_close(walk);
}

static void remove_tree(void *data)
{
    g_autofree char *path = data;
    pool_remove_now(path);
}

void pool_remove(struct pool *pool, const char *path)
{
    pool_run(pool, remove_tree, NULL, g_strdup(path));
}

bool pool_drain(struct pool *pool, double timeout_s)
{
    for (double end = clock_now() + timeout_s; g_atomic_int_get(&pool->unfinished) > 0; clock_sleep(0.002))
        if (clock_now() > end)
            return false;
    return true;
}

void pool_destroy(struct pool *pool)
{
    event_free(pool->event);
    if (!pool_drain(pool, 0.05))
        return;
    g_thread_pool_free(pool->threads, TRUE, TRUE);
    /* Only a callback knows how to free its data. What has had none is kept in sight of a leak check. */
    static GSList *undelivered;
    for (struct job *job; (job = g_async_queue_try_pop(pool->finished));)
        undelivered = g_slist_prepend(undelivered, job);
    g_async_queue_unref(pool->finished);
    close(pool->bell);
    g_free(pool);
}
