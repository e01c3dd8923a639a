#include "workunits/input/zap.h"

#include <string.h>

#include "common/log.h"
#include "workunits/input/noise.h"
#include "workunits/input/table.h"

#define HARMONIC_LIMIT 10000

enum kind { EINSTEIN, PRESTO, BIRDS, PEASOUP, UNCLEAR };

struct listing {
    enum kind kind;
    double doppler;      /* observatory frequencies are multiplied by this */
    double least_radius; /* a band reaches at least this far from its centre, in Hz */
    GArray *bands;
};

static bool take_row(void *rows, const struct table_row *row, GError **error)
{
    if (row->tag == 'P')
        return error_set(
            error, ERROR_IO,
            "a P row needs the pulsar catalogue; give the pulsar's frequency, or make a .zaplist with "
            "PRESTO's makezaplist.py");
    g_array_append_vals(rows, row, 1);
    return true;
}

static const struct table_name names[TABLE_COLUMN_LIMIT] = {
    {"freq|cent(re|er)|^(f.?)?(lo|min|start)|^(f0?|from)$"},
    {"width|high|upper|max|stop|(^|[^a-z])(f?hi|f?end|df|bw|to)$"},
    {"harm", 1},
    {"^grow"},
    {"^bary[a-z]*\\??$"}};

static const struct table_format format = {.columns = 2,
                                           .description = "two frequencies",
                                           .size_limit = ZAP_SIZE_LIMIT,
                                           .row_limit = ZAP_BAND_LIMIT,
                                           .bad_row = ERROR_IO,
                                           .take = take_row,
                                           .has_tags = true,
                                           .names = names,
                                           .units = "Hz"};

static enum kind named_kind(const char *name)
{
    g_auto(GStrv) kinds = g_strsplit(OPTIONS_ZAP_KINDS, "|", -1);
    enum kind kind = 0;
    while (kind < UNCLEAR && !g_str_equal(kinds[kind], name))
        kind++;
    return kind;
}

/* Comments have no say, since they must change nothing. A width is hardly ever as large as its centre. */
static enum kind evident_kind(const GArray *rows, const char *path, const char *name, bool for_einstein)
{
    bool tagged = false, rising = true, counted = true;
    for (unsigned i = 0; i < rows->len; i++) {
        const struct table_row *row = &g_array_index(rows, struct table_row, i);
        tagged |= row->tag != 0;
        rising &= row->values[1] >= row->values[0];
        counted &= row->count > 2 && row->values[2] >= 1 && row->values[2] == floor(row->values[2]);
    }
    if (tagged)
        return PRESTO;
    if (rising && (for_einstein || rows->len == 0))
        return EINSTEIN;
    if (formats_has_suffix(path, ".birds") || formats_has_suffix(name, ".birds"))
        return BIRDS;
    if (formats_has_suffix(path, ".zaplist") || formats_has_suffix(name, ".zaplist"))
        return rising ? UNCLEAR : PRESTO;
    return rising ? EINSTEIN : counted ? BIRDS : UNCLEAR;
}

static bool could_be_peasoups(const GArray *rows)
{
    for (unsigned i = 0; i < rows->len; i++)
        if (g_array_index(rows, struct table_row, i).tag ||
            g_array_index(rows, struct table_row, i).count > 2)
            return false;
    return true;
}

static bool add_band(struct listing *listing, double low, double high, GError **error)
{
    if (listing->bands->len == ZAP_BAND_LIMIT)
        return error_set(error, ERROR_VALUE, "more bands than the limit of %u", ZAP_BAND_LIMIT);
    double centre = low / 2 + high / 2;
    struct zap_band band = {fmax(fmin(low, centre - listing->least_radius), 0),
                            fmax(high, centre + listing->least_radius)};
    g_array_append_val(listing->bands, band);
    return true;
}

static bool add_row(struct listing *listing, const struct table_row *row, GError **error)
{
    const double *values = row->values;
    if (row->tag && listing->kind != PRESTO)
        return error_set(error, ERROR_IO, "only PRESTO's .zaplist has B rows; use --zap-kind presto");
    if (listing->kind == EINSTEIN && (values[0] < 0 || values[1] < values[0]))
        return error_set(error, ERROR_IO, "%g to %g Hz is no band; a row holds its lower and upper end",
                         values[0], values[1]);
    if (listing->kind == EINSTEIN)
        return add_band(listing, values[0], values[1], error);
    if (values[0] < 0 || values[1] < 0 || values[0] > 1e12 || values[1] > 1e12)
        return error_set(error, ERROR_IO, "%g Hz with a width of %g makes no sense", values[0], values[1]);

    unsigned columns = listing->kind == BIRDS ? row->count : 2;
    double harmonics = columns > 2 ? values[2] : 1;
    bool grows = columns > 3 && values[3] != 0, barycentric = row->tag || (columns > 4 && values[4] != 0);
    if (!(harmonics >= 1 && harmonics <= HARMONIC_LIMIT) || harmonics != floor(harmonics))
        return error_set(error, ERROR_IO, "the count of harmonics, %g, is not a whole number from 1 to %d",
                         harmonics, HARMONIC_LIMIT);
    for (int k = 1; k <= (int)harmonics; k++) {
        double centre = k * values[0] * (barycentric ? 1 : listing->doppler);
        double radius = values[1] * (grows ? k : 1) / (listing->kind == PEASOUP ? 1 : 2);
        if (!add_band(listing, centre - radius, centre + radius, error))
            return false;
    }
    return true;
}

static bool read_bands(GArray *bands, const char *path, const struct options *options,
                       const struct series *series, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return error_set(error, ERROR_FORMAT, "cannot read %s: there is no such zap list", path);
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct table_row));
    if (!table_read(path, &format, rows, error))
        return false;
    bool for_einstein = formats_is_einstein(series->format);
    struct listing listing = {.kind = options->zap_kind
                                          ? named_kind(options->zap_kind)
                                          : evident_kind(rows, path, options->zap_list, for_einstein),
                              .doppler = 1 + options->velocity,
                              .bands = bands};
    if (listing.kind == UNCLEAR)
        return error_set(
            error, ERROR_IO,
            "%s: it is unclear what its columns mean; add --zap-kind presto (centre, full width), peasoup "
            "(centre, half width) or einstein (lower and upper end)",
            path);
    /* A line is as wide as the series is short, whatever its list says. */
    if (!for_einstein || listing.kind != EINSTEIN)
        listing.least_radius = ZAP_LEAST_BINS * 1e6 / (series->interval_us * series->count);
    for (unsigned i = 0; i < rows->len; i++) {
        const struct table_row *row = &g_array_index(rows, struct table_row, i);
        if (!add_row(&listing, row, error)) {
            g_prefix_error(error, "%s, line %zu: ", path, row->line);
            return false;
        }
    }
    if (!options->zap_kind && listing.kind != EINSTEIN && could_be_peasoups(rows))
        log_warning("%s is read as PRESTO's, with full widths; add --zap-kind peasoup if they are half "
                    "widths, or --zap-kind %s to confirm",
                    path, listing.kind == BIRDS ? "birds" : "presto");
    return true;
}

GArray *zap_read(const char *path, const struct options *options, const struct series *series, GError **error)
{
    g_autoptr(GArray) bands = g_array_new(FALSE, FALSE, sizeof(struct zap_band));
    return read_bands(bands, path, options, series, error) ? g_steal_pointer(&bands) : NULL;
}

struct range {
    uint32_t first, end;
};

static struct range band_bins(const GArray *bands, unsigned index, const struct sizes *sizes)
{
    const struct zap_band *band = &g_array_index(bands, struct zap_band, index);
    return (struct range){(uint32_t)fmin(floor(band->low * sizes->duration + 0.5), sizes->bins),
                          (uint32_t)fmin(floor(band->high * sizes->duration + 0.5) + 1, sizes->bins)};
}

static int by_bin(const void *a, const void *b)
{
    uint32_t left = ((const struct zap_bin *)a)->bin, right = ((const struct zap_bin *)b)->bin;
    return (left > right) - (left < right);
}

/* GLib's sort is stable, so a bin's last draw stays last. */
static void keep_last_draws(GArray *draws)
{
    g_array_sort(draws, by_bin);
    struct zap_bin *bins = (void *)draws->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < draws->len; i++)
        if (i + 1 == draws->len || bins[i + 1].bin != bins[i].bin)
            bins[kept++] = bins[i];
    g_array_set_size(draws, kept);
}

GArray *zap_draw(const GArray *bands, const struct sizes *sizes, const struct series *series, GError **error)
{
    uint64_t visits = 0;
    for (unsigned i = 0; i < bands->len; i++) {
        struct range range = band_bins(bands, i, sizes);
        visits += range.end - range.first;
    }
    if (visits > ZAP_BIN_LIMIT) {
        error_set(error, ERROR_VALUE, "its bands cover more bins than the limit of %u", ZAP_BIN_LIMIT);
        return NULL;
    }

    float first = series->packed ? series->packed->values[series->packed->bytes[0]][0] : series->samples[0];
    uint32_t seed;
    memcpy(&seed, &first, sizeof seed);
    struct noise noise;
    noise_seed(&noise, seed);
    double deviation = formats_is_einstein(series->format) ? sqrt(0.5) * sqrtf(sizes->padding) : 0;
    GArray *draws = g_array_sized_new(FALSE, FALSE, sizeof(struct zap_bin), (unsigned)visits);
    for (unsigned i = 0; i < bands->len; i++) {
        struct range range = band_bins(bands, i, sizes);
        for (uint32_t bin = range.first; bin < range.end; bin++) {
            struct zap_bin draw = {.bin = bin};
            draw.re = (float)(deviation * noise_normal(&noise));
            draw.im = (float)(deviation * noise_normal(&noise));
            if (bin >= sizes->kept_first && bin < sizes->kept_end)
                g_array_append_val(draws, draw);
        }
    }
    keep_last_draws(draws);
    return draws;
}
