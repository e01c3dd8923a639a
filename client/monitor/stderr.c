#include "client/monitor/stderr.h"

#include "client/base/values.h"
#include "client/sources/boinc/boinc.h"
#include "client/store/store.h"
#include "client/users/privacy.h"

/* Apart, so that no run of good tasks pushes a failure out. A task that is done may yet lack an output. */
#define KEPT_FAILED 100
#define KEPT_DONE 20

void stderr_keep(struct services *services, const struct task *task)
{
    const struct boinc_job *job = boinc_task_job(task);
    if (!job || !job->stderr_txt || !*job->stderr_txt)
        return;
    g_autofree char *text = privacy_hide_environment(services->settings, job->stderr_txt);
    bool done = task->outcome == TASK_DONE;
    store_write(services->store, "INSERT OR REPLACE INTO stderr (task, name, done, text) VALUES (?, ?, ?, ?)",
                json_pack("[Iobo]", (json_int_t)task->id, values_text(task->name), done, values_text(text)));
    store_write(services->store,
                "DELETE FROM stderr WHERE serial IN"
                " (SELECT serial FROM stderr WHERE done = ? ORDER BY serial DESC LIMIT -1 OFFSET ?)",
                json_pack("[bi]", done, done ? KEPT_DONE : KEPT_FAILED));
}

static void on_rows(json_t *rows, const GError *error, void *data)
{
    struct api_request *request = data;
    const char *text = json_string_value(json_array_get(json_array_get(rows, 0), 0));
    g_autofree char *guarded = text && !peer_is_privileged(peer_of_request(request->body))
                                   ? privacy_hide_paths(request->services->settings, text)
                                   : NULL;
    if (error)
        api_refuse(request, API_UNAVAILABLE, "%s", error->message);
    else
        api_reply(request, json_pack("{so}", "text", values_text(guarded ? guarded : text)));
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
