#include "client/core/api.h"

#include <inttypes.h>

#include "client/base/values.h"
#include "client/store/store.h"

static void finish(struct api_request *request, enum api_status status, json_t *reply)
{
    request->services->open_requests--;
    request->answer(status, reply, request->data);
    json_decref(reply);
    json_decref(request->body);
    g_free(request);
}

void api_reply(struct api_request *request, json_t *reply)
{
    finish(request, API_OK, reply);
}

struct pending_reply {
    struct api_request *request;
    json_t *reply;
};

char *api_describe_unsaved(const struct services *services, const GError *trouble)
{
    return g_strconcat(trouble->message,
                       services->offline
                           ? ""
                           : "; the change is made, but is lost if the daemon stops before the disk recovers",
                       NULL);
}

static void on_settled(const GError *trouble, void *data)
{
    g_autofree struct pending_reply *pending = data;
    if (!trouble) {
        api_reply(pending->request, pending->reply);
        return;
    }
    json_decref(pending->reply);
    g_autofree char *message = api_describe_unsaved(pending->request->services, trouble);
    api_refuse(pending->request, API_UNAVAILABLE, "%s", message);
}

void api_reply_when_durable(struct api_request *request, json_t *reply)
{
    struct pending_reply pending = {request, reply};
    store_await(request->services->store, on_settled, g_memdup2(&pending, sizeof pending));
}

void api_refuse(struct api_request *request, enum api_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    finish(request, status, json_pack("{so}", "error", values_text(message)));
}

bool api_number(struct api_request *request, const char *name, int64_t least, int64_t most, int64_t *number)
{
    const char *text = values_get_text(request->body, name, NULL);
    if (!text || g_ascii_string_to_signed(text, 10, least, most, number, NULL))
        return true;
    api_refuse(request, API_BAD_REQUEST, "%s: '%s' is not a whole number from %" PRId64 " to %" PRId64, name,
               text, least, most);
    return false;
}

bool api_refuse_if_unwritable(struct api_request *request)
{
    g_autofree char *trouble = store_trouble(request->services->store);
    if (trouble)
        api_refuse(request, API_UNAVAILABLE, "%s", trouble);
    return trouble != NULL;
}

bool api_needs_only_store(const char *method, const char *path)
{
    for (const struct api_route *route = api_routes; route->method; route++)
        if (g_str_equal(route->path, path) && g_str_equal(route->method, method))
            return route->store_only;
    return false;
}

void api_handle(struct services *services, const char *method, const char *path, json_t *body,
                api_answer_fn *answer, void *data)
{
    struct api_request *request = g_new(struct api_request, 1);
    *request = (struct api_request){services, json_incref(body), answer, data};
    services->open_requests++;
    enum api_status status = API_NOT_FOUND;
    for (const struct api_route *route = api_routes; route->method; route++) {
        if (!g_str_equal(route->path, path))
            continue;
        status = API_BAD_METHOD;
        if (!g_str_equal(route->method, method))
            continue;
        if (services->offline && !route->offline)
            api_refuse(request, API_UNAVAILABLE, "no daemon is running on %s", services->state_dir);
        else
            route->handle(request);
        return;
    }
    api_refuse(request, status, "there is no %s %s", method, path);
}
