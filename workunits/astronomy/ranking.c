#include "workunits/astronomy/ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "workunits/astronomy/metric.h"
#include "workunits/astronomy/plot.h"
#include "workunits/astronomy/spin.h"

enum { ORBIT_FIRST = 9, SPIN_FIRST = 14, NUMBERS = 19 };
enum { KNOWN_CELL = NUMBERS, RESULT_CELL, CELLS };

/* The known pulsar and the result's file name follow these; but in CSV that name is before SPIN_FIRST. */
static const struct {
    const char *key;
    const char *title; /* for people; NULL leaves it out */
    int decimals; /* for people; with 0 it is a whole number everywhere, and under 0 it has an exponent */
} columns[NUMBERS] = {
    {"rank", "Rank", 0},
    {"frequency_hz", "Spin (Hz)", 6},
    {"period_ms", "Period (ms)", 5},
    {"dm", "DM", 2},
    {"significance", "Signif.", 1},
    {"log_false_alarms", "log FA", 1},
    {"harmonics", "Harm.", 0},
    {"trials", "Trials", 0},
    {"lines", NULL, 0},
    [ORBIT_FIRST] = {"orbit_period_s", "Orbit (s)", 1},
    {"orbit_radius_ls", "Radius (ls)", 5},
    {"orbit_phase_rad", "Phase", 3},
    {"acceleration_m_s2", "Accel.", 2},
    {"power", NULL, 2},
    [SPIN_FIRST] = {"f0_hz", "Mid F0 (Hz)", 6},
    {"f1_hz_s", "F1", -4},
    {"f2_hz_s2", "F2", -3},
    {"epoch_s", NULL, 3},
    {"fit_error_turns", NULL, 3},
};

struct row {
    double numbers[NUMBERS]; /* not finite where unknown */
    const char *path, *known;
};

static struct row row_of(const GArray *signals, unsigned index)
{
    const struct signal *signal = &g_array_index(signals, struct signal, index);
    const struct result_line *line = &signal->line;
    bool bound = line->orbit.radius != 0;
    struct spin spin = spin_fit(signal->frequency, &line->orbit, signal->trial->duration);
    return (struct row){{index + 1, line->frequency, 1e3 / line->frequency, signal->trial->dispersion_measure,
                         line->significance, signal->log_chance, line->harmonics, signal->trials,
                         signal->lines, bound ? line->orbit.period : NAN, line->orbit.radius,
                         bound ? line->orbit.phase : NAN,
                         metric_acceleration(&line->orbit, signal->trial->duration / 2), line->power, spin.f0,
                         spin.f1, spin.f2, spin.epoch, spin.error},
                        signal->trial->path,
                        signal->known};
}

static void append_json(GString *text, const GArray *signals, unsigned count)
{
    json_auto_t *rows = json_array();
    for (unsigned i = 0; i < count; i++) {
        struct row row = row_of(signals, i);
        json_t *object = json_object();
        for (int k = 0; k < NUMBERS; k++)
            json_object_set_new(object, columns[k].key,
                                !isfinite(row.numbers[k]) ? json_null()
                                : columns[k].decimals     ? json_real(row.numbers[k])
                                                          : json_integer((json_int_t)row.numbers[k]));
        g_autofree char *path = g_utf8_make_valid(row.path, -1);
        json_object_set_new(object, "result", json_string(path));
        json_object_set_new(object, "known", *row.known ? json_string(row.known) : json_null());
        json_array_append_new(rows, object);
    }
    char *json = json_dumps(rows, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    g_string_append_printf(text, "%s\n", json);
    free(json);
}

static void append_csv_text(GString *text, const char *words, char end)
{
    g_autofree char *printable = log_printable(words);
    g_autoptr(GString) cell = g_string_new(printable);
    g_string_replace(cell, "\"", "\"\"", 0);
    /* The apostrophe keeps a spreadsheet from taking it for a formula. */
    g_string_append_printf(text, "\"%s%s\"%c", strspn(printable, "=+-@") ? "'" : "", cell->str, end);
}

static void append_csv(GString *text, const GArray *signals, unsigned count)
{
    for (int k = 0; k < NUMBERS; k++)
        g_string_append_printf(text, "%s%s,", k == SPIN_FIRST ? "result," : "", columns[k].key);
    g_string_append(text, "known\n");
    for (unsigned i = 0; i < count; i++) {
        struct row row = row_of(signals, i);
        for (int k = 0; k < NUMBERS; k++) {
            if (k == SPIN_FIRST)
                append_csv_text(text, row.path, ',');
            if (isfinite(row.numbers[k]))
                g_string_append_printf(text, "%.15g", row.numbers[k]);
            g_string_append_c(text, ',');
        }
        append_csv_text(text, row.known, '\n');
    }
}

/* For people, with the titles as row 0. The caller frees it. */
static char *cell_of(const GArray *signals, unsigned row_number, int column)
{
    if (row_number == 0)
        return g_strdup(column == RESULT_CELL  ? "Result"
                        : column == KNOWN_CELL ? "Known"
                                               : columns[column].title);
    struct row row = row_of(signals, row_number - 1);
    if (column < NUMBERS)
        return isfinite(row.numbers[column])
                   ? g_strdup_printf(columns[column].decimals < 0 ? "%.*e" : "%.*f",
                                     abs(columns[column].decimals), row.numbers[column])
                   : g_strdup("-");
    if (column == KNOWN_CELL)
        return g_strdup(*row.known ? row.known : "-");
    g_autofree char *name = g_path_get_basename(row.path);
    return log_printable(name);
}

/* A column that is left out has a width of 0. */
static void measure_columns(const GArray *signals, unsigned count, int widths[CELLS])
{
    bool has_orbit = false, has_known = false;
    for (unsigned i = 0; i < count; i++) {
        has_orbit |= g_array_index(signals, struct signal, i).line.orbit.radius != 0;
        has_known |= g_array_index(signals, struct signal, i).known[0] != '\0';
    }
    for (int k = 0; k < RESULT_CELL; k++) {
        bool shown = k == KNOWN_CELL ? has_known : columns[k].title && (has_orbit || k < ORBIT_FIRST);
        widths[k] = 0;
        for (unsigned i = 0; shown && i <= count; i++) {
            g_autofree char *cell = cell_of(signals, i, k);
            widths[k] = MAX(widths[k], (int)strlen(cell));
        }
    }
    widths[RESULT_CELL] = 1;
}

static void append_table(GString *text, const GArray *signals, unsigned count, bool html)
{
    int widths[CELLS];
    measure_columns(signals, count, widths);
    for (unsigned i = 0; i <= count; i++) {
        g_string_append(text, html ? "<tr>" : "");
        for (int k = 0; k < CELLS; k++) {
            if (widths[k] == 0)
                continue;
            g_autofree char *cell = cell_of(signals, i, k), *escaped = plot_escape(cell);
            if (html)
                g_string_append_printf(text, i == 0 ? "<th>%s</th>" : "<td>%s</td>", escaped);
            else
                g_string_append_printf(text, "%*s%s", widths[k], cell, k < RESULT_CELL ? "  " : "");
        }
        g_string_append(text, html ? "</tr>\n" : "\n");
    }
}

GString *ranking_format(const GArray *signals, unsigned count, enum ranking_style style)
{
    GString *text = g_string_new(NULL);
    count = MIN(count, signals->len);
    if (style == RANKING_JSON)
        append_json(text, signals, count);
    else if (style == RANKING_CSV)
        append_csv(text, signals, count);
    else
        append_table(text, signals, count, style == RANKING_HTML);
    return text;
}
