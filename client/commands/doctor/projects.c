/* The doctor's check that each attached project can be reached, and that the account manager is heard. */
#include <event2/event.h>

#include "client/base/values.h"
#include "client/commands/doctor/doctor.h"
#include "client/core/project.h"
#include "client/http/http.h"
#include "client/sources/boinc/boinc.h"

#define TIMEOUT_S 10
#define PAGE_LIMIT (4 << 20)

struct visit {
    struct exam *exam;
    const char *url;
};

static void on_reply(const struct http_reply *reply, void *data)
{
    const struct visit *visit = data;
    if (reply->outcome == HTTP_DONE)
        doctor_find(visit->exam, FINDING_OK, "project", visit->url, NULL, "it answers");
    else
        doctor_find(
            visit->exam, FINDING_PROBLEM, "project", visit->url,
            "Open the address in a browser. If that works, check the clock and the settings proxy and "
            "ca_file. The daemon keeps its results, and tries again by itself.",
            "it cannot be reached: %s", reply->problem);
    event_base_loopbreak(visit->exam->services.base);
}

static void check_manager(struct exam *exam)
{
    const json_t *manager = json_object_get(exam->status, "manager");
    const char *problem = values_get_text(manager, "problem", NULL);
    if (problem)
        doctor_find(exam, FINDING_PROBLEM, "manager", values_get_text(manager, "url", ""),
                    "Try 'pulsard manager sync'. If you have changed the password there, join it again.",
                    "the latest sync failed: %s", problem);
}

/* Only the public front page is asked for, so no key is sent and no scheduler is troubled. */
void doctor_check_projects(struct exam *exam)
{
    struct http *http = http_create(exam->services.base, exam->services.pool);
    const json_t *projects = json_object_get(exam->status, "projects");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        struct visit visit = {exam, values_get_text(json_array_get(projects, i), "url", PROJECT_LOCAL)};
        if (g_str_equal(visit.url, PROJECT_LOCAL))
            continue;
        struct http_request request = {visit.url, boinc_project_route(&exam->services, visit.url),
                                       PAGE_LIMIT};
        request.route.timeout_s = MIN(request.route.timeout_s, TIMEOUT_S);
        http_start(http, &request, on_reply, &visit);
        event_base_dispatch(exam->services.base);
    }
    http_destroy(http);
    check_manager(exam);
}
