#include "client/sources/boinc/web_preferences.h"

#include <math.h>
#include <string.h>

#include "client/base/values.h"
#include "client/boinc/bounds.h"
#include "client/boinc/equivalents.h"
#include "client/boinc/preferences.h"
#include "client/boinc/url.h"
#include "client/core/choices.h"
#include "client/devices/devices.h"
#include "client/settings/value.h"
#include "client/sources/boinc/boinc.h"
#include "client/xml/writer.h"
#include "common/clock.h"
#include "common/log.h"

#define STORED_AS "preferences"
#define OVERRIDE_ORIGIN PREFERENCES_OVERRIDE_FILE

struct web_preferences {
    /* {source, mod_time, managed, venue, venues}, or empty. `venues` is from preferences_read_venues(). */
    json_t *latest;
    json_t *override; /* NULL if there is none */
    char *mistake;    /* why the override's file was not taken, or NULL */
};

/* The venue whose own set applies, or "". */
static const char *venue_of(const struct web_preferences *preferences)
{
    const char *name = values_get_text(preferences->override, "host_venue",
                                       values_get_text(preferences->latest, "venue", ""));
    return json_object_get(json_object_get(preferences->latest, "venues"), name) ? name : "";
}

static json_t *set_of(const struct web_preferences *preferences)
{
    json_t *set = json_object_get(json_object_get(preferences->latest, "venues"), venue_of(preferences));
    return json_is_object(set) ? set : NULL;
}

static char *origin_of(const struct web_preferences *preferences)
{
    g_autofree char *venue = log_printable(venue_of(preferences));
    return g_strdup_printf("the preferences of %s%s%s", values_get_text(preferences->latest, "source", ""),
                           *venue ? " for " : "", venue);
}

static void add_values(GPtrArray *values, const json_t *all, const json_t *stated, const char *origin)
{
    json_auto_t *texts = equivalents_to_settings(all, stated);
    for (void *at = json_object_iter(texts); at; at = json_object_iter_next(texts, at)) {
        struct setting_value *value =
            setting_value_create(setting_find(json_object_iter_key(at), NULL),
                                 json_string_value(json_object_iter_value(at)), origin, NULL);
        value->layer = LAYER_PREFERENCES;
        g_ptr_array_add(values, value);
    }
}

static void make_layer(struct services *services)
{
    const struct web_preferences *preferences = services->web_preferences;
    json_auto_t *all = preferences_combine(set_of(preferences), preferences->override);
    g_autofree char *origin = origin_of(preferences);
    GPtrArray *values = g_ptr_array_new_with_free_func(setting_value_unref);
    add_values(values, all, set_of(preferences) ? all : NULL, origin);
    add_values(values, all, preferences->override, OVERRIDE_ORIGIN);
    settings_put_layer(services->settings, LAYER_PREFERENCES, values);
}

/* Takes the reference. */
static void adopt(struct services *services, json_t *latest)
{
    struct web_preferences *preferences = services->web_preferences;
    json_auto_t *before = preferences->latest;
    json_auto_t *old_set = json_incref(set_of(preferences));
    preferences->latest = latest;
    if (json_equal(before, latest))
        return;
    json_auto_t *kept = json_pack("[O]", latest);
    choices_save(services->store, STORED_AS, kept);
    g_autofree char *origin = origin_of(preferences);
    if (!json_equal(old_set, set_of(preferences)))
        log_info("%s %s", set_of(preferences) ? "took" : "dropped",
                 set_of(preferences) ? origin : "the preferences of a project that is detached");
    make_layer(services);
    devices_reconsider(services->devices);
}

static bool comes_from(const json_t *latest, const char *url)
{
    const char *source = values_get_text(latest, "source", "");
    return strstr(source, "://") && strstr(url, "://") && url_same_site(source, url);
}

/* Preferences travel from project to project, and name the one at which they were set. If that is attached,
 * its venue counts. */
static void credit_author(const struct services *services, json_t *latest, const struct xml *content)
{
    g_autofree char *url = url_canonical(xml_string(content, "source_project", ""), NULL);
    const GPtrArray *rows = queue_projects(services->queue);
    for (unsigned i = 0; url && i < rows->len; i++) {
        const struct project *row = rows->pdata[i];
        if (boinc_account(row) && url_same_site(row->url, url))
            json_object_update_new(latest, json_pack("{ss so}", "source", row->url, "venue",
                                                     values_text(boinc_account(row)->host_venue)));
    }
}

/* What the parsed element would make the latest; NULL unless it was changed after `since`. A time in the
 * future counts as `now`, or no change at another project could ever win. */
static json_t *read_newer(const struct services *services, const char *url, const struct xml *content,
                          double since, double now)
{
    double changed = fmin(xml_real(content, "mod_time", 0), now);
    if (!content || changed <= since)
        return NULL;
    if (xml_size(content) > BOINC_MAX_TEXT_BYTES) {
        log_warning("%s: preferences of more than %d bytes are ignored", url, BOINC_MAX_TEXT_BYTES);
        return NULL;
    }
    json_t *latest = json_pack("{so sf so}", "source", values_text(url), "mod_time", changed, "venues",
                               preferences_read_venues(content));
    credit_author(services, latest, content);
    return latest;
}

/* What is the latest after a reply. The caller owns it. */
static json_t *read_reply(const struct services *services, const char *url, const struct xml *reply,
                          double since, double now)
{
    json_t *before = services->web_preferences->latest;
    g_autoptr(XmlDocument) content = xml_parse_content(xml_child(reply, PREFERENCES_ELEMENT));
    json_t *latest = read_newer(services, url, content, since, now);
    latest = latest ? latest : json_copy(before);
    if (!json_object_get(latest, "venue"))
        json_object_set(latest, "venue", json_object_get(before, "venue"));
    if (comes_from(latest, url) && xml_child(reply, "host_venue"))
        json_object_set_new(latest, "venue", values_text(xml_string(reply, "host_venue", "")));
    return latest;
}

void web_preferences_take_project(struct services *services, const char *url, const struct xml *reply,
                                  double now)
{
    const json_t *latest = services->web_preferences->latest;
    if (!json_is_true(json_object_get(latest, "managed")))
        adopt(services, read_reply(services, url, reply, values_get_real(latest, "mod_time"), now));
}

void web_preferences_take_manager(struct services *services, const char *url, const struct xml *reply,
                                  bool dynamic)
{
    double since = dynamic ? -1 : values_get_real(services->web_preferences->latest, "mod_time");
    json_t *latest = read_reply(services, url, reply, since, clock_wall());
    if (comes_from(latest, url))
        json_object_set_new(latest, "managed", json_true());
    adopt(services, latest);
}

void web_preferences_leave(struct services *services, const char *url)
{
    if (!comes_from(services->web_preferences->latest, url))
        return;
    json_t *latest = json_copy(services->web_preferences->latest);
    if (json_object_del(latest, "managed") != 0)
        json_object_clear(latest);
    adopt(services, latest);
}

void web_preferences_route(struct api_request *request)
{
    struct services *services = request->services;
    const char *text = values_get_text(request->body, "xml", "");
    g_autoptr(XmlDocument) content = xml_parse(text, strlen(text), PREFERENCES_ELEMENT, NULL);
    g_autofree char *url = url_canonical(xml_string(content, "source_project", ""), NULL);
    if (!url) {
        api_refuse(request, API_BAD_REQUEST, "'xml' must be a <global_preferences> with a <source_project>");
        return;
    }
    if (api_refuse_if_unwritable(request))
        return;
    json_t *latest = read_newer(services, url, content,
                                values_get_real(services->web_preferences->latest, "mod_time"), clock_wall());
    bool taken = latest != NULL;
    if (taken) {
        json_object_set_new(latest, "venue", values_text(values_get_text(request->body, "venue", "")));
        adopt(services, latest);
    }
    api_reply_when_durable(request, json_pack("{sb}", "taken", taken));
}

static void keep_override(struct web_preferences *preferences, json_t *override, const GError *mistake)
{
    values_replace(&preferences->mistake, mistake ? mistake->message : NULL);
    if (mistake)
        return;
    json_decref(preferences->override);
    preferences->override = override;
}

void web_preferences_take_override(struct services *services, json_t *override, const GError *mistake)
{
    keep_override(services->web_preferences, override, mistake);
    make_layer(services);
    devices_reconsider(services->devices);
}

bool web_preferences_load(struct services *services, GError **error)
{
    json_auto_t *kept = choices_load(services->store, STORED_AS, error);
    if (!kept)
        return false;
    struct web_preferences *preferences = services->web_preferences = g_new0(struct web_preferences, 1);
    json_t *latest = json_array_get(kept, 0);
    preferences->latest = json_is_object(latest) ? json_incref(latest) : json_object();
    g_autoptr(GError) mistake = NULL;
    json_t *override = preferences_load_override(services->state_dir, &mistake);
    keep_override(preferences, override, mistake);
    if (mistake && !services->offline)
        log_warning("%s; it is not used", mistake->message);
    make_layer(services);
    return true;
}

void web_preferences_destroy(struct web_preferences *preferences)
{
    json_decref(preferences->latest);
    json_decref(preferences->override);
    g_free(preferences->mistake);
    g_free(preferences);
}

/* A server sends its own only if they are newer than this time. */
static json_t *with_source(const struct web_preferences *preferences, json_t *set)
{
    json_object_del(set, "host_venue");
    json_object_set(set, "source_project", json_object_get(preferences->latest, "source"));
    json_object_set(set, "mod_time", json_object_get(preferences->latest, "mod_time"));
    return set;
}

json_t *web_preferences_working(const struct services *services)
{
    const struct web_preferences *preferences = services->web_preferences;
    json_t *all = preferences_combine(set_of(preferences), preferences->override);
    equivalents_follow_settings(all, services->settings);
    json_object_update_missing_new(all, json_pack("{si}", "suspend_cpu_usage", 0));
    json_object_set_new(all, "override_file_present", json_integer(preferences->override != NULL));
    return with_source(preferences, all);
}

json_t *web_preferences_sent(const struct services *services)
{
    const struct web_preferences *preferences = services->web_preferences;
    json_t *set = set_of(preferences);
    return set ? with_source(preferences, preferences_combine(set, NULL)) : NULL;
}

bool web_preferences_hold(const struct services *services)
{
    return set_of(services->web_preferences) && settings_bool(services->settings, "follow_preferences", NULL);
}

json_t *web_preferences_override(const struct services *services)
{
    return json_incref(services->web_preferences->override);
}

void web_preferences_write_working(GString *out, const struct services *services)
{
    json_auto_t *working = web_preferences_working(services);
    xml_open(out, "working_global_preferences");
    preferences_write(out, working);
    xml_close(out, "working_global_preferences");
}

/* The settings that preferences can give, but for those that the defaults or the preferences leave as they
 * are. */
static json_t *list_values(const struct services *services)
{
    json_auto_t *all = preferences_combine(NULL, NULL);
    json_auto_t *names = equivalents_to_settings(all, all);
    json_t *values = json_array();
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        const struct setting_value *value =
            settings_value(services->settings, json_object_iter_key(at), NULL);
        if (value &&
            (value->layer != LAYER_PREFERENCES || !g_str_equal(value->text, value->setting->fallback)))
            json_array_append_new(values, json_pack("{ss ss so}", "name", value->setting->name, "value",
                                                    value->text, "origin", values_text(value->origin)));
    }
    return values;
}

void web_preferences_describe(const struct services *services, json_t *status)
{
    const struct web_preferences *preferences = services->web_preferences;
    json_object_set_new(
        status, "preferences",
        json_pack("{sO? sO? ss sb sb so so}", "source", json_object_get(preferences->latest, "source"),
                  "changed", json_object_get(preferences->latest, "mod_time"), "venue", venue_of(preferences),
                  "override", preferences->override != NULL, "followed",
                  settings_bool(services->settings, "follow_preferences", NULL), "trouble",
                  values_text(preferences->mistake), "values", list_values(services)));
}
