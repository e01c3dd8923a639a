#include "client/scheduler/orders.h"

#include <math.h>

#include "client/devices/device.h"
#include "client/scheduler/dispatch.h"

static bool is_ours(const struct task *task)
{
    return g_str_equal(task->runner, TASK_RUNNER_WORKER);
}

bool orders_reach(const struct task *task)
{
    return is_ours(task) || task->library == TASK_LIBRARY_ACTIVE;
}

/* Those that have the library count from their start, so that the others believe their weights at once. */
static GPtrArray *tasks_on(const struct services *services, const struct device *device)
{
    const GPtrArray *placed = dispatch_tasks(services->dispatch);
    GPtrArray *tasks = g_ptr_array_new();
    for (unsigned i = 0; i < placed->len; i++) {
        struct task *task = placed->pdata[i];
        if (task->device == device && task->phase == TASK_RUNNING && (is_ours(task) || task->library))
            g_ptr_array_add(tasks, task);
    }
    return tasks;
}

static double application_weight(const struct services *services, const struct task *task)
{
    struct setting_scope scope = dispatch_scope(task, task->device);
    return settings_real(services->settings, "weight", &scope);
}

static bool are_all_equal(const struct services *services, const GPtrArray *tasks)
{
    for (unsigned i = 1; i < tasks->len; i++)
        if (application_weight(services, tasks->pdata[i]) != application_weight(services, tasks->pdata[0]))
            return false;
    return true;
}

/* An application has one weight, however many tasks it has. */
static double task_weight(const struct services *services, const GPtrArray *tasks, const struct task *task)
{
    int count = 0;
    for (unsigned i = 0; i < tasks->len; i++) {
        const struct task *other = tasks->pdata[i];
        count += other->project == task->project && g_str_equal(other->app, task->app);
    }
    return application_weight(services, task) / MAX(count, 1);
}

static double worker_weight(const struct services *services, const GPtrArray *tasks)
{
    double sum = 0;
    for (unsigned i = 0; i < tasks->len; i++)
        sum += is_ours(tasks->pdata[i]) ? task_weight(services, tasks, tasks->pdata[i]) : 0;
    return sum;
}

struct worker_orders orders_for_worker(const struct services *services, const struct device *device)
{
    g_autoptr(GPtrArray) tasks = tasks_on(services, device);
    bool weighted = !are_all_equal(services, tasks);
    double ours = worker_weight(services, tasks), theirs = 0;
    for (unsigned i = 0; i < tasks->len; i++)
        if (!is_ours(tasks->pdata[i]))
            theirs += weighted ? task_weight(services, tasks, tasks->pdata[i]) : 1;
    double weight = weighted && ours > 0 ? ours : 1;
    return (struct worker_orders){ours > 0 && theirs > 0, weighted, weight, weight / (weight + theirs)};
}

struct ledger_orders orders_for(const struct services *services, const struct task *task)
{
    struct setting_scope scope = dispatch_scope(task, task->device), card = device_scope(task->device);
    struct ledger_orders orders = {
        .sleep = g_str_equal(settings_text(services->settings, "sync", &scope), "block"),
        .turns = dispatch_takes_turns(services->dispatch, task->device),
        .weight = 1,
        .lightest = 1,
        .heaviest = 1,
        .duty = settings_real(services->settings, "duty_limit", &card) / 100};
    /* Holding a task back can cost throughput, so it takes a weight that someone has set. */
    g_autoptr(GPtrArray) tasks = tasks_on(services, task->device);
    if (are_all_equal(services, tasks))
        return orders;
    orders.weight = orders.lightest = orders.heaviest = task_weight(services, tasks, task);
    double workers = worker_weight(services, tasks);
    for (unsigned i = 0; i < tasks->len; i++) {
        double weight = is_ours(tasks->pdata[i]) ? workers : task_weight(services, tasks, tasks->pdata[i]);
        orders.lightest = fmin(orders.lightest, weight);
        orders.heaviest = fmax(orders.heaviest, weight);
    }
    return orders;
}
