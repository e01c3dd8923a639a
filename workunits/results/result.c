#include "workunits/results/result.h"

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

/* An array of struct candidate, most significant first and one for each bin. */
static GArray *rank(const GArray *hits, double (*significance)(unsigned terms, double sum))
{
    GArray *ranked = g_array_sized_new(FALSE, FALSE, sizeof(struct candidate), hits->len);
    for (unsigned i = 0; i < hits->len; i++) {
        const struct hit *hit = &g_array_index(hits, struct hit, i);
        uint32_t harmonics = 1u << hit->level;
        struct candidate candidate = {hit->bin, hit->template_index, harmonics,
                                      (double)hit->sum / sqrtf((float)harmonics),
                                      significance(harmonics, hit->sum)};
        g_array_append_val(ranked, candidate);
    }
    g_array_sort(ranked, by_rank);
    g_autoptr(GHashTable) bins = g_hash_table_new(NULL, NULL);
    struct candidate *all = (void *)ranked->data;
    unsigned count = 0;
    for (unsigned i = 0; i < ranked->len; i++)
        if (all[i].significance > 0 && g_hash_table_add(bins, GUINT_TO_POINTER(all[i].bin)))
            all[count++] = all[i];
    return g_array_set_size(ranked, count);
}

uint32_t result_rank(const struct toplist lists[BACKEND_LEVELS], struct candidate ranked[RESULT_SIZE])
{
    g_autoptr(GArray) hits = g_array_new(FALSE, FALSE, sizeof(struct hit));
    for (int level = 0; level < BACKEND_LEVELS; level++)
        g_array_append_vals(hits, lists[level].entries, lists[level].count);
    g_autoptr(GArray) all = rank(hits, chance_significance);
    uint32_t count = MIN(all->len, RESULT_SIZE);
    for (uint32_t i = 0; i < count; i++)
        ranked[i] = g_array_index(all, struct candidate, i);
    return count;
}

static double frequency_of(uint32_t bin, const struct result_frame *frame)
{
    return bin * (1 / frame->duration);
}

/* Fills in all but the header. */
static void make_lines(struct resultfile *result, const GArray *hits, double cut,
                       const struct result_frame *frame)
{
    g_autoptr(GArray) ranked = rank(hits, frame->search ? chance_true_significance : chance_significance);
    result->search = json_deep_copy(frame->search);
    result->count = ranked->len;
    result->lines = g_new(struct result_line, ranked->len + 1);
    for (uint32_t i = 0; i < result->count; i++) {
        const struct candidate *each = &g_array_index(ranked, struct candidate, i);
        result->lines[i] =
            (struct result_line){frequency_of(each->bin, frame), frame->bank[each->template_index],
                                 each->power, each->significance, each->harmonics};
    }
    resultfile_trim(result, cut);
    resultfile_put_fundamental_first(result);
}

static struct hit hit_of(const GArray *hits, const struct result_line *line, const struct result_frame *frame)
{
    for (unsigned i = 0; i < hits->len; i++) {
        struct hit hit = g_array_index(hits, struct hit, i);
        if (frequency_of(hit.bin, frame) == line->frequency && 1u << hit.level == line->harmonics)
            return hit;
    }
    return (struct hit){0};
}

bool result_find_culprit(const struct findings *findings, const struct result_frame *frame,
                         struct hit *culprit)
{
    g_autoptr(GArray) hits = findings_hits(findings);
    g_auto(ResultFile) result = {0};
    double cut = findings_cut(findings);
    make_lines(&result, hits, cut, frame);
    if (cut == 0 &&
        result.count < (findings_are_narrow(findings) ? RESULT_SIZE : RESULT_LIMIT - FINDINGS_REMOVED_LIMIT))
        return false;
    if (!findings_are_narrow(findings)) {
        *culprit = findings_plainest(findings);
        return findings_may_remove(findings, culprit);
    }
    /* A line that subtracting has left as it was may be a fraction of the spin, at which the fit has found
     * another signal. The spin's own line sums fewer harmonics. */
    uint32_t most = UINT32_MAX;
    for (const struct result_line *line = result.lines; line < result.lines + result.count; line++) {
        if (line->harmonics >= most)
            continue;
        *culprit = hit_of(hits, line, frame);
        if (findings_may_remove(findings, culprit))
            return true;
        if (most != UINT32_MAX)
            break;
        most = line->harmonics;
    }
    return false;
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

bool result_write(const struct output *output, const struct findings *findings,
                  const struct result_frame *frame, const struct result_author *author, GError **error)
{
    GString *header = g_string_new(NULL);
    append_header(header, author ? author : &(struct result_author){0}, output->mark);
    g_auto(ResultFile) result = {g_string_free(header, FALSE)};
    g_autoptr(GArray) hits = findings_hits(findings);
    g_array_append_vals(hits, findings->removed, findings->removed_count);
    make_lines(&result, hits, findings_cut(findings), frame);
    for (uint32_t i = 0; i < findings->removed_count; i++)
        resultfile_note_removed(&result, frequency_of(findings->removed[i].bin, frame));
    return output_write(output, &result, error);
}
