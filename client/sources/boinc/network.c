#include "client/sources/boinc/network.h"

#include <math.h>

#include "client/base/expiry.h"
#include "client/settings/hours.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/boinc_client.h"
#include "common/clock.h"

/* These are kept with the local project, the one row that always exists. An order is an expiry, a bare Unix
 * time, or true for no end. The traffic is an array of [day since 1970, bytes]. */
#define OFF_UNTIL "network_off_until"
#define FORCED_UNTIL "network_forced_until"
#define TRAFFIC "network_traffic"

static const double DAY_S = 86400, MOST_SECONDS = 366 * 86400.0, MIB = 1 << 20;

static json_t *stored(const struct services *services, const char *key)
{
    return json_object_get(queue_find_project(services->queue, PROJECT_LOCAL)->source_data, key);
}

static double order_left_s(const struct services *services, const char *key)
{
    const json_t *until = stored(services, key);
    if (json_is_object(until))
        return fmax(expiry_left_s(until), 0);
    return json_is_true(until) ? INFINITY : fmax(json_number_value(until) - clock_wall(), 0);
}

double network_forced_s(const struct services *services)
{
    return order_left_s(services, FORCED_UNTIL);
}

static double days_since(const json_t *entry)
{
    return floor(clock_wall() / DAY_S) - json_number_value(json_array_get(entry, 0));
}

static bool still_counts(const struct services *services, const json_t *entry)
{
    return days_since(entry) >= 0 &&
           days_since(entry) < settings_real(services->settings, "transfer_limit_days", NULL);
}

void network_count(struct services *services, double bytes)
{
    if (bytes <= 0 || settings_real(services->settings, "transfer_limit_mb", NULL) == 0)
        return;
    json_t *before = stored(services, TRAFFIC), *traffic = json_array();
    for (size_t i = 0; i < json_array_size(before); i++) {
        json_t *entry = json_array_get(before, i);
        if (days_since(entry) == 0)
            bytes += json_number_value(json_array_get(entry, 1));
        else if (still_counts(services, entry))
            json_array_append(traffic, entry);
    }
    json_array_append_new(traffic, json_pack("[ff]", floor(clock_wall() / DAY_S), bytes));
    struct project *local = queue_find_project(services->queue, PROJECT_LOCAL);
    json_object_set_new(local->source_data, TRAFFIC, traffic);
    queue_save_project(services->queue, local);
}

static bool limit_is_reached(const struct services *services)
{
    const json_t *traffic = stored(services, TRAFFIC);
    double bytes = 0, limit = MIB * settings_real(services->settings, "transfer_limit_mb", NULL);
    for (size_t i = 0; i < json_array_size(traffic); i++)
        if (still_counts(services, json_array_get(traffic, i)))
            bytes += json_number_value(json_array_get(json_array_get(traffic, i), 1));
    return limit > 0 && bytes > limit;
}

enum network_cause network_cause(const struct services *services)
{
    if (order_left_s(services, OFF_UNTIL) > 0)
        return NETWORK_ORDERED_OFF;
    if (network_forced_s(services) > 0)
        return NETWORK_OPEN;
    if (!hours_include_now(settings_text(services->settings, "network_hours", NULL), 0))
        return NETWORK_OUTSIDE_HOURS;
    return limit_is_reached(services) ? NETWORK_LIMIT_REACHED : NETWORK_OPEN;
}

const char *network_obstacle(const struct services *services)
{
    static const char *const texts[] = {NULL, "network activity is suspended",
                                        "the network is not used outside network_hours",
                                        "transfer_limit_mb is used up"};
    return texts[network_cause(services)];
}

/* Hours and days begin with a minute. */
double network_off_s(const struct services *services)
{
    enum network_cause cause = network_cause(services);
    if (cause == NETWORK_ORDERED_OFF)
        return order_left_s(services, OFF_UNTIL);
    return cause == NETWORK_OPEN ? 0 : 60 - fmod(clock_wall(), 60);
}

void network_route(struct api_request *request)
{
    const json_t *on = json_object_get(request->body, "on"),
                 *span = json_object_get(request->body, "seconds");
    double seconds = json_number_value(span);
    if (!json_is_boolean(on) || (span && (seconds <= 0 || seconds > MOST_SECONDS))) {
        api_refuse(request, API_BAD_REQUEST,
                   "'on' is true or false, and 'seconds' is positive and at most a year");
        return;
    }
    if (api_refuse_if_unwritable(request))
        return;
    struct queue *queue = request->services->queue;
    struct project *local = queue_find_project(queue, PROJECT_LOCAL);
    const char *key = json_is_true(on) ? FORCED_UNTIL : OFF_UNTIL;
    json_t *until = span ? json_object() : json_true();
    if (span)
        expiry_set(until, seconds);
    json_object_del(local->source_data, OFF_UNTIL);
    json_object_del(local->source_data, FORCED_UNTIL);
    if (json_is_false(on) || json_is_true(json_object_get(request->body, "force")))
        json_object_set(local->source_data, key, until);
    json_decref(until);
    queue_save_project(queue, local);
    const GPtrArray *rows = queue_projects(queue);
    for (unsigned i = 0; i < rows->len; i++)
        boinc_retry_transfer(rows->pdata[i], NULL);
    if (!request->services->offline)
        boinc_client_wake(request->services->boinc);
    api_reply_when_durable(request, json_pack("{sb}", "on", json_is_true(on)));
}
