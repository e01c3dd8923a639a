/* `validate` and `merge`: what a project does with the results of many machines. */
#include <math.h>
#include <stdio.h>

#include "workunits/astronomy/command.h"
#include "workunits/chance.h"
#include "workunits/program/commands.h"
#include "workunits/resultfile.h"

#define NEAR_TIE_LIMIT 2
#define ORBIT_TOLERANCE 1e-9

struct settings {
    GPtrArray *files;
    double tolerance;
    char *output, *series;
};

#define FIELD(name) offsetof(struct settings, name)

static bool is_close(double a, double b, double tolerance)
{
    return fabs(a - b) <= tolerance * fmax(fabs(a), fabs(b));
}

static bool as_significant(const struct resultfile *result, double a, double b, double tolerance)
{
    double most = result->search ? INFINITY : OFF_THE_SCALE;
    return is_close(fmin(a, most), fmin(b, most), tolerance);
}

static const struct result_line *find_line(const struct resultfile *result, double frequency)
{
    for (uint32_t i = 0; i < result->count; i++)
        if (fabs(result->lines[i].frequency - frequency) < 1e-10)
            return &result->lines[i];
    return NULL;
}

static bool is_same_template(const struct result_line *a, const struct result_line *b)
{
    return a->harmonics == b->harmonics && fabs(a->orbit.period - b->orbit.period) <= ORBIT_TOLERANCE &&
           fabs(a->orbit.radius - b->orbit.radius) <= ORBIT_TOLERANCE &&
           fabs(a->orbit.phase - b->orbit.phase) <= ORBIT_TOLERANCE;
}

/* The significance under which a line is missing from this result, as far as its file tells. */
static double lower_edge(const struct resultfile *result)
{
    if (result->search && result->count < RESULT_SIZE)
        return resultfile_number(result, "threshold");
    return result->count > 0 ? result->lines[result->count - 1].significance : NAN;
}

struct tally {
    unsigned same, near_ties;
};

/* Transforms round differently, so a line may go to another template that is as strong, or drop off the end.
 */
static bool find_all(const struct resultfile results[2], int side, const struct settings *settings,
                     struct tally *tally, GError **error)
{
    const struct resultfile *own = &results[side], *other = &results[1 - side];
    const char *own_path = settings->files->pdata[side], *other_path = settings->files->pdata[1 - side];
    for (const struct result_line *line = own->lines; line < own->lines + own->count; line++) {
        const struct result_line *twin = find_line(other, line->frequency);
        double rival = twin ? twin->significance : lower_edge(other);
        bool same = twin && is_same_template(line, twin);
        if (isnan(rival) || !as_significant(own, line->significance, rival, settings->tolerance) ||
            (same && !is_close(line->power, twin->power, settings->tolerance)))
            return error_set(error, ERROR_MISMATCH,
                             "the results differ: %s has %.6f Hz with a power of %g, which %s %s", own_path,
                             line->frequency, line->power, other_path, twin ? "has with another" : "lacks");
        tally->same += same && side == 0;
        tally->near_ties += !twin || (!same && side == 0);
    }
    return true;
}

static bool compare(const struct resultfile results[2], const struct settings *settings, GError **error)
{
    char **paths = (char **)settings->files->pdata;
    if (!resultfile_same_search(&results[0], &results[1]) ||
        (results[0].search &&
         resultfile_number(&results[0], "templates") != resultfile_number(&results[1], "templates")))
        return error_set(error, ERROR_MISMATCH,
                         "the results differ: %s and %s come from other inputs or flags", paths[0], paths[1]);
    struct tally tally = {0};
    if (!find_all(results, 0, settings, &tally, error) || !find_all(results, 1, settings, &tally, error))
        return false;
    if (tally.near_ties > NEAR_TIE_LIMIT)
        return error_set(error, ERROR_MISMATCH,
                         "the results differ: %s and %s have %u near-ties, and %d are allowed", paths[0],
                         paths[1], tally.near_ties, NEAR_TIE_LIMIT);
    printf("the results agree: %u candidates are the same, and %u are near-ties\n", tally.same,
           tally.near_ties);
    return true;
}

static bool validate(void *data, G_GNUC_UNUSED unsigned given, GError **error)
{
    const struct settings *settings = data;
    unsigned count = settings->files->len;
    if (count < 1 || count > 2)
        return error_set(error, ERROR_VALUE, "validate takes one result or two; see --help");
    struct resultfile results[2] = {0};
    bool good = resultfile_read(&results[0], settings->files->pdata[0], error);
    if (good && count == 1)
        printf("the result is well formed, with %u candidates\n", results[0].count);
    else if (good)
        good = resultfile_read(&results[1], settings->files->pdata[1], error) &&
               compare(results, settings, error);
    resultfile_clear(&results[0]);
    resultfile_clear(&results[1]);
    return good;
}

int validate_main(const char *const *args)
{
    static const struct flag flags[] = {
        {0, "tolerance", "FRACTION", "by which powers may differ (0.001)", FLAG_DOUBLE, FIELD(tolerance), 0,
         0.5},
        COMMAND_HELP_FLAG,
        {.type = FLAG_LIST, .offset = FIELD(files)},
    };
    static const struct command command = {
        "validate [FLAGS] RESULT [RESULT]",
        "Exits with 0 if two results agree and with 1 if not; or checks the form of one.", flags, validate};
    return command_run(&command, args, &(struct settings){g_ptr_array_new_with_free_func(g_free), 1e-3});
}

static bool merge(void *data, G_GNUC_UNUSED unsigned given, GError **error)
{
    const struct settings *settings = data;
    char **paths = (char **)settings->files->pdata;
    if (settings->files->len == 0)
        return error_set(error, ERROR_VALUE, "merge needs results; see --help");
    g_auto(ResultFile) whole = {0};
    if (!command_check_output(settings->output, error) || !resultfile_read(&whole, paths[0], error))
        return false;
    for (unsigned i = 1; i < settings->files->len; i++) {
        g_auto(ResultFile) part = {0};
        if (!resultfile_read(&part, paths[i], error))
            return false;
        if (!resultfile_same_search(&whole, &part))
            return error_set(error, ERROR_MISMATCH, "%s comes from another series or other flags than %s",
                             paths[i], paths[0]);
        resultfile_merge(&whole, &part);
    }
    if (settings->series && whole.search) {
        g_autofree char *path = g_canonicalize_filename(settings->series, NULL);
        json_object_set_new(whole.search, "series", json_string(path));
    }
    return resultfile_write(&whole, settings->output, error);
}

int merge_main(const char *const *args)
{
    static const struct flag flags[] = {
        {'o', "output-file", "FILE", "the merged result", FLAG_TEXT, FIELD(output)},
        {0, "series", "FILE", "where inspect will find the series", FLAG_TEXT, FIELD(series)},
        COMMAND_HELP_FLAG,
        {.type = FLAG_LIST, .offset = FIELD(files)},
    };
    static const struct command command = {
        "merge -o FILE [FLAGS] RESULT...",
        "Joins the results of a bank's parts, given in the bank's order, into that of the whole bank.", flags,
        merge};
    return command_run(&command, args, &(struct settings){g_ptr_array_new_with_free_func(g_free)});
}
