/* GET /api/compare: reads the latest records, and compares them off the loop. */
#include <math.h>

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/compare/compare.h"
#include "client/store/store.h"
#include "common/clock.h"

#define DEFAULT_MARGIN_PERCENT 2

/* The latest so many records are compared. */
#define RECORD_LIMIT 10000

struct job {
    struct api_request *request;
    struct comparison_request comparison;
    char *project, *app;
    json_t *records, *answer;
};

static void free_job(struct job *job)
{
    json_decref(job->records);
    g_free(job->project);
    g_free(job->app);
    g_free(job);
}

static void work(void *data)
{
    struct job *job = data;
    job->answer = compare_records(job->records, &job->comparison);
    json_array_clear(job->records);
}

static void on_worked(void *data)
{
    struct job *job = data;
    api_reply(job->request, job->answer);
    free_job(job);
}

static void on_rows(json_t *rows, const GError *error, void *data)
{
    struct job *job = data;
    if (error) {
        api_refuse(job->request, API_UNAVAILABLE, "%s", error->message);
        free_job(job);
        return;
    }
    job->records = json_array();
    for (size_t i = json_array_size(rows); i-- > 0;)
        json_array_append(job->records, json_array_get(json_array_get(rows, i), 0));
    pool_run(job->request->services->pool, work, on_worked, job);
}

/* Leaves *value alone if the parameter is absent. False once the request has been refused. */
static bool read_number(struct api_request *request, const char *name, double most, double *value)
{
    const char *text = values_get_text(request->body, name, NULL);
    if (!text)
        return true;
    char *end;
    *value = g_ascii_strtod(text, &end);
    if (end != text && !*end && *value >= 0 && *value <= most)
        return true;
    api_refuse(request, API_BAD_REQUEST, "%s: '%s' is not a number from 0 to %g", name, text, most);
    return false;
}

void compare_route(struct api_request *request)
{
    const char *name = values_get_text(request->body, "by", groups_names[BY_VERSION]);
    enum grouping by = 0;
    while (by < GROUPINGS && !g_str_equal(groups_names[by], name))
        by++;
    if (by == GROUPINGS) {
        g_autofree char *choices = g_strjoinv(", ", (char **)groups_names);
        api_refuse(request, API_BAD_REQUEST, "by: '%s' is not one of %s", name, choices);
        return;
    }
    double days = 36500, margin = DEFAULT_MARGIN_PERCENT;
    if (!read_number(request, "days", days, &days) || !read_number(request, "margin", 100, &margin) ||
        api_refuse_if_unwritable(request))
        return;
    struct job *job = g_new(struct job, 1);
    *job = (struct job){.request = request,
                        .project = g_strdup(values_get_text(request->body, "project", NULL)),
                        .app = g_strdup(values_get_text(request->body, "app", NULL))};
    job->comparison = (struct comparison_request){by, margin / 100, job->project, job->app};
    store_query(request->services->store,
                "SELECT record AS record_json FROM records WHERE ended >= ? ORDER BY serial DESC LIMIT ?",
                json_pack("[fi]", clock_wall() - 86400 * days, RECORD_LIMIT), on_rows, job);
}
