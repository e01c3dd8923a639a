#include "workunits/result.h"

#include <stdlib.h>

#include "common/log.h"
#include "workunits/chance.h"

static int descending(double a, double b)
{
    return (a < b) - (a > b);
}

static int by_rank(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->significance != b->significance)
        return descending(a->significance, b->significance);
    if (a->power != b->power)
        return descending(a->power, b->power);
    return a->bin != b->bin ? descending(a->bin, b->bin) : descending(b->harmonics, a->harmonics);
}

static bool has_bin(const struct candidate *ranked, uint32_t count, uint32_t bin)
{
    for (uint32_t i = 0; i < count; i++)
        if (ranked[i].bin == bin)
            return true;
    return false;
}

uint32_t result_rank(const struct toplist lists[BACKEND_LEVELS], struct candidate ranked[RESULT_SIZE])
{
    struct candidate all[BACKEND_LEVELS * TOPLIST_SIZE];
    uint32_t total = 0, count = 0;
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++) {
        uint32_t harmonics = 1u << level;
        for (uint32_t i = 0; i < lists[level].count; i++) {
            const struct hit *hit = &lists[level].entries[i];
            all[total++] = (struct candidate){hit->bin, hit->template_index, harmonics,
                                              (double)hit->sum / sqrtf((float)harmonics),
                                              chance_significance(harmonics, hit->sum)};
        }
    }
    qsort(all, total, sizeof *all, by_rank);
    for (uint32_t i = 0; i < total && count < RESULT_SIZE; i++)
        if (all[i].significance > 0 && !has_bin(ranked, count, all[i].bin))
            ranked[count++] = all[i];
    return count;
}

static void append_identity(GString *text, const char *label, int id, const char *name)
{
    g_autofree char *printable = log_printable(name && *name ? name : "unknown");
    g_string_append_printf(text, "%% %s: %d (%s)\n", label, id, printable);
}

/* The labels are the official program's, for the sake of readers that expect them. */
static void append_header(GString *text, const struct result_author *author)
{
    append_identity(text, "User", author->user_id, author->user_name);
    append_identity(text, "Host", author->host_id, author->host_cpid);
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *date = g_date_time_format(now, "%Y-%m-%dT%H:%M:%S+00:00");
    g_string_append_printf(text, "%% Date: %s\n%% Exec: pulsard-search\n", date);
    g_string_append(text, "% ERP git id: " PACKAGE_NAME "-" PACKAGE_VERSION "\n% BOINC rev.: unknown\n\n");
}

GString *result_format(const struct candidate *ranked, uint32_t count, const struct orbit_elements *bank,
                       double duration, const struct result_author *author)
{
    GString *text = g_string_new(NULL);
    append_header(text, author ? author : &(struct result_author){0});
    for (const struct candidate *line = ranked; line < ranked + count; line++) {
        const struct orbit_elements *orbit = &bank[line->template_index];
        g_string_append_printf(text, "%.12f %.12f %.12f %.12f %g %g %u\n", line->bin * (1 / duration),
                               orbit->period, orbit->radius, orbit->phase, line->power, line->significance,
                               line->harmonics);
    }
    return g_string_append(text, "%DONE%\n");
}
