/* Einstein@Home's series: a fixed header and 4-bit or 8-bit samples, gzipped or plain. */
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "common/error.h"
#include "common/file.h"
#include "workunits/input/readers.h"

#define PIECE (1 << 16)
#define TRAILER_LIMIT (1 << 20)
#define USUAL_INFLATION 8 /* noise shrinks less than this */

/* As on disk, where it is little-endian. */
struct header {
    double interval_us, duration_s, start_mjd, centre_mhz, channel_mhz, right_ascension, declination;
    double galactic[2], pointing[2], sidereal_times[2];
    double dispersion_measure, scale;
    uint32_t upstream_sizes[2], count;
    uint16_t recorder[6];
    char source[256], original_file[256], project[256], observers[256];
};
G_STATIC_ASSERT(sizeof(struct header) == 1168 && G_BYTE_ORDER == G_LITTLE_ENDIAN);

static unsigned bits_of(const struct series *series)
{
    return series->format == FORMAT_BIN4 ? 4 : 8;
}

static size_t stored_size(uint32_t count, unsigned bits)
{
    return bits == 4 ? count / 2 : count;
}

static bool check_stream(gzFile file, const char *path, GError **error)
{
    int code;
    gzerror(file, &code);
    if (code == Z_ERRNO)
        return error_system(error, "cannot read %s", path);
    return code == Z_OK || error_set(error, ERROR_IO, "%s: the compressed data are %s", path,
                                     code == Z_BUF_ERROR ? "cut short" : "damaged");
}

static bool read_header(struct series *series, gzFile file, const char *path, GError **error)
{
    struct header header;
    if (gzread(file, &header, sizeof header) != sizeof header) {
        if (check_stream(file, path, error))
            error_set(error, ERROR_IO, "%s: cut short within its header of %zu bytes", path, sizeof header);
        return false;
    }
    if (!readers_prepare(series, header.count, header.interval_us, path, error))
        return false;
    /* Outside these bounds, powers would overflow a float or vanish in it. */
    if (!(fabs(header.scale) >= header.count * 128e-19 && fabs(header.scale) <= 1e15))
        return error_set(error, ERROR_VALUE, "%s: a scale of %g makes no sense", path, header.scale);
    series->scale = header.scale;
    series->digest = (uint32_t)crc32(0, (const Bytef *)&header, sizeof header);
    series->start_mjd = header.start_mjd;
    series->centre_mhz = header.centre_mhz;
    series->dispersion_measure = header.dispersion_measure;
    series->right_ascension = header.right_ascension;
    series->declination = header.declination;
    memcpy(series->source, header.source, sizeof header.source);
    return true;
}

/* Unless the series has memory for them, they are only counted. */
static bool read_samples(struct series *series, gzFile file, const char *path, GError **error)
{
    unsigned bits = bits_of(series);
    for (size_t size = stored_size(series->count, bits), done = 0; done < size;) {
        uint8_t spare[PIECE], *piece = series->packed ? series->packed->bytes + done : spare;
        int got = gzread(file, piece, (unsigned)MIN(size - done, PIECE));
        if (got <= 0)
            return check_stream(file, path, error) &&
                   error_set(error, ERROR_IO, "%s: cut short after %zu of its %u samples", path,
                             done * 8 / bits, series->count);
        done += (size_t)got;
        if (series->packed)
            series->digest = (uint32_t)crc32(series->digest, piece, (unsigned)got);
    }
    return true;
}

static bool allocate_packed(struct series *series, const char *path, GError **error)
{
    unsigned bits = bits_of(series);
    size_t stored = stored_size(series->count, bits), size = sizeof(struct packed) + stored + 1;
    struct packed *packed = series->packed = g_try_malloc(size);
    if (!packed)
        return error_memory(error, path, size);
    packed->per_byte = 8 / bits;
    for (int byte = 0; byte < 256; byte++) {
        packed->values[byte][0] = (float)((bits == 4 ? byte >> 4 : (int8_t)byte) / series->scale);
        packed->values[byte][1] = (float)((byte & 15) / series->scale);
    }
    packed->bytes[stored] = 0; /* of an odd count, a 4-bit file lacks the last */
    return true;
}

/* Trailing bytes mean nothing, but gzip's checksum comes after them. */
static bool read_trailer(gzFile file, const char *path, GError **error)
{
    char piece[PIECE];
    for (size_t size = 0; size < TRAILER_LIMIT && gzread(file, piece, sizeof piece) > 0;)
        size += sizeof piece;
    return check_stream(file, path, error);
}

/* A header may claim far more than a small file holds, so such a file is gone through once without memory. */
static bool check_claim(struct series *series, gzFile file, const char *path, GError **error)
{
    struct stat status;
    size_t inflation = gzdirect(file) ? 1 : USUAL_INFLATION;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        stored_size(series->count, bits_of(series)) <= inflation * (size_t)status.st_size)
        return true;
    return read_samples(series, file, path, error) && read_trailer(file, path, error) &&
           (gzseek(file, sizeof(struct header), SEEK_SET) >= 0 ||
            error_system(error, "cannot read %s", path));
}

static bool read_stream(struct series *series, gzFile file, const char *path, GError **error)
{
    return read_header(series, file, path, error) && check_claim(series, file, path, error) &&
           allocate_packed(series, path, error) && read_samples(series, file, path, error) &&
           read_trailer(file, path, error);
}

bool einstein_read(struct series *series, const char *path, GError **error)
{
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return error_system(error, "cannot read %s", path);
    gzbuffer(file, PIECE / 2);
    bool whole = read_stream(series, file, path, error);
    gzclose(file);
    return whole;
}

struct coding {
    double mean, gain, least, most;
};

static int quantise(const struct coding *coding, float sample)
{
    double number = rint((sample - coding->mean) * coding->gain + (coding->least + coding->most) / 2);
    return (int)fmin(fmax(number, coding->least), coding->most);
}

static bool write_gzipped(const char *path, uint8_t *data, size_t size, GError **error)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_HUFFMAN_ONLY) != Z_OK)
        return error_set(error, ERROR_IO, "cannot compress %s", path);
    stream.avail_out = (uInt)deflateBound(&stream, size);
    g_autofree uint8_t *packed = stream.next_out = g_malloc(stream.avail_out);
    bool whole = deflate(&stream, Z_FINISH) == Z_STREAM_END;
    deflateEnd(&stream);
    return whole ? file_create(path, packed, stream.total_out, 0666, error)
                 : error_set(error, ERROR_IO, "cannot compress %s", path);
}

bool einstein_write(const struct series *series, const char *path, GError **error)
{
    unsigned bits = bits_of(series);
    struct coding coding;
    series_moments(series, &coding.mean, &coding.gain);
    coding.gain = (bits == 4 ? 2 : 16) / (coding.gain > 0 ? coding.gain : 1);
    coding.least = bits == 4 ? 0 : INT8_MIN;
    coding.most = bits == 4 ? 15 : INT8_MAX;
    struct header header = {.interval_us = series->interval_us,
                            .duration_s = series->interval_us * 1e-6 * series->count,
                            .start_mjd = (double)series->start_mjd,
                            .centre_mhz = series->centre_mhz,
                            .right_ascension = series->right_ascension,
                            .declination = series->declination,
                            .dispersion_measure =
                                isnan(series->dispersion_measure) ? 0 : series->dispersion_measure,
                            .scale = coding.gain,
                            .count = series->count};
    g_strlcpy(header.source, series->source, sizeof header.source);
    size_t size = stored_size(series->count, bits);
    g_autofree uint8_t *data = g_malloc(sizeof header + size);
    memcpy(data, &header, sizeof header);
    for (size_t i = 0; i < size; i++)
        data[sizeof header + i] = (uint8_t)(bits == 4 ? quantise(&coding, series->samples[2 * i]) << 4 |
                                                            quantise(&coding, series->samples[2 * i + 1])
                                                      : quantise(&coding, series->samples[i]));
    return write_gzipped(path, data, sizeof header + size, error);
}
