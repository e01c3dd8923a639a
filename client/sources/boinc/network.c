#include "client/sources/boinc/network.h"

#include <math.h>

#include "client/base/expiry.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/boinc_client.h"
#include "common/clock.h"

/* An expiry, a bare Unix time, or true for no end. It is kept with the local project, the one row that always
 * exists. */
#define STORED_AS "network_off_until"

static const double MOST_SECONDS = 366 * 86400.0;

double network_off_s(const struct services *services)
{
    const struct project *local = queue_find_project(services->queue, PROJECT_LOCAL);
    const json_t *until = json_object_get(local->source_data, STORED_AS);
    if (json_is_object(until))
        return fmax(expiry_left_s(until), 0);
    return json_is_true(until) ? INFINITY : fmax(json_number_value(until) - clock_wall(), 0);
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
    json_t *until = json_is_true(on) ? json_null() : span ? json_object() : json_true();
    if (json_is_object(until))
        expiry_set(until, seconds);
    json_object_set_new(local->source_data, STORED_AS, until);
    queue_save_project(queue, local);
    const GPtrArray *rows = queue_projects(queue);
    for (unsigned i = 0; i < rows->len; i++)
        boinc_retry_transfer(rows->pdata[i], NULL);
    if (!request->services->offline)
        boinc_client_wake(request->services->boinc);
    api_reply_when_durable(request, json_pack("{sb}", "on", json_is_true(on)));
}
