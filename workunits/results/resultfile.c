#include "workunits/results/resultfile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/file.h"
#include "workunits/input/table.h"

#define SEARCH_LABEL "% Search: "
#define HARMONIC_LABEL "% Harmonic: "
#define MOST_HARMONICS 16
#define NOTABLE_NOISE_LINES 30
#define REMOVED_LIMIT 1000 /* in all parts of a merged result */
#define COMB_SHARE 0.6     /* above the half that a line between two harmonics can collect */

static bool parse_line(struct result_line *line, const char *text)
{
    double numbers[7];
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        char *end;
        numbers[i] = g_ascii_strtod(text, &end);
        if (end == text || !(fabs(numbers[i]) <= G_MAXFLOAT) || (*end && !g_ascii_isspace(*end)))
            return false;
        text = end;
    }
    *line = (struct result_line){numbers[0],
                                 {numbers[1], numbers[2], numbers[3]},
                                 numbers[4],
                                 numbers[5],
                                 (uint32_t)CLAMP(numbers[6], 1, MOST_HARMONICS)};
    return !*text && line->frequency >= 0 && line->orbit.period > 0 && line->power > 0 &&
           line->significance > 0 && line->harmonics == numbers[6] &&
           (line->harmonics & (line->harmonics - 1)) == 0;
}

static bool has_frequency(const struct result_line *lines, uint32_t count, double frequency)
{
    for (uint32_t i = 0; i < count; i++)
        if (lines[i].frequency == frequency)
            return true;
    return false;
}

static int by_rank(const void *left, const void *right)
{
    const struct result_line *a = left, *b = right;
    double differences[] = {b->significance - a->significance, b->power - a->power,
                            b->frequency - a->frequency};
    for (size_t i = 0; i < G_N_ELEMENTS(differences); i++)
        if (differences[i] != 0)
            return differences[i] > 0 ? 1 : -1;
    return 0;
}

static bool take_search(struct resultfile *result, const char *text, GError **error)
{
    json_decref(result->search);
    result->search = json_loads(text, 0, NULL);
    if (resultfile_number(result, "version") > RESULTFILE_VERSION)
        return error_set(error, ERROR_FORMAT, "this result is from a newer release of pulsard");
    double duration = resultfile_number(result, "duration_s");
    return (duration > 0 && duration < 1e12 && resultfile_number(result, "templates") >= 0) ||
           error_set(error, ERROR_FORMAT, "the description of the search is damaged");
}

/* `ceiling` is the significance of the line before, and becomes this one's. */
static bool take_candidate(struct resultfile *result, const char *text, double *ceiling, GError **error)
{
    uint32_t limit = result->search ? RESULT_LIMIT : RESULT_SIZE;
    if (result->count >= limit)
        return error_set(error, ERROR_FORMAT, "more than %u candidates", limit);
    if ((result->count & (result->count - 1)) == 0)
        result->lines = g_renew(struct result_line, result->lines, 2 * result->count + 1);
    struct result_line *line = &result->lines[result->count];
    if (!parse_line(line, text))
        return error_set(error, ERROR_FORMAT, "not a candidate's seven numbers; is this a search's result?");
    if (has_frequency(result->lines, result->count, line->frequency))
        return error_set(error, ERROR_FORMAT, "this frequency is listed twice");
    if (line->significance > *ceiling)
        return error_set(error, ERROR_FORMAT, "the candidates are not in order of significance");
    *ceiling = line->significance;
    result->count++;
    return true;
}

bool resultfile_read(struct resultfile *result, const char *path, GError **error)
{
    *result = (struct resultfile){.lines = g_new(struct result_line, 1)};
    g_autoptr(GBytes) bytes = file_read(path, RESULTFILE_SIZE_LIMIT, error);
    const char *text = bytes ? table_text(bytes, path, ERROR_FORMAT, error) : NULL;
    if (!text)
        return false;
    g_autoptr(GString) header = g_string_new(NULL);
    bool ended = false;
    double ceiling = INFINITY;
    for (size_t number = 1; *text; text = table_next_line(text), number++) {
        g_autofree char *line = g_strstrip(g_strndup(text, strcspn(text, "\r\n")));
        bool good = true;
        if (!*line || *line == '#')
            continue;
        if (ended)
            good = error_set(error, ERROR_FORMAT, "text after %s", RESULTFILE_END);
        else if (g_str_equal(line, RESULTFILE_END))
            ended = true;
        else if (g_str_has_prefix(line, SEARCH_LABEL))
            good = take_search(result, line + strlen(SEARCH_LABEL), error);
        else if (result->search && g_str_has_prefix(line, HARMONIC_LABEL))
            good = take_candidate(result, line + strlen(HARMONIC_LABEL), &(double){INFINITY}, error);
        else if (*line == '%')
            g_string_append_printf(header, "%s\n", line);
        else
            good = take_candidate(result, line, &ceiling, error);
        if (!good) {
            g_prefix_error(error, "%s, line %zu: ", path, number);
            return false;
        }
    }
    result->header = g_strdup(header->str);
    if (result->search)
        qsort(result->lines, result->count, sizeof *result->lines, by_rank);
    resultfile_put_fundamental_first(result);
    return ended || error_set(error, ERROR_FORMAT, "%s: there is no %s, so it is not a whole result", path,
                              RESULTFILE_END);
}

static double speed_of(const struct result_line *line)
{
    return 2 * G_PI * fabs(line->orbit.radius) / line->orbit.period;
}

/* Whether a term of the line's sum lies on a multiple of the fundamental. Each frequency may be off by a bin,
 * and by its template's Doppler shift. */
static bool is_harmonic(const struct result_line *line, const struct result_line *fundamental,
                        double duration)
{
    double shift = speed_of(line) + speed_of(fundamental);
    for (uint32_t k = 1; k <= line->harmonics; k++) {
        double term = k * line->frequency, m = round(term / fundamental->frequency);
        if (m >= 1 && fabs(term - m * fundamental->frequency) < (k + m) / duration + shift * term)
            return true;
    }
    return false;
}

static void append_line(GString *text, const struct resultfile *result, const struct result_line *line)
{
    /* Ten digits tell all sums apart, so that merging ranks them as the search does. Six are Einstein@Home's.
     */
    int digits = result->search ? 10 : 6;
    g_string_append_printf(text, "%.12f %.12f %.12f %.12f %.*g %.*g %u\n", line->frequency,
                           line->orbit.period, line->orbit.radius, line->orbit.phase, digits, line->power,
                           digits, line->significance, line->harmonics);
}

bool resultfile_write(const struct resultfile *result, const char *path, GError **error)
{
    g_autoptr(GString) text = g_string_new(result->header);
    if (result->search) {
        char *json = json_dumps(result->search, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
        g_string_append_printf(text, "%s%s\n", SEARCH_LABEL, json);
        free(json);
    }
    /* The list stays in order with the fundamental before its harmonics, since the stronger ones leave it. */
    g_autoptr(GString) list = g_string_new("\n");
    const struct result_line *first = result->lines, *line = first + MIN(result->count, 1),
                             *end = first + result->count;
    for (; result->search && line < end && line->significance > first->significance; line++) {
        bool harmonic = is_harmonic(line, first, resultfile_number(result, "duration_s"));
        append_line(harmonic ? g_string_append(text, HARMONIC_LABEL) : list, result, line);
    }
    if (result->count > 0)
        append_line(list, result, first);
    for (; line < end; line++)
        append_line(list, result, line);
    g_string_append(text, list->str);
    g_string_append(text, RESULTFILE_END "\n");
    return file_create(path, text->str, text->len, 0666, error);
}

void resultfile_clear(struct resultfile *result)
{
    g_clear_pointer(&result->header, g_free);
    g_clear_pointer(&result->lines, g_free);
    g_clear_pointer(&result->search, json_decref);
}

char *resultfile_find_mark(const char *text)
{
    char *line = strstr(text, "\n" RESULTFILE_PROGRAM);
    char *plus = line ? strpbrk(line + 1, "+\n") : NULL;
    return plus && *plus == '+' && strspn(plus + 1, "0123456789abcdef") == RESULTFILE_MARK_LENGTH ? plus + 1
                                                                                                  : NULL;
}

double resultfile_number(const struct resultfile *result, const char *key)
{
    const json_t *value = json_object_get(result->search, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

double resultfile_notable(double sums)
{
    return fmax(log10(sums / NOTABLE_NOISE_LINES), 1);
}

void resultfile_trim(struct resultfile *result, double cut)
{
    uint32_t all = result->count;
    result->count = MIN(all, RESULT_SIZE);
    if (!result->search)
        return;
    double sums = resultfile_number(result, "templates") * resultfile_number(result, "trials");
    double bar = fmax(resultfile_notable(sums), cut);
    while (result->count < MIN(all, RESULT_LIMIT) && result->lines[result->count].significance > bar)
        result->count++;
    if (result->count >= RESULT_SIZE) {
        double last = result->lines[result->count - 1].significance;
        cut = fmax(cut, result->count == RESULT_LIMIT ? last : fmin(bar, last));
    }
    json_object_set_new(result->search, "version", json_integer(RESULTFILE_VERSION));
    if (cut > resultfile_number(result, "threshold"))
        json_object_set_new(result->search, "cut", json_real(cut));
}

double resultfile_cut(const struct resultfile *result)
{
    if (result->count < RESULT_SIZE)
        return 0;
    return resultfile_number(result, "version") >= 2 ? fmax(resultfile_number(result, "cut"), 0)
                                                     : result->lines[result->count - 1].significance;
}

void resultfile_note_removed(struct resultfile *result, double frequency)
{
    if (!json_is_array(json_object_get(result->search, "removed")))
        json_object_set_new(result->search, "removed", json_array());
    json_t *removed = json_object_get(result->search, "removed");
    if (json_array_size(removed) < REMOVED_LIMIT && !resultfile_has_removed(result, frequency, 0))
        json_array_append_new(removed, json_real(frequency));
}

bool resultfile_has_removed(const struct resultfile *result, double frequency, double reach)
{
    const json_t *removed = json_object_get(result->search, "removed");
    for (size_t i = 0; i < MIN(json_array_size(removed), REMOVED_LIMIT); i++)
        if (fabs(json_number_value(json_array_get(removed, i)) - frequency) <= reach)
            return true;
    return false;
}

double resultfile_sum(const struct result_line *line)
{
    return line->power * sqrt(line->harmonics);
}

/* The line at this frequency that sums all harmonics and is nearly as strong as the first, or 0. */
static uint32_t find_comb(const struct resultfile *result, double frequency)
{
    double reach = 1 / resultfile_number(result, "duration_s");
    for (uint32_t i = 1; i < result->count; i++) {
        const struct result_line *line = &result->lines[i];
        if (line->harmonics == MOST_HARMONICS && fabs(line->frequency - frequency) < reach &&
            line->power > COMB_SHARE * result->lines[0].power)
            return i;
    }
    return 0;
}

/* With narrow pulses, or once whitening has levelled a bright pulsar's harmonics, any sixteen of them sum to
 * about the same. A strong line at f / k does not tell, since it shares harmonics with a true fundamental f.
 * But one at f + f / k as well shows power between the multiples of f. */
static uint32_t find_fundamental_below(const struct resultfile *result)
{
    const struct result_line *first = result->lines;
    for (int k = MOST_HARMONICS; k >= 2 && first->harmonics == MOST_HARMONICS; k--) {
        uint32_t place = find_comb(result, first->frequency / k);
        if (place && find_comb(result, first->frequency / k * (k + 1)))
            return place;
    }
    return 0;
}

/* A line at f / k has every k-th term on a harmonic of f, and can beat f by a little: near the Nyquist
 * frequency it may reach five harmonics where f sums four, and unless k is a power of two it rounds to other
 * bins. Then the line at f has nearly its whole share of the power. */
static uint32_t find_fundamental_above(const struct resultfile *result)
{
    const struct result_line *first = result->lines;
    double duration = resultfile_number(result, "duration_s");
    for (uint32_t k = first->harmonics; k >= 2; k--) {
        uint32_t reached = first->harmonics / k;
        for (uint32_t i = 1; i < result->count; i++) {
            const struct result_line *line = &result->lines[i];
            double share = (k & (k - 1) ? 0.93 : 0.995) * fmin((double)line->harmonics / reached, 1);
            if (fabs(line->frequency - k * first->frequency) < (1 + k / 2.0) / duration &&
                line->harmonics < 2 * reached && 2 * line->harmonics > reached &&
                resultfile_sum(line) - line->harmonics > share * (resultfile_sum(first) - first->harmonics))
                return i;
        }
    }
    return 0;
}

void resultfile_put_fundamental_first(struct resultfile *result)
{
    if (!result->search || result->count == 0)
        return;
    uint32_t place = find_fundamental_below(result);
    if (place == 0)
        place = find_fundamental_above(result);
    struct result_line fundamental = result->lines[place];
    memmove(result->lines + 1, result->lines, place * sizeof fundamental);
    result->lines[0] = fundamental;
}

bool resultfile_same_search(const struct resultfile *a, const struct resultfile *b)
{
    return (!a->search && !b->search) ||
           json_equal(json_object_get(a->search, "inputs"), json_object_get(b->search, "inputs"));
}

/* A line of the whole search is also a line of its own part, where it has fewer rivals. GLib's sort is
 * stable, so of equal sums the earlier template's stays, as in the search. */
void resultfile_merge(struct resultfile *result, const struct resultfile *part)
{
    char *mark = resultfile_find_mark(result->header); /* it stands for the first part alone */
    if (mark)
        memmove(mark - 1, mark + RESULTFILE_MARK_LENGTH, strlen(mark + RESULTFILE_MARK_LENGTH) + 1);
    double cut = fmax(resultfile_cut(result), resultfile_cut(part));
    GArray *all = g_array_sized_new(FALSE, FALSE, sizeof(struct result_line), 1);
    g_array_append_vals(all, result->lines, result->count);
    g_array_append_vals(all, part->lines, part->count);
    g_array_sort(all, by_rank);
    unsigned count = all->len;
    g_free(result->lines);
    result->lines = (void *)g_array_free(all, FALSE);
    result->count = 0;
    for (unsigned i = 0; i < count; i++)
        if (!has_frequency(result->lines, result->count, result->lines[i].frequency))
            result->lines[result->count++] = result->lines[i];
    if (result->search) {
        double templates = resultfile_number(result, "templates") + resultfile_number(part, "templates");
        json_object_set_new(result->search, "templates", json_integer((json_int_t)fmin(templates, 0x1p53)));
    }
    const json_t *removed = json_object_get(part->search, "removed");
    for (size_t i = 0; i < json_array_size(removed); i++)
        resultfile_note_removed(result, json_number_value(json_array_get(removed, i)));
    if (json_object_get(result->search, "removed"))
        json_object_set_new(result->search, "merged", json_true());
    resultfile_trim(result, cut);
    resultfile_put_fundamental_first(result);
}
