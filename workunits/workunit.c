#include "workunits/workunit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "common/checkpoint_files.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"
#include "workunits/input/bank.h"
#include "workunits/input/filler.h"
#include "workunits/input/zap.h"
#include "workunits/options/names.h"
#include "workunits/results/chance.h"
#include "workunits/results/checkpoint.h"
#include "workunits/results/result.h"

#define WAY_OUT "lower -P, downsample or cut the series, or use a larger card or --backend cpu"
/* Of a series' length over the one that its bank was made for. Padding can explain the smaller. */
#define BANK_STRETCH_NOTED 1.05
#define BANK_STRETCH_LIMIT 1.5

enum role { INPUT, BANK, ZAP_LIST, OUTPUT, CHECKPOINT, ROLES };

struct workunit {
    char *name;
    char *paths[ROLES]; /* NULL where not used */
    json_t *inputs;     /* all that the result depends on */
    struct output output;
    bool done;

    struct series series;
    struct sizes sizes;
    struct bank bank;
    struct orbit_sampling sampling;
    GArray *zones, *zaps;
    struct job_spec spec;

    struct toplist lists[BACKEND_LEVELS];
    uint32_t restored_templates;
    struct times restored_times;
};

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
    const char *names[ROLES] = {options->inputs->pdata[pair], options->bank, options->zap_list,
                                options->outputs->pdata[pair], options->checkpoint};
    for (int role = 0; role < ROLES; role++)
        unit->paths[role] =
            role < OUTPUT ? names_resolve(dir, names[role]) : names_destination(dir, names[role]);
    unit->name = g_path_get_basename(unit->paths[INPUT]);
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
    /* With this deviation, white noise has powers of 1 even unwhitened. A large mean would leak into them. */
    if (!sizes_compute(&unit->sizes, series, options, error) ||
        (!formats_is_einstein(series->format) &&
         !series_normalise(series, sqrtf(unit->sizes.padding), error))) {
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
    double own = unit->series.count * unit->series.interval_us * 1e-6, meant = unit->bank.duration;
    if (formats_is_einstein(unit->series.format) || !(meant > 0) || own <= BANK_STRETCH_NOTED * meant)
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

static bool load_whitening(struct workunit *unit, const struct options *options, GError **error)
{
    const char *path = unit->paths[ZAP_LIST];
    g_autoptr(GArray) bands = path ? zap_read(path, options, &unit->series, error)
                                   : g_array_new(FALSE, FALSE, sizeof(struct zap_band));
    if (!bands)
        return false;
    unit->zaps = zap_draw(bands, &unit->sizes, &unit->series, error);
    if (!unit->zaps) {
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    note_input(unit, "zap_list", bands->len,
               (uint32_t)crc32_z(0, (const Bytef *)bands->data, bands->len * sizeof(struct zap_band)));
    unit->zones = sizes_zones(&unit->sizes, unit->series.format, options->box);
    unit->spec.zones = (const void *)unit->zones->data;
    unit->spec.zone_count = unit->zones->len;
    unit->spec.zaps = (const void *)unit->zaps->data;
    unit->spec.zap_count = unit->zaps->len;
    return true;
}

static bool is_possible(const struct workunit *unit, const struct hit *hit)
{
    return hit->level < BACKEND_LEVELS && hit->bin >= unit->sizes.edge &&
           hit->bin < unit->sizes.fundamentals && hit->template_index < unit->bank.count && hit->sum >= 0;
}

static enum checkpoint_verdict adopt(struct workunit *unit, GBytes *bytes)
{
    struct checkpoint checkpoint;
    enum checkpoint_verdict verdict = checkpoint_decode(&checkpoint, bytes, unit->inputs);
    if (verdict != CHECKPOINT_GOOD)
        return verdict;
    if (checkpoint.done > unit->bank.count ||
        !workunit_enter(unit, checkpoint.hits, checkpoint.hit_count, NULL))
        return CHECKPOINT_DAMAGED;
    unit->restored_templates = checkpoint.done;
    unit->restored_times = checkpoint.times;
    return CHECKPOINT_GOOD;
}

bool workunit_restore(struct workunit *unit, GBytes *snapshot)
{
    return adopt(unit, snapshot) == CHECKPOINT_GOOD;
}

static enum checkpoint_verdict adopt_file(struct workunit *unit, const char *path)
{
    g_autoptr(GBytes) bytes = file_read(path, CHECKPOINT_SIZE_LIMIT, NULL);
    return bytes ? adopt(unit, bytes) : CHECKPOINT_DAMAGED;
}

static bool load_checkpoint(struct workunit *unit, GError **error)
{
    const char *path = unit->paths[CHECKPOINT];
    if (!path || !g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    if (access(path, R_OK) != 0)
        return error_system(error, "cannot read %s", path);
    enum checkpoint_verdict verdict = adopt_file(unit, path);
    if (verdict == CHECKPOINT_NEWER)
        return error_set(error, ERROR_FORMAT, "%s: this checkpoint is from a newer release of pulsard", path);
    g_autofree char *previous = g_strconcat(path, CHECKPOINT_PREVIOUS, NULL);
    if (verdict == CHECKPOINT_DAMAGED && adopt_file(unit, previous) == CHECKPOINT_GOOD) {
        log_warning("%s: this checkpoint is damaged, so %s goes on from the one before", path, unit->name);
        rename(previous, path); /* or the damaged one would become the previous */
    } else if (verdict != CHECKPOINT_GOOD) {
        log_warning("%s: this checkpoint %s, so %s starts from the beginning", path,
                    verdict == CHECKPOINT_FOREIGN ? "belongs to other inputs or flags" : "is damaged",
                    unit->name);
    }
    return true;
}

static void describe(const struct workunit *unit)
{
    const struct series *series = &unit->series;
    const struct sizes *sizes = &unit->sizes;
    log_debug("%s: source %s, RA %.4f, Dec %.4f, MJD %.8f, %.3f MHz, DM %g", unit->name, series->source,
              series->right_ascension, series->declination, (double)series->start_mjd, series->centre_mhz,
              series->dispersion_measure);
    log_debug("%s: %u samples of %.9g microseconds, scale %.9g; %u templates; %u bins zapped", unit->name,
              series->count, series->interval_us, series->scale, unit->bank.count, unit->spec.zap_count);
    log_debug("%s: M %u, K %u, w %u, F %u, H %u, T %.9g s", unit->name, sizes->padded, sizes->bins,
              sizes->edge, sizes->fundamentals, sizes->harmonics, sizes->duration);
    log_debug("%s: thresholds %.9g %.9g %.9g %.9g %.9g", unit->name, unit->lists[0].floor,
              unit->lists[1].floor, unit->lists[2].floor, unit->lists[3].floor, unit->lists[4].floor);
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
           (state != OUTPUT_TAKEN && check_writable(unit, error) && load_checkpoint(unit, error));
}

static bool load(struct workunit *unit, const struct options *typed, unsigned pair, const char *dir,
                 GError **error)
{
    if (!resolve_paths(unit, typed, pair, dir, error) ||
        !series_read(&unit->series, dir, typed->inputs->pdata[pair], typed->signedness, error) ||
        !options_suit_format(typed, unit->series.format, error))
        return false;
    const struct options options = options_for_format(typed, unit->series.format);
    note_flags(unit, &options);
    if (!frame_series(unit, &options, error) || !load_bank(unit, &options, error) ||
        (options.whiten && !load_whitening(unit, &options, error)))
        return false;
    float chance = chance_per_bin(options.false_alarm, unit->sizes.trials);
    for (unsigned level = 0; level < BACKEND_LEVELS; level++)
        unit->lists[level].floor = chance_threshold(1u << level, chance);
    describe(unit);
    return load_progress(unit, error);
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
    for (int role = 0; role < ROLES; role++)
        g_free(unit->paths[role]);
    json_decref(unit->inputs);
    series_clear(&unit->series);
    bank_clear(&unit->bank);
    g_clear_pointer(&unit->zones, g_array_unref);
    g_clear_pointer(&unit->zaps, g_array_unref);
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

void workunit_thresholds(const struct workunit *unit, float thresholds[BACKEND_LEVELS])
{
    for (int level = 0; level < BACKEND_LEVELS; level++)
        thresholds[level] = toplist_threshold(&unit->lists[level]);
}

bool workunit_enter(struct workunit *unit, const struct hit *hits, uint32_t count, GError **error)
{
    /* All are checked first, lest some of a faulty batch reach a checkpoint. */
    for (uint32_t i = 0; i < count; i++)
        if (!is_possible(unit, &hits[i]))
            return error_set(error, ERROR_DEVICE,
                             "the device gave an impossible sum: %g at level %u, bin %u, template %u",
                             hits[i].sum, hits[i].level, hits[i].bin, hits[i].template_index);
    for (uint32_t i = 0; i < count; i++) {
        struct hit hit = hits[i];
        hit.sum = MIN(hit.sum, G_MAXFLOAT);
        toplist_enter(&unit->lists[hit.level], &hit);
    }
    return true;
}

GBytes *workunit_snapshot(const struct workunit *unit, uint32_t done, const struct times *times)
{
    struct checkpoint checkpoint = {.done = done, .times = *times};
    for (int level = 0; level < BACKEND_LEVELS; level++)
        for (uint32_t i = 0; i < unit->lists[level].count; i++)
            checkpoint.hits[checkpoint.hit_count++] = unit->lists[level].entries[i];
    return checkpoint_encode(&checkpoint, unit->inputs, unit->name);
}

GBytes *workunit_blank_snapshot(const struct workunit *unit, const struct times *times)
{
    return checkpoint_encode(&(struct checkpoint){.times = *times}, unit->inputs, unit->name);
}

GArray *workunit_hits(const struct workunit *unit)
{
    GArray *hits = g_array_new(FALSE, FALSE, sizeof(struct hit));
    for (int level = 0; level < BACKEND_LEVELS; level++)
        g_array_append_vals(hits, unit->lists[level].entries, unit->lists[level].count);
    return hits;
}

bool workunit_save(const struct workunit *unit, GBytes *snapshot, GError **error)
{
    const char *path = unit->paths[CHECKPOINT];
    if (!path)
        return true;
    g_autofree char *previous = g_strconcat(path, CHECKPOINT_PREVIOUS, NULL);
    unlink(previous);
    if (link(path, previous) != 0 && errno != ENOENT)
        log_debug("cannot keep %s: %s", previous, g_strerror(errno));
    return file_write(path, g_bytes_get_data(snapshot, NULL), g_bytes_get_size(snapshot), 0666, error);
}

/* For the result's "% Search:" line. A volunteer's folders are none of a project's business. */
static json_t *describe_search(const struct workunit *unit, bool for_project)
{
    const struct series *series = &unit->series;
    g_autofree char *path = for_project ? NULL : realpath(unit->paths[INPUT], NULL);
    g_autofree char *name = g_utf8_make_valid(path ? path : unit->name, -1);
    json_t *inputs = json_deep_copy(unit->inputs);
    json_object_del(inputs, "bank");
    /* Jansson leaves out what is not finite. */
    return json_pack("{si ss so* sf si si so* so}", "version", RESULTFILE_VERSION, "series", name, "dm",
                     json_real(series->dispersion_measure), "duration_s",
                     series->count * series->interval_us * 1e-6, "templates", (int)unit->bank.count, "trials",
                     (int)unit->sizes.trials, "threshold",
                     json_real(chance_true_significance(1, unit->lists[0].floor)), "inputs", inputs);
}

bool workunit_finish(const struct workunit *unit, const struct result_author *author, GError **error)
{
    json_auto_t *search =
        formats_is_einstein(unit->series.format) ? NULL : describe_search(unit, author && author->host_id);
    if (!result_write(&unit->output, unit->lists, unit->bank.elements, unit->sizes.duration, search, author,
                      error))
        return false;
    workunit_discard_checkpoint(unit);
    return true;
}

void workunit_discard_checkpoint(const struct workunit *unit)
{
    if (unit->paths[CHECKPOINT])
        checkpoint_files_remove(unit->paths[CHECKPOINT]);
}
