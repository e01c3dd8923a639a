#include "client/api/views.h"

#include <unistd.h>

#include "client/base/values.h"
#include "client/core/source.h"
#include "client/devices/devices.h"
#include "client/scheduler/dispatch.h"
#include "client/sensors/sensors.h"
#include "client/store/store.h"

#define WAITING_TASKS_SHOWN 20
#define REPORT_PAGE 500
#define TASKS_PAGE 2000

static json_t *describe_devices(const struct services *services)
{
    if (services->sensors)
        sensors_refresh(services->sensors); /* for the next look */
    return json_pack("{so so}", "devices", devices_to_json(services->devices), "problems",
                     json_deep_copy(devices_problems(services->devices)));
}

static json_t *count_tasks(const struct queue *queue, const struct project *project)
{
    json_t *counts = json_object();
    for (int phase = 0; phase < TASK_PHASES; phase++)
        json_object_set_new(counts, task_phase_name(phase), json_integer(queue_count(queue, project, phase)));
    return counts;
}

static json_t *describe_projects(const struct queue *queue)
{
    json_t *described = json_array();
    const GPtrArray *projects = queue_projects(queue);
    for (unsigned i = 0; i < projects->len; i++) {
        const struct project *project = projects->pdata[i];
        json_t *object =
            json_pack("{so so sb so si}", "name", values_text(project->name), "url",
                      values_text(project->url), "suspended", project->suspended, "counts",
                      count_tasks(queue, project), "suspended_tasks", queue_count_suspended(queue, project));
        if (project->source && project->source->describe)
            project->source->describe(project->source_state, object);
        json_array_append_new(described, object);
    }
    return described;
}

static json_t *describe_tasks(const struct services *services)
{
    json_t *described = json_array();
    const GPtrArray *placed = services->dispatch ? dispatch_tasks(services->dispatch) : NULL;
    for (unsigned i = 0; placed && i < placed->len; i++)
        json_array_append_new(described, task_record(placed->pdata[i]));
    g_autoptr(GPtrArray) waiting = queue_front(services->queue, WAITING_TASKS_SHOWN);
    for (unsigned i = 0; i < MIN(waiting->len, WAITING_TASKS_SHOWN); i++)
        json_array_append_new(described, task_record(waiting->pdata[i]));
    return described;
}

json_t *views_status(const struct services *services)
{
    g_autofree char *trouble = store_trouble(services->store);
    json_t *status =
        json_pack("{ss sb so so so so so so}", "version", PACKAGE_VERSION, "running", !services->offline,
                  "pid", services->offline ? json_null() : json_integer(getpid()), "state_dir",
                  values_text(services->state_dir), "trouble", values_text(trouble), "counts",
                  count_tasks(services->queue, NULL), "projects", describe_projects(services->queue), "tasks",
                  describe_tasks(services));
    json_object_update_new(status, describe_devices(services));
    return status;
}

static void on_first_probe(void *data)
{
    struct api_request *request = data;
    devices_unobserve(request->services->devices, on_first_probe, request);
    api_reply(request, describe_devices(request->services));
}

void views_route_devices(struct api_request *request)
{
    struct devices *devices = request->services->devices;
    if (devices_known(devices)) {
        api_reply(request, describe_devices(request->services));
        return;
    }
    devices_observe(devices, on_first_probe, request);
    devices_probe(devices);
}

void views_route_tasks(struct api_request *request)
{
    int64_t after = 0, count = TASKS_PAGE;
    if (!api_number(request, "after", 0, G_MAXINT64, &after) ||
        !api_number(request, "count", 1, TASKS_PAGE, &count))
        return;
    g_autoptr(GPtrArray) all = queue_tasks(request->services->queue, NULL);
    json_t *tasks = json_array();
    unsigned next = 0;
    for (; next < all->len && (int64_t)json_array_size(tasks) < count; next++)
        if (((const struct task *)all->pdata[next])->id > after)
            json_array_append_new(tasks, task_record(all->pdata[next]));
    api_reply(request, json_pack("{so sb}", "tasks", tasks, "more", next < all->len));
}

static void on_records(json_t *rows, const GError *error, void *data)
{
    if (error) {
        api_refuse(data, API_UNAVAILABLE, "%s", error->message);
        return;
    }
    json_t *records = json_array(), *last = json_null();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        last = json_array_get(json_array_get(rows, i), 0);
        json_array_append(records, json_array_get(json_array_get(rows, i), 1));
    }
    api_reply(data, json_pack("{so sO sb}", "records", records, "last", last, "more",
                              json_array_size(rows) == REPORT_PAGE));
}

void views_route_report(struct api_request *request)
{
    if (api_refuse_if_unwritable(request))
        return;
    static const char *const names[] = {"after", "first_id", "last_id"};
    gint64 numbers[] = {0, 0, G_MAXINT64};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (!api_number(request, names[i], 0, G_MAXINT64, &numbers[i]))
            return;
    /* The plus keeps SQLite walking in the order of serials, whatever the range of ids. */
    store_query(request->services->store,
                "SELECT serial, record AS record_json FROM records"
                " WHERE serial > ? AND +task BETWEEN ? AND ? ORDER BY serial LIMIT ?",
                json_pack("[IIIi]", (json_int_t)numbers[0], (json_int_t)numbers[1], (json_int_t)numbers[2],
                          REPORT_PAGE),
                on_records, request);
}

static void on_outcomes(json_t *rows, const GError *error, void *data)
{
    const json_t *row = json_array_get(rows, 0);
    if (error)
        api_refuse(data, API_UNAVAILABLE, "%s", error->message);
    else
        api_reply(data, json_pack("{sO sO sO}", "open", json_array_get(row, 0), "done",
                                  json_array_get(row, 1), "failed", json_array_get(row, 2)));
}

void views_route_outcomes(struct api_request *request)
{
    int64_t first = 0, last = G_MAXINT64;
    if (!api_number(request, "first_id", 0, G_MAXINT64, &first) ||
        !api_number(request, "last_id", 0, G_MAXINT64, &last))
        return;
    store_query(
        request->services->store,
        "SELECT (SELECT count(*) FROM tasks WHERE id BETWEEN ?1 AND ?2 AND project = '" PROJECT_LOCAL "'"
        " AND id NOT IN (SELECT task FROM outcomes)),"
        " coalesce(sum(done), 0), coalesce(sum(NOT done), 0) FROM outcomes WHERE task BETWEEN ?1 AND ?2",
        json_pack("[II]", (json_int_t)first, (json_int_t)last), on_outcomes, request);
}
