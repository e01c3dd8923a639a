/* PRESTO's series: bare floats in NAME.dat, described by the text of NAME.inf. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/file.h"
#include "common/log.h"
#include "workunits/input/readers.h"
#include "workunits/input/sky.h"
#include "workunits/input/table.h"

#define INF_SIZE_LIMIT ((size_t)1 << 20)

/* The numbers of an .inf; NAN where it has none. */
enum field { COUNT, INTERVAL, BARYCENTRED, DISPERSION, LOW_CHANNEL, BANDWIDTH, CHANNEL_WIDTH, FIELDS };

static const char *const labels[FIELDS] = {
    "Number of bins",     "Width of each time series bin", "Barycent",
    "Dispersion measure", "Central freq of low",           "Total bandwidth",
    "Channel bandwidth"};

struct stretch {
    double first, last; /* of real data, inclusive */
};

struct inf {
    double numbers[FIELDS];
    GArray *stretches;
};

static bool starts_with(const char *line, const char *label)
{
    return g_ascii_strncasecmp(line, label, strlen(label)) == 0;
}

/* Labels have equals signs of their own, but only in brackets. */
static char *find_value(char *line)
{
    for (int depth = 0; *line; line++) {
        depth += (*line == '(') - (*line == ')');
        if (*line == '=' && depth <= 0)
            return g_strstrip(line + 1);
    }
    return NULL;
}

static bool take_stretch(void *stretches, const struct table_row *row, GError **error)
{
    struct stretch stretch = {row->values[0], row->values[1]};
    if (!(stretch.first >= 0 && stretch.last >= stretch.first))
        return error_set(error, ERROR_VALUE, "no stretch");
    g_array_append_val((GArray *)stretches, stretch);
    return true;
}

static void take_description(struct series *series, const char *line, const char *value)
{
    if (starts_with(line, "Object"))
        g_strlcpy(series->source, value, sizeof series->source);
    else if (starts_with(line, "Telescope"))
        g_strlcpy(series->telescope, value, sizeof series->telescope);
    else if (starts_with(line, "J2000 Right"))
        series->right_ascension = sky_parse(value);
    else if (starts_with(line, "J2000 Dec"))
        series->declination = sky_parse(value);
    else if (starts_with(line, "Epoch"))
        series->start_mjd = strtold(value, NULL);
}

static bool take_line(struct series *series, struct inf *inf, char *line, GError **error)
{
    static const struct table_format pair = {
        .columns = 2, .description = "", .row_limit = 1, .bad_row = ERROR_VALUE, .take = take_stretch};
    char *value = find_value(line);
    if (!value)
        return true;
    take_description(series, line, value);
    if (starts_with(line, "On/Off") && !table_parse(value, strlen(value), "", &pair, inf->stretches, NULL))
        return error_set(error, ERROR_VALUE, "\"%.40s\" is not a first and a last sample", value);
    for (int field = 0; field < FIELDS; field++) {
        if (!starts_with(line, labels[field]))
            continue;
        char *end;
        double number = g_ascii_strtod(value, &end);
        const char *rest = end + strspn(end, " \t");
        bool good = end > value && (!*rest || *rest == '#') && isfinite(number);
        if (field <= INTERVAL && (!good || (field == COUNT && number != floor(number))))
            return error_set(error, ERROR_VALUE, "\"%.40s\" is not a %s", value,
                             field == COUNT ? "whole number" : "number; decimals need a point");
        if (field <= INTERVAL && !isnan(inf->numbers[field]) && inf->numbers[field] != number)
            return error_set(error, ERROR_VALUE, "\"%s\" comes twice, with different values", labels[field]);
        inf->numbers[field] = good ? number : NAN;
    }
    return true;
}

/* PRESTO goes by position, but other writers add and omit lines, so this goes by the labels' beginnings. */
static bool read_inf(struct series *series, struct inf *inf, const char *path, GError **error)
{
    g_autoptr(GBytes) bytes = file_read(path, INF_SIZE_LIMIT, error);
    const char *text = bytes ? table_text(bytes, path, ERROR_VALUE, error) : NULL;
    if (!text)
        return false;
    for (int field = 0; field < FIELDS; field++)
        inf->numbers[field] = NAN;
    for (size_t number = 1; *text; text = table_next_line(text), number++) {
        g_autofree char *line = g_strstrip(g_strdelimit(g_strndup(text, strcspn(text, "\r\n")), "\t", ' '));
        if (starts_with(line, "Any additional notes"))
            break;
        if (!take_line(series, inf, line, error)) {
            g_prefix_error(error, "%s, line %zu: ", path, number);
            return false;
        }
    }
    for (int field = COUNT; field <= INTERVAL; field++)
        if (isnan(inf->numbers[field]))
            return error_set(error, ERROR_VALUE,
                             "%s: there is no line \"%s ... = NUMBER\"; is it PRESTO's .inf?", path,
                             labels[field]);
    double centre = inf->numbers[LOW_CHANNEL] + (inf->numbers[BANDWIDTH] - inf->numbers[CHANNEL_WIDTH]) / 2;
    series->centre_mhz = isfinite(centre) ? centre : 0;
    series->dispersion_measure = inf->numbers[DISPERSION];
    series->barycentred = inf->numbers[BARYCENTRED] == 1;
    return true;
}

static int by_start(const void *left, const void *right)
{
    const struct stretch *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Filler that is off the data's level would be a step, and so power at every low frequency. */
static void level_filler(struct series *series, GArray *stretches)
{
    g_array_sort(stretches, by_start);
    double sum = 0, count = 0;
    for (int pass = 0; pass < 2; pass++) {
        uint32_t i = 0;
        for (unsigned k = 0; k <= stretches->len; k++) {
            struct stretch stretch = k < stretches->len ? g_array_index(stretches, struct stretch, k)
                                                        : (struct stretch){series->count, series->count};
            if (stretch.first == series->count - 1)
                continue; /* only an end mark */
            for (; i < series->count && i <= stretch.last; i++) {
                if (pass == 0 && i >= stretch.first) {
                    sum += series->samples[i];
                    count++;
                } else if (pass == 1 && i < stretch.first && count > 0) {
                    series->samples[i] = (float)(sum / count);
                }
            }
        }
    }
}

bool presto_describe(struct series *series, const char *inf_path, GError **error)
{
    g_autoptr(GArray) stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
    struct inf inf = {.stretches = stretches};
    return read_inf(series, &inf, inf_path, error) &&
           readers_prepare(series, inf.numbers[COUNT], inf.numbers[INTERVAL] * 1e6, inf_path, error);
}

bool presto_read(struct series *series, const char *path, const char *inf_path, GError **error)
{
    uint64_t size;
    g_autoptr(FILE) file = readers_open(path, &size, error);
    if (!file)
        return false;
    if (!g_file_test(inf_path, G_FILE_TEST_EXISTS))
        return error_set(error, ERROR_IO, "%s: %s is missing; a .dat needs its .inf beside it", path,
                         inf_path);
    g_autoptr(GArray) stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
    struct inf inf = {.stretches = stretches};
    if (!read_inf(series, &inf, inf_path, error))
        return false;

    double claimed = inf.numbers[COUNT], held = floor((double)size / sizeof(float));
    if (held < claimed)
        return error_set(
            error, ERROR_IO,
            "%s: it holds %.0f samples, but its .inf says %.0f; copy it again, or correct \"%s\" in %s", path,
            held, claimed, labels[COUNT], inf_path);
    if (!readers_prepare(series, claimed, inf.numbers[INTERVAL] * 1e6, inf_path, error) ||
        !readers_fill(series, file, sizeof(float), path, error))
        return false;
    if (held > claimed)
        log_warning("%s: only the %.0f samples that its .inf names are used, of %.0f", path, claimed, held);
    if (stretches->len > 0)
        level_filler(series, stretches);
    return readers_finish(series, path, error);
}

G_GNUC_PRINTF(3, 4) static void add_line(GString *text, const char *label, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *value = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *printable = log_printable(*value ? value : "unset");
    g_string_append_printf(text, " %-39s=  %s\n", label, printable);
}

/* With every line that PRESTO expects of radio data. The band is one channel at the centre. */
static GString *format_inf(const struct series *series, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *ascension = sky_format(series->right_ascension),
                    *declination = sky_format(series->declination);
    GString *text = g_string_new(NULL);
    add_line(text, "Data file name without suffix", "%.*s", (int)(strlen(name) - strlen(".dat")), name);
    add_line(text, "Telescope used", "%s", series->telescope);
    add_line(text, "Instrument used", "unset");
    add_line(text, "Object being observed", "%s", series->source);
    add_line(text, "J2000 Right Ascension (hh:mm:ss.ssss)", "%s", ascension);
    add_line(text, "J2000 Declination     (dd:mm:ss.ssss)", "%s", declination);
    add_line(text, "Data observed by", "unset");
    add_line(text, "Epoch of observation (MJD)", "%.15Lf", series->start_mjd);
    add_line(text, "Barycentered?           (1 yes, 0 no)", "%d", series->barycentred);
    add_line(text, "Number of bins in the time series", "%u", series->count);
    add_line(text, "Width of each time series bin (sec)", "%.15g", series->interval_us / 1e6);
    add_line(text, "Any breaks in the data? (1 yes, 0 no)", "0");
    add_line(text, "Type of observation (EM band)", "Radio");
    add_line(text, "Beam diameter (arcsec)", "0");
    add_line(text, "Dispersion measure (cm-3 pc)", "%.12g",
             isnan(series->dispersion_measure) ? 0 : series->dispersion_measure);
    add_line(text, "Central freq of low channel (MHz)", "%.12g", series->centre_mhz);
    add_line(text, "Total bandwidth (MHz)", "1");
    add_line(text, "Number of channels", "1");
    add_line(text, "Channel bandwidth (MHz)", "1");
    add_line(text, "Data analyzed by", "pulsard");
    return g_string_append(text, " Any additional notes:\n    Holds a simulated signal.\n");
}

bool presto_write(const struct series *series, const char *path, GError **error)
{
    g_autofree char *inf_path = formats_companion(path);
    g_autoptr(GString) inf = format_inf(series, path);
    if (!file_create(path, series->samples, series->count * sizeof(float), 0666, error))
        return false;
    if (file_create(inf_path, inf->str, inf->len, 0666, error))
        return true;
    remove(path);
    return false;
}
