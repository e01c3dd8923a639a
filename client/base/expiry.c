#include "client/base/expiry.h"

#include <math.h>
#include <systemd/sd-id128.h>

#include "client/base/values.h"
#include "common/clock.h"

/* Empty if it is unknown. */
static const char *boot_id(char text[SD_ID128_STRING_MAX])
{
    sd_id128_t id;
    return sd_id128_get_boot(&id) == 0 ? sd_id128_to_string(id, text) : "";
}

void expiry_set(json_t *object, double seconds)
{
    char boot[SD_ID128_STRING_MAX];
    json_object_update_new(object,
                           json_pack("{sf sf ss sf}", "until", clock_wall() + seconds, "span_s", seconds,
                                     "boot", boot_id(boot), "boot_until", clock_boot() + seconds));
}

double expiry_left_s(const json_t *object)
{
    double until = values_get_real(object, "until");
    if (!(until > 0))
        return INFINITY;
    char text[SD_ID128_STRING_MAX];
    const char *boot = values_get_text(object, "boot", "");
    if (!*boot)
        return until - clock_wall();
    if (g_str_equal(boot, boot_id(text)))
        return values_get_real(object, "boot_until") - clock_boot();
    return fmin(until - clock_wall(), values_get_real(object, "span_s") - clock_boot());
}

double expiry_time(const json_t *object)
{
    double until = values_get_real(object, "until"), now_until = clock_wall() + expiry_left_s(object);
    if (!isfinite(now_until))
        return NAN;
    return fabs(now_until - until) < 1 ? until : round(now_until); /* the same at every reading */
}
