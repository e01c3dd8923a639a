#include "client/sources/boinc/estimate.h"

#include <glib.h>
#include <math.h>

enum { MAX_SPEEDS = 1024 };

/* From this fraction on, a task's own pace is all that counts. */
static const double TRUSTED_FRACTION = 0.2;

double estimate_used(const struct times *times, double sharers)
{
    /* An application that leaves the card idle in part still fills its place, so GPU time is only a floor. */
    double unshared = (times->elapsed_s - (isnan(times->wait_s) ? 0 : times->wait_s)) / fmax(sharers, 1);
    return fmax(fmax(times->gpu_s, unshared), 0);
}

static char *make_key(const char *app, const char *version, const char *model)
{
    return g_strdup_printf("%s|%s|%s", model, app ? app : "", app && version ? version : "");
}

static void remember(json_t *speeds, const char *app, const char *version, const char *model, double ratio)
{
    g_autofree char *key = make_key(app, version, model);
    json_object_del(speeds, key); /* objects keep their order, so the first is the least recently used */
    json_object_set_new(speeds, key, json_real(ratio));
    if (json_object_size(speeds) > MAX_SPEEDS) {
        g_autofree char *oldest = g_strdup(json_object_iter_key(json_object_iter(speeds)));
        json_object_del(speeds, oldest);
    }
}

static double recall(const json_t *speeds, const char *app, const char *version, const char *model)
{
    g_autofree char *key = make_key(app, version, model);
    double ratio = json_number_value(json_object_get(speeds, key));
    return ratio > 0 ? ratio : NAN;
}

void estimate_learn(json_t *speeds, const char *app, const char *version, const char *model, double guess_s,
                    double used_s)
{
    double ratio = used_s / guess_s, before = recall(speeds, app, version, model);
    if (!isnormal(ratio))
        return;
    /* Too low an estimate costs deadlines and too high a one only buffer, so it rises faster than it falls.
     */
    if (!isnan(before))
        ratio = before + (ratio - before) * (ratio > before ? 0.5 : 0.25);
    remember(speeds, app, version, model, ratio);
    remember(speeds, app, NULL, model, ratio);
    remember(speeds, NULL, NULL, model, ratio);
}

double estimate_ratio(const json_t *speeds, const char *app, const char *version, const char *model)
{
    double ratio = recall(speeds, app, version, model);
    return isnan(ratio) ? recall(speeds, app, NULL, model) : ratio;
}

bool estimate_has_learnt(const json_t *speeds, const char *app, const char *version, const char *model)
{
    return !isnan(recall(speeds, app, version, model));
}

double estimate_remaining(double expected_s, double fraction, double used_s)
{
    fraction = fmin(fraction, 1);
    if (!(fraction > 0 && used_s > 0))
        return fmax(expected_s - used_s, used_s / 10);
    /* Blended as logarithms, so that an expectation that is out by a factor of 100 fades as fast as any. */
    double own = used_s / fraction, trust = expected_s > 0 ? fmin(fraction / TRUSTED_FRACTION, 1) : 1;
    return pow(own, trust) * pow(expected_s, 1 - trust) * (1 - fraction);
}
