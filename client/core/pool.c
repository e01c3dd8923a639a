#include "client/core/pool.h"

#include <errno.h>
#include <event2/event.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"

#define THREADS 4
#define OPEN_FOLDERS 16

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

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED, int kind G_GNUC_UNUSED,
                        struct FTW *walk G_GNUC_UNUSED)
{
    if (remove(path) != 0 && errno != ENOENT)
        log_warning("cannot remove %s: %s", path, g_strerror(errno));
    return 0;
}

void pool_remove_now(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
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

bool pool_drain(struct pool *pool, double patience_s)
{
    for (double end = clock_now() + patience_s; g_atomic_int_get(&pool->unfinished) > 0; clock_sleep(0.002))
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
    g_async_queue_unref(pool->finished);
    close(pool->bell);
    g_free(pool);
}
