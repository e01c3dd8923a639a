#include "client/api/attach.h"

#include "client/base/values.h"
#include "client/core/source.h"

#define KIND "boinc"

static void on_attached(const char *url, json_t *source_data, const GError *error, void *data)
{
    struct api_request *request = data;
    if (error) {
        api_refuse(request, API_BAD_REQUEST, "%s", error->message);
        return;
    }
    struct queue *queue = request->services->queue;
    struct project *project = queue_find_project(queue, url);
    bool known = project != NULL, confirmed = json_is_true(json_object_get(source_data, "key_confirmed"));
    json_object_del(source_data, "key_confirmed");
    if (known) {
        json_object_update_new(project->source_data, source_data);
        queue_save_project(queue, project);
        if (project->source && project->source->reattached)
            project->source->reattached(project->source_state);
        else /* no daemon runs; the delay that a wrong key drew must not hold for the new one */
            source_find(KIND)->command(request->services, project, PROJECT_UPDATE);
    } else {
        project = queue_add_project(queue, url, KIND, source_data);
        source_open(request->services, project);
    }
    api_reply_when_durable(request, json_pack("{so sb sb}", "url", values_text(project->url), "known", known,
                                              "key_confirmed", confirmed));
}

void attach_route(struct api_request *request)
{
    if (api_refuse_if_unwritable(request))
        return;
    const struct source *source = source_find(KIND);
    if (source)
        source->attach(request->services, request->body, on_attached, request);
    else
        api_refuse(request, API_UNAVAILABLE, "this build cannot serve BOINC projects");
}
