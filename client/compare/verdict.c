#include "client/compare/verdict.h"

#include <math.h>

#include "client/base/values.h"

/* Smaller differences between groups explain nothing. */
#define NOTABLE_CLOCK 0.02
#define NOTABLE_SHARERS 0.25

enum verdict { FASTER, SLOWER, SAME, TOO_FEW, UNKNOWN };
static const char *const verdict_names[] = {"faster", "slower", "same", "too_few", "unknown"};

/* A difference counts only if the whole interval is beyond the margin, and likeness only if it is all within.
 */
static enum verdict judge(struct interval ratio, double margin)
{
    if (isnan(ratio.value))
        return UNKNOWN;
    if (ratio.low > 1 + margin)
        return SLOWER;
    if (ratio.high < 1 / (1 + margin))
        return FASTER;
    return ratio.low >= 1 / (1 + margin) && ratio.high <= 1 + margin ? SAME : TOO_FEW;
}

static bool is_decided(enum verdict verdict)
{
    return verdict == FASTER || verdict == SLOWER;
}

static double percent(double ratio)
{
    return 100 * (ratio - 1);
}

static void note(json_t *notes, const char *format, ...) G_GNUC_PRINTF(2, 3);
static void note(json_t *notes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(notes, json_vsprintf(format, arguments));
    va_end(arguments);
}

static json_t *say_verdict(const struct contest *contest, enum verdict verdict, struct interval ratio,
                           double margin)
{
    const struct group *group = contest->group, *baseline = contest->baseline;
    if (verdict == UNKNOWN)
        return json_sprintf("The GPU time of %s is unknown, so %s cannot be called faster or slower than %s.",
                            (group->gpu.mean > 0 ? baseline : group)->phrase, group->phrase,
                            baseline->phrase);
    if (isnan(ratio.low))
        return json_sprintf(
            "Too few tasks to say how %s compares with %s: they have %d and %d with a GPU time, "
            "and each needs %d.",
            group->phrase, baseline->phrase, group->gpu.count, baseline->gpu.count, INTERVAL_LEAST_COUNT);
    g_autofree char *range =
        g_strdup_printf("95 %% interval: %+.1f to %+.1f %%", percent(ratio.low), percent(ratio.high));
    if (verdict == TOO_FEW)
        return json_sprintf(
            "Too few tasks to say how %s compares with %s: its GPU time for the same work differs "
            "by %+.1f %% (%s).",
            group->phrase, baseline->phrase, percent(ratio.value), range);
    g_autofree char *subject = g_strdup(group->phrase);
    if (contest->by == BY_NEIGHBOURS) /* any other name keeps its spelling */
        *subject = g_ascii_toupper(*subject);
    if (verdict == SAME)
        return json_sprintf("%s is as fast as %s: their GPU times for the same work are within %g %% (%s).",
                            subject, baseline->phrase, round(1000 * margin) / 10, range);
    return json_sprintf("%s is %s than %s: it needs %.1f %% %s GPU time for the same work (%s).", subject,
                        verdict_names[verdict], baseline->phrase, fabs(percent(ratio.value)),
                        verdict == SLOWER ? "more" : "less", range);
}

static double idle_part(const struct group *group)
{
    return 1 - group->share.mean - group->waiting.mean;
}

/* Elapsed time is GPU time, plus waiting for others, plus time in which the card was not asked for anything.
 */
static char *explain_elapsed(const struct group *group, const struct group *baseline)
{
    if (group->sharers.count && baseline->sharers.count &&
        fabs(group->sharers.mean - baseline->sharers.mean) > NOTABLE_SHARERS)
        return g_strdup_printf("it ran %.1f at once on the card, against %.1f", group->sharers.mean,
                               baseline->sharers.mean);
    if (!group->waiting.count || !baseline->waiting.count)
        return NULL;
    double waited_s =
        group->waiting.mean * group->elapsed.mean - baseline->waiting.mean * baseline->elapsed.mean;
    double idled_s = idle_part(group) * group->elapsed.mean - idle_part(baseline) * baseline->elapsed.mean;
    if (fabs(idled_s) > fabs(waited_s))
        return g_strdup_printf("it left the card idle for %.0f %% of its run, against %.0f %%",
                               100 * fmax(0, idle_part(group)), 100 * fmax(0, idle_part(baseline)));
    return g_strdup_printf("it got %.0f %% of the card, against %.0f %%, and its neighbours the rest",
                           100 * group->share.mean, 100 * baseline->share.mean);
}

static bool note_elapsed(const struct contest *contest, enum verdict verdict, struct interval gpu,
                         json_t *notes)
{
    struct interval elapsed = interval_of_ratio(&contest->group->elapsed, &contest->baseline->elapsed);
    enum verdict seeming = judge(elapsed, contest->margin);
    bool apart =
        elapsed.low > gpu.high * (1 + contest->margin) || elapsed.high * (1 + contest->margin) < gpu.low;
    bool outside = elapsed.value > gpu.high || elapsed.value < gpu.low;
    bool differs = apart || (outside && seeming != verdict && (is_decided(seeming) || seeming == SAME));
    if (!differs && !(is_decided(seeming) && !is_decided(verdict)))
        return false;
    g_autofree char *why = explain_elapsed(contest->group, contest->baseline);
    const char *lead =
        differs ? "Elapsed time tells a different story" : "Elapsed time alone cannot settle it";
    note(notes, "%s: %s takes %.1f %% %s than %s%s%s.", lead, contest->group->phrase,
         fabs(percent(elapsed.value)), elapsed.value > 1 ? "longer" : "less time", contest->baseline->phrase,
         why ? "; " : "", why ? why : "");
    return differs;
}

/* How much longer a part of the run takes; 0 unless that is surely over the margin of the whole run. */
static double find_loss(const struct contest *contest, const struct sample *own, const struct sample *other)
{
    struct interval ours = interval_of_mean(own), theirs = interval_of_mean(other);
    double loss_s = ours.value - theirs.value;
    double least_s =
        contest->margin * (contest->baseline->kernels.mean + contest->baseline->gaps.mean) +
        groups_unshared_error(contest->group, contest->baseline) * contest->baseline->kernels.mean;
    return loss_s - hypot(ours.high - ours.value, theirs.high - theirs.value) > least_s ? loss_s : 0;
}

/* Among the costliest that both have. */
static void note_kernel(const struct contest *contest, double loss_s, json_t *notes)
{
    json_auto_t *ours = groups_kernels(contest->group), *theirs = groups_kernels(contest->baseline);
    const char *worst = NULL;
    double worst_s = loss_s / 4;
    for (void *at = json_object_iter(ours); at; at = json_object_iter_next(ours, at)) {
        const char *name = json_object_iter_key(at);
        double more_s = values_get_real(ours, name) - values_get_reading(theirs, name);
        worst = more_s > worst_s ? name : worst;
        worst_s = fmax(more_s, worst_s);
    }
    if (worst)
        note(notes, "The kernel %s lost most: it takes %.1f s a task, against %.1f s.", worst,
             values_get_real(ours, worst), values_get_real(theirs, worst));
}

/* Returns where the time was lost, or NULL. Neighbours fill gaps, so those compare only in like company. */
static const char *note_profile(const struct contest *contest, json_t *notes)
{
    const struct group *group = contest->group, *baseline = contest->baseline;
    bool alike = fabs(group->sharers.mean - baseline->sharers.mean) <= NOTABLE_SHARERS;
    double kernels_s = find_loss(contest, &group->kernels, &baseline->kernels);
    double gaps_s = alike ? find_loss(contest, &group->gaps, &baseline->gaps) : 0;
    if (kernels_s == 0 && gaps_s == 0)
        return NULL;
    note(notes,
         "The time was lost %s: a task takes %.1f s in kernels and %.1f s between them, against %.1f s and "
         "%.1f s.",
         gaps_s == 0      ? "in kernels"
         : kernels_s == 0 ? "between kernels"
                          : "in kernels and between them",
         group->kernels.mean, group->gaps.mean, baseline->kernels.mean, baseline->gaps.mean);
    if (kernels_s > 0)
        note_kernel(contest, kernels_s, notes);
    return gaps_s == 0 ? "kernels" : kernels_s == 0 ? "gaps" : "both";
}

static void note_other_differences(const struct contest *contest, json_t *notes)
{
    const struct group *group = contest->group, *baseline = contest->baseline;
    static const enum grouping traits[] = {BY_VERSION, BY_BACKEND, BY_SYNC, BY_DRIVER};
    for (size_t i = 0; i < G_N_ELEMENTS(traits); i++) {
        const char *own = groups_common_trait(group, traits[i]),
                   *other = groups_common_trait(baseline, traits[i]);
        if (traits[i] != contest->by && g_strcmp0(own, other) != 0)
            note(notes, "The %s differs too: %s against %s.", groups_names[traits[i]], own ? own : "several",
                 other ? other : "several");
    }
}

/* Returns by what factor that may have changed the group's GPU time against the baseline's, or 1. */
static double note_clock(const struct contest *contest, const char *name, const struct sample *own,
                         const struct sample *other, json_t *notes)
{
    double factor = other->mean / own->mean, larger = fmax(factor, 1 / factor);
    if (contest->by == BY_DEVICE || !own->count || !other->count || !(larger > 1 + NOTABLE_CLOCK))
        return 1;
    const struct group *slowed = factor > 1 ? contest->group : contest->baseline;
    note(
        notes,
        "The card's %s was lower for %s: %.0f against %.0f MHz, which can add up to %.1f %% to its GPU time.",
        name, slowed->phrase, fmin(own->mean, other->mean), fmax(own->mean, other->mean), percent(larger));
    return factor;
}

/* Returns whether the verdict could be another at equal clocks. Work depends on a clock at most in
 * proportion. */
static bool note_clocks(const struct contest *contest, struct interval ratio, double margin, json_t *notes)
{
    const struct group *group = contest->group, *baseline = contest->baseline;
    const double factors[] = {
        note_clock(contest, "clock", &group->clock, &baseline->clock, notes),
        note_clock(contest, "memory clock", &group->memory_clock, &baseline->memory_clock, notes)};
    enum verdict verdict = judge(ratio, margin);
    bool misleads = false;
    for (size_t i = 0; verdict != TOO_FEW && i < G_N_ELEMENTS(factors); i++) {
        struct interval even = {ratio.value / factors[i], ratio.low / factors[i], ratio.high / factors[i]};
        misleads |= judge(even, margin) != verdict;
    }
    if (misleads)
        note(notes, "At equal clocks, the verdict might not hold.");
    return misleads;
}

/* How another set's tasks fared beside each of the two versions. NULL unless they met both. */
static json_t *find_effect(const struct contest *contest, const struct set *other, json_t *notes)
{
    struct sample beside[2] = {0};
    for (unsigned i = 0; i < other->runs->len; i++) {
        const struct run *run = other->runs->pdata[i];
        bool met = groups_ran_beside(run, contest->set->app, contest->group->name);
        if (met != groups_ran_beside(run, contest->set->app, contest->baseline->name))
            interval_add(&beside[met], run->elapsed_s / run->size, 0);
    }
    struct interval ratio = interval_of_ratio(&beside[1], &beside[0]);
    enum verdict verdict = judge(ratio, contest->margin);
    if (verdict == UNKNOWN)
        return NULL;
    if (is_decided(verdict))
        note(notes, "Its neighbour %s takes %.1f %% %s beside %s than beside %s.", other->app,
             fabs(percent(ratio.value)), verdict == SLOWER ? "longer" : "less time", contest->group->name,
             contest->baseline->name);
    else
        note(notes,
             verdict == SAME ? "Its neighbour %s takes as long beside either."
                             : "Too few tasks of its neighbour %s to say how they are affected.",
             other->app);
    return json_pack("{ss ss ss so so so}", "project", other->project, "app", other->app, "verdict",
                     verdict_names[verdict], "elapsed_ratio", values_real(ratio.value), "low",
                     values_real(ratio.low), "high", values_real(ratio.high));
}

static json_t *find_effects(const struct contest *contest, json_t *notes)
{
    json_t *effects = json_array();
    const struct set *set = contest->set;
    for (unsigned i = 0; contest->by == BY_VERSION && i < contest->sets->all->len; i++) {
        const struct set *other = contest->sets->all->pdata[i];
        if (g_str_equal(other->device_id, set->device_id) && !g_str_equal(other->app, set->app))
            json_array_append_new(effects, find_effect(contest, other, notes));
    }
    return effects;
}

json_t *verdict_give(const struct contest *contest)
{
    const struct group *group = contest->group, *baseline = contest->baseline;
    /* An error that all of a group's tasks share does not average out. */
    double margin = contest->margin + fabs(group->bias - baseline->bias);
    struct interval ratio = interval_of_ratio(&group->gpu, &baseline->gpu);
    double unshared = groups_unshared_error(group, baseline);
    ratio = (struct interval){ratio.value, ratio.low / (1 + unshared), ratio.high * (1 + unshared)};
    enum verdict verdict = judge(ratio, margin);
    json_t *notes = json_array();
    if (verdict == TOO_FEW && unshared > contest->margin / 2)
        note(notes,
             "They differ in kernels, card or method, so their timing may err differently, by %.1f %%. More "
             "tasks will not narrow that part of the interval.",
             100 * unshared);
    const char *lost_in = note_profile(contest, notes);
    bool misleads = note_elapsed(contest, verdict, ratio, notes);
    json_t *effects = find_effects(contest, notes);
    if (contest->by == BY_NEIGHBOURS)
        note(notes, "The card finished %.1f of these tasks an hour %s, and %.1f %s.", contest->rate,
             group->phrase, contest->baseline_rate, baseline->phrase);
    else if (fabs(contest->rate / contest->baseline_rate - 1) > contest->margin || verdict == UNKNOWN)
        note(notes, "The card finished %.1f of these tasks an hour with %s, and %.1f with %s.", contest->rate,
             group->name, contest->baseline_rate, baseline->name);
    note_other_differences(contest, notes);
    bool clock_misleads = note_clocks(contest, ratio, margin, notes);
    return json_pack("{ss ss ss so so so sf so sb sb ss? so so so}", "group", group->name, "baseline",
                     baseline->name, "verdict", verdict_names[verdict], "ratio", values_real(ratio.value),
                     "low", values_real(ratio.low), "high", values_real(ratio.high), "margin", margin,
                     "elapsed_ratio", values_real(group->elapsed.mean / baseline->elapsed.mean),
                     "elapsed_misleads", misleads, "clock_misleads", clock_misleads, "lost_in", lost_in,
                     "neighbours", effects, "sentence", say_verdict(contest, verdict, ratio, margin), "notes",
                     notes);
}
