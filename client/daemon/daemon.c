#include "client/daemon/daemon.h"

#include <event2/event.h>
#include <signal.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/base/state_dir.h"
#include "client/base/timer.h"
#include "client/core/source.h"
#include "client/daemon/assembly.h"
#include "client/daemon/modules.h"
#include "client/devices/devices.h"
#include "client/scheduler/dispatch.h"
#include "client/store/store.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"

/* From a signal to stop: until the loop ends, even if a child is stuck in its driver, and until the exit.
 * Applications that are saving their work add to both. */
#define LOOP_TIMEOUT_S 1.65
#define EXIT_TIMEOUT_S 1.9
#define IDLE_EXIT_TIMEOUT_S 60
#define IDLE_CHECK_S 0.2
#define DISK_RETRY_S 2

static const int stop_signals[] = {SIGTERM, SIGINT};

struct daemon {
    struct services *services;
    struct timer *idle_check, *loop_limit;
    double exit_by; /* clock_now(), or 0 until it is stopping */
    GError **error;
    bool failed;
};

static void end_loop(void *data)
{
    event_base_loopbreak(((struct daemon *)data)->services->base);
}

/* One more turn of the loop sends the replies that were waiting for this commit. */
static void on_stored(void *data)
{
    timer_set(((struct daemon *)data)->loop_limit, 0);
}

static void on_children_gone(void *data)
{
    store_then(((struct daemon *)data)->services->store, on_stored, data);
}

static void begin_stopping(struct daemon *daemon, double timeout_s)
{
    if (daemon->exit_by > 0)
        return;
    double saving_s = dispatch_stop_seconds(daemon->services->dispatch);
    daemon->exit_by = clock_now() + saving_s + timeout_s;
    sd_notify(0, "STOPPING=1");
    if (saving_s > 0)
        sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%.0f", (saving_s + timeout_s) * G_USEC_PER_SEC);
    timer_set(daemon->loop_limit, saving_s + LOOP_TIMEOUT_S);
    dispatch_shut_down(daemon->services->dispatch, on_children_gone, daemon);
}

static void on_stop_signal(evutil_socket_t number, short what G_GNUC_UNUSED, void *data)
{
    log_info("stopping: %s", g_strsignal(number));
    begin_stopping(data, EXIT_TIMEOUT_S);
}

static bool has_application_tasks(const struct queue *queue)
{
    g_autoptr(GPtrArray) tasks = queue_tasks(queue, NULL);
    for (unsigned i = 0; i < tasks->len; i++)
        if (!g_str_equal(((const struct task *)tasks->pdata[i])->runner, TASK_RUNNER_WORKER))
            return true;
    return false;
}

static bool has_working_device(const struct services *services)
{
    const GPtrArray *devices = devices_all(services->devices);
    for (unsigned i = 0; i < devices->len; i++)
        if (!device_defect(devices->pdata[i]) &&
            (device_backend(devices->pdata[i]) || has_application_tasks(services->queue)))
            return true;
    return false;
}

static void check_idle(void *data)
{
    struct daemon *daemon = data;
    const struct services *services = daemon->services;
    if (daemon->exit_by > 0)
        return;
    unsigned live = queue_count_all(services->queue, NULL);
    unsigned ready = queue_count(services->queue, NULL, TASK_READY);
    if (live == ready)
        live = ready -= queue_count_suspended(services->queue, NULL);
    bool stranded = live == ready && devices_known(services->devices) && !has_working_device(services);
    if (live && stranded) {
        error_set(daemon->error, ERROR_DEVICE,
                  "no usable device, so %u task%s stay queued; see 'pulsard devices', or give --allow-cpu",
                  ready, ready == 1 ? " will" : "s will");
        daemon->failed = true;
    }
    if (daemon->failed || (!live && !services->open_requests && !sources_busy(services)))
        begin_stopping(daemon, IDLE_EXIT_TIMEOUT_S);
    else
        timer_set(daemon->idle_check, IDLE_CHECK_S);
}

static void on_task(struct task *task G_GNUC_UNUSED, enum task_event event, void *data)
{
    struct daemon *daemon = data;
    if (event == TASK_EVENT_RETIRED && daemon->services->until_idle)
        timer_set(daemon->idle_check, 0);
}

static void serve(struct daemon *daemon)
{
    struct services *services = daemon->services;
    daemon->idle_check = timer_new(services->base, check_idle, daemon);
    daemon->loop_limit = timer_new(services->base, end_loop, daemon);
    queue_observe(services->queue, on_task, daemon);
    if (services->until_idle)
        timer_set(daemon->idle_check, 0);
    log_info("pulsard " PACKAGE_VERSION " is running on %s", services->state_dir);
    devices_probe(services->devices);
    sd_notify(0, "READY=1");

    event_base_dispatch(services->base);

    queue_unobserve(services->queue, on_task, daemon);
    timer_destroy(daemon->idle_check);
    timer_destroy(daemon->loop_limit);
    pool_drain(services->pool, MIN(1, (daemon->exit_by - clock_now()) / 4));
}

static void run_modules(struct daemon *daemon)
{
    struct services *services = daemon->services;
    g_autoptr(GPtrArray) started = g_ptr_array_new();
    for (const struct module *module = modules_table; module->start && !daemon->failed; module++) {
        void *state = module->start(services, daemon->error);
        daemon->failed = !state;
        if (state)
            g_ptr_array_add(started, state);
    }
    if (!daemon->failed)
        serve(daemon);
    for (unsigned i = started->len; i-- > 0;)
        modules_table[i].stop(started->pdata[i]);
}

/* The lock is kept until the exit, since a thread that is stuck on the disk may yet write. After a failure it
 * is let go, so that commands can see the cause for themselves instead of waiting for an answer. */
static bool take_state(struct services *services, GError **error)
{
    int lock;
    if (!state_dir_prepare(services->state_dir, error) ||
        state_dir_lock(services->state_dir, true, &lock, error) != STATE_LOCKED)
        return false;
    if (assembly_open(services, error))
        return true;
    close(lock);
    return false;
}

/* A disk that is full or read-only at the start is waited for, like one that becomes so later. */
static bool take_state_despite_disk(struct services *services, GError **error)
{
    for (bool told = false;; told = true) {
        g_autoptr(GError) fault = NULL;
        if (take_state(services, &fault))
            return true;
        if (error_kind(fault) != ERROR_STORAGE) {
            g_propagate_error(error, g_steal_pointer(&fault));
            return false;
        }
        if (!told)
            log_error("%s; trying again until it works", fault->message);
        sd_notify(0, "STATUS=waiting for the state's disk\nEXTEND_TIMEOUT_USEC=60000000");
        clock_sleep(DISK_RETRY_S);
    }
}

bool daemon_run(struct services *services, GError **error)
{
    signal(SIGPIPE, SIG_IGN);
    if (!take_state_despite_disk(services, error))
        return false;
    struct daemon daemon = {.services = services, .error = error};
    struct event *signals[G_N_ELEMENTS(stop_signals)];
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        signals[i] = evsignal_new(services->base, stop_signals[i], on_stop_signal, &daemon);
        evsignal_add(signals[i], NULL);
    }
    run_modules(&daemon);
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        event_free(signals[i]);
        signal(stop_signals[i], SIG_IGN); /* another must not cut the last commit short */
    }
    bool stored = assembly_close(services, daemon.exit_by > 0 ? daemon.exit_by - clock_now() : 1);
    if (!stored && !daemon.failed)
        return error_set(error, ERROR_STORAGE, "%s: the last changes could not be stored in time",
                         services->state_dir);
    return !daemon.failed;
}
