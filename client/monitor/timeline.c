#include "client/monitor/timeline.h"

#include <math.h>

#include "client/base/values.h"
#include "client/devices/device.h"
#include "client/monitor/monitor.h"
#include "common/clock.h"

#define SPANS_PER_DEVICE 500
#define DEFAULT_SECONDS 600
#define MOST_SECONDS 86400

/* One stay of a task on a device. Times are clock_now()'s. */
struct span {
    int64_t id;
    char *name, *project, *app; /* the last two are shared, as GRefStrings */
    double start, end;          /* the end is 0 while it lasts */
    double gpu_before, gpu_s;
    bool failed;
};

struct timeline {
    GHashTable *lanes;   /* device id -> GQueue of struct span, oldest first */
    GHashTable *current; /* a task on a device -> its span, whose figures may still change */
};

static void free_span(void *data)
{
    struct span *span = data;
    g_free(span->name);
    g_ref_string_release(span->project);
    g_ref_string_release(span->app);
    g_free(span);
}

static void free_lane(void *lane)
{
    g_queue_free_full(lane, free_span);
}

struct timeline *timeline_create(void)
{
    struct timeline *timeline = g_new(struct timeline, 1);
    timeline->lanes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_lane);
    timeline->current = g_hash_table_new(NULL, NULL);
    return timeline;
}

void timeline_destroy(struct timeline *timeline)
{
    g_hash_table_unref(timeline->lanes);
    g_hash_table_unref(timeline->current);
    g_free(timeline);
}

static gboolean is_span(void *task G_GNUC_UNUSED, void *span, void *wanted)
{
    return span == wanted;
}

static void forget_oldest(struct timeline *timeline, GQueue *lane)
{
    for (GList *link = lane->head; link; link = link->next) {
        if (!g_hash_table_find(timeline->current, is_span, link->data)) {
            free_span(link->data);
            g_queue_delete_link(lane, link);
            return;
        }
    }
}

static struct span *open_span(struct timeline *timeline, const struct task *task)
{
    GQueue *lane = g_hash_table_lookup(timeline->lanes, task->device->id);
    if (!lane)
        g_hash_table_insert(timeline->lanes, g_strdup(task->device->id), lane = g_queue_new());
    if (lane->length >= SPANS_PER_DEVICE)
        forget_oldest(timeline, lane);
    struct span *span = g_new(struct span, 1);
    *span = (struct span){.id = task->id,
                          .name = g_strdup(task->name),
                          .project = g_ref_string_new_intern(task->project->name),
                          .app = g_ref_string_new_intern(task->app),
                          .start = clock_now(),
                          .gpu_before = isfinite(task->times.gpu_s) ? task->times.gpu_s : 0};
    g_queue_push_tail(lane, span);
    g_hash_table_insert(timeline->current, (void *)task, span);
    return span;
}

void timeline_note(struct timeline *timeline, const struct task *task)
{
    bool using = task->device && task->shared_at > 0 && !task->outcome;
    struct span *span = g_hash_table_lookup(timeline->current, task);
    if (using && (!span || span->end > 0))
        span = open_span(timeline, task);
    if (!span)
        return;
    span->gpu_s = task->times.gpu_method[0] ? task->times.gpu_s - span->gpu_before : NAN;
    span->failed = task->outcome == TASK_FAILED;
    if (!using && span->end == 0)
        span->end = clock_now();
    if (!task->device || task->outcome)
        g_hash_table_remove(timeline->current, task);
}

static json_t *describe_lane(const GQueue *lane, double since, double to_unix)
{
    json_t *spans = json_array();
    for (const GList *link = lane->head; link; link = link->next) {
        const struct span *span = link->data;
        if (span->end > 0 && span->end < since)
            continue;
        json_array_append_new(spans,
                              json_pack("{sI so so so sf so so sb}", "id", (json_int_t)span->id, "task",
                                        values_text(span->name), "project", values_text(span->project), "app",
                                        values_text(span->app), "start", span->start + to_unix, "end",
                                        values_real(span->end > 0 ? span->end + to_unix : NAN), "gpu_s",
                                        values_real(span->gpu_s), "failed", span->failed));
    }
    return spans;
}

void timeline_route(struct api_request *request)
{
    int64_t seconds = DEFAULT_SECONDS;
    if (!api_number(request, "seconds", 1, MOST_SECONDS, &seconds))
        return;
    double now = clock_now(), wall = clock_wall();
    json_t *devices = json_object();
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, request->services->monitor->timeline->lanes);
    for (void *id, *lane; g_hash_table_iter_next(&walk, &id, &lane);)
        json_object_set_new(devices, id, describe_lane(lane, now - (double)seconds, wall - now));
    api_reply(request, json_pack("{sf si so}", "now", wall, "limit", SPANS_PER_DEVICE, "devices", devices));
}
