#include "workunits/zap.h"

#include <string.h>

#include "workunits/noise.h"
#include "workunits/table.h"

static bool take_band(void *bands, const double *row, GError **error)
{
    struct zap_band band = {row[0], row[1]};
    if (band.low < 0 || band.high < band.low)
        return error_set(error, ERROR_IO, "%g to %g Hz is no band; a row holds its lower and upper end",
                         band.low, band.high);
    g_array_append_val((GArray *)bands, band);
    return true;
}

static const struct table_format format = {.columns = 2,
                                           .description = "a lower and an upper frequency",
                                           .size_limit = ZAP_SIZE_LIMIT,
                                           .row_limit = ZAP_BAND_LIMIT,
                                           .bad_row = ERROR_IO,
                                           .take = take_band};

GArray *zap_read(const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        error_set(error, ERROR_FORMAT, "cannot read %s: there is no such zap list", path);
        return NULL;
    }
    g_autoptr(GArray) bands = g_array_new(FALSE, FALSE, sizeof(struct zap_band));
    return table_read(path, &format, bands, error) ? g_steal_pointer(&bands) : NULL;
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

GArray *zap_draw(const GArray *bands, const struct sizes *sizes, float padding, float first_sample,
                 GError **error)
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

    uint32_t seed;
    memcpy(&seed, &first_sample, sizeof seed);
    struct noise noise;
    noise_seed(&noise, seed);
    double deviation = sqrt(0.5) * sqrtf(padding);
    GArray *draws = g_array_sized_new(FALSE, FALSE, sizeof(struct zap_bin), (unsigned)visits);
    for (unsigned i = 0; i < bands->len; i++) {
        struct range range = band_bins(bands, i, sizes);
        for (uint32_t bin = range.first; bin < range.end; bin++) {
            struct zap_bin draw = {.bin = bin};
            draw.re = (float)(deviation * noise_normal(&noise));
            draw.im = (float)(deviation * noise_normal(&noise));
            if (bin >= sizes->edge && bin < sizes->bins - sizes->edge)
                g_array_append_val(draws, draw);
        }
    }
    keep_last_draws(draws);
    return draws;
}
