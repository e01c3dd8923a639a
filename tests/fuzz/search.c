/* The targets for what the search reads. */
#include <math.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "tests/fuzz/fuzz.h"
#include "workunits/input/bank.h"
#include "workunits/input/known.h"
#include "workunits/input/zap.h"
#include "workunits/results/checkpoint.h"
#include "workunits/results/resultfile.h"
#include "workunits/workunit.h"

static void load(const char *name)
{
    GError *error = NULL;
    g_autoptr(Options) options = options_parse(
        (const char *[]){"-i", name, "-o", "out", "-t", "series.bank", "-l", "series.zap", "-WB8", NULL},
        NULL, NULL);
    fuzz_write("series.bank", "1e9 0 0", strlen("1e9 0 0"));
    fuzz_write("series.zap", "50 51", strlen("50 51"));
    struct workunit *unit = workunit_load(options, 0, NULL, &error);
    if (!fuzz_check(unit, &error, NULL))
        return;
    const struct job_spec *spec = workunit_spec(unit);
    for (uint32_t i = 0; i < spec->samples; i++) {
        float sample;
        job_spec_samples(spec, i, 1, &sample);
        g_assert_true(isfinite(sample));
    }
    g_assert_true(spec->samples <= spec->padded && spec->first_bin < spec->fundamentals &&
                  spec->harmonics <= spec->padded / 2 + 1);
    for (uint32_t i = 0; i < spec->zap_count; i++)
        g_assert_true(spec->zaps[i].bin <= spec->padded / 2);
    workunit_free(unit);
}

void fuzz_series(const GArray *parts)
{
    static const char *const names[] = {"series.inf",  "series.dat",    "series.tim",
                                        "series.bin4", "series.binary", NULL};
    fuzz_write_files(parts, names);
    for (const char *const *name = names + 1; *name; name++) {
        const struct part *part = fuzz_find(parts, *name);
        if (!part || strstr(part->data, "<soft_link>"))
            continue; /* a link may lead anywhere on this machine; the flags' target reads those */
        GError *error = NULL;
        g_auto(Series) series = {0};
        if (fuzz_check(series_read(&series, NULL, *name, NULL, &error), &error, "series."))
            load(*name);
    }
}

static void read_bank(const struct part *part, const char *kind)
{
    fuzz_write("table", part->data, part->size);
    for (int exact = 0; exact < 2; exact++) {
        GError *error = NULL;
        struct orbit_sampling sampling;
        struct bank bank;
        orbit_sampling_init(&sampling, exact ? RESAMPLER_EXACT : RESAMPLER_COMPATIBLE, 1 << 22, 64e-6);
        fuzz_check(bank_read(&bank, "table", kind, &sampling, &error), &error, "table");
        for (uint32_t i = 0; i < bank.count; i++)
            g_assert_true(bank.elements[i].period > 0 && isfinite(bank.elements[i].period) &&
                          isfinite(bank.elements[i].radius) && isfinite(bank.elements[i].phase));
        bank_clear(&bank);
    }
}

static void read_zaps(const struct part *part, const char *name, const char *kind, enum format format)
{
    GError *error = NULL;
    struct series series = {.format = format, .samples = (float[]){1}, .count = 64, .interval_us = 1000};
    struct options options = {.zap_list = (char *)name, .zap_kind = (char *)kind, .padding = 1, .f0 = 100};
    struct sizes sizes;
    g_assert_true(sizes_compute(&sizes, &series, &options, NULL));
    fuzz_write(name, part->data, part->size);
    g_autoptr(GArray) bands = zap_read(name, &options, &series, &error);
    if (!fuzz_check(bands, &error, name) || bands->len > 1000)
        return;
    g_autoptr(GArray) bins = zap_draw(bands, &sizes, &series, NULL);
    for (unsigned i = 0, least = sizes.kept_first; i < bins->len; i++) {
        uint32_t bin = g_array_index(bins, struct zap_bin, i).bin;
        g_assert_true(bin >= least && bin < sizes.kept_end);
        least = bin + 1;
    }
}

static void read_known(const struct part *part)
{
    GError *error = NULL;
    fuzz_write("known.par", part->data, part->size);
    g_autoptr(GArray) pulsars = known_read("known.par", &error);
    if (!fuzz_check(pulsars, &error, "known.par"))
        return;
    struct series series = {.count = 65536, .interval_us = 1000, .start_mjd = part->size % 2 ? 60000 : 0};
    g_autoptr(GArray) bands = g_array_new(FALSE, FALSE, sizeof(struct zap_band));
    for (unsigned i = 0; i < pulsars->len; i++)
        known_add_bands(bands, &g_array_index(pulsars, struct known_pulsar, i), &series);
    g_assert_cmpuint(bands->len, >=, pulsars->len);
    for (unsigned i = 0; i < bands->len; i++) {
        const struct zap_band *band = &g_array_index(bands, struct zap_band, i);
        g_assert_true(band->low >= 0 && band->high > band->low && isfinite(band->high));
    }
}

void fuzz_tables(const GArray *parts)
{
    static const char *const bank_kinds[] = {"einstein", "peasoup", "3d-peasoup", NULL};
    static const char *const zap_kinds[] = {"einstein", "presto", "birds", "peasoup", NULL};
    static const char *const zap_names[] = {"list", "list.birds", "list.zaplist", NULL};
    FUZZ_EACH (part, parts) {
        const char *kind = strchr(part->label, ' ') ? strchr(part->label, ' ') + 1 : NULL;
        if (g_str_has_prefix(part->label, "bank") && (!kind || g_strv_contains(bank_kinds, kind)))
            read_bank(part, kind);
        else if (g_str_equal(part->label, "known.par"))
            read_known(part);
        else if (g_strv_contains(zap_names, part->label))
            read_zaps(part, part->label, NULL, part->size % 2 ? FORMAT_BIN4 : FORMAT_PRESTO);
        else if (kind && g_strv_contains(zap_kinds, kind))
            read_zaps(part, "list", kind, FORMAT_PRESTO);
    }
}

/* What is accepted comes back the same from its own encoding. */
static void read_checkpoint(const char *text, size_t size)
{
    static struct checkpoint first, second;
    json_auto_t *inputs = json_pack("{si}", "box", 8);
    g_autoptr(GBytes) bytes = g_bytes_new(text, size);
    if (checkpoint_decode(&first, bytes, inputs) != CHECKPOINT_GOOD)
        return;
    g_autoptr(GBytes) again = checkpoint_encode(&first, inputs, "name");
    g_assert_true(checkpoint_decode(&second, again, inputs) == CHECKPOINT_GOOD);
    g_assert_true(first.done == second.done && first.hit_count == second.hit_count);
    g_assert_cmpmem(first.hits, first.hit_count * sizeof(struct hit), second.hits,
                    second.hit_count * sizeof(struct hit));
}

/* No fuzzer would find the checksum. */
static void read_sealed_checkpoint(const struct part *part)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "pulsard checkpoint %08lx\n", crc32_z(0, (const Bytef *)part->data, part->size));
    g_string_append_len(text, part->data, (gssize)part->size);
    read_checkpoint(text->str, text->len);
}

void fuzz_results(const GArray *parts)
{
    g_auto(ResultFile) merged = {0};
    FUZZ_EACH (part, parts) {
        if (g_str_equal(part->label, "checkpoint")) {
            read_checkpoint(part->data, part->size);
            read_sealed_checkpoint(part);
            continue;
        }
        GError *error = NULL;
        g_auto(ResultFile) result = {0};
        fuzz_write("in.cand", part->data, part->size);
        if (!fuzz_check(resultfile_read(&result, "in.cand", &error), &error, "in.cand"))
            continue;
        if (!merged.header) {
            merged = result;
            result = (struct resultfile){0};
        } else if (resultfile_same_search(&merged, &result)) {
            resultfile_merge(&merged, &result);
            unlink("out.cand");
            g_assert_true(resultfile_write(&merged, "out.cand", NULL));
        }
    }
}
