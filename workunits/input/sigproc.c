/* SIGPROC's .tim: a header of keys and values in the writer's byte order, and the samples right after it. */
#include <math.h>
#include <string.h>

#include "common/error.h"
#include "common/file.h"
#include "common/log.h"
#include "workunits/input/readers.h"

#define STRING_LIMIT 4096 /* SIGPROC's own is 80, but others write whole paths */
#define KEY_LENGTH_LIMIT 80
#define KEY_COUNT_LIMIT (1 << 17) /* a filterbank may have one for each channel */
#define TIME_SERIES 2             /* the data_type */

enum type { INTEGER, REAL, STRING, BYTE, LONG, NOTHING, TYPES };

/* Values carry neither type nor size, so a key that is not here cannot be skipped. */
static const char *const keys[TYPES] = {
    [INTEGER] = " telescope_id machine_id data_type barycentric pulsarcentric nbits nchans nifs nbeams ibeam "
                "nbins nsamples hdrlen orig_hdrlen new_hdrlen sampsize ",
    [REAL] =
        " tstart tsamp refdm fch1 foff fchannel src_raj src_dej az_start za_start period flux pb ecc asini "
        "accel bandwidth fbottom ftop ",
    [STRING] = " source_name rawdatafile filename telescope obs_date obs_time ",
    [BYTE] = " signed ",
    [LONG] = " npuls ",
    [NOTHING] = " FREQUENCY_START FREQUENCY_END ",
};

struct reader {
    FILE *file;
    const char *path;
    bool swapped;
    double bits, channels, polarisations, data_type, interval, sign;
};

static void reverse(uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size / 2; i++) {
        uint8_t byte = bytes[i];
        bytes[i] = bytes[size - 1 - i];
        bytes[size - 1 - i] = byte;
    }
}

static bool read_number(struct reader *reader, void *number, size_t size)
{
    if (fread(number, size, 1, reader->file) != 1)
        return false;
    if (reader->swapped)
        reverse(number, size);
    return true;
}

static bool read_string(struct reader *reader, char *text, uint32_t limit)
{
    uint32_t length;
    if (!read_number(reader, &length, sizeof length) || length > limit ||
        fread(text, 1, length, reader->file) != length)
        return false;
    text[length] = '\0';
    return true;
}

static enum type type_of(const char *key)
{
    g_autofree char *word = g_strconcat(" ", key, " ", NULL);
    enum type type = strchr(key, ' ') ? TYPES : 0;
    while (type < TYPES && !strstr(keys[type], word))
        type++;
    return type;
}

static void take_number(struct reader *reader, struct series *series, const char *key, double number)
{
    const struct {
        const char *key;
        double *place;
    } places[] = {{"nbits", &reader->bits},
                  {"nchans", &reader->channels},
                  {"nifs", &reader->polarisations},
                  {"data_type", &reader->data_type},
                  {"tsamp", &reader->interval},
                  {"signed", &reader->sign},
                  {"fch1", &series->centre_mhz},
                  {"refdm", &series->dispersion_measure},
                  {"src_raj", &series->right_ascension},
                  {"src_dej", &series->declination}};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        if (g_str_equal(key, places[i].key))
            *places[i].place = number;
    if (g_str_equal(key, "tstart"))
        series->start_mjd = number;
    if (g_str_equal(key, "barycentric"))
        series->barycentred = number != 0;
}

static bool read_value(struct reader *reader, struct series *series, const char *key, enum type type)
{
    static const size_t sizes[TYPES] = {[INTEGER] = 4, [REAL] = 8, [BYTE] = 1, [LONG] = 8};
    if (type == STRING) {
        char text[STRING_LIMIT + 1];
        bool whole = read_string(reader, text, STRING_LIMIT);
        if (whole && g_str_equal(key, "source_name"))
            g_strlcpy(series->source, text, sizeof series->source);
        return whole;
    }
    union {
        int32_t integer;
        double real;
        int8_t byte;
    } value = {0};
    if (type != NOTHING && !read_number(reader, &value, sizes[type]))
        return false;
    take_number(reader, series, key, type == REAL ? value.real : type == BYTE ? value.byte : value.integer);
    return true;
}

static bool read_header(struct reader *reader, struct series *series, GError **error)
{
    char key[KEY_LENGTH_LIMIT + 1];
    reader->swapped = fgetc(reader->file) == 0;
    if (fseek(reader->file, 0, SEEK_SET) != 0 || !read_string(reader, key, KEY_LENGTH_LIMIT) ||
        !g_str_equal(key, "HEADER_START"))
        return error_set(
            error, ERROR_FORMAT,
            "%s: it does not begin with HEADER_START, so it is not SIGPROC's; write it with its header",
            reader->path);
    for (int count = 0; read_string(reader, key, KEY_LENGTH_LIMIT); count++) {
        if (g_str_equal(key, "HEADER_END"))
            return true;
        if (count == KEY_COUNT_LIMIT)
            return error_set(error, ERROR_FORMAT, "%s: the header has more keys than the limit of %d",
                             reader->path, KEY_COUNT_LIMIT);
        enum type type = type_of(key);
        if (type == TYPES)
            return error_set(
                error, ERROR_FORMAT,
                "%s: the header has the unknown key \"%s\", whose value cannot be skipped; write the "
                "file without it, or as PRESTO's .dat",
                reader->path, key);
        if (!read_value(reader, series, key, type))
            break;
    }
    return error_set(error, ERROR_IO,
                     "%s: the header is cut short or damaged near byte %ld; copy the file again",
                     reader->path, ftell(reader->file));
}

static bool check_header(const struct reader *reader, GError **error)
{
    /* Some writers leave a filterbank's count of channels in the header of a series made from it. */
    if (reader->channels != 1 && reader->data_type != TIME_SERIES)
        return error_set(
            error, ERROR_FORMAT,
            "%s: this is a filterbank of %.0f channels, not a time series; dedisperse it first, with "
            "PRESTO's prepsubband or SIGPROC's dedisperse",
            reader->path, reader->channels);
    if (reader->channels != 1)
        return error_set(
            error, ERROR_FORMAT,
            "%s: the header says nchans %.0f, as a filterbank's does; dedisperse it to one channel",
            reader->path, reader->channels);
    if (reader->data_type > TIME_SERIES && reader->data_type != 6) /* 6 is dedispersed sub-bands */
        return error_set(error, ERROR_FORMAT,
                         "%s: data_type %.0f is not a time series; search the .tim it came from",
                         reader->path, reader->data_type);
    if (reader->polarisations > 1)
        return error_set(error, ERROR_FORMAT, "%s: it has %.0f polarisations (nifs); sum them first",
                         reader->path, reader->polarisations);
    if (reader->bits != 8 && reader->bits != 16 && reader->bits != 32)
        return error_set(error, ERROR_FORMAT, "%s: nbits is %.0f; write it with 8, 16 or 32", reader->path,
                         reader->bits);
    return true;
}

/* Programs disagree on what signed = 1 means. The wrong reading wraps around, and so varies more. */
static bool looks_signed(const uint8_t *bytes, uint32_t count)
{
    double sums[2] = {0}, squares[2] = {0};
    for (uint32_t i = 0; i < count; i++) {
        double readings[2] = {bytes[i], (int8_t)bytes[i]};
        for (int k = 0; k < 2; k++) {
            sums[k] += readings[k];
            squares[k] += readings[k] * readings[k];
        }
    }
    return squares[1] - sums[1] * sums[1] / count < squares[0] - sums[0] * sums[0] / count;
}

static bool is_signed(const struct reader *reader, const char *signedness, const uint8_t *bytes,
                      uint32_t count)
{
    if (signedness)
        return g_str_equal(signedness, "yes");
    if (reader->sign <= 0)
        return reader->sign < 0;
    bool guess = looks_signed(bytes, count);
    log_info("%s: signed = 1 can mean either; read as %s, which varies no more (--signed %s overrides)",
             reader->path, guess ? "signed" : "unsigned", guess ? "no" : "yes");
    return guess;
}

static void widen(const struct reader *reader, struct series *series, uint8_t *bytes, const char *signedness)
{
    size_t width = (size_t)reader->bits / 8;
    bool has_sign = width == 1 && is_signed(reader, signedness, bytes, series->count);
    for (uint32_t i = 0; i < series->count; i++, bytes += width) {
        if (reader->swapped)
            reverse(bytes, width);
        if (width < sizeof(float))
            series->samples[i] = (float)(width == 2 ? bytes[0] | bytes[1] << 8
                                         : has_sign ? (int8_t)*bytes
                                                    : *bytes);
    }
}

/* Returns the file at its first sample. */
static FILE *open_series(struct reader *reader, struct series *series, const char *path, GError **error)
{
    uint64_t size;
    g_autoptr(FILE) file = readers_open(path, &size, error);
    *reader = (struct reader){.file = file, .path = path, .channels = 1};
    if (!file || !read_header(reader, series, error) || !check_header(reader, error))
        return NULL;
    /* As in SIGPROC, the file's size gives the count, and nsamples is ignored. */
    double count = floor(((double)size - (double)ftell(file)) * 8 / reader->bits);
    return readers_prepare(series, count, reader->interval * 1e6, path, error) ? g_steal_pointer(&file)
                                                                               : NULL;
}

bool sigproc_describe(struct series *series, const char *path, GError **error)
{
    struct reader reader;
    g_autoptr(FILE) file = open_series(&reader, series, path, error);
    return file != NULL;
}

bool sigproc_read(struct series *series, const char *path, const char *signedness, GError **error)
{
    struct reader reader;
    g_autoptr(FILE) file = open_series(&reader, series, path, error);
    uint8_t *bytes = file ? readers_fill(series, file, (unsigned)reader.bits / 8, path, error) : NULL;
    if (bytes)
        widen(&reader, series, bytes, signedness);
    return bytes && readers_finish(series, path, error);
}

static void put_string(GString *data, const char *text)
{
    uint32_t length = (uint32_t)MIN(strlen(text), KEY_LENGTH_LIMIT - 1);
    g_string_append_len(g_string_append_len(data, (const char *)&length, sizeof length), text, length);
}

static void put_number(GString *data, const char *key, double real)
{
    put_string(data, key);
    if (type_of(key) == REAL)
        g_string_append_len(data, (const char *)&real, sizeof real);
    else
        g_string_append_len(data, (const char *)&(int32_t){(int32_t)real}, sizeof(int32_t));
}

static void put_integers(GString *data, const struct series *series, unsigned bits)
{
    double mean, deviation, middle = 1 << (bits - 1);
    series_moments(series, &mean, &deviation);
    double gain = deviation > 0 ? middle / 8 / deviation : 0;
    for (uint32_t i = 0; i < series->count; i++) {
        uint16_t number =
            (uint16_t)fmin(fmax(rint(middle + gain * (series->samples[i] - mean)), 0), 2 * middle - 1);
        g_string_append_len(data, (const char *)&number, bits / 8);
    }
}

bool sigproc_write(const struct series *series, const char *path, unsigned bits, GError **error)
{
    g_autoptr(GString) data = g_string_sized_new((size_t)series->count * bits / 8 + 1024);
    put_string(data, "HEADER_START");
    put_string(data, "source_name");
    put_string(data, *series->source ? series->source : "unset");
    put_number(data, "data_type", TIME_SERIES);
    put_number(data, "nchans", 1);
    put_number(data, "nifs", 1);
    put_number(data, "nbits", bits);
    put_number(data, "barycentric", series->barycentred);
    put_number(data, "src_raj", series->right_ascension);
    put_number(data, "src_dej", series->declination);
    put_number(data, "tstart", (double)series->start_mjd);
    put_number(data, "tsamp", series->interval_us / 1e6);
    put_number(data, "fch1", series->centre_mhz);
    if (!isnan(series->dispersion_measure))
        put_number(data, "refdm", series->dispersion_measure);
    put_string(data, "HEADER_END");
    if (bits == 32)
        g_string_append_len(data, (const char *)series->samples, (gssize)(series->count * sizeof(float)));
    else
        put_integers(data, series, bits);
    return file_create(path, data->str, data->len, 0666, error);
}
