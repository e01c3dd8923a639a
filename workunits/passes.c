/* The series that each pass of a work unit searches, and what follows a pass: another, or the result. */
#include <stdlib.h>

#include "common/error.h"
#include "common/log.h"
#include "workunits/cleaning/low_bins.h"
#include "workunits/cleaning/subtract.h"
#include "workunits/input/filler.h"
#include "workunits/input/known.h"
#include "workunits/results/chance.h"
#include "workunits/unit.h"

#define SUBTRACTED_KNOWN_LIMIT 200 /* more than any one beam holds */

const json_t *unit_inputs(const struct workunit *unit)
{
    return unit->is_former ? unit->former_inputs : unit->inputs;
}

const struct sizes *unit_sizes(const struct workunit *unit)
{
    return unit->is_former ? &unit->former_sizes : &unit->sizes;
}

static bool is_own(const struct workunit *unit)
{
    return !formats_is_einstein(unit->series.format);
}

/* With this deviation, white noise has powers of 1 even unwhitened. A large mean would leak into them. */
bool unit_normalise(struct workunit *unit, GError **error)
{
    return !is_own(unit) || series_normalise(&unit->series, sqrtf(unit->sizes.padding), error);
}

void unit_begin_pass(struct workunit *unit)
{
    uint32_t trials = unit_sizes(unit)->trials;
    float chance = chance_per_bin(unit->false_alarm, trials);
    for (unsigned level = 0; level < BACKEND_LEVELS; level++)
        unit->findings.lists[level].floor = chance_threshold(1u << level, chance);
    unit->findings.notable = is_own(unit) ? resultfile_notable((double)trials * unit->bank.count) : 0;
    findings_begin_pass(&unit->findings);
    unit->restored_templates = 0;
}

static bool read_again(struct workunit *unit, GError **error)
{
    struct series series;
    if (!series_read_packed(&series, unit->dir, unit->typed_name, unit->signedness, error))
        return false;
    if (series.digest != unit->series.digest || series.count != unit->series.count) {
        series_clear(&series);
        return error_set(error, ERROR_IO, "%s has changed while it was being searched", unit->paths[INPUT]);
    }
    unit->series.samples = series.samples;
    unit->series.packed = series.packed;
    filler_level(&unit->series);
    return unit_normalise(unit, error);
}

/* Zapping would leave the sidelobes of a bright known pulsar. */
static void subtract_bright(struct workunit *unit)
{
    const struct findings *findings = &unit->findings;
    g_autoptr(GArray) signals = g_array_new(FALSE, FALSE, sizeof(struct suspect_signal));
    for (unsigned i = 0; unit->known && i < MIN(unit->known->len, SUBTRACTED_KNOWN_LIMIT); i++) {
        struct zap_band band = known_band(&g_array_index(unit->known, struct known_pulsar, i), &unit->series);
        struct suspect_signal signal = {(band.low + band.high) / 2, BANK_ISOLATED, 1,
                                        (band.high - band.low) / 2};
        if (band.low > 0)
            g_array_append_val(signals, signal);
    }
    for (const struct hit *hit = findings->removed; hit < findings->removed + findings->removed_count;
         hit++) {
        struct suspect_signal signal = {hit->bin / unit->sizes.duration,
                                        unit->bank.elements[hit->template_index], 1u << hit->level};
        g_array_append_val(signals, signal);
    }
    subtract_signals(&unit->series, (const void *)signals->data, signals->len);
}

/* The zap list has the last word on the low bins. */
static void set_whitening(struct workunit *unit)
{
    const struct sizes *sizes = unit_sizes(unit);
    g_clear_pointer(&unit->zones, g_array_unref);
    g_clear_pointer(&unit->replaced, g_array_unref);
    unit->zones = sizes_zones(sizes, unit->series.format, unit->box);
    if (is_own(unit)) {
        unit->replaced = unit->is_former ? g_array_new(FALSE, FALSE, sizeof(struct zap_bin))
                                         : low_bins_flatten(&unit->series, sizes, unit->box);
        uint32_t low_count = unit->replaced->len;
        for (unsigned i = 0; i < unit->zaps->len; i++) {
            const struct zap_bin *zap = &g_array_index(unit->zaps, struct zap_bin, i);
            if (zap->bin >= sizes->kept_first + low_count)
                g_array_append_vals(unit->replaced, zap, 1);
            else if (zap->bin >= sizes->kept_first)
                g_array_index(unit->replaced, struct zap_bin, zap->bin - sizes->kept_first) = *zap;
        }
    } else {
        unit->replaced = g_array_ref(unit->zaps);
    }
    unit->spec.zones = (const void *)unit->zones->data;
    unit->spec.zone_count = unit->zones->len;
    unit->spec.zaps = (const void *)unit->replaced->data;
    unit->spec.zap_count = unit->replaced->len;
}

bool workunit_clean_series(struct workunit *unit, GError **error)
{
    if (unit->cleaned)
        return true;
    if (!unit->series.samples && !unit->series.packed && !read_again(unit, error))
        return false;
    subtract_bright(unit);
    unit->spec = sizes_spec(unit_sizes(unit), &unit->series, &unit->sampling);
    if (unit->zaps)
        set_whitening(unit);
    unit->cleaned = true;
    return true;
}

/* For the result's "% Search:" line. A volunteer's folders are none of a project's business. */
static json_t *describe_search(const struct workunit *unit, bool for_project)
{
    const struct series *series = &unit->series;
    g_autofree char *path = for_project ? NULL : realpath(unit->paths[INPUT], NULL);
    g_autofree char *name = g_utf8_make_valid(path ? path : unit->name, -1);
    json_t *inputs = json_deep_copy(unit_inputs(unit));
    json_object_del(inputs, "bank");
    /* Jansson leaves out what is not finite. */
    return json_pack("{si ss so* sf si si so* so}", "version", RESULTFILE_VERSION, "series", name, "dm",
                     json_real(series->dispersion_measure), "duration_s",
                     series->count * series->interval_us * 1e-6, "templates", (int)unit->bank.count, "trials",
                     (int)unit_sizes(unit)->trials, "threshold",
                     json_real(chance_true_significance(1, unit->findings.lists[0].floor)), "inputs", inputs);
}

/* Without whitening, it is red noise that fills the lists as often as not. */
static bool find_culprit(const struct workunit *unit, struct hit *culprit)
{
    if (!is_own(unit) || !unit->zaps)
        return false;
    json_auto_t *search = describe_search(unit, true);
    struct result_frame frame = {unit->bank.elements, unit->sizes.duration, search};
    return result_find_culprit(&unit->findings, &frame, culprit);
}

bool workunit_needs_pass(const struct workunit *unit)
{
    return find_culprit(unit, &(struct hit){0});
}

void workunit_next_pass(struct workunit *unit)
{
    struct hit culprit;
    if (!find_culprit(unit, &culprit))
        return;
    log_info("%s: the signal at %.6f Hz may hide others, so the search starts again without it", unit->name,
             culprit.bin / unit->sizes.duration);
    unit->findings.removed[unit->findings.removed_count++] = culprit;
    unit->is_former = false;
    workunit_drop_series(unit);
    unit_begin_pass(unit);
}

bool workunit_finish(const struct workunit *unit, const struct result_author *author, GError **error)
{
    json_auto_t *search = is_own(unit) ? describe_search(unit, author && author->host_id) : NULL;
    struct result_frame frame = {unit->bank.elements, unit->sizes.duration, search};
    if (!result_write(&unit->output, &unit->findings, &frame, author, error))
        return false;
    workunit_discard_checkpoint(unit);
    return true;
}
