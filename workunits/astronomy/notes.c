#include "workunits/astronomy/notes.h"

#include <math.h>

#include "common/log.h"
#include "workunits/astronomy/spin.h"
#include "workunits/input/known.h"

#define HARMONIC_LIMIT 16

/* Without its series, a result is taken as the telescope's, and of any date. */
static struct series header_of(const struct trial *trial)
{
    struct series series;
    if (trial->result.search && trial->series && series_describe(&series, trial->series, NULL))
        return series;
    return (struct series){.count = 1, .interval_us = trial->duration * 1e6};
}

/* The simplest ratio wins, so a pulsar's own spin goes before another's harmonic. */
static void name_signal(struct signal *signal, const GArray *pulsars)
{
    struct series series = header_of(signal->trial);
    double seen = spin_fit(signal->line.frequency, &signal->line.orbit, signal->trial->duration).f0;
    double slack = 1 / signal->trial->duration, simplest = HARMONIC_LIMIT + 1;
    for (unsigned i = 0; i < pulsars->len; i++) {
        const struct known_pulsar *pulsar = &g_array_index(pulsars, struct known_pulsar, i);
        struct zap_band band = known_band(pulsar, &series);
        double spin = (band.low + band.high) / 2, over = round(seen / spin), under = round(spin / seen);
        double ratio = over > 1 ? over : 1 / fmax(under, 1), order = fmax(over, under);
        if (!(order < simplest) || under > signal->line.harmonics || seen < ratio * band.low - slack ||
            seen > ratio * band.high + slack)
            continue;
        simplest = order;
        if (order == 1)
            g_strlcpy(signal->known, pulsar->name, sizeof signal->known);
        else
            g_snprintf(signal->known, sizeof signal->known, "%s %c%.0f", pulsar->name, over > 1 ? '*' : '/',
                       order);
    }
}

void notes_name_known(GArray *signals, const GArray *pulsars)
{
    for (unsigned i = 0; i < signals->len; i++)
        name_signal(&g_array_index(signals, struct signal, i), pulsars);
}

/* Einstein@Home's results always end at their hundredth line. */
static char *note_cuts(const GPtrArray *trials)
{
    const struct trial *worst = NULL;
    unsigned count = 0;
    for (unsigned i = 0; i < trials->len; i++) {
        const struct trial *trial = trials->pdata[i];
        if (!trial->result.search || resultfile_cut(&trial->result) == 0)
            continue;
        count++;
        if (!worst || resultfile_cut(&trial->result) > resultfile_cut(&worst->result))
            worst = trial;
    }
    if (!worst)
        return NULL;
    double cut = resultfile_cut(&worst->result);
    double sums =
        resultfile_number(&worst->result, "templates") * resultfile_number(&worst->result, "trials");
    g_autofree char *path = log_printable(worst->path);
    g_autofree char *others = count > 1 ? g_strdup_printf(" (as are %u more)", count - 1) : g_strdup("");
    return g_strdup_printf("%s is full%s, and lacks lines under a significance of %.1f; %s", path, others,
                           cut,
                           log10(sums) - cut > SIFT_NOISE_LOG_CHANCE ? "noise gives such lines too"
                           : resultfile_number(&worst->result, "version") < RESULTFILE_VERSION
                               ? "pulsars may be missing, so search again with this release"
                               : "pulsars may be missing, so zap the strongest signals and search again");
}

char **notes_of_limits(const GPtrArray *trials, const GArray *signals)
{
    g_autoptr(GStrvBuilder) notes = g_strv_builder_new();
    g_autofree char *cuts = note_cuts(trials);
    if (cuts)
        g_strv_builder_add(notes, cuts);
    if (signals->len == SIFT_SIGNAL_LIMIT)
        g_strv_builder_add(notes, "the table ends at the limit of " G_STRINGIFY(
                                      SIFT_SIGNAL_LIMIT) " signals, and lacks any weaker ones");
    return g_strv_builder_end(notes);
}
