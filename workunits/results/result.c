#include "workunits/results/result.h"

#include <stdlib.h>

#include "common/log.h"
#include "workunits/results/chance.h"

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

static uint32_t rank(const struct toplist lists[BACKEND_LEVELS],
                     double (*significance)(unsigned terms, double sum), struct candidate ranked[RESULT_SIZE])
{
    struct candidate all[BACKEND_LEVELS * TOPLIST_SIZE];
    uint32_t total = 0, count = 0;
    for (uint32_t level = 0; level < BACKEND_LEVELS; level++) {
        uint32_t harmonics = 1u << level;
        for (uint32_t i = 0; i < lists[level].count; i++) {
            const struct hit *hit = &lists[level].entries[i];
            all[total++] = (struct candidate){hit->bin, hit->template_index, harmonics,
                                              (double)hit->sum / sqrtf((float)harmonics),
                                              significance(harmonics, hit->sum)};
        }
    }
    qsort(all, total, sizeof *all, by_rank);
    for (uint32_t i = 0; i < total && count < RESULT_SIZE; i++)
        if (all[i].significance > 0 && !has_bin(ranked, count, all[i].bin))
            ranked[count++] = all[i];
    return count;
}

uint32_t result_rank(const struct toplist lists[BACKEND_LEVELS], struct candidate ranked[RESULT_SIZE])
{
    return rank(lists, chance_significance, ranked);
}

static void append_identity(GString *text, const char *label, int id, const char *name)
{
    g_autofree char *printable = log_printable(name && *name ? name : "unknown");
    g_string_append_printf(text, "%% %s: %d (%s)\n", label, id, printable);
}

/* The labels are the official program's, for the sake of readers that expect them. */
static void append_header(GString *text, const struct result_author *author, const char *mark)
{
    append_identity(text, "User", author->user_id, author->user_name);
    append_identity(text, "Host", author->host_id, author->host_cpid);
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *date = g_date_time_format(now, "%Y-%m-%dT%H:%M:%S+00:00");
    g_string_append_printf(text, "%% Date: %s\n%% Exec: pulsard-search\n", date);
    g_string_append_printf(text, "%s%s+%s\n%% BOINC rev.: unknown\n", RESULTFILE_PROGRAM, PACKAGE_VERSION,
                           mark);
}

bool result_write(const struct output *output, const struct toplist lists[BACKEND_LEVELS],
                  const struct orbit_elements *bank, double duration, json_t *search,
                  const struct result_author *author, GError **error)
{
    g_autoptr(GString) header = g_string_new(NULL);
    append_header(header, author ? author : &(struct result_author){0}, output->mark);
    struct candidate ranked[RESULT_SIZE];
    struct resultfile result = {header->str, search,
                                rank(lists, search ? chance_true_significance : chance_significance, ranked)};
    for (uint32_t i = 0; i < result.count; i++)
        result.lines[i] = (struct result_line){ranked[i].bin * (1 / duration), bank[ranked[i].template_index],
                                               ranked[i].power, ranked[i].significance, ranked[i].harmonics};
    resultfile_put_fundamental_first(&result);
    return output_write(output, &result, error);
}
