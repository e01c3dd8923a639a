/* Opens each project's source, and hands it its tasks once their records are stored; see
 * client/core/source.h. */
#include "client/core/source.h"

#include "client/base/timer.h"
#include "common/log.h"

struct sources {
    struct services *services;
    GArray
        *recorded; /* ids of tasks to deliver, which waits a moment since a source may retire them at once */
    struct timer *delivery;
};

const struct source *source_find(const char *kind)
{
    for (size_t i = 0; sources_table[i]; i++)
        if (g_str_equal(sources_table[i]->kind, kind))
            return sources_table[i];
    return NULL;
}

void source_open(struct services *services, struct project *project)
{
    if (project->source || services->offline || services->watch_only)
        return;
    project->source = source_find(project->kind);
    if (project->source)
        project->source_state = project->source->open(services, project);
    else
        log_warning("%s: this build cannot serve projects of the kind '%s'", project->url, project->kind);
}

static void deliver_recorded(void *data)
{
    struct sources *sources = data;
    for (unsigned i = 0; i < sources->recorded->len; i++) {
        struct task *task =
            queue_find(sources->services->queue, g_array_index(sources->recorded, int64_t, i));
        if (task && task->project->source)
            task->project->source->deliver(task->project->source_state, task);
    }
    g_array_set_size(sources->recorded, 0);
}

static void on_task(struct task *task, enum task_event event, void *data)
{
    struct sources *sources = data;
    if (event != TASK_EVENT_RECORDED)
        return;
    g_array_append_val(sources->recorded, task->id);
    timer_set(sources->delivery, 0);
}

void *sources_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    struct sources *sources = g_new(struct sources, 1);
    *sources = (struct sources){services, g_array_new(FALSE, FALSE, sizeof(int64_t)),
                                timer_new(services->base, deliver_recorded, sources)};
    g_autoptr(GPtrArray) tasks = queue_tasks(services->queue, NULL);
    for (unsigned i = 0; i < tasks->len; i++) {
        const struct task *task = tasks->pdata[i];
        if (task->phase == TASK_ENDED)
            g_array_append_val(sources->recorded, task->id);
    }
    queue_observe(services->queue, on_task, sources);
    const GPtrArray *projects = queue_projects(services->queue);
    for (unsigned i = 0; i < projects->len; i++)
        source_open(services, projects->pdata[i]);
    deliver_recorded(sources);
    return sources;
}

void sources_stop(void *module)
{
    struct sources *sources = module;
    const GPtrArray *projects = queue_projects(sources->services->queue);
    for (unsigned i = 0; i < projects->len; i++) {
        struct project *project = projects->pdata[i];
        if (project->source)
            project->source->close(project->source_state);
        project->source = NULL;
    }
    queue_unobserve(sources->services->queue, on_task, sources);
    timer_destroy(sources->delivery);
    g_array_unref(sources->recorded);
    g_free(sources);
}

bool sources_busy(const struct services *services)
{
    const GPtrArray *projects = queue_projects(services->queue);
    for (unsigned i = 0; i < projects->len; i++) {
        const struct project *project = projects->pdata[i];
        if (project->source && project->source->busy && project->source->busy(project->source_state))
            return true;
    }
    return false;
}
