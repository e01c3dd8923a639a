#include "workunits/input/series.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "common/error.h"
#include "workunits/input/readers.h"
#include "workunits/options/names.h"

#define HUGE_PAGE (1 << 21)

FILE *readers_open(const char *path, uint64_t *size, GError **error)
{
    struct stat status;
    bool found = stat(path, &status) == 0;
    if (found && !S_ISREG(status.st_mode)) {
        error_set(error, ERROR_IO, "cannot read %s: it is not a regular file", path);
        return NULL;
    }
    FILE *file = found ? fopen(path, "rbe") : NULL;
    if (file)
        *size = (uint64_t)status.st_size;
    else
        error_system(error, "cannot read %s", path);
    return file;
}

/* Faulting in small pages would cost more than reading the samples does. */
bool readers_allocate(struct series *series, const char *path, GError **error)
{
    size_t size = series->count * sizeof(float);
    char *memory = g_try_malloc(size);
    if (!memory)
        return error_memory(error, path, size);
    size_t unaligned = -(uintptr_t)memory % HUGE_PAGE;
    if (size >= unaligned + HUGE_PAGE)
        madvise(memory + unaligned, (size - unaligned) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    series->samples = (float *)memory;
    return true;
}

bool readers_prepare(struct series *series, double count, double interval_us, const char *path,
                     GError **error)
{
    if (!(count >= SERIES_LEAST_SAMPLES && count <= SERIES_SAMPLE_LIMIT))
        return error_set(error, ERROR_VALUE, "%s: %.0f samples, but the limits are %u and %u%s", path, count,
                         SERIES_LEAST_SAMPLES, SERIES_SAMPLE_LIMIT,
                         count > SERIES_SAMPLE_LIMIT ? "; downsample it, or cut it into pieces" : "");
    if (!(interval_us >= 1e-3 && interval_us <= 1e9))
        return error_set(error, ERROR_VALUE, "%s: a sampling interval of %g microseconds makes no sense",
                         path, interval_us);
    series->count = (uint32_t)count;
    series->interval_us = interval_us;
    return true;
}

uint8_t *readers_fill(struct series *series, FILE *file, unsigned width, const char *path, GError **error)
{
    if (!readers_allocate(series, path, error))
        return NULL;
    uint8_t *start = (uint8_t *)series->samples + (size_t)series->count * (sizeof(float) - width);
    if (fread(start, width, series->count, file) == series->count)
        return start;
    if (ferror(file))
        error_system(error, "cannot read %s", path);
    else
        error_set(error, ERROR_IO, "%s: it shrank while it was being read", path);
    return NULL;
}

bool readers_finish(struct series *series, const char *path, GError **error)
{
    for (uint32_t i = 0; i < series->count; i++)
        if (!isfinite(series->samples[i]))
            return error_set(
                error, ERROR_VALUE,
                "%s: sample %u is not finite (%g); replace such samples by the mean, or dedisperse "
                "again with the bad data masked",
                path, i, series->samples[i]);
    uLong digest = crc32(0, (const Bytef *)&series->interval_us, sizeof series->interval_us);
    series->digest = (uint32_t)crc32_z(digest, (const Bytef *)series->samples, series->count * sizeof(float));
    return true;
}

static bool read_as_format(struct series *series, const char *dir, const char *name, const char *signedness,
                           GError **error)
{
    g_autofree char *path = names_resolve(dir, name);
    if (series->format == FORMAT_SIGPROC)
        return sigproc_read(series, path, signedness, error);
    if (series->format == FORMAT_PRESTO) {
        g_autofree char *inf = names_find_inf(dir, name);
        return presto_read(series, path, inf, error);
    }
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return error_set(error, ERROR_FORMAT, "%s is a folder; 'pulsard submit' searches those", path);
    if (series->format == FORMAT_UNKNOWN)
        return error_set(
            error, ERROR_FORMAT,
            "%s: the name must end in .dat (PRESTO) or .tim (SIGPROC), or contain .bin4 or .binary "
            "(Einstein@Home)",
            path);
    return einstein_read(series, path, error);
}

/* The name of `dir` must not decide the format. */
static enum format format_of(const char *dir, const char *name)
{
    g_autofree char *followed = names_follow(dir, name);
    enum format format = formats_of(followed);
    return format ? format : formats_of(name);
}

bool series_read_packed(struct series *series, const char *dir, const char *name, const char *signedness,
                        GError **error)
{
    *series = (struct series){.format = format_of(dir, name), .dispersion_measure = NAN};
    if (read_as_format(series, dir, name, signedness, error))
        return true;
    series_clear(series);
    return false;
}

bool series_read(struct series *series, const char *dir, const char *name, const char *signedness,
                 GError **error)
{
    if (!series_read_packed(series, dir, name, signedness, error))
        return false;
    g_autofree struct packed *packed = g_steal_pointer(&series->packed);
    if (packed && readers_allocate(series, name, error))
        packed_unpack(packed, 0, series->count, series->samples);
    return series->samples != NULL;
}

bool series_describe(struct series *series, const char *path, GError **error)
{
    *series = (struct series){.format = format_of(NULL, path), .dispersion_measure = NAN};
    if (series->format != FORMAT_PRESTO)
        return sigproc_describe(series, path, error);
    g_autofree char *inf = names_find_inf(NULL, path);
    return presto_describe(series, inf, error);
}

bool series_write(const struct series *series, const char *path, unsigned bits, GError **error)
{
    return series->format == FORMAT_PRESTO    ? presto_write(series, path, error)
           : series->format == FORMAT_SIGPROC ? sigproc_write(series, path, bits, error)
                                              : einstein_write(series, path, error);
}

void series_moments(const struct series *series, double *mean, double *deviation)
{
    double sum = 0, squares = 0, origin = series->samples[0];
    for (uint32_t i = 0; i < series->count; i++)
        sum += series->samples[i] - origin;
    *mean = origin + sum / series->count;
    for (uint32_t i = 0; i < series->count; i++)
        squares += (series->samples[i] - *mean) * (series->samples[i] - *mean);
    *deviation = sqrt(squares / series->count);
}

bool series_normalise(struct series *series, double deviation, GError **error)
{
    double mean, own;
    series_moments(series, &mean, &own);
    if (own == 0)
        return error_set(error, ERROR_VALUE, "every sample is %g, so it holds no data; dedisperse it again",
                         mean);
    double gain = deviation / own;
    for (uint32_t i = 0; i < series->count; i++)
        series->samples[i] = (float)((series->samples[i] - mean) * gain);
    return true;
}

void series_remove_baseline(const float *samples, uint32_t count, double turn, double least, float *flat)
{
    uint32_t width = (uint32_t)fmax(fmin(round(ceil(least / turn) * turn), count), 2);
    double sum = 0, share = 1.0 / width;
    for (uint32_t i = 0; i < width; i++)
        sum += samples[i];
    for (uint32_t i = 0, end = width; i < count; i++) {
        if (i > width / 2 && end < count) {
            sum += (double)samples[end] - samples[end - width];
            end++;
        }
        flat[i] = (float)(samples[i] - sum * share);
    }
}

void series_clear(struct series *series)
{
    g_clear_pointer(&series->samples, g_free);
    g_clear_pointer(&series->packed, g_free);
}
