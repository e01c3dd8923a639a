#include "client/policy/requests.h"

#include "client/base/values.h"
#include "client/core/queue.h"
#include "client/devices/devices.h"
#include "client/policy/changes.h"
#include "client/policy/reload.h"
#include "client/scheduler/run_mode.h"

typedef void handler_fn(struct api_request *request);

struct delayed {
    struct api_request *request;
    handler_fn *handle;
};

static void on_cards_known(void *data)
{
    g_autofree struct delayed *delayed = data;
    devices_unobserve(delayed->request->services->devices, on_cards_known, delayed);
    delayed->handle(delayed->request);
}

/* False if the request is refused, or will be handled again once the cards that it names can be checked. */
static bool is_ripe(struct api_request *request, handler_fn *handle, bool names_cards)
{
    static const char *const texts[] = {"gpu", "project", "app", "key"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        const json_t *member = json_object_get(request->body, texts[i]);
        if (member && !json_is_null(member) && !json_is_string(member)) {
            api_refuse(request, API_BAD_REQUEST, "%s: not a string", texts[i]);
            return false;
        }
    }
    struct devices *devices = request->services->devices;
    if ((!names_cards && !values_get_text(request->body, "gpu", NULL)) || devices_known(devices))
        return !api_refuse_if_unwritable(request);
    devices_observe(devices, on_cards_known,
                    g_memdup2(&(struct delayed){request, handle}, sizeof(struct delayed)));
    devices_probe(devices);
    return false;
}

static const struct device *find_card(const struct services *services, const char *name)
{
    json_auto_t *described = devices_to_json(services->devices);
    for (size_t i = 0; name && i < json_array_size(described); i++)
        if (devices_is_named(json_array_get(described, i), name))
            return devices_all(services->devices)->pdata[i];
    return NULL;
}

static const struct project *find_project(const struct services *services, const char *name)
{
    const GPtrArray *projects = queue_projects(services->queue);
    for (unsigned i = 0; name && i < projects->len; i++) {
        const struct project *project = projects->pdata[i];
        if (setting_names(name, project->url) || setting_names(name, project->name))
            return project;
    }
    return NULL;
}

void policy_route_config(struct api_request *request)
{
    json_t *reply = changes_describe(request->services->settings);
    g_autofree char *trouble = reload_trouble(request->services);
    json_object_set_new(reply, "trouble", values_text(trouble));
    api_reply(request, reply);
}

static void set_value(struct api_request *request, const char *name, const char *text)
{
    struct services *services = request->services;
    struct setting_scope scope = {.gpu = values_get_text(request->body, "gpu", NULL),
                                  .project = values_get_text(request->body, "project", NULL),
                                  .app = values_get_text(request->body, "app", NULL)};
    const struct device *device = find_card(services, scope.gpu);
    const struct project *project = find_project(services, scope.project);
    json_auto_t *notes = json_array();
    if (device)
        scope.gpu = device->id;
    if (project)
        scope.project = project->url;
    else if (scope.project && text)
        json_array_append_new(notes, json_sprintf("no project with the URL %s is attached", scope.project));
    g_autoptr(GError) error = NULL;
    if (changes_set(services, name, text, scope, notes, &error))
        api_reply_when_durable(request, json_pack("{sO}", "notes", notes));
    else
        api_refuse(request, API_BAD_REQUEST, "%s", error->message);
}

void policy_route_set(struct api_request *request)
{
    g_autofree char *name = g_strdelimit(g_strdup(values_get_text(request->body, "key", "")), "-", '_');
    const json_t *value = json_object_get(request->body, "value");
    if (!is_ripe(request, policy_route_set, g_str_equal(name, "use_gpus")))
        return;
    if (!*name || !value || json_is_array(value) || json_is_object(value)) {
        api_refuse(request, API_BAD_REQUEST, "a key and a plain value are needed; null takes a value back");
        return;
    }
    char *spelled = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    set_value(request, name,
              json_is_string(value) || json_is_null(value) ? json_string_value(value) : spelled);
    free(spelled);
}

static void set_run_mode(struct api_request *request, enum run_mode mode, handler_fn *handle)
{
    if (!is_ripe(request, handle, false))
        return;
    const char *gpu = values_get_text(request->body, "gpu", NULL);
    const struct device *device = find_card(request->services, gpu);
    const json_t *span = json_object_get(request->body, "seconds");
    double seconds = json_number_value(span);
    if (gpu && !device) {
        api_refuse(request, API_BAD_REQUEST,
                   "no card has the number, id or PCI address '%s'; see 'pulsard devices'", gpu);
    } else if (span && !json_is_null(span) && (seconds <= 0 || seconds > RUN_MODE_LONGEST_S)) {
        api_refuse(request, API_BAD_REQUEST, "the time must be a number of seconds above 0, up to a year");
    } else if (seconds > 0 && mode == RUN_MODE_AUTO) {
        api_refuse(request, API_BAD_REQUEST, "a resume can be for a set time only if it is forced");
    } else {
        run_mode_set(request->services, device ? device->id : NULL, mode, seconds);
        api_reply_when_durable(request, json_pack("{so}", "orders", run_mode_to_json(request->services)));
    }
}

void policy_route_pause(struct api_request *request)
{
    set_run_mode(request, RUN_MODE_PAUSE, policy_route_pause);
}

void policy_route_drain(struct api_request *request)
{
    set_run_mode(request, RUN_MODE_DRAIN, policy_route_drain);
}

void policy_route_resume(struct api_request *request)
{
    bool forced = json_is_true(json_object_get(request->body, "force"));
    set_run_mode(request, forced ? RUN_MODE_ALWAYS : RUN_MODE_AUTO, policy_route_resume);
}
