#include "client/sensors/conditions.h"

#include <math.h>

#include "client/base/values.h"

/* A card's highest clock does not change, so its mean is itself. */
static const char *const averaged[] = {"clock_mhz", "clock_max_mhz", "memory_clock_mhz", "temperature_c",
                                       "throttled"};

struct conditions {
    json_t *members;
    double weights_s[G_N_ELEMENTS(averaged)];
};

static void add_causes(json_t *members, const json_t *causes)
{
    g_auto(GStrv) given = values_to_strv(causes);
    for (char **cause = given; *cause; cause++) {
        g_auto(GStrv) known = values_to_strv(json_object_get(members, "throttle"));
        if (!*known)
            json_object_set_new(members, "throttle", json_array());
        if (!g_strv_contains((const char *const *)known, *cause))
            json_array_append_new(json_object_get(members, "throttle"), json_string(*cause));
    }
}

struct conditions *conditions_new(const json_t *earlier, double busy_s)
{
    struct conditions *conditions = g_new0(struct conditions, 1);
    conditions->members = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(averaged); i++) {
        if (json_object_set(conditions->members, averaged[i], json_object_get(earlier, averaged[i])) == 0)
            conditions->weights_s[i] = busy_s;
    }
    add_causes(conditions->members, json_object_get(earlier, "throttle"));
    return conditions;
}

void conditions_free(struct conditions *conditions)
{
    json_decref(conditions->members);
    g_free(conditions);
}

static double current_value(const json_t *sensors, const char *name)
{
    const json_t *throttle = json_object_get(sensors, "throttle");
    if (!g_str_equal(name, "throttled"))
        return values_get_reading(sensors, name);
    return throttle ? (double)(json_array_size(throttle) > 0) : NAN;
}

void conditions_add(struct conditions *conditions, const json_t *sensors, double seconds)
{
    double utilization = values_get_reading(sensors, "utilization");
    double busy_s = isnan(utilization) ? seconds : seconds * utilization;
    if (!(busy_s > 0))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(averaged); i++) {
        double value = current_value(sensors, averaged[i]);
        if (isnan(value))
            continue;
        double mean = values_get_real(conditions->members, averaged[i]);
        conditions->weights_s[i] += busy_s;
        json_object_set_new(conditions->members, averaged[i],
                            values_real(mean + (value - mean) * (busy_s / conditions->weights_s[i])));
    }
    add_causes(conditions->members, json_object_get(sensors, "throttle"));
}

json_t *conditions_members(const struct conditions *conditions)
{
    return conditions->members;
}
