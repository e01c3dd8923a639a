#include "workunits/results/recheck.h"

#include "common/error.h"

enum {
    TERMS = 1 << (BACKEND_LEVELS - 1),
    GLIMPSE = 4096, /* samples */
    LEAST_BOX = 64, /* narrower medians are too noisy to promise anything */
    PROBES = 31,
};

/* The root of a sum may be off by this share of itself, and this share of the spectrum's mean amplitude. */
#define OWN_TOLERANCE 1e-3
#define NOISE_TOLERANCE 1e-2

/* Whitened noise has powers of 1. Lines raise their mean without limit, but hardly their median of ln 2. */
#define LEAST_POWER 0.4
#define USUAL_POWER 2.0
#define MOST_MEDIAN 5.0

bool recheck_suits_whitening(const struct job_spec *spec)
{
    uint32_t box = 0;
    for (uint32_t i = 0; i < spec->zone_count; i++)
        box = MAX(box, spec->zones[i].box);
    /* Unpadded, a series that repeats exactly has a spectrum that is mostly zero. */
    if (box < LEAST_BOX || spec->samples < 2 * GLIMPSE || spec->padded / 2 < spec->samples)
        return false;
    struct job_spec part = {.samples = GLIMPSE, .padded = GLIMPSE};
    float glimpse[GLIMPSE];
    job_spec_samples(spec, spec->samples / 2, GLIMPSE, glimpse);
    double power = tones_moments(&part, glimpse).power;
    return power > 1e-12 && power < 1e12;
}

/* Of bins spread over all that whitening keeps. */
static uint32_t count_loud_probes(const struct recheck *recheck)
{
    const struct job_spec *spec = recheck->spec;
    uint32_t first = spec->zones[0].first, end = spec->zones[spec->zone_count - 1].end, loud = 0;
    struct tone tones[PROBES];
    /* By the golden ratio, since even steps could all fall on one pulsar's harmonics. */
    for (uint32_t i = 0; i < PROBES; i++)
        tones[i] = (struct tone){first + (uint32_t)((end - first) * fmod(0.6180339887 * (i + 1), 1)), 1};
    tones_evaluate(spec, recheck->series, recheck->moments.mean, NULL, false, tones, PROBES);
    for (uint32_t i = 0; i < PROBES; i++)
        loud += tones[i].powers[0] > MOST_MEDIAN;
    return loud;
}

bool recheck_whitening(const struct recheck *recheck, GError **error)
{
    const struct job_spec *spec = recheck->spec;
    double kept = -(double)spec->zap_count, power = recheck->moments.power;
    for (uint32_t i = 0; i < spec->zone_count; i++)
        kept += spec->zones[i].end - spec->zones[i].first;
    double share = 2 * kept / spec->padded;
    /* Where most is zapped, what is left spreads into the padding, and is cut off with it. */
    double least = share > 0.5 ? LEAST_POWER * share : 0;
    if (isfinite(power) && power >= least &&
        (power <= USUAL_POWER || count_loud_probes(recheck) <= PROBES / 2))
        return true;
    return error_set(error, ERROR_DEVICE,
                     "it miscomputes: the whitened series has a mean power of %.3g, not 1", power);
}

/* The bins that a hit's highest harmonic may have had. */
struct reach {
    uint32_t terms, first, end;
};

static uint32_t term_bin(struct reach reach, uint32_t term, uint32_t highest)
{
    return (uint32_t)(((uint64_t)(term + 1) * (TERMS / reach.terms) * highest + TERMS / 2) / TERMS);
}

/* Of the sums within reach, the one nearest to the hit's. */
static double nearest_sum(const struct recheck *recheck, const struct hit *hit, const struct orbit *orbit,
                          struct reach reach, bool hasty)
{
    g_autofree struct tone *tones = g_new(struct tone, (size_t)TERMS * TONES_SPAN);
    uint32_t starts[TERMS], count = 0;
    for (uint32_t term = 0; term < reach.terms; term++) {
        uint32_t first = term_bin(reach, term, reach.first), last = term_bin(reach, term, reach.end - 1);
        starts[term] = count;
        for (uint32_t bin = first; bin <= last; bin += tones[count++].count)
            tones[count] = (struct tone){bin, hasty ? last + 1 - first : 1};
    }
    tones_evaluate(recheck->spec, recheck->series, recheck->moments.mean, orbit, hasty, tones, count);

    double nearest = NAN;
    for (uint32_t highest = reach.first; highest < reach.end; highest++) {
        double sum = 0;
        for (uint32_t term = 0; term < reach.terms; term++) {
            const struct tone *tone = &tones[starts[term]];
            uint32_t offset = term_bin(reach, term, highest) - tone->first;
            sum += hasty ? tone->powers[offset] : tone[offset].powers[0];
        }
        if (!(fabs(nearest - hit->sum) < fabs(sum - hit->sum)))
            nearest = sum;
    }
    return nearest;
}

static bool agrees(const struct recheck *recheck, double claimed, double found)
{
    return fabs(sqrt(claimed) - sqrt(found)) <=
           OWN_TOLERANCE * sqrt(found) + NOISE_TOLERANCE * sqrt(recheck->moments.power);
}

bool recheck_hit(const struct recheck *recheck, const struct hit *hit, const struct orbit *orbit,
                 GError **error)
{
    const struct job_spec *spec = recheck->spec;
    int64_t terms = 1 << hit->level, first = hit->bin * terms - terms / 2;
    struct reach reach = {(uint32_t)terms, (uint32_t)CLAMP(first, (int64_t)spec->first_bin, spec->harmonics),
                          (uint32_t)MIN(first + terms, spec->harmonics)};
    double found = 0;
    if (reach.first < reach.end) {
        if (agrees(recheck, hit->sum, nearest_sum(recheck, hit, orbit, reach, true)))
            return true;
        found = nearest_sum(recheck, hit, orbit, reach, false);
        /* A power so large has overflowed in float32, on any back end. */
        if (agrees(recheck, hit->sum, found) || found * spec->padded > G_MAXFLOAT / 4)
            return true;
    }
    return error_set(error, ERROR_DEVICE,
                     "it miscomputes: template %u has a sum of %.6g for %u harmonics of bin %u, but the "
                     "processor finds %.6g",
                     hit->template_index + 1, hit->sum, reach.terms, hit->bin, found);
}
