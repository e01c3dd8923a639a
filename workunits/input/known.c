#include "workunits/input/known.h"

#include <math.h>
#include <string.h>

#include "common/file.h"
#include "common/log.h"
#include "workunits/input/table.h"

#define DAY 86400.0
#define UNKNOWN_AGE (30 * 365.25 * DAY) /* of an ephemeris, either way, where a date is missing */
#define EARTH_BETA 1.03e-4              /* its orbit and its rotation */
#define SPIN_DOUBT 1e-6                 /* of the frequency, for glitches and timing noise */
#define SPIN_DOWN_DOUBT 0.02            /* of the change since the epoch */
#define BETA_LIMIT 0.02
#define SLOW_HZ 10 /* slower pulsars have narrower pulses */
#define SLOW_HARMONICS 64
#define FAST_HARMONICS 16
#define BLANKS " \t\f\v"

enum key { F0, F1, F2, P0, P1, PEPOCH, PB, FB0, A1, ECC, EPS1, EPS2, PB_2, A1_2, PB_3, A1_3, KEYS };

static const struct {
    const char *word;
    enum key key;
} words[] = {{"F0", F0},     {"F", F0},      {"F1", F1},     {"F2", F2},         {"P0", P0},
             {"P", P0},      {"P1", P1},     {"PDOT", P1},   {"PEPOCH", PEPOCH}, {"PB", PB},
             {"FB0", FB0},   {"A1", A1},     {"ECC", ECC},   {"E", ECC},         {"EPS1", EPS1},
             {"EPS2", EPS2}, {"PB_2", PB_2}, {"A1_2", A1_2}, {"PB_3", PB_3},     {"A1_3", A1_3}};

/* One pulsar's lines so far. */
struct record {
    char name[sizeof((struct known_pulsar){0}.name)];
    double values[KEYS];
    bool has[KEYS], is_binary;
    size_t line; /* its first that counts, or 0 */
};

static bool has_spin(const struct record *record)
{
    return record->has[F0] || record->has[P0];
}

static double circular_beta(const struct record *record, enum key radius, double period_s)
{
    return record->values[radius] == 0 ? 0 : fabs(2 * G_PI * record->values[radius] / period_s);
}

static bool find_beta(const struct record *record, double *beta, GError **error)
{
    const double *values = record->values;
    bool has_period = record->has[PB] || record->has[FB0];
    if ((record->is_binary || has_period || record->has[A1]) && !(has_period && record->has[A1]))
        return error_set(error, ERROR_VALUE, "its orbit needs both A1 and PB");
    double eccentricity = fmax(fabs(values[ECC]), hypot(values[EPS1], values[EPS2]));
    *beta = circular_beta(record, A1, record->has[PB] ? values[PB] * DAY : 1 / values[FB0]) *
                sqrt((1 + eccentricity) / (1 - eccentricity)) +
            circular_beta(record, A1_2, values[PB_2] * DAY) + circular_beta(record, A1_3, values[PB_3] * DAY);
    return *beta <= BETA_LIMIT ||
           error_set(error, ERROR_VALUE, "its orbit makes no sense; PB is in days, and A1 in light-seconds");
}

static bool make_pulsar(struct known_pulsar *pulsar, const struct record *record, GError **error)
{
    const double *values = record->values;
    if (!has_spin(record))
        return error_set(error, ERROR_VALUE, "it has neither F0 nor P0");
    double spin = record->has[F0] ? values[F0] : 1 / values[P0];
    if (!(spin >= 1e-6 && spin <= 1e5))
        return error_set(error, ERROR_VALUE, "a spin of %g Hz makes no sense", spin);
    /* As in TEMPO, a derivative that is too large to be meant as it stands counts in units of 1e-15. */
    double slowing = values[P1] * (fabs(values[P1]) > 1e-7 ? 1e-15 : 1);
    *pulsar = (struct known_pulsar){
        .spin = {spin, record->has[F1] ? values[F1] : -slowing * spin * spin, values[F2]},
        .epoch_mjd = record->has[PEPOCH] ? values[PEPOCH] : NAN};
    if (pulsar->epoch_mjd > 2400000.5)
        pulsar->epoch_mjd -= 2400000.5;
    if (!(fabs(pulsar->spin[1]) < 1e-7 && fabs(pulsar->spin[2]) < 1e-12) || fabs(pulsar->epoch_mjd) > 1e6)
        return error_set(error, ERROR_VALUE, "its spin-down or its PEPOCH makes no sense");
    if (*record->name)
        g_strlcpy(pulsar->name, record->name, sizeof pulsar->name);
    else
        g_snprintf(pulsar->name, sizeof pulsar->name, "%.6f Hz", spin);
    return find_beta(record, &pulsar->orbit_beta, error);
}

static bool end_record(GArray *pulsars, struct record *record, GError **error)
{
    if (record->line == 0)
        return true;
    if (pulsars->len == KNOWN_PULSAR_LIMIT)
        return error_set(error, ERROR_VALUE, "more pulsars than the limit of %d", KNOWN_PULSAR_LIMIT);
    struct known_pulsar pulsar;
    if (!make_pulsar(&pulsar, record, error)) {
        g_prefix_error(error, "the pulsar that begins in line %zu: ", record->line);
        return false;
    }
    g_array_append_val(pulsars, pulsar);
    *record = (struct record){0};
    return true;
}

/* A pulsar's names come before its numbers. The first one stays, unless it also has a J name. */
static bool take_name(GArray *pulsars, struct record *record, const char *word, char *name, GError **error)
{
    if (has_spin(record) && *record->name && !end_record(pulsars, record, error))
        return false;
    for (char *c = name; *c; c++)
        *c = g_ascii_isgraph(*c) ? *c : '?';
    if (!*record->name || g_ascii_strcasecmp(word, "PSRJ") == 0)
        g_strlcpy(record->name, name, sizeof record->name);
    return true;
}

static bool take_number(struct record *record, enum key key, const char *word, const char *text,
                        GError **error)
{
    g_autofree char *plain = g_strdelimit(g_strdup(text), "Dd", 'e'); /* Fortran's exponents */
    char *end;
    double number = g_ascii_strtod(plain, &end);
    /* Papers give the last digits' uncertainty in brackets. */
    if (end == plain || !isfinite(number) || (*end && !g_regex_match_simple("^\\(\\d+\\)$", end, 0, 0)))
        return error_set(error, ERROR_VALUE, "%s is not followed by a number; decimals need a point", word);
    if (record->has[key] && record->values[key] != number)
        return error_set(error, ERROR_VALUE, "%s comes twice; begin each pulsar with its PSR line", word);
    record->values[key] = number;
    record->has[key] = true;
    return true;
}

/* Cuts the next word out of the line. */
static char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS), *end = word + strcspn(word, BLANKS);
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return word;
}

/* Lines with other keys, among them TEMPO's comments after a C, do not matter here. */
static bool take_line(GArray *pulsars, struct record *record, char *line, size_t number, GError **error)
{
    const char *word = next_word(&line);
    char *value = next_word(&line);
    bool good = true, counts = false;
    if (*word == '@')
        return end_record(pulsars, record, error);
    if (g_ascii_strcasecmp(word, "PSR") == 0 || g_ascii_strcasecmp(word, "PSRJ") == 0 ||
        g_ascii_strcasecmp(word, "PSRB") == 0)
        counts = good = take_name(pulsars, record, word, value, error);
    record->is_binary |= g_ascii_strcasecmp(word, "BINARY") == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (g_ascii_strcasecmp(word, words[i].word) == 0)
            counts = good = take_number(record, words[i].key, words[i].word, value, error);
    if (counts && record->line == 0)
        record->line = number;
    return good;
}

GArray *known_read(const char *path, GError **error)
{
    g_autoptr(GBytes) bytes = file_read(path, KNOWN_SIZE_LIMIT, error);
    const char *text = bytes ? table_text(bytes, path, ERROR_VALUE, error) : NULL;
    if (!text)
        return NULL;
    g_autoptr(GArray) pulsars = g_array_new(FALSE, FALSE, sizeof(struct known_pulsar));
    struct record record = {0};
    for (size_t number = 1; *text; text = table_next_line(text), number++) {
        text +=
            g_str_has_prefix(text, "\xEF\xBB\xBF") ? 3 : 0; /* each of the joined files may have its mark */
        g_autofree char *line = g_strndup(text, strcspn(text, "\r\n#"));
        if (!take_line(pulsars, &record, line, number, error)) {
            g_prefix_error(error, "%s, line %zu: ", path, number);
            return NULL;
        }
    }
    if (end_record(pulsars, &record, error) &&
        (pulsars->len > 0 || error_set(error, ERROR_VALUE, "no line gives F0 or P0; is it a .par file?")))
        return g_steal_pointer(&pulsars);
    g_prefix_error(error, "%s: ", path);
    return NULL;
}

struct zap_band known_band(const struct known_pulsar *pulsar, const struct series *series)
{
    const double *spin = pulsar->spin;
    double duration = series->count * series->interval_us * 1e-6;
    double age = (double)(series->start_mjd - pulsar->epoch_mjd) * DAY + duration / 2;
    bool dated = series->start_mjd > 0 && fabs(age) < 1e11;
    double centre = spin[0] + (dated ? spin[1] * age : 0);
    /* F2 is mostly timing noise, which does not hold beyond the fit. It widens the band to one side. */
    double bend = dated ? spin[2] * age * age / 2 : 0;
    double radius = fabs(spin[1]) * (dated ? SPIN_DOWN_DOUBT * fabs(age) + duration / 2 : UNKNOWN_AGE) +
                    spin[0] * (SPIN_DOUBT + pulsar->orbit_beta + (series->barycentred ? 0 : EARTH_BETA));
    return (struct zap_band){fmax(centre + fmin(bend, 0) - radius, 0),
                             fmax(centre + fmax(bend, 0) + radius, 0)};
}

/* A band that is half as wide as the gap to the next would cost more pulsars than it saves rows. */
void known_add_bands(GArray *bands, const struct known_pulsar *pulsar, const struct series *series)
{
    struct zap_band own = known_band(pulsar, series);
    double line = ZAP_LEAST_BINS * 1e6 / (series->count * series->interval_us);
    for (int k = 1; k <= (own.low < SLOW_HZ ? SLOW_HARMONICS : FAST_HARMONICS); k++) {
        struct zap_band band = {fmax(k * own.low - line, 0), k * own.high + line};
        if (k == 1 || band.high - band.low < own.low / 2)
            g_array_append_val(bands, band);
    }
}
