/* pulsard-search --worker: the main thread, which talks to the daemon and sleeps until something is due. */
#include <errno.h>
#include <glib-unix.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"
#include "workunits/worker/modes.h"
#include "workunits/worker/worker_task.h"

#define DIGITS 12
#define LINE_LIMIT (16 << 20)
#define LEAST_CHECKPOINT_S 0.01
#define LEAST_SHARE 0.01

struct worker {
    struct workshop workshop;
    GPtrArray *tasks;
    GSource *timer;
    bool quitting, finished;
    int exit_code;
};

/* On a thread of its own, so that it works while a driver hangs. There is no last checkpoint: a new daemon's
 * worker may be writing it already. */
static void *die_with_daemon(void *unused)
{
    struct pollfd hang_up = {.fd = JSON_LINES_DESCRIPTOR};
    if (TEMP_FAILURE_RETRY(poll(&hang_up, 1, -1)) > 0)
        _exit(0);
    return unused;
}

static int review(void *data)
{
    struct worker *worker = data;
    /* Cleared first, so that a request that comes meanwhile is not lost. */
    g_source_set_ready_time(worker->workshop.review, -1);
    bool leaving = worker->quitting || worker->workshop.failure;
    for (unsigned i = 0; i < worker->tasks->len; i++) {
        if (leaving)
            worker_task_stop(worker->tasks->pdata[i]);
        worker_task_observe(worker->tasks->pdata[i]);
    }
    double now = clock_now(), next = INFINITY;
    bool all_ended = true;
    for (unsigned i = 0; i < worker->tasks->len;) {
        struct worker_task *task = worker->tasks->pdata[i];
        next = fmin(next, worker_task_advance(task, now));
        all_ended &= worker_task_has_ended(task);
        if (worker_task_is_spent(task))
            worker_task_free(g_ptr_array_steal_index(worker->tasks, i));
        else
            i++;
    }
    worker->finished = leaving && all_ended;
    g_source_set_ready_time(worker->timer, isfinite(next) ? (gint64)ceil(next * G_USEC_PER_SEC) : -1);
    return G_SOURCE_CONTINUE;
}

static int quit(void *data)
{
    struct worker *worker = data;
    worker->quitting = true;
    return review(worker);
}

static void configure(struct worker *worker, const json_t *message)
{
    const json_t *seconds = json_object_get(message, "checkpoint_s"),
                 *duty = json_object_get(message, "duty");
    if (json_is_number(seconds))
        worker->workshop.checkpoint_s = fmax(json_number_value(seconds), LEAST_CHECKPOINT_S);
    if (json_is_number(duty))
        engine_set_duty(worker->workshop.engine, CLAMP(json_number_value(duty), 0, 1));
    struct company_terms terms;
    int weighted;
    if (json_unpack(json_object_get(message, "company"), "{ss ss sF sF sb}", "boards", &terms.boards, "board",
                    &terms.board, "weight", &terms.weight, "share", &terms.share, "weighted", &weighted) != 0)
        return;
    terms.share = CLAMP(terms.share, LEAST_SHARE, 1);
    terms.weighted = weighted;
    engine_set_company(worker->workshop.engine, &terms);
}

static struct worker_task *find_task(const struct worker *worker, const json_t *id)
{
    for (unsigned i = 0; i < worker->tasks->len; i++)
        if (worker_task_is(worker->tasks->pdata[i], id))
            return worker->tasks->pdata[i];
    return NULL;
}

static void receive(struct worker *worker, const json_t *message)
{
    const char *type = json_string_value(json_object_get(message, "type"));
    const json_t *id = json_object_get(message, "id");
    /* A `run` or `stop` for no task is normal: it has crossed an `ended`. */
    struct worker_task *task = find_task(worker, id);
    if (g_strcmp0(type, "prepare") == 0 && id && !task) {
        g_ptr_array_add(worker->tasks, worker_task_new(&worker->workshop, message));
    } else if (g_strcmp0(type, "run") == 0) {
        if (task)
            worker_task_run(task, message);
    } else if (g_strcmp0(type, "stop") == 0) {
        if (task)
            worker_task_stop(task);
    } else if (g_strcmp0(type, "configure") == 0) {
        configure(worker, message);
    } else if (g_strcmp0(type, "quit") == 0) {
        worker->quitting = true;
    } else {
        log_warning("ignoring an unexpected message of type %s", type ? type : "none");
    }
}

static int on_readable(int descriptor, GIOCondition condition, void *data)
{
    (void)descriptor, (void)condition;
    struct worker *worker = data;
    g_autoptr(GError) error = NULL;
    for (json_t *message; (message = json_lines_receive(worker->workshop.lines, -1, 0, &error));) {
        receive(worker, message);
        json_decref(message);
    }
    if (!error && !json_lines_ended(worker->workshop.lines))
        return review(worker);
    if (error) {
        log_error("%s", error->message);
        worker->exit_code = error_kind(error);
    }
    quit(worker);
    return G_SOURCE_REMOVE;
}

static int dispatch(GSource *source, GSourceFunc callback, void *data)
{
    (void)source;
    return callback(data);
}

/* A source that fires at its ready time. */
static GSource *new_review_source(struct worker *worker)
{
    static GSourceFuncs functions = {.dispatch = dispatch};
    GSource *source = g_source_new(&functions, sizeof *source);
    g_source_set_callback(source, review, worker, NULL);
    g_source_attach(source, NULL);
    return source;
}

static int serve(struct engine *engine, struct json_lines *lines, double checkpoint_s)
{
    struct worker *worker = g_new0(struct worker, 1);
    worker->tasks = g_ptr_array_new();
    worker->timer = new_review_source(worker);
    worker->workshop = (struct workshop){
        .engine = engine,
        .lines = lines,
        .cpu_time = cpu_time_new(),
        /* Unbounded, so that a chore that is stuck holds up no other; each task has at most one. */
        .chores = g_thread_pool_new(worker_task_do_chore, NULL, -1, FALSE, NULL),
        .review = new_review_source(worker),
        .checkpoint_s = fmax(checkpoint_s, LEAST_CHECKPOINT_S),
    };
    g_unix_fd_add(JSON_LINES_DESCRIPTOR, G_IO_IN | G_IO_HUP | G_IO_ERR, on_readable, worker);
    g_unix_signal_add(SIGTERM, quit, worker);
    g_unix_signal_add(SIGINT, quit, worker);

    const struct device_info *info = engine_device(engine);
    json_lines_send(lines, json_pack("{ss so so ss sf}", "type", "ready", "device",
                                     json_lines_text(info->name), "driver", json_lines_text(info->driver),
                                     "backend", engine_backend(engine), "cpu_s", clock_process_cpu()));
    while (!worker->finished)
        g_main_context_iteration(NULL, TRUE);
    return worker->workshop.failure ? ERROR_DEVICE : worker->exit_code;
}

int worker_main(const struct options *options)
{
    g_autoptr(GError) error = NULL;
    struct json_lines *lines = json_lines_open(DIGITS, LINE_LIMIT);
    if (!lines) {
        log_error("--worker is for pulsard, which passes a socket as descriptor %d", JSON_LINES_DESCRIPTOR);
        return ERROR_USAGE;
    }
    g_thread_unref(g_thread_new("hang-up", die_with_daemon, NULL));

    struct engine *engine = engine_open(options, NULL, &error);
    if (!engine) {
        json_lines_send(lines, json_pack("{ss so sb sb}", "type", "refused", "reason",
                                         json_lines_text(error->message), "no_memory",
                                         error_kind(error) == ERROR_DEVICE_MEMORY, "miscomputes",
                                         strstr(error->message, BACKEND_WRONG) != NULL));
        _exit(error_kind(error));
    }
    int exit_code = serve(engine, lines, options->checkpoint_s);
    engine_abandon(engine);
    /* Threads may still be inside a driver, whose exit handlers would then crash or hang. */
    _exit(exit_code);
}
