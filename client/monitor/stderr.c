#include "client/monitor/stderr.h"

#include "client/base/values.h"
#include "client/sources/boinc/boinc.h"
#include "client/store/store.h"

/* Apart, so that no run of good tasks pushes a failure out. A task that is done may yet lack an output. */
#define KEPT_FAILED 100
#define KEPT_DONE 20

void stderr_keep(struct services *services, const struct task *task)
{
    const struct boinc_job *job = boinc_task_job(task);
    if (!job || !job->stderr_txt || !*job->stderr_txt)
        return;
    bool done = task->outcome == TASK_DONE;
    store_write(services->store, "INSERT OR REPLACE INTO stderr (task, name, done, text) VALUES (?, ?, ?, ?)",
                json_pack("[Iobo]", (json_int_t)task->id, values_text(task->name), done,
                          values_text(job->stderr_txt)));
    store_write(services->store,
                "DELETE FROM stderr WHERE serial IN"
                " (SELECT serial FROM stderr WHERE done = ? ORDER BY serial DESC LIMIT -1 OFFSET ?)",
                json_pack("[bi]", done, done ? KEPT_DONE : KEPT_FAILED));
}

static void on_rows(json_t *rows, const GError *error, void *request)
{
    if (error)
        api_refuse(request, API_UNAVAILABLE, "%s", error->message);
    else
        api_reply(request, json_pack("{sO?}", "text", json_array_get(json_array_get(rows, 0), 0)));
}

/* Only projects' tasks have any, and those are no user's own. */
void stderr_route(struct api_request *request)
{
    int64_t id = 0;
    if (!api_number(request, "id", 0, G_MAXINT64, &id) || api_refuse_if_unwritable(request))
        return;
    store_query(request->services->store,
                "SELECT text FROM stderr WHERE task = ? OR name = ? ORDER BY serial DESC LIMIT 1",
                json_pack("[Io]", (json_int_t)id, values_text(values_get_text(request->body, "name", NULL))),
                on_rows, request);
}
