#include "client/compare/compare.h"

#include <math.h>

#include "client/base/values.h"
#include "client/compare/throughput.h"
#include "client/compare/verdict.h"

/* Of a set, only the last so many groups are shown. */
#define GROUP_LIMIT 32

static json_t *describe_sample(const struct sample *sample, double divisor)
{
    if (!sample->count)
        return json_null();
    struct interval interval = interval_of_mean(sample);
    return json_pack("{so so so si}", "mean", values_real(interval.value / divisor), "low",
                     values_real(interval.low / divisor), "high", values_real(interval.high / divisor),
                     "tasks", sample->count);
}

static json_t *mean_of(const struct sample *sample)
{
    return values_real(sample->count ? sample->mean : NAN);
}

static json_t *describe_group(const struct sets *sets, const struct set *set, const struct group *group)
{
    json_t *rates = throughput_during(sets, set, group);
    return json_pack("{ss si so so so so so so so so so so so so sO so}", "name", group->name, "tasks",
                     (int)group->runs->len, "gpu", describe_sample(&group->gpu, 1), "gpu_per_unit",
                     describe_sample(&group->gpu, set->typical_work), "elapsed",
                     describe_sample(&group->elapsed, 1), "energy", describe_sample(&group->energy, 1), "cpu",
                     describe_sample(&group->cpu, 1), "kernels", describe_sample(&group->kernels, 1), "gaps",
                     describe_sample(&group->gaps, 1), "share", mean_of(&group->share), "sharers",
                     mean_of(&group->sharers), "clock_mhz", mean_of(&group->clock), "memory_clock_mhz",
                     mean_of(&group->memory_clock), "throttled", mean_of(&group->throttled),
                     "card_tasks_per_hour", json_object_get(json_array_get(rates, 0), "tasks_per_hour"),
                     "card_throughput", rates);
}

static json_t *describe_set(const struct sets *sets, const struct set *set,
                            const struct comparison_request *request)
{
    json_t *groups = json_array(), *verdicts = json_array();
    unsigned count = MIN(set->groups->len, GROUP_LIMIT);
    void **shown = set->groups->pdata + set->groups->len - count;
    for (unsigned i = 0; i < count; i++)
        json_array_append_new(groups, describe_group(sets, set, shown[i]));
    for (unsigned i = 1; i < count; i++) {
        /* An upgrade is held against what it replaced. */
        unsigned baseline = request->by == BY_VERSION || request->by == BY_DRIVER ? i - 1 : 0;
        struct contest contest = {sets,
                                  set,
                                  shown[i],
                                  shown[baseline],
                                  request->by,
                                  request->margin,
                                  values_get_real(json_array_get(groups, i), "card_tasks_per_hour"),
                                  values_get_real(json_array_get(groups, baseline), "card_tasks_per_hour")};
        json_array_append_new(verdicts, verdict_give(&contest));
    }
    return json_pack("{ss ss ss? ss? ss ss? sf so so}", "project", set->project, "app", set->app, "device",
                     set->device, "device_id", set->device_id, "unit", set->unit, "family", set->family,
                     "typical_work", set->typical_work, "groups", groups, "verdicts", verdicts);
}

static bool is_wanted(const struct set *set, const struct comparison_request *request)
{
    const char *project = request->project;
    return (!request->app || g_str_equal(request->app, set->app)) &&
           (!project || g_str_equal(project, set->project) || g_str_equal(project, set->project_url));
}

json_t *compare_records(const json_t *records, const struct comparison_request *request)
{
    struct sets *sets = groups_make(records, request->by);
    json_t *comparisons = json_array();
    for (unsigned i = 0; i < sets->all->len; i++)
        if (is_wanted(sets->all->pdata[i], request))
            json_array_append_new(comparisons, describe_set(sets, sets->all->pdata[i], request));
    groups_free(sets);
    return json_pack("{ss sf so}", "by", groups_names[request->by], "margin", request->margin, "comparisons",
                     comparisons);
}
