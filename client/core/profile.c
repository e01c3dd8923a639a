#include "client/core/profile.h"

#include <math.h>
#include <stdlib.h>

#include "client/base/values.h"
#include "common/log.h"

/* A task is launch-bound if gaps are this part of its time, and it launches this often. */
#define BOUND_GAPS 0.2
#define BOUND_RATE 5000

static int costlier_first(const void *first, const void *second)
{
    const struct profile_kernel *a = first, *b = second;
    return (a->gpu_s < b->gpu_s) - (a->gpu_s > b->gpu_s);
}

void profile_add_kernel(struct profile *profile, const char *name, double gpu_s, double launches)
{
    if (!*name || !(gpu_s > 0))
        return;
    g_autofree char *printable = log_printable(name);
    struct profile_kernel added = {.gpu_s = gpu_s, .launches = fmax(launches, 0)};
    const char *end;
    g_utf8_validate_len(printable, MIN(strlen(printable), sizeof added.name - 1), &end);
    memcpy(added.name, printable, (size_t)(end - printable));
    struct profile_kernel *place = profile->kernels, *last = place + PROFILE_KERNELS - 1;
    while (place < last && !g_str_equal(place->name, added.name))
        place++;
    if (g_str_equal(place->name, added.name)) {
        place->gpu_s += added.gpu_s;
        place->launches += added.launches;
    } else if (added.gpu_s > place->gpu_s) {
        *place = added;
    }
    qsort(profile->kernels, PROFILE_KERNELS, sizeof added, costlier_first);
}

void profile_add(struct profile *sum, const struct profile *stint)
{
    sum->active_s += stint->active_s;
    sum->kernel_s += stint->kernel_s;
    sum->gaps_s += stint->gaps_s;
    sum->launches += stint->launches;
    for (const struct profile_kernel *each = stint->kernels; each < stint->kernels + PROFILE_KERNELS; each++)
        profile_add_kernel(sum, each->name, each->gpu_s, each->launches);
}

double profile_launch_rate(const struct profile *profile)
{
    return profile->active_s > 0 ? profile->launches / profile->active_s : 0;
}

bool profile_is_launch_bound(const struct profile *profile)
{
    return profile->gaps_s > BOUND_GAPS * profile->active_s && profile_launch_rate(profile) > BOUND_RATE;
}

static json_int_t whole(double count)
{
    return (json_int_t)fmin(count, 1e18);
}

json_t *profile_to_json(const struct profile *profile)
{
    if (profile->launches <= 0)
        return json_null();
    json_t *kernels = json_array();
    for (const struct profile_kernel *each = profile->kernels;
         each < profile->kernels + PROFILE_KERNELS && *each->name; each++)
        json_array_append_new(kernels,
                              json_pack("{ss so sI}", "name", each->name, "gpu_s", values_real(each->gpu_s),
                                        "launches", whole(each->launches)));
    return json_pack("{so so so sI so sb so}", "active_s", values_real(profile->active_s), "kernel_s",
                     values_real(profile->kernel_s), "gaps_s", values_real(profile->gaps_s), "launches",
                     whole(profile->launches), "launches_per_s", values_real(profile_launch_rate(profile)),
                     "launch_bound", profile_is_launch_bound(profile), "kernels", kernels);
}

struct profile profile_from_json(const json_t *object)
{
    struct profile profile = {values_get_real(object, "active_s"), values_get_real(object, "kernel_s"),
                              values_get_real(object, "gaps_s"), values_get_real(object, "launches")};
    const json_t *kernels = json_object_get(object, "kernels");
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        profile_add_kernel(&profile, values_get_text(kernel, "name", ""), values_get_real(kernel, "gpu_s"),
                           values_get_real(kernel, "launches"));
    }
    return profile;
}
