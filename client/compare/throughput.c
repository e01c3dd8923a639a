#include "client/compare/throughput.h"

#include "client/base/values.h"

struct span {
    double start, end;
    double before_s; /* the length of all earlier spans */
};

static int compare_starts(const void *first, const void *second)
{
    const struct span *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

/* Records do not say when a task was paused, so each is taken to have run without a break until its end. */
static GArray *join_spans(const struct group *group)
{
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    for (unsigned i = 0; i < group->runs->len; i++) {
        const struct run *run = group->runs->pdata[i];
        struct span span = {run->ended - run->elapsed_s, run->ended};
        g_array_append_val(spans, span);
    }
    g_array_sort(spans, compare_starts);
    GArray *joined = g_array_new(FALSE, FALSE, sizeof(struct span));
    for (unsigned i = 0; i < spans->len; i++) {
        struct span span = g_array_index(spans, struct span, i);
        struct span *last = joined->len ? &g_array_index(joined, struct span, joined->len - 1) : NULL;
        if (last && span.start <= last->end) {
            last->end = MAX(last->end, span.end);
            continue;
        }
        span.before_s = last ? last->before_s + last->end - last->start : 0;
        g_array_append_val(joined, span);
    }
    return joined;
}

/* How much of the spans lies before a moment. */
static double covered_by(const GArray *spans, double moment)
{
    unsigned low = 0, high = spans->len;
    while (high - low > 1) {
        unsigned middle = (low + high) / 2;
        *(g_array_index(spans, struct span, middle).start <= moment ? &low : &high) = middle;
    }
    const struct span *span = &g_array_index(spans, struct span, low);
    return span->before_s + CLAMP(moment, span->start, span->end) - span->start;
}

static double tasks_done(const struct set *set, const char *device_id, const GArray *spans)
{
    if (set->device_id && !g_str_equal(set->device_id, device_id))
        return 0;
    double tasks = 0;
    for (unsigned i = 0; i < set->runs->len; i++) {
        const struct run *run = set->runs->pdata[i];
        if (g_str_equal(run->device_id, device_id))
            tasks += run->size *
                     (covered_by(spans, run->ended) - covered_by(spans, run->ended - run->elapsed_s)) /
                     run->elapsed_s;
    }
    return tasks;
}

json_t *throughput_during(const struct sets *sets, const struct set *own, const struct group *group)
{
    g_autoptr(GArray) spans = join_spans(group);
    double hours = covered_by(spans, G_MAXDOUBLE) / 3600;
    const char *device_id = ((struct run *)group->runs->pdata[0])->device_id;
    json_t *rates = json_array();
    for (unsigned i = 0; i < sets->all->len; i++) {
        const struct set *set = sets->all->pdata[i];
        double tasks = tasks_done(set, device_id, spans);
        if (tasks > 0 || set == own)
            json_array_insert_new(rates, set == own ? 0 : json_array_size(rates),
                                  json_pack("{ss ss ss? so}", "project", set->project, "app", set->app,
                                            "family", set->family, "tasks_per_hour",
                                            values_real(tasks / hours)));
    }
    return rates;
}
