#include "client/scheduler/fairness.h"

#include <math.h>

struct fairness {
    GHashTable *seconds; /* name -> double, for those with work */
};

static GHashTable *table_create(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

struct fairness *fairness_create(void)
{
    struct fairness fairness = {table_create()};
    return g_memdup2(&fairness, sizeof fairness);
}

void fairness_destroy(struct fairness *fairness)
{
    g_hash_table_unref(fairness->seconds);
    g_free(fairness);
}

void fairness_admit(struct fairness *fairness, const GPtrArray *names)
{
    double least = INFINITY;
    for (unsigned i = 0; i < names->len; i++)
        if (g_hash_table_contains(fairness->seconds, names->pdata[i]))
            least = fmin(least, fairness_usage(fairness, names->pdata[i]));
    GHashTable *seconds = table_create();
    for (unsigned i = 0; i < names->len; i++) {
        double lead = fmax(0, fairness_usage(fairness, names->pdata[i]) - least);
        g_hash_table_replace(seconds, g_strdup(names->pdata[i]), g_memdup2(&lead, sizeof lead));
    }
    g_hash_table_unref(fairness->seconds);
    fairness->seconds = seconds;
}

void fairness_charge(struct fairness *fairness, const char *name, double weighted_s)
{
    double *seconds = g_hash_table_lookup(fairness->seconds, name);
    if (seconds && weighted_s > 0)
        *seconds += weighted_s;
}

double fairness_usage(const struct fairness *fairness, const char *name)
{
    const double *seconds = g_hash_table_lookup(fairness->seconds, name);
    return seconds ? *seconds : 0;
}
