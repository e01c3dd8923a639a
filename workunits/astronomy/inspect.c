/* `inspect`: ranks the signals in a result, or in a folder of DM trials, and plots the best. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "common/kind.h"
#include "common/log.h"
#include "workunits/astronomy/command.h"
#include "workunits/astronomy/handover.h"
#include "workunits/astronomy/notes.h"
#include "workunits/astronomy/plot.h"
#include "workunits/astronomy/ranking.h"
#include "workunits/input/filler.h"
#include "workunits/input/known.h"
#include "workunits/program/commands.h"

#define PLOT_LIMIT 100
#define SHOWN_ROWS 20
#define SCRIPT_NAME "prepfold.sh"
#define CANDFILE_NAME "psrfold.candfile"

struct settings {
    GPtrArray *operands;
    char *out_dir, *series, *signedness, *known;
    uint32_t top, plots;
    bool csv, json;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct flag flags[] = {
    {'o', "out-dir", "DIR", "write a page, tables, plots and files for folding here", FLAG_TEXT,
     FIELD(out_dir)},
    {0, "plots", "N", "how many of the best get a plot and a .par file (5)", FLAG_INT, FIELD(plots), 0,
     PLOT_LIMIT},
    {0, "top", "N", "rows of the table (20; all in CSV and JSON)", FLAG_INT, FIELD(top), 1,
     SIFT_SIGNAL_LIMIT},
    {0, "csv", NULL, "print the table as CSV", FLAG_SWITCH, FIELD(csv)},
    {0, "json", NULL, "print the table as JSON", FLAG_SWITCH, FIELD(json)},
    {0, "known", "FILE", "name the pulsars whose .par files this holds", FLAG_TEXT, FIELD(known)},
    {0, "series", "PATH", "the series, or their folder, if they have moved", FLAG_TEXT, FIELD(series)},
    {0, "signed", "yes|no", "as it was given to the search", FLAG_TEXT, FIELD(signedness)},
    COMMAND_HELP_FLAG,
    {.type = FLAG_LIST, .offset = FIELD(operands)},
};

static const char page_start[] =
    "<!DOCTYPE html>\n<html lang='en'><meta charset='utf-8'><meta name='viewport' "
    "content='width=device-width'>\n"
    "<title>Pulsar candidates</title>\n<style>body{font:15px "
    "sans-serif;color:#222;max-width:1140px;margin:2em auto;"
    "padding:0 1em}div{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "th,td{padding:.25em .7em;text-align:right;border-bottom:1px solid #ddd;white-space:nowrap}"
    "th:last-child,td:last-child{text-align:left}svg{max-width:100%;height:auto;margin-top:1.5em}</style>\n"
    "<h1>Pulsar candidates</h1>\n";

static const struct kind page_kind = {"a page", "<!DOCTYPE html>\n<html lang='en'>.*\n"
                                                "<title>Pulsar candidates</title>\n<style>body\\{font:15px "};
static const struct kind csv_kind = {
    "a table", "rank,frequency_hz,period_ms,dm,significance,log_false_alarms,[\\w,]*,result[\\w,]*\n"};
static const struct kind json_kind = {
    "a table", "\\[(\\]\n\\z|\n  \\{\n    \"rank\": 1,\n    \"frequency_hz\": .*\n    \"period_ms\": )"};
static const struct kind plot_kind = {"a plot",
                                      "<svg xmlns='.*\n<title>Candidate \\d+</title><rect width='100%'"};
/* To its end, since one that a timing program has refined is the user's. */
static const struct kind parameters_kind = {
    "a .par file",
    "(# The .*\n)*PSRJ {6}\\S+\nRAJ {7}\\S+\nDECJ {6}\\S+\nF0 {8}\\S+\nPEPOCH {4}\\S+\nDM {8}\\S+\n"
    "(BINARY {4}BT\nPB {8}\\S+\nA1 {8}\\S+\nT0 {8}\\S+\nE {9}0\nOM {8}0\n)?UNITS {5}TDB\n\\z"};

static bool is_result(const char *name)
{
    return formats_has_suffix(name, ".cand");
}

static bool list_results(GPtrArray *paths, const GPtrArray *operands, GError **error)
{
    for (unsigned i = 0; i < operands->len; i++) {
        const char *operand = operands->pdata[i];
        if (!g_file_test(operand, G_FILE_TEST_IS_DIR)) {
            g_ptr_array_add(paths, g_strdup(operand));
            continue;
        }
        GPtrArray *found = file_list(operand, is_result, error);
        if (!found)
            return false;
        bool empty = found->len == 0;
        g_ptr_array_extend_and_steal(paths, found);
        if (empty)
            return error_set(error, ERROR_IO, "%s: this folder has no .cand file; search its series first",
                             operand);
    }
    if (paths->len == 0)
        return error_set(error, ERROR_VALUE, "inspect needs a result or a folder of them; see --help");
    return paths->len <= SIFT_TRIAL_LIMIT ||
           error_set(error, ERROR_VALUE, "more results than the limit of %d", SIFT_TRIAL_LIMIT);
}

static bool write_text(const char *folder, const char *name, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return file_write(path, text, strlen(text), 0666, error);
}

/* Folding another series than the one that was searched would show nothing, for no visible reason. */
static bool read_series(struct series *series, const struct trial *trial, const char *signedness,
                        GError **error)
{
    if (!trial->series)
        return error_set(error, ERROR_IO,
                         "%s: its series is not found; name it, or its folder, with --series", trial->path);
    if (!series_read(series, NULL, trial->series, signedness, error))
        return false;
    const json_t *noted = json_object_get(json_object_get(trial->result.search, "inputs"), "series");
    g_autofree char *digest = g_strdup_printf("%08x", series->digest);
    return !noted || g_strcmp0(json_string_value(json_object_get(noted, "crc32")), digest) == 0 ||
           error_set(error, ERROR_MISMATCH, "%s is not the series that gave %s", trial->series, trial->path);
}

static char *candidate_name(unsigned rank, const char *suffix)
{
    return g_strdup_printf("candidate-%u.%s", rank, suffix);
}

static bool write_candidate(const struct settings *settings, unsigned rank, struct signal *signal,
                            const GPtrArray *trials, GString *page, GError **error)
{
    g_auto(Series) series = {0};
    g_autoptr(GError) problem = NULL;
    g_autofree struct fold *fold = NULL;
    g_autofree char *plot_name = candidate_name(rank, "svg"), *parameters_name = candidate_name(rank, "par");
    if (read_series(&series, signal->trial, settings->signedness, &problem)) {
        fold = g_new(struct fold, 1);
        filler_level(&series);
        fold_series(fold, &series, &signal->line);
        signal->frequency = fold->frequency;
        g_autofree char *parameters = fold_parameters(&series, &signal->line.orbit, fold->frequency);
        if (parameters && !write_text(settings->out_dir, parameters_name, parameters, error))
            return false;
    } else {
        log_warning("candidate %u is not folded: %s", rank, problem->message);
    }
    g_autofree char *svg = plot_signal(rank, signal, fold, trials);
    g_string_append(page, svg);
    return write_text(settings->out_dir, plot_name, svg, error);
}

static bool may_write(const char *folder, const char *name, const struct kind *kind, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return kind_may_replace(kind, "-o", path, error);
}

static bool check_folder(const char *folder, unsigned plots, GError **error)
{
    for (unsigned rank = 1; rank <= plots; rank++) {
        g_autofree char *plot = candidate_name(rank, "svg"), *parameters = candidate_name(rank, "par");
        if (!may_write(folder, plot, &plot_kind, error) ||
            !may_write(folder, parameters, &parameters_kind, error))
            return false;
    }
    return may_write(folder, "index.html", &page_kind, error) &&
           may_write(folder, SCRIPT_NAME, &handover_script_kind, error) &&
           may_write(folder, CANDFILE_NAME, &handover_candfile_kind, error) &&
           may_write(folder, "candidates.csv", &csv_kind, error) &&
           may_write(folder, "candidates.json", &json_kind, error);
}

/* An earlier run's candidates would pass for this one's. */
static void remove_candidates(const char *folder)
{
    for (unsigned i = 0; i < 2 * PLOT_LIMIT; i++) {
        g_autofree char *name = candidate_name(1 + i / 2, i % 2 ? "par" : "svg"),
                        *path = g_build_filename(folder, name, NULL), *temporary = file_temporary(path);
        unlink(temporary);
        if (kind_matches(i % 2 ? &parameters_kind : &plot_kind, path))
            unlink(path);
    }
}

static bool write_report(const struct settings *settings, GArray *signals, const GPtrArray *trials,
                         char **notes, GError **error)
{
    const char *folder = settings->out_dir;
    if (g_mkdir_with_parents(folder, 0777) != 0)
        return error_system(error, "cannot make %s", folder);
    if (!check_folder(folder, MIN(settings->plots, signals->len), error))
        return false;
    remove_candidates(folder);
    g_autoptr(GString) plots = g_string_new(NULL);
    for (unsigned i = 0; i < MIN(settings->plots, signals->len); i++)
        if (!write_candidate(settings, i + 1, &g_array_index(signals, struct signal, i), trials, plots,
                             error))
            return false;
    g_autoptr(GString) csv = ranking_format(signals, G_MAXUINT, RANKING_CSV),
                       json = ranking_format(signals, G_MAXUINT, RANKING_JSON);
    g_autoptr(GString) table = ranking_format(
        signals, MAX(settings->top ? settings->top : SHOWN_ROWS, settings->plots), RANKING_HTML);
    g_autoptr(GString) page = g_string_new(page_start);
    g_string_append_printf(
        page,
        "<p>Results: %u. Distinct signals: %u. Significance is minus the decimal logarithm of the chance "
        "that "
        "noise gives one sum this large. <i>log FA</i> is the decimal logarithm of how many such "
        "signals noise would give in the whole search: above &minus;2, suspect noise.</p>\n"
        "<div><table>\n%s</table></div>\n",
        trials->len, signals->len, table->str);
    for (char **note = notes; *note; note++) {
        g_autofree char *escaped = plot_escape(*note);
        g_string_append_printf(page, "<p>Note: %s.</p>\n", escaped);
    }
    g_string_append(page, plots->str);
    g_auto(Handover) handover = handover_make(signals);
    return write_text(folder, SCRIPT_NAME, handover.script->str, error) &&
           write_text(folder, CANDFILE_NAME, handover.candfile->str, error) &&
           write_text(folder, "candidates.csv", csv->str, error) &&
           write_text(folder, "candidates.json", json->str, error) &&
           write_text(folder, "index.html", g_string_append(page, "</html>\n")->str, error);
}

static void print_table(const struct settings *settings, const GArray *signals)
{
    enum ranking_style style = settings->csv ? RANKING_CSV : settings->json ? RANKING_JSON : RANKING_TEXT;
    unsigned rows = settings->top ? settings->top : style == RANKING_TEXT ? SHOWN_ROWS : G_MAXUINT;
    g_autoptr(GString) table = ranking_format(signals, rows, style);
    fputs(style == RANKING_TEXT && signals->len == 0 ? "no candidates\n" : table->str, stdout);
    if (style != RANKING_TEXT)
        return;
    if (signals->len > rows)
        printf("and %u more; see --top\n", signals->len - rows);
    g_autofree char *folder = settings->out_dir ? log_printable(settings->out_dir) : NULL;
    if (folder)
        printf("plots: %s/index.html\n", folder);
    else if (signals->len > 0)
        puts("-o DIR also writes plots, and files for folding");
}

static bool inspect(void *data, G_GNUC_UNUSED unsigned given, GError **error)
{
    const struct settings *settings = data;
    if (settings->csv && settings->json)
        return error_set(error, ERROR_USAGE, "--csv does not go with --json");
    if (settings->series && !g_file_test(settings->series, G_FILE_TEST_EXISTS))
        return error_set(error, ERROR_IO, "--series: there is no %s", settings->series);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free),
                         trials = g_ptr_array_new_with_free_func(sift_free_trial);
    g_autoptr(GArray) known = settings->known ? known_read(settings->known, error) : NULL;
    if ((settings->known && !known) || !list_results(paths, settings->operands, error))
        return false;
    for (unsigned i = 0; i < paths->len; i++) {
        g_autoptr(GError) problem = NULL;
        struct trial *trial =
            sift_read_trial(paths->pdata[i], settings->series, paths->len == 1 ? error : &problem);
        if (trial)
            g_ptr_array_add(trials, trial);
        else if (problem)
            log_error("%s", problem->message);
        else
            return false;
    }
    if (trials->len > 0) {
        g_autoptr(GArray) signals = sift_signals(trials);
        if (known)
            notes_name_known(signals, known);
        g_auto(GStrv) notes = notes_of_limits(trials, signals);
        if (settings->out_dir && !write_report(settings, signals, trials, notes, error))
            return false;
        print_table(settings, signals);
        fflush(stdout);
        for (char **note = notes; *note; note++)
            log_warning("%s", *note);
    }
    return trials->len == paths->len || error_set(error, ERROR_FORMAT, "%u of %u results were left out",
                                                  paths->len - trials->len, paths->len);
}

int inspect_main(const char *const *args)
{
    static const struct command command = {
        "inspect [FLAGS] RESULT|FOLDER...",
        "Merges harmonics and neighbours across DM trials into a ranked table, and plots the best.", flags,
        inspect};
    return command_run(&command, args,
                       &(struct settings){g_ptr_array_new_with_free_func(g_free), .plots = 5});
}
