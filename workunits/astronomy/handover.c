#include "workunits/astronomy/handover.h"

#include <math.h>

#include "workunits/astronomy/spin.h"

#define DAY 86400.0L
#define ERROR_LIMIT 0.02 /* turns of the highest harmonic, rms; beyond it the orbit itself is handed on */

#define SCRIPT_START "#!/bin/sh\n# Folds each signal in the raw data that the arguments name.\n"
#define CANDFILE_START "# For psrfold_fil --candfile"

/* Line by line to the end, since one that the user has added to is theirs. */
const struct kind handover_script_kind = {
    "a script", SCRIPT_START "(# \\d+: .*\n|prepfold -noxwin -o candidate-\\d+ .* \"\\$@\"\n)*+[^\n]*\\z"};
const struct kind handover_candfile_kind = {"a candidate file", CANDFILE_START ".*\n#id dm acc F0 F1 F2 "};

/* Both programs take an orbit's delay at the time of arrival, and the search at the time of emission. To
 * second order in the orbit's speed, that difference is an eccentricity of v/c with the periastron at 180
 * degrees. */
struct ellipse {
    double radius, eccentricity;
    long double periastron_mjd;
};

struct entry {
    unsigned rank;
    const struct signal *signal;
    struct series series; /* without samples */
    double dispersion_measure;
    struct spin spin;
    bool needs_orbit;
    struct ellipse ellipse;
};

/* Returns why the signal cannot be handed on, or NULL. */
static const char *prepare(struct entry *entry)
{
    const struct signal *signal = entry->signal;
    const struct orbit_elements *orbit = &signal->line.orbit;
    if (!signal->trial->result.search)
        return "its series is Einstein@Home's";
    if (!signal->trial->series || !series_describe(&entry->series, signal->trial->series, NULL) ||
        !(fabs(entry->series.count * entry->series.interval_us * 1e-6 / signal->trial->duration - 1) < 1e-9))
        return "its series is not found, so it is not known whether that is barycentred";
    entry->dispersion_measure = fmax(signal->trial->dispersion_measure, 0);
    entry->spin = spin_fit(signal->frequency, orbit, signal->trial->duration);
    entry->needs_orbit = entry->spin.error * signal->line.harmonics > ERROR_LIMIT;
    entry->ellipse = (struct ellipse){fabs(orbit->radius), 2 * G_PI * fabs(orbit->radius) / orbit->period,
                                      entry->series.start_mjd + (spin_node(orbit) + orbit->period / 2) / DAY};
    return entry->needs_orbit && !(entry->series.start_mjd > 0)
               ? "its orbit needs an epoch, and its series has none"
               : NULL;
}

/* prepfold's spin is that at the first sample, and at the barycentre unless -topo is given. */
static void append_command(GString *script, const struct entry *entry)
{
    g_string_append_printf(script, "prepfold -noxwin -o candidate-%u%s -dm %.10g", entry->rank,
                           entry->series.barycentred ? "" : " -topo", entry->dispersion_measure);
    struct spin start = spin_at(&entry->spin, 0);
    if (entry->needs_orbit)
        g_string_append_printf(script, " -f %.15g -bin -pb %.15g -x %.15g -To %.13Lf -e %.10g -w 180",
                               entry->signal->frequency, entry->signal->line.orbit.period,
                               entry->ellipse.radius, entry->ellipse.periastron_mjd,
                               entry->ellipse.eccentricity);
    else
        g_string_append_printf(script, " -f %.15g -fd %.15g -fdd %.15g", start.f0, start.f1, start.f2);
    g_string_append(script, " \"$@\"\n");
}

struct rows {
    GString *spins, *orbits; /* apart, since psrfold_fil keeps a row's orbit for all later rows */
    long double epoch_mjd;   /* one for all rows; 0 until there is one */
};

static void append_row(struct rows *rows, const struct entry *entry)
{
    const struct signal *signal = entry->signal;
    long double start_mjd = entry->series.start_mjd;
    if (entry->series.barycentred) {
        g_string_append_printf(
            rows->spins,
            "# %u: barycentred, so give --parfile candidate-%u.par, which inspect --plots %u writes\n",
            entry->rank, entry->rank, entry->rank);
        return;
    }
    /* Without the epoch, psrfold_fil takes the middle of its data. */
    struct spin spin = entry->spin;
    if (start_mjd > 0) {
        if (rows->epoch_mjd == 0)
            rows->epoch_mjd = start_mjd + spin.epoch / DAY;
        spin = spin_at(&spin, (double)((rows->epoch_mjd - start_mjd) * DAY));
    }
    /* A Gaussian's tail, which only labels the plot. */
    double signal_to_noise = sqrt(2 * G_LN10 * fmax(signal->line.significance, 0));
    if (entry->needs_orbit)
        g_string_append_printf(rows->orbits, "%u %.10g 0 %.15g 0 0 %.15Lg %.15g %.13Lf %.15g %.10g %.1f\n",
                               entry->rank, entry->dispersion_measure, signal->frequency,
                               signal->line.orbit.period / DAY, entry->ellipse.radius,
                               entry->ellipse.periastron_mjd, G_PI, entry->ellipse.eccentricity,
                               signal_to_noise);
    else
        g_string_append_printf(rows->spins, "%u %.10g 0 %.15g %.15g %.15g %.1f\n", entry->rank,
                               entry->dispersion_measure, spin.f0, spin.f1, spin.f2, signal_to_noise);
}

struct handover handover_make(const GArray *signals)
{
    struct handover handover = {g_string_new(SCRIPT_START), g_string_new(CANDFILE_START)};
    g_autoptr(GString) spins = g_string_new(NULL), orbits = g_string_new(NULL);
    struct rows rows = {spins, orbits};
    for (unsigned i = 0; i < signals->len; i++) {
        struct entry entry = {i + 1, &g_array_index(signals, struct signal, i)};
        const char *obstacle = prepare(&entry);
        if (obstacle) {
            g_string_append_printf(handover.script, "# %u: %s\n", entry.rank, obstacle);
            g_string_append_printf(spins, "# %u: %s\n", entry.rank, obstacle);
        } else {
            append_command(handover.script, &entry);
            append_row(&rows, &entry);
        }
    }
    if (rows.epoch_mjd != 0)
        g_string_append_printf(handover.candfile, ", with --pepoch %.13Lf", rows.epoch_mjd);
    g_string_append_printf(handover.candfile, "\n#id dm acc F0 F1 F2 [PB A1 T0 OM ECC] S/N\n%s%s", spins->str,
                           orbits->str);
    return handover;
}

void handover_clear(struct handover *handover)
{
    g_string_free(handover->script, TRUE);
    g_string_free(handover->candfile, TRUE);
}
