#include "client/scheduler/survey.h"

#include <math.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/devices/devices.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/fairness.h"
#include "client/scheduler/terms.h"
#include "client/settings/rules.h"
#include "client/settings/value.h"
#include "common/clock.h"

/* A driver and a desktop may hold up to this share of a card's memory, and they never give it back. */
#define STANDING_SHARE 0.25
/* Of the host's memory, as the stock client allows on an idle machine. */
#define HOST_SHARE 0.9

/* The sensor may see only a part of what the API offers: on an APU, what the firmware has set aside. */
static double free_memory(const struct device *device)
{
    double unused = values_get_reading(device->sensors, "memory_free_bytes");
    double unseen = device->memory_bytes - values_get_reading(device->sensors, "memory_total_bytes");
    return isnan(unused) ? device->memory_bytes : unused + fmax(unseen, 0);
}

double survey_memory_alone(const struct device *device)
{
    double unused = free_memory(device);
    return unused >= (1 - STANDING_SHARE) * device->memory_bytes ? device->memory_bytes : fmax(unused, 1);
}

/* All of it but what others hold. A task that shows no progress may not have allocated its own yet. */
static double memory_for_tasks(const struct device *device, const GPtrArray *tasks)
{
    if (device->memory_bytes <= 0)
        return 0;
    double ours = free_memory(device);
    for (unsigned i = 0; i < tasks->len; i++) {
        const struct task *task = tasks->pdata[i];
        if (task->device == device && task->shared_at > 0 && task->fraction > task->first_fraction)
            ours += task->memory_bytes;
    }
    return CLAMP(ours, 1, device->memory_bytes);
}

static struct schedule_task describe_task(const struct services *services, const struct task *task)
{
    struct schedule_task described = {
        .id = task->id,
        .phase = task->phase,
        .card = SCHEDULE_NO_CARD,
        .home = SCHEDULE_NO_CARD,
        .local = g_str_equal(task->project->url, PROJECT_LOCAL),
        .alone = task->alone,
        .suspended = task->suspended || task->project->suspended,
        .at_risk = task->at_risk,
        .priority = task->project->priority,
        .deadline = task->deadline,
        .remaining_s = task->fraction > 0 ? task->times.elapsed_s * (1 / task->fraction - 1) : 0,
        .memory_bytes = task->memory_bytes,
        .most = terms_on_host(services, task),
    };
    const GPtrArray *devices = devices_all(services->devices);
    for (int card = 0; card < (int)devices->len; card++) {
        const struct device *device = devices->pdata[card];
        if (device == task->device)
            described.card = card;
        if (g_strcmp0(device->id, task->device_id) == 0)
            described.home = card;
    }
    unsigned project = 0;
    g_ptr_array_find((GPtrArray *)queue_projects(services->queue), task->project, &project);
    described.project = (int)project;
    return described;
}

static void number_apps(struct survey *survey, const struct settings *settings, const GPtrArray *tasks)
{
    g_autofree struct setting_scope *apps = g_new(struct setting_scope, tasks->len + 1);
    int count = 0;
    for (unsigned i = 0; i < tasks->len; i++) {
        const struct task *task = tasks->pdata[i];
        int app = 0;
        while (app < count &&
               (apps[app].project != task->project->url || !g_str_equal(apps[app].app, task->app)))
            app++;
        if (app == count)
            apps[count++] = (struct setting_scope){.project = task->project->url, .app = task->app};
        survey->schedule.tasks[i].app = app;
    }
    survey->schedule.app_count = count;
    survey->schedule.apart = survey->apart = g_new0(bool, (size_t)count *count + 1);
    for (int a = 0; a < count; a++)
        for (int b = 0; b < a; b++)
            survey->apart[a * count + b] = survey->apart[b * count + a] =
                rules_keep_apart(settings, &apps[a], &apps[b]);
}

/* Only what has been measured counts, since servers state far more than most tasks use. */
static void expect_host_memory(struct schedule *schedule, const GPtrArray *tasks)
{
    g_autofree double *largest = g_new0(double, schedule->app_count + 1);
    for (unsigned i = 0; i < tasks->len; i++) {
        const struct task *task = tasks->pdata[i];
        largest[schedule->tasks[i].app] = fmax(largest[schedule->tasks[i].app], task->resident_bytes);
    }
    for (unsigned i = 0; i < tasks->len; i++) {
        const struct task *task = tasks->pdata[i];
        schedule->tasks[i].host_bytes =
            task->resident_bytes > 0 ? task->resident_bytes : largest[schedule->tasks[i].app];
    }
    schedule->host_bytes = HOST_SHARE * (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

static bool weighs_projects(const struct services *services, const GPtrArray *tasks)
{
    for (unsigned i = 0; i < tasks->len; i++) {
        const struct task *task = tasks->pdata[i];
        struct setting_scope scope = {.project = task->project->url, .app = task->app};
        if (!g_str_equal(scope.project, PROJECT_LOCAL) &&
            settings_value(services->settings, "weight", &scope))
            return true;
    }
    return false;
}

/* Projects go by their resource shares until one is given a weight. A backup project stays one. */
static void weigh(struct survey *survey, const struct services *services, struct fairness *fairness,
                  const GPtrArray *tasks)
{
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) active = g_ptr_array_new();
    for (unsigned i = 0; i < tasks->len; i++) {
        g_ptr_array_add(groups, dispatch_group(tasks->pdata[i]));
        if (!survey->schedule.tasks[i].suspended)
            g_ptr_array_add(active, groups->pdata[i]);
    }
    fairness_admit(fairness, active);
    bool by_weight = weighs_projects(services, tasks);
    for (unsigned i = 0; i < tasks->len; i++) {
        struct schedule_task *task = &survey->schedule.tasks[i];
        task->weighed = task->local || by_weight;
        task->usage = fairness_usage(fairness, groups->pdata[i]);
        if (task->weighed && isfinite(task->priority))
            task->priority = 0;
    }
}

void survey_take(struct survey *survey, const struct services *services, const struct tuning *tuning,
                 struct fairness *fairness, const GPtrArray *tasks)
{
    const GPtrArray *devices = devices_all(services->devices);
    size_t cells = (size_t)tasks->len * devices->len + 1;
    *survey = (struct survey){.schedule = {.now = clock_wall(),
                                           .cards = g_new(struct schedule_card, devices->len + 1),
                                           .card_count = (int)devices->len,
                                           .tasks = g_new(struct schedule_task, tasks->len + 1),
                                           .task_count = (int)tasks->len,
                                           .cores = (int)g_get_num_processors()},
                              .barred = g_new0(const char *, cells),
                              .terms = g_new(struct schedule_terms, cells)};
    for (unsigned card = 0; card < devices->len; card++) {
        const struct device *device = devices->pdata[card];
        survey->schedule.cards[card] =
            (struct schedule_card){.obstacle = device_obstacle(device),
                                   .memory_bytes = memory_for_tasks(device, tasks),
                                   .memory_alone_bytes = survey_memory_alone(device),
                                   .slow = device->is_cpu};
    }
    for (size_t i = 0; i < tasks->len; i++) {
        struct schedule_terms *terms = survey->terms + i * devices->len;
        for (unsigned card = 0; card < devices->len; card++)
            terms[card] = terms_on_card(services, tuning, tasks->pdata[i], devices->pdata[card]);
        survey->schedule.tasks[i] = describe_task(services, tasks->pdata[i]);
        survey->schedule.tasks[i].terms = terms;
        survey->schedule.tasks[i].barred = survey->barred + i * devices->len;
    }
    number_apps(survey, services->settings, tasks);
    expect_host_memory(&survey->schedule, tasks);
    weigh(survey, services, fairness, tasks);
}

void survey_clear(struct survey *survey)
{
    g_free(survey->schedule.cards);
    g_free(survey->schedule.tasks);
    g_free((void *)survey->barred);
    g_free(survey->terms);
    g_free(survey->apart);
}
