#include "workunits/results/agreement.h"

#include <math.h>

#include "common/error.h"
#include "workunits/results/chance.h"

#define NEAR_TIE_LIMIT 2 /* for each RESULT_SIZE lines */
#define ORBIT_TOLERANCE 1e-9
#define REFIT_TOLERANCE 0.2
#define CLEAR_FACTOR 2 /* of the least significance that is listed */

static bool is_refitted(const struct resultfile *result)
{
    return json_is_true(json_object_get(result->search, "merged"));
}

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
    if (result->search)
        return fmax(resultfile_number(result, "threshold"), resultfile_cut(result));
    return result->count > 0 ? result->lines[result->count - 1].significance : NAN;
}

/* Transforms round differently, so a line may go to another template that is as strong, or drop off the end.
 */
static bool find_all(const struct resultfile results[2], const char *const paths[2], int side,
                     double tolerance, struct agreement *tally, GError **error)
{
    const struct resultfile *own = &results[side], *other = &results[1 - side];
    const char *own_path = paths[side], *other_path = paths[1 - side];
    for (const struct result_line *line = own->lines; line < own->lines + own->count; line++) {
        const struct result_line *twin = find_line(other, line->frequency);
        double rival = twin ? twin->significance : lower_edge(other);
        bool same = twin && is_same_template(line, twin);
        if (isnan(rival) || !as_significant(own, line->significance, rival, tolerance) ||
            (same && !is_close(line->power, twin->power, tolerance)))
            return error_set(error, ERROR_MISMATCH,
                             "the results differ: %s has %.6f Hz with a power of %g, which %s %s", own_path,
                             line->frequency, line->power, other_path, twin ? "has with another" : "lacks");
        tally->same += same && side == 0;
        tally->near_ties += !twin || (!same && side == 0);
    }
    return true;
}

static bool has_near(const struct resultfile *result, const struct result_line *line)
{
    double reach = 1 / resultfile_number(result, "duration_s");
    bool removed = resultfile_has_removed(result, line->frequency, reach);
    for (const struct result_line *other = result->lines; other < result->lines + result->count; other++)
        if (fabs(other->frequency - line->frequency) < reach &&
            (removed || is_close(other->significance, line->significance, REFIT_TOLERANCE)))
            return true;
    return false;
}

/* Each part of a merged result has removed its bright signals by itself, and lists them as its own templates
 * see them. So it holds the other result's clear lines only roughly, and may have more. */
static bool find_roughly(const struct resultfile results[2], const char *const paths[2], int side,
                         struct agreement *tally, GError **error)
{
    const struct resultfile *own = &results[side], *other = &results[1 - side];
    double reach = 1 / resultfile_number(own, "duration_s");
    double clear = CLEAR_FACTOR * fmin(lower_edge(own), lower_edge(other));
    for (const struct result_line *line = own->lines; line < own->lines + own->count; line++) {
        if (line->significance < clear ||
            (is_refitted(own) && resultfile_has_removed(own, line->frequency, reach)))
            continue;
        if (!has_near(other, line))
            return error_set(
                error, ERROR_MISMATCH,
                "the results differ: %s has %.6f Hz with a power of %g, and %s has nothing like it",
                paths[side], line->frequency, line->power, paths[1 - side]);
        tally->alike += side == 0;
    }
    return true;
}

bool agreement_check(const struct resultfile results[2], const char *const paths[2], double tolerance,
                     bool strict, struct agreement *tally, GError **error)
{
    if (!resultfile_same_search(&results[0], &results[1]) ||
        (results[0].search &&
         resultfile_number(&results[0], "templates") != resultfile_number(&results[1], "templates")))
        return error_set(error, ERROR_MISMATCH,
                         "the results differ: %s and %s come from other inputs or flags", paths[0], paths[1]);
    bool both_removed =
        json_object_get(results[0].search, "removed") && json_object_get(results[1].search, "removed");
    *tally = (struct agreement){.is_rough = !strict && both_removed &&
                                            is_refitted(&results[0]) != is_refitted(&results[1])};
    if (tally->is_rough)
        return find_roughly(results, paths, 0, tally, error) && find_roughly(results, paths, 1, tally, error);
    if (!find_all(results, paths, 0, tolerance, tally, error) ||
        !find_all(results, paths, 1, tolerance, tally, error))
        return false;
    unsigned allowed = NEAR_TIE_LIMIT * MAX((results[0].count + RESULT_SIZE - 1) / RESULT_SIZE, 1);
    return tally->near_ties <= allowed ||
           error_set(error, ERROR_MISMATCH,
                     "the results differ: %s and %s have %u near-ties, and %u are allowed", paths[0],
                     paths[1], tally->near_ties, allowed);
}
