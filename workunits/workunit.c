#include "workunits/workunit.h"

#include <zlib.h>

#include "common/error.h"
#include "common/log.h"
#include "workunits/input/filler.h"
#include "workunits/input/known.h"
#include "workunits/input/zap.h"
#include "workunits/options/names.h"
#include "workunits/results/chance.h"
#include "workunits/unit.h"

#define WAY_OUT "lower -P, downsample or cut the series, or use a larger card or --backend cpu"
/* Of the length of a series' data over the one that its bank was made for. */
#define BANK_STRETCH_NOTED 1.05
#define BANK_STRETCH_LIMIT 1.5
#define FORMER_FMIN 0.5
#define ZAPPED_SHARE_NOTED 0.2

static bool check_writable(const struct workunit *unit, GError **error)
{
    for (int role = OUTPUT; role < ROLES; role++)
        if (unit->paths[role] && !names_check_writable(unit->paths[role], error))
            return false;
    return true;
}

static bool resolve_paths(struct workunit *unit, const struct options *options, unsigned pair,
                          const char *dir, GError **error)
{
    const char *names[ROLES] = {
        options->inputs->pdata[pair],  options->bank,      options->zap_list, options->known,
        options->outputs->pdata[pair], options->checkpoint};
    for (int role = 0; role < ROLES; role++)
        unit->paths[role] =
            role < OUTPUT ? names_resolve(dir, names[role]) : names_destination(dir, names[role]);
    unit->name = g_path_get_basename(unit->paths[INPUT]);
    unit->dir = g_strdup(dir);
    unit->typed_name = g_strdup(names[INPUT]);
    unit->signedness = g_strdup(options->signedness);
    unit->output = (struct output){unit->paths[OUTPUT], names_is_logical(dir, names[OUTPUT])};
    return g_file_test(unit->paths[OUTPUT], G_FILE_TEST_IS_REGULAR) || check_writable(unit, error);
}

static void note_input(struct workunit *unit, const char *key, uint32_t count, uint32_t digest)
{
    json_object_set_new(unit->inputs, key,
                        json_pack("{si so}", "count", (int)count, "crc32", json_sprintf("%08x", digest)));
}

static void note_flags(struct workunit *unit, const struct options *options)
{
    unit->inputs =
        json_pack("{sf sf sf si}", "f0", (double)options->f0, "false_alarm", (double)options->false_alarm,
                  "padding", (double)options->padding, "box", (int)options->box);
    if (options->fmin > 0)
        json_object_set_new(unit->inputs, "fmin", json_real(options->fmin));
}

static bool frame_series(struct workunit *unit, const struct options *options, GError **error)
{
    struct series *series = &unit->series;
    uint32_t levelled = filler_level(series);
    if (levelled > 0) {
        log_warning("%s: %u samples are filler far from the data's level, and count as its mean", unit->name,
                    levelled);
        json_object_set_new(unit->inputs, "levelled", json_integer(levelled));
    }
    if (!sizes_compute(&unit->sizes, series, options, error) || !unit_normalise(unit, error)) {
        g_prefix_error(error, "%s: ", unit->paths[INPUT]);
        return false;
    }
    note_input(unit, "series", series->count, series->digest);
    unit->spec = sizes_spec(&unit->sizes, series, &unit->sampling);
    return true;
}

/* The gaps between templates grow at least as the square of the length. */
static bool check_bank_duration(const struct workunit *unit, GError **error)
{
    double meant = unit->bank.duration;
    if (formats_is_einstein(unit->series.format) || !(meant > 0))
        return true;
    double own = filler_data_count(&unit->series) * unit->series.interval_us * 1e-6;
    if (own <= BANK_STRETCH_NOTED * meant)
        return true;
    if (own > BANK_STRETCH_LIMIT * meant)
        return error_set(error, ERROR_VALUE,
                         "%s was made for %.4g s, and would miss most orbits in the %.4g s of %s; make one "
                         "with 'pulsard bank -i', or delete the comment that gives its duration",
                         unit->paths[BANK], meant, own, unit->name);
    log_warning("%s was made for %.4g s, and covers fewer orbits in the %.4g s of %s", unit->paths[BANK],
                meant, own, unit->name);
    return true;
}

static bool load_bank(struct workunit *unit, const struct options *options, GError **error)
{
    if (unit->paths[BANK]
            ? !bank_read(&unit->bank, unit->paths[BANK], options->bank_kind, &unit->sampling, error)
            : !bank_make(&unit->bank, &BANK_ISOLATED, 1, &unit->sampling, error))
        return false;
    if (!check_bank_duration(unit, error))
        return false;
    note_input(unit, "bank", unit->bank.count, unit->bank.digest);
    if (unit->bank.count == 0)
        log_warning("%s holds no template, so the result will be empty", unit->paths[BANK]);
    if (unit->sizes.fundamentals <= unit->sizes.edge) {
        log_warning("%s: nothing to search, since %s out all under %g Hz and -f is %g", unit->name,
                    formats_is_einstein(unit->series.format) && options->fmin == 0
                        ? "-B leaves"
                        : "its length and --fmin leave",
                    unit->sizes.edge / unit->sizes.duration, options->f0);
        bank_clear(&unit->bank);
    }
    return true;
}

static void warn_of_much_zapping(const struct workunit *unit)
{
    double share = (double)unit->zaps->len / (unit->sizes.kept_end - unit->sizes.kept_first);
    if (unit->known && share > ZAPPED_SHARE_NOTED)
        log_warning("%s: %.0f %% of the spectrum is zapped; %s should hold only the pulsars in this beam",
                    unit->name, 100 * share, unit->paths[KNOWN]);
}

static bool load_known(struct workunit *unit, GArray *bands, GError **error)
{
    unit->known = known_read(unit->paths[KNOWN], error);
    if (!unit->known)
        return false;
    for (unsigned i = 0; i < unit->known->len; i++)
        known_add_bands(bands, &g_array_index(unit->known, struct known_pulsar, i), &unit->series);
    json_object_set_new(unit->inputs, "known", json_integer(unit->known->len));
    return true;
}

static bool load_whitening(struct workunit *unit, const struct options *options, GError **error)
{
    const char *path = unit->paths[ZAP_LIST];
    g_autoptr(GArray) bands = path ? zap_read(path, options, &unit->series, error)
                                   : g_array_new(FALSE, FALSE, sizeof(struct zap_band));
    if (!bands || (unit->paths[KNOWN] && !load_known(unit, bands, error)))
        return false;
    unit->zaps = zap_draw(bands, &unit->sizes, &unit->series, error);
    if (!unit->zaps) {
        g_prefix_error(error, "%s: ", path ? path : unit->paths[KNOWN]);
        return false;
    }
    warn_of_much_zapping(unit);
    note_input(unit, "zap_list", bands->len,
               (uint32_t)crc32_z(0, (const Bytef *)bands->data, bands->len * sizeof(struct zap_band)));
    unit->box = options->box;
    return true;
}

static void describe(const struct workunit *unit)
{
    const struct series *series = &unit->series;
    const struct sizes *sizes = &unit->sizes;
    const struct toplist *lists = unit->findings.lists;
    log_debug("%s: source %s, RA %.4f, Dec %.4f, MJD %.8f, %.3f MHz, DM %g", unit->name, series->source,
              series->right_ascension, series->declination, (double)series->start_mjd, series->centre_mhz,
              series->dispersion_measure);
    log_debug("%s: %u samples of %.9g microseconds, scale %.9g; %u templates; %u bins zapped", unit->name,
              series->count, series->interval_us, series->scale, unit->bank.count,
              unit->zaps ? unit->zaps->len : 0);
    log_debug("%s: M %u, K %u, w %u, F %u, H %u, T %.9g s", unit->name, sizes->padded, sizes->bins,
              sizes->edge, sizes->fundamentals, sizes->harmonics, sizes->duration);
    log_debug("%s: thresholds %.9g %.9g %.9g %.9g %.9g", unit->name, lists[0].floor, lists[1].floor,
              lists[2].floor, lists[3].floor, lists[4].floor);
}

/* A finished pair leaves the checkpoint alone, since that may be a later pair's. */
static bool load_progress(struct workunit *unit, GError **error)
{
    json_auto_t *search = json_pack("[Oiio*]", unit->inputs, (int)unit->sizes.padded, (int)unit->sizes.edge,
                                    json_real(unit->series.dispersion_measure));
    output_set_mark(&unit->output, search);
    enum output_state state = output_examine(&unit->output, error);
    unit->done = state == OUTPUT_DONE;
    if (state == OUTPUT_UNMARKED)
        log_info("%s does not tell what it comes from, so %s is searched to compare", unit->paths[OUTPUT],
                 unit->name);
    return unit->done ||
           (state != OUTPUT_TAKEN && check_writable(unit, error) && unit_load_checkpoint(unit, error));
}

/* A checkpoint of 0.1.0 comes from a search that began at another default frequency, and whitened all bins
 * with medians. */
static void note_method(struct workunit *unit, const struct options *options)
{
    struct options former = *options;
    unit->former_inputs = json_deep_copy(unit->inputs);
    if (!(options->given & OPTIONS_GIVEN_FMIN)) {
        former.fmin = FORMER_FMIN;
        json_object_set_new(unit->former_inputs, "fmin", json_real(FORMER_FMIN));
    }
    sizes_compute(&unit->former_sizes, &unit->series, &former, NULL);
    if (options->whiten)
        json_object_set_new(unit->inputs, "flattened", json_true());
}

static bool load(struct workunit *unit, const struct options *typed, unsigned pair, const char *dir,
                 GError **error)
{
    if (!resolve_paths(unit, typed, pair, dir, error) ||
        !series_read_packed(&unit->series, dir, typed->inputs->pdata[pair], typed->signedness, error) ||
        !options_suit_format(typed, unit->series.format, error))
        return false;
    const struct options options = options_for_format(typed, unit->series.format);
    note_flags(unit, &options);
    if (!frame_series(unit, &options, error) || !load_bank(unit, &options, error) ||
        (options.whiten && !load_whitening(unit, &options, error)))
        return false;
    unit->false_alarm = options.false_alarm;
    if (!formats_is_einstein(unit->series.format))
        note_method(unit, &options);
    unit_begin_pass(unit);
    describe(unit);
    return load_progress(unit, error) && (unit->done || workunit_clean_series(unit, error));
}

struct workunit *workunit_load(const struct options *options, unsigned pair, const char *dir, GError **error)
{
    struct workunit *unit = g_new0(struct workunit, 1);
    if (!load(unit, options, pair, dir, error))
        g_clear_pointer(&unit, workunit_free);
    return unit;
}

void workunit_free(struct workunit *unit)
{
    if (!unit)
        return;
    g_free(unit->name);
    g_free(unit->dir);
    g_free(unit->typed_name);
    g_free(unit->signedness);
    for (int role = 0; role < ROLES; role++)
        g_free(unit->paths[role]);
    json_decref(unit->inputs);
    json_decref(unit->former_inputs);
    series_clear(&unit->series);
    bank_clear(&unit->bank);
    g_clear_pointer(&unit->zones, g_array_unref);
    g_clear_pointer(&unit->zaps, g_array_unref);
    g_clear_pointer(&unit->known, g_array_unref);
    g_clear_pointer(&unit->replaced, g_array_unref);
    g_free(unit);
}

bool workunit_is_done(const struct workunit *unit)
{
    return unit->done;
}

const char *workunit_name(const struct workunit *unit)
{
    return unit->name;
}

const struct job_spec *workunit_spec(const struct workunit *unit)
{
    return &unit->spec;
}

double workunit_least_bytes(const struct workunit *unit)
{
    /* Every back end holds the series, the best sums, and two arrays of the padded length. */
    const struct job_spec *spec = &unit->spec;
    return sizeof(float) * (spec->samples + 2.0 * spec->padded + (double)BACKEND_LEVELS * spec->fundamentals);
}

bool workunit_fits(const struct workunit *unit, const struct device_info *device, GError **error)
{
    double least = workunit_least_bytes(unit);
    return device->memory_bytes == 0 || least <= (double)device->memory_bytes ||
           error_set(
               error, ERROR_VALUE,
               "%s: too large for %s: padded to %u samples it needs at least %.0f MiB, of %.0f; " WAY_OUT,
               unit->paths[INPUT], device->name, unit->spec.padded, least / (1 << 20),
               (double)device->memory_bytes / (1 << 20));
}

void workunit_explain(const struct workunit *unit, GError **error)
{
    if (!error || (error_kind(*error) != ERROR_DEVICE_MEMORY && error_kind(*error) != ERROR_UNSUPPORTED))
        return;
    g_autoptr(GError) cause = g_steal_pointer(error);
    error_set(error, error_kind(cause), "%s, padded to %u samples: %s; " WAY_OUT, unit->paths[INPUT],
              unit->spec.padded, cause->message);
}

void workunit_drop_series(struct workunit *unit)
{
    series_clear(&unit->series);
    unit->spec.series = NULL;
    unit->spec.packed = NULL;
    unit->cleaned = false;
}

uint32_t workunit_template_count(const struct workunit *unit)
{
    return unit->bank.count;
}

const struct orbit *workunit_orbits(const struct workunit *unit)
{
    return unit->bank.orbits;
}

uint32_t workunit_restored_templates(const struct workunit *unit)
{
    return unit->restored_templates;
}

struct times workunit_restored_times(const struct workunit *unit)
{
    return unit->restored_times;
}
