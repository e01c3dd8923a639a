#include "common/times.h"

#include <glib.h>
#include <math.h>
#include <stddef.h>

static const struct {
    const char *name;
    size_t offset;
} figures[] = {
    {"elapsed_s", offsetof(struct times, elapsed_s)},
    {"gpu_s", offsetof(struct times, gpu_s)},
    {"gpu_error_s", offsetof(struct times, gpu_error_s)},
    {"wait_s", offsetof(struct times, wait_s)},
    {"cpu_s", offsetof(struct times, cpu_s)},
    {"energy_j", offsetof(struct times, energy_j)},
};

#define FIGURE(times, i) G_STRUCT_MEMBER(double, times, figures[i].offset)

static void add_methods(struct times *sum, const char *methods)
{
    g_auto(GStrv) known = g_strsplit(sum->gpu_method, "+", -1);
    g_auto(GStrv) added = g_strsplit(methods, "+", -1);
    for (char **method = added; *method; method++) {
        if (g_strv_contains((const char *const *)known, *method))
            continue;
        if (sum->gpu_method[0])
            g_strlcat(sum->gpu_method, "+", sizeof sum->gpu_method);
        g_strlcat(sum->gpu_method, *method, sizeof sum->gpu_method);
    }
}

void times_add(struct times *sum, const struct times *stint)
{
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        FIGURE(sum, i) += FIGURE(stint, i);
    add_methods(sum, stint->gpu_method);
}

void times_to_json(const struct times *times, json_t *object)
{
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        double value = FIGURE(times, i);
        json_object_set_new(object, figures[i].name, isfinite(value) ? json_real(value) : json_null());
    }
    json_object_set_new(object, "gpu_method",
                        times->gpu_method[0] ? json_string(times->gpu_method) : json_null());
}

struct times times_from_json(const json_t *object)
{
    struct times times = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        const json_t *value = json_object_get(object, figures[i].name);
        FIGURE(&times, i) = json_is_number(value) ? json_number_value(value) : NAN;
    }
    const char *method = json_string_value(json_object_get(object, "gpu_method"));
    g_strlcpy(times.gpu_method, method ? method : "", sizeof times.gpu_method);
    return times;
}
