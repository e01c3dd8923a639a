#include "client/sources/boinc/outlook.h"

#include <math.h>

#include "client/devices/devices.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/boinc/estimate.h"
#include "client/sources/boinc/outcome.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/transfer.h"
#include "client/sources/boinc/versions.h"
#include "common/clock.h"

enum { MOST_SPARE_TASKS = 8 };

/* A card may as well wait for a task that will be back within this time. */
static const double BRIEF_WAIT_S = 60;

struct builder {
    struct outlook *outlook;
    GPtrArray *devices;
    GArray *kinds, *tasks;
    GHashTable *kind_index; /* of the project in hand */
    int project;
};

static void *own(struct outlook *outlook, size_t count, size_t size)
{
    void *memory = g_malloc0_n(count + 1, size);
    g_ptr_array_add(outlook->owned, memory);
    return memory;
}

/* By other programs, for who knows how long. The card is then better given to tasks that fit. */
static bool is_crowded_out(const struct boinc_task *boinc_task, const struct device *device)
{
    double offered = dispatch_memory(boinc_task->project->services->dispatch, device);
    return offered < device->memory_bytes && boinc_task->task->memory_bytes > offered;
}

static struct forecast_kind make_kind(struct builder *builder, const struct boinc_task *boinc_task,
                                      bool parked)
{
    const struct task *task = boinc_task->task;
    const struct forecast_card *cards = builder->outlook->forecast.cards;
    double *ratio = own(builder->outlook, builder->devices->len, sizeof *ratio);
    struct forecast_kind kind = {builder->project, versions_cap(boinc_task->project, task->app), ratio};
    for (unsigned i = 0; i < builder->devices->len; i++) {
        const struct device *device = builder->devices->pdata[i];
        if (cards[i].places == 0 || versions_unsuitable(boinc_task, device) ||
            is_crowded_out(boinc_task, device))
            continue;
        double known =
            estimate_ratio(boinc_task->project->account->speeds, task->app, task->app_version, device->name);
        ratio[i] = parked ? 0 : isnan(known) ? 1 : known;
    }
    return kind;
}

static bool is_put_off(const struct task *task)
{
    return task->phase == TASK_READY && task->not_before > clock_now() + BRIEF_WAIT_S;
}

/* A parked task takes no card for the present, though its deadline still passes. */
static bool is_parked(const struct boinc_task *boinc_task)
{
    const struct task *task = boinc_task->task;
    return task->suspended || boinc_task->project->row->suspended || is_put_off(task) ||
           (task->phase == TASK_FETCHING && lane_problem(boinc_task->project->downloads));
}

static int find_kind(struct builder *builder, const struct boinc_task *boinc_task)
{
    const struct task *task = boinc_task->task;
    bool parked = is_parked(boinc_task);
    GString *traits = g_string_new(NULL);
    g_string_printf(traits, "%s\n%s\n%d\n%s", task->app, task->app_version, parked,
                    versions_tied(boinc_task) ? task->device_name : "");
    for (const GSList *at = boinc_task->failed_on; at; at = at->next)
        g_string_append_printf(traits, "\n%s", ((const struct device *)at->data)->name);
    char *key = g_string_free(traits, false);
    void *index = NULL;
    if (!g_hash_table_lookup_extended(builder->kind_index, key, NULL, &index)) {
        struct forecast_kind kind = make_kind(builder, boinc_task, parked);
        index = GUINT_TO_POINTER(builder->kinds->len);
        g_array_append_val(builder->kinds, kind);
    }
    g_hash_table_insert(builder->kind_index, key, index);
    return GPOINTER_TO_INT(index);
}

static void add_unfinished(struct builder *builder, struct boinc_task *boinc_task, double deadline_s)
{
    const struct task *task = boinc_task->task;
    const struct boinc_project *project = boinc_task->project;
    struct forecast_task entry = {.kind = find_kind(builder, boinc_task),
                                  .card = -1,
                                  .deadline_s = deadline_s,
                                  .started = task->started > 0,
                                  .owner = boinc_task};
    double ratio = 1, used_s = outcome_used_s(task);
    if (task->device_name)
        ratio = estimate_ratio(project->account->speeds, task->app, task->app_version, task->device_name);
    ratio = isnan(ratio) ? 1 : ratio;
    double remaining_s = estimate_remaining(boinc_task->job->guess_s * ratio, task->fraction, used_s);
    unsigned card = 0;
    if (task->phase == TASK_RUNNING && g_ptr_array_find(builder->devices, task->device, &card)) {
        entry.card = (int)card;
        builder->outlook->fetch[builder->project].usage += used_s * builder->outlook->weights[card];
    }
    entry.amount = entry.card >= 0 ? remaining_s : remaining_s / ratio;
    g_array_append_val(builder->tasks, entry);
}

static void add_task(struct builder *builder, struct boinc_task *boinc_task, double now)
{
    const struct task *task = boinc_task->task;
    struct outlook_project *seen = &builder->outlook->projects[builder->project];
    double deadline_s = task->deadline > 0 ? task->deadline - now : INFINITY;
    seen->succeeded += task->outcome == TASK_DONE;
    if (boinc_task->finished_at > 0) {
        seen->to_report++;
        seen->report_at_once |= boinc_task->job->report_immediately;
        seen->report_deadline_s = fmin(seen->report_deadline_s, deadline_s);
        seen->report_age_s = fmax(seen->report_age_s, clock_now() - boinc_task->finished_at);
    } else if (task->phase == TASK_ENDED || task->phase == TASK_FINISHING) {
        seen->uploading++;
        seen->undelivered += !boinc_task->delivered;
    } else {
        seen->unfinished++;
        seen->has_suspended |= task->suspended;
        seen->put_off[boinc_task->job->resource] += is_put_off(task);
        add_unfinished(builder, boinc_task, deadline_s);
    }
}

static int tightest_cap(const struct boinc_project *project)
{
    int cap = versions_cap(project, NULL);
    g_autoptr(GPtrArray) versions = versions_listed(project);
    for (unsigned i = 0; i < versions->len; i++) {
        int own_cap = versions_cap(project, ((struct boinc_version *)versions->pdata[i])->app_name);
        cap = own_cap > 0 && (cap == 0 || own_cap < cap) ? own_cap : cap;
    }
    return cap;
}

static void add_project(struct builder *builder, const struct boinc_project *project)
{
    struct outlook *outlook = builder->outlook;
    struct outlook_project *seen = &outlook->projects[builder->project];
    double now = project_server_time(project);
    seen->cards = own(outlook, builder->devices->len, sizeof(bool));
    seen->picky = own(outlook, builder->devices->len, sizeof(bool));
    seen->report_deadline_s = INFINITY;
    outlook->fetch[builder->project] = (struct fetch_project){
        .share = project_share(project),
        .usage = fetch_decay(project->account->usage, now - project->account->usage_time),
        .cards = seen->cards,
        .picky = seen->picky,
        .cap = tightest_cap(project),
    };
    g_hash_table_remove_all(builder->kind_index);
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, project->tasks);
    for (void *boinc_task; g_hash_table_iter_next(&walk, NULL, &boinc_task);)
        add_task(builder, boinc_task, now);

    for (unsigned i = 0; i < builder->devices->len; i++) {
        const struct device *device = builder->devices->pdata[i];
        enum boinc_resource resource = outlook->forecast.cards[i].resource;
        bool known_to_boinc = resource != BOINC_CPU || device->is_cpu || project->account->builtin[0];
        bool sound = !project->account->builtin[0] || (device_backend(device) && !device->given_up);
        seen->cards[i] = known_to_boinc && sound && !versions_exclusion(project, NULL, device);
        seen->places[resource] += seen->cards[i] ? outlook->forecast.cards[i].places : 0;
    }
}

/* A card that cannot run some of a project's tasks goes on asking, since the next may suit it. That ends
 * while the ones that it cannot run are piling up beyond the buffer, or are pressed for time. */
static void limit_misfits(struct outlook *outlook, unsigned project_count, double buffer_s)
{
    const struct forecast *forecast = &outlook->forecast;
    g_autofree int *spare = g_new0(int, (size_t)project_count *(size_t)forecast->card_count + 1);
    for (int i = 0; i < forecast->task_count; i++) {
        const struct forecast_task *entry = &forecast->tasks[i];
        const struct forecast_kind *kind = &forecast->kinds[entry->kind];
        const struct boinc_task *boinc_task = entry->owner;
        struct outlook_project *seen = &outlook->projects[kind->project];
        enum boinc_resource resource = boinc_task->job->resource;
        if (entry->card >= 0 || versions_tied(boinc_task) || is_parked(boinc_task))
            continue;
        for (int card = 0; card < forecast->card_count; card++) {
            if (!seen->cards[card] || kind->ratio[card] > 0 || forecast->cards[card].resource != resource ||
                forecast->cards[card].places == 0)
                continue;
            int *count = &spare[kind->project * forecast->card_count + card];
            *count += entry->start_s > buffer_s;
            seen->picky[card] = true;
            seen->cards[card] = *count < MOST_SPARE_TASKS && entry->verdict == FORECAST_SAFE;
            seen->unsuited[resource] |= !seen->cards[card];
        }
    }
}

void outlook_build(struct outlook *outlook, const struct boinc_client *client, double buffer_s,
                   double availability)
{
    GPtrArray *devices = (GPtrArray *)devices_all(client->services->devices);
    *outlook = (struct outlook){.owned = g_ptr_array_new_with_free_func(g_free)};
    struct forecast *forecast = &outlook->forecast;
    forecast->card_count = (int)devices->len;
    forecast->off_share = 1 - availability;
    forecast->cards = own(outlook, devices->len, sizeof *forecast->cards);
    outlook->weights = own(outlook, devices->len, sizeof *outlook->weights);
    outlook->fetch = own(outlook, client->projects->len, sizeof *outlook->fetch);
    outlook->projects = own(outlook, client->projects->len, sizeof *outlook->projects);
    for (unsigned i = 0; i < devices->len; i++) {
        const struct device *device = devices->pdata[i];
        forecast->cards[i].resource = boinc_device_resource(device);
        forecast->cards[i].places =
            device_obstacle(device) ? 0 : dispatch_places(client->services->dispatch, device);
        outlook->weights[i] = boinc_device_flops(device);
    }

    g_autoptr(GHashTable) kind_index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct builder builder = {outlook, devices, g_array_new(false, false, sizeof(struct forecast_kind)),
                              g_array_new(false, false, sizeof(struct forecast_task)), kind_index};
    for (; builder.project < (int)client->projects->len; builder.project++)
        add_project(&builder, client->projects->pdata[builder.project]);
    forecast->kind_count = (int)builder.kinds->len;
    forecast->task_count = (int)builder.tasks->len;
    g_ptr_array_add(outlook->owned, forecast->kinds = (void *)g_array_free(builder.kinds, false));
    g_ptr_array_add(outlook->owned, forecast->tasks = (void *)g_array_free(builder.tasks, false));
    forecast_run(forecast);
    limit_misfits(outlook, client->projects->len, buffer_s);
}

void outlook_clear(struct outlook *outlook)
{
    g_ptr_array_unref(outlook->owned);
}
