#include "client/compare/groups.h"

#include <math.h>

#include "client/base/values.h"
#include "client/sensors/estimate.h"
#include "client/sensors/meter.h"

#define UNKNOWN "unknown"

/* Groups run like kernels if those of the same name take this part of the time in each. */
#define LIKE_KERNELS 0.75

const char *const groups_names[GROUPINGS + 1] = {"version", "backend", "sync",
                                                 "device",  "driver",  "neighbours"};

char *groups_family(const char *task)
{
    size_t length = strcspn(task, "_.-");
    while (length > 0 && g_ascii_isdigit(task[length - 1]))
        length--;
    return g_strdup_printf("%.*s*", (int)length, task);
}

static char *name_neighbours(const json_t *record)
{
    const json_t *neighbours = json_object_get(record, "shared_with");
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < json_array_size(neighbours); i++) {
        const json_t *neighbour = json_array_get(neighbours, i);
        g_ptr_array_add(names, g_strjoin(" ", values_get_text(neighbour, "app", UNKNOWN),
                                         values_get_text(neighbour, "app_version", NULL), NULL));
    }
    if (!names->len)
        return g_strdup("alone");
    g_autofree char *list = values_join_sorted(names, " + ");
    /* Two at once and three at once have the same neighbours. */
    double count = round(values_get_real(record, "sharers"));
    return count > 1 ? g_strdup_printf("%.0f at once beside %s", count, list)
                     : g_strconcat("beside ", list, NULL);
}

/* Equal texts get one address. */
static const char *keep(struct sets *sets, char *text)
{
    const char *kept = g_string_chunk_insert_const(sets->text, text);
    g_free(text);
    return kept;
}

static struct run *make_run(struct sets *sets, const json_t *record)
{
    /* An application may ignore the card that it was given, and only the id of the one it took is known. */
    const char *ran_on = values_get_text(record, "ran_on", NULL);
    struct run *run = g_new(struct run, 1);
    *run = (struct run){.record = record,
                        .device_id = ran_on ? ran_on : values_get_text(record, "device_id", ""),
                        .elapsed_s = values_get_real(record, "elapsed_s"),
                        .ended = values_get_real(record, "ended")};
    run->traits[BY_VERSION] = values_get_text(record, "app_version", UNKNOWN);
    run->traits[BY_BACKEND] = values_get_text(record, "backend", UNKNOWN);
    run->traits[BY_SYNC] = values_get_text(record, "sync", UNKNOWN);
    run->traits[BY_DRIVER] = values_get_text(record, "driver", UNKNOWN);
    const char *device = values_get_text(record, "device", UNKNOWN);
    if (!ran_on && *run->device_id)
        g_hash_table_insert(sets->cards, (char *)run->device_id,
                            (char *)keep(sets, g_strdup_printf("%s (%s)", device, run->device_id)));
    run->traits[BY_NEIGHBOURS] = keep(sets, name_neighbours(record));
    g_ptr_array_add(sets->runs, run);
    return run;
}

static void name_card(const struct sets *sets, struct run *run)
{
    const char *name = g_hash_table_lookup(sets->cards, run->device_id);
    run->traits[BY_DEVICE] = name ? name : *run->device_id ? run->device_id : "no known card";
}

/* Splits runs by a key, into an array of arrays, in the order of first appearance. */
static GPtrArray *split(const GPtrArray *runs, char *(*key_of)(const struct run *, enum grouping),
                        enum grouping by)
{
    GPtrArray *parts = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < runs->len; i++) {
        g_autofree char *key = key_of(runs->pdata[i], by);
        GPtrArray *part = g_hash_table_lookup(by_key, key);
        if (!part) {
            g_ptr_array_add(parts, part = g_ptr_array_new());
            g_hash_table_insert(by_key, g_steal_pointer(&key), part);
        }
        g_ptr_array_add(part, runs->pdata[i]);
    }
    return parts;
}

static char *application_key(const struct run *run, enum grouping by)
{
    return g_strjoin("\n", values_get_text(run->record, "project_url", ""),
                     values_get_text(run->record, "app", ""), by == BY_DEVICE ? "" : run->device_id, NULL);
}

static char *family_key(const struct run *run, enum grouping by G_GNUC_UNUSED)
{
    return groups_family(values_get_text(run->record, "task", ""));
}

static char *trait_key(const struct run *run, enum grouping by)
{
    return g_strdup(run->traits[by]);
}

/* Samples are a draw, apart from the switching. Any other method errs in the same way for every task. */
static double bias_of(const json_t *record)
{
    double gpu_s = values_get_real(record, "gpu_s");
    if (gpu_s <= 0)
        return 0;
    return strstr(values_get_text(record, "gpu_method", ""), METER_SAMPLES)
               ? ESTIMATE_SWITCHING * fmin(1, values_get_real(record, "wait_s") / gpu_s)
               : values_get_real(record, "gpu_error_s") / gpu_s;
}

static bool is_probed(const json_t *record)
{
    return g_str_equal(values_get_text(record, "gpu_method", ""), ESTIMATE_PROBES);
}

/* What like probes have in common does not average out, and is left to groups_unshared_error(). */
static double own_bound(const json_t *record)
{
    double error_s = values_get_reading(record, "gpu_error_s");
    double common_s = ESTIMATE_SYSTEMATIC * values_get_real(record, "gpu_s");
    return is_probed(record) ? sqrt(fmax(error_s * error_s - common_s * common_s, 0)) : error_s;
}

static void add_run(struct group *group, const struct run *run)
{
    const json_t *record = run->record;
    double gpu_s = values_get_reading(record, "gpu_s"), wait_s = values_get_reading(record, "wait_s");
    interval_add(&group->gpu, gpu_s / run->size, own_bound(record) / run->size);
    interval_add(&group->elapsed, run->elapsed_s / run->size, 0);
    interval_add(&group->energy, values_get_reading(record, "energy_j") / run->size, 0);
    interval_add(&group->cpu, values_get_reading(record, "cpu_s") / run->size, 0);
    interval_add(&group->share, gpu_s / run->elapsed_s, 0);
    interval_add(&group->waiting, wait_s / run->elapsed_s, 0);
    interval_add(&group->sharers, values_get_reading(record, "sharers"), 0);
    interval_add(&group->clock, values_get_reading(record, "clock_mhz"), 0);
    interval_add(&group->memory_clock, values_get_reading(record, "memory_clock_mhz"), 0);
    interval_add(&group->throttled, values_get_reading(record, "throttled"), 0);
    const json_t *profile = json_object_get(record, "profile");
    interval_add(&group->kernels, values_get_reading(profile, "kernel_s") / run->size,
                 own_bound(record) / run->size);
    interval_add(&group->gaps, values_get_reading(profile, "gaps_s") / run->size,
                 own_bound(record) / run->size);
    group->bias += bias_of(record);
    group->probed += is_probed(record);
}

static struct group *make_group(struct sets *sets, GPtrArray *runs, enum grouping by)
{
    struct group *group = g_new0(struct group, 1);
    group->name = ((struct run *)runs->pdata[0])->traits[by];
    group->phrase =
        by == BY_NEIGHBOURS ? keep(sets, g_strconcat("running ", group->name, NULL)) : group->name;
    group->runs = g_ptr_array_ref(runs);
    for (unsigned i = 0; i < runs->len; i++)
        add_run(group, runs->pdata[i]);
    group->bias /= MAX(1, group->gpu.count);
    group->probed /= MAX(1, group->gpu.count);
    return group;
}

static void free_group(void *data)
{
    g_ptr_array_unref(((struct group *)data)->runs);
    g_free(data);
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static int compare_versions(const void *a, const void *b)
{
    return strverscmp((*(struct group *const *)a)->name, (*(struct group *const *)b)->name);
}

/* Returns the median work. */
static double size_runs(GPtrArray *runs, const char *unit)
{
    g_autofree double *works = g_new(double, runs->len);
    for (unsigned i = 0; i < runs->len; i++) {
        struct run *run = runs->pdata[i];
        works[i] = run->size = unit ? values_get_real(run->record, unit) : 1;
    }
    qsort(works, runs->len, sizeof *works, compare_numbers);
    for (unsigned i = 0; i < runs->len; i++)
        ((struct run *)runs->pdata[i])->size /= works[runs->len / 2];
    return works[runs->len / 2];
}

static void add_set(struct sets *sets, GPtrArray *runs, const char *unit, enum grouping by)
{
    const struct run *last = runs->pdata[runs->len - 1];
    struct set *set = g_new(struct set, 1);
    *set = (struct set){.project = values_get_text(last->record, "project", ""),
                        .project_url = values_get_text(last->record, "project_url", ""),
                        .app = values_get_text(last->record, "app", ""),
                        .device = by == BY_DEVICE ? NULL : last->traits[BY_DEVICE],
                        .device_id = by == BY_DEVICE ? NULL : last->device_id,
                        .unit = unit ? unit : "family",
                        .family = unit ? NULL : keep(sets, family_key(last, by)),
                        .typical_work = size_runs(runs, unit),
                        .runs = g_ptr_array_ref(runs),
                        .groups = g_ptr_array_new_with_free_func(free_group)};
    g_autoptr(GPtrArray) parts = split(runs, trait_key, by);
    for (unsigned i = 0; i < parts->len; i++)
        g_ptr_array_add(set->groups, make_group(sets, parts->pdata[i], by));
    if (by == BY_VERSION || by == BY_DRIVER)
        g_ptr_array_sort(set->groups, compare_versions);
    g_ptr_array_add(sets->all, set);
}

static void free_set(void *data)
{
    struct set *set = data;
    g_ptr_array_unref(set->runs);
    g_ptr_array_unref(set->groups);
    g_free(set);
}

static bool all_have(const GPtrArray *runs, const char *unit)
{
    for (unsigned i = 0; i < runs->len; i++)
        if (!(values_get_real(((struct run *)runs->pdata[i])->record, unit) > 0))
            return false;
    return true;
}

/* The best measure of work that all the tasks have: a project's version may have to face an anonymous one. */
static void add_application(struct sets *sets, GPtrArray *runs, enum grouping by)
{
    const char *unit = all_have(runs, "work") ? "work" : all_have(runs, "fpops_est") ? "fpops_est" : NULL;
    if (unit) {
        add_set(sets, runs, unit, by);
        return;
    }
    g_autoptr(GPtrArray) families = split(runs, family_key, by);
    for (unsigned i = 0; i < families->len; i++)
        add_set(sets, families->pdata[i], NULL, by);
}

struct sets *groups_make(const json_t *records, enum grouping by)
{
    struct sets *sets = g_new(struct sets, 1);
    *sets = (struct sets){g_ptr_array_new_with_free_func(free_set), g_ptr_array_new_with_free_func(g_free),
                          g_string_chunk_new(4096), g_hash_table_new(g_str_hash, g_str_equal)};
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        if (g_str_equal(values_get_text(record, "state", ""), "done") &&
            values_get_real(record, "elapsed_s") > 0)
            make_run(sets, record);
    }
    for (unsigned i = 0; i < sets->runs->len; i++)
        name_card(sets, sets->runs->pdata[i]);
    g_autoptr(GPtrArray) applications = split(sets->runs, application_key, by);
    for (unsigned i = 0; i < applications->len; i++)
        add_application(sets, applications->pdata[i], by);
    return sets;
}

void groups_free(struct sets *sets)
{
    g_ptr_array_unref(sets->all);
    g_ptr_array_unref(sets->runs);
    g_string_chunk_free(sets->text);
    g_hash_table_unref(sets->cards);
    g_free(sets);
}

const char *groups_common_trait(const struct group *group, enum grouping trait)
{
    const char *first = ((struct run *)group->runs->pdata[0])->traits[trait];
    for (unsigned i = 1; i < group->runs->len; i++)
        if (!g_str_equal(((struct run *)group->runs->pdata[i])->traits[trait], first))
            return NULL;
    return first;
}

json_t *groups_kernels(const struct group *group)
{
    json_t *sums = json_object();
    for (unsigned i = 0; group->kernels.count && i < group->runs->len; i++) {
        const struct run *run = group->runs->pdata[i];
        const json_t *kernels = json_object_get(json_object_get(run->record, "profile"), "kernels");
        for (size_t k = 0; k < json_array_size(kernels); k++) {
            const char *name = values_get_text(json_array_get(kernels, k), "name", "");
            double gpu_s = values_get_real(json_array_get(kernels, k), "gpu_s") / run->size;
            json_object_set_new(sums, name,
                                values_real(values_get_real(sums, name) + gpu_s / group->kernels.count));
        }
    }
    return sums;
}

static bool is_mostly_among(json_t *kernels, const json_t *others)
{
    double all_s = 0, common_s = 0;
    for (void *at = json_object_iter(kernels); at; at = json_object_iter_next(kernels, at)) {
        double gpu_s = json_number_value(json_object_iter_value(at));
        all_s += gpu_s;
        common_s += json_object_get(others, json_object_iter_key(at)) ? gpu_s : 0;
    }
    return common_s > LIKE_KERNELS * all_s;
}

double groups_unshared_error(const struct group *group, const struct group *other)
{
    json_auto_t *ours = groups_kernels(group), *theirs = groups_kernels(other);
    const char *card = groups_common_trait(group, BY_DEVICE);
    bool alike = card && g_strcmp0(card, groups_common_trait(other, BY_DEVICE)) == 0 &&
                 is_mostly_among(ours, theirs) && is_mostly_among(theirs, ours);
    return ESTIMATE_SYSTEMATIC *
           (alike ? fabs(group->probed - other->probed) : fmax(group->probed, other->probed));
}

bool groups_ran_beside(const struct run *run, const char *app, const char *version)
{
    const json_t *neighbours = json_object_get(run->record, "shared_with");
    for (size_t i = 0; i < json_array_size(neighbours); i++)
        if (g_str_equal(values_get_text(json_array_get(neighbours, i), "app", ""), app) &&
            g_str_equal(values_get_text(json_array_get(neighbours, i), "app_version", ""), version))
            return true;
    return false;
}
