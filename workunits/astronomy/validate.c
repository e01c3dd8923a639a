/* `validate` and `merge`: what a project does with the results of many machines. */
#include <stdio.h>

#include "workunits/astronomy/command.h"
#include "workunits/program/commands.h"
#include "workunits/results/agreement.h"
#include "workunits/results/resultfile.h"

struct settings {
    GPtrArray *files;
    double tolerance;
    bool strict;
    char *output, *series;
};

#define FIELD(name) offsetof(struct settings, name)

static bool compare(const struct resultfile results[2], const struct settings *settings, GError **error)
{
    struct agreement tally;
    if (!agreement_check(results, (const char *const *)settings->files->pdata, settings->tolerance,
                         settings->strict, &tally, error))
        return false;
    if (tally.is_rough)
        printf("the results agree: %u clear candidates are alike, as far as they can be where each part of a "
               "bank has removed a bright signal by itself\n",
               tally.alike);
    else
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
        {0, "strict", NULL, "allow no more than that for a merged result either", FLAG_SWITCH, FIELD(strict)},
        COMMAND_HELP_FLAG,
        {.type = FLAG_LIST, .offset = FIELD(files)},
    };
    static const struct command command = {
        "validate [FLAGS] RESULT [RESULT]",
        "Exits with 0 if two results agree and with 1 if not; or checks the form of one.", flags, validate};
    return command_run(&command, args,
                       &(struct settings){g_ptr_array_new_with_free_func(g_free), AGREEMENT_TOLERANCE});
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
