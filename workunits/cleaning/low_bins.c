/* The noise's power is fitted by a power law around each of a few frequencies. Places in the spectrum are
 * counted in cycles over the whole series, which are its unpadded bins. */
#include "workunits/cleaning/low_bins.h"

#include <math.h>

#include "backends/backend.h"
#include "workunits/cleaning/fourier.h"
#include "workunits/cleaning/knots.h"

#define KNOTS 4096
#define LEAST_CYCLES 16
#define MOST_CYCLES 500
#define NODES 16
#define FLAT_NODE 13   /* about half of the top */
#define LEAST_REACH 24 /* cycles, up to which the lowest fits go */
#define CLIP 4.0       /* no power counts for more than this many times the fit, since it may be a pulsar's */
#define FIT_STEPS 4
#define CLEAR_SLOPE 2.5
#define RED 12         /* a power this many times that at the top is worth taking out of the samples */
#define DRIFT_CYCLES 2 /* all that is so slow is taken out */

/* Independent powers, at `spacing`, 2 * `spacing` and so on. */
struct powers {
    double values[2 * MOST_CYCLES * 2];
    uint32_t count;
    double spacing;
};

/* The logarithm of the mean power, at places in equal ratios from DRIFT_CYCLES to `top`. */
struct level {
    double logs[NODES], top;
};

/* Errs upward by the fit's own deviation, since a level that is too low makes false candidates. */
static double fit_at(const struct powers *powers, const double *places, const double *logs, double cycles)
{
    uint32_t first = (uint32_t)(cycles / 2 / powers->spacing),
             end = MIN((uint32_t)(fmax(2 * cycles, LEAST_REACH) / powers->spacing), powers->count);
    double count = end - first, centre = 0, spread = 0, level = 0, slope = 0;
    for (uint32_t i = first; i < end; i++)
        centre += places[i] / count;
    for (uint32_t i = first; i < end; i++)
        spread += (places[i] - centre) * (places[i] - centre);
    /* Least squares on the logarithms first, and then steps toward the greatest likelihood. */
    for (int step = 0; step <= FIT_STEPS; step++) {
        double sum = 0, moment = 0;
        for (uint32_t i = first; i < end; i++) {
            double excess = logs[i] - level - slope * (places[i] - centre);
            double pull = step == 0 ? excess + 0.5772 : fmin(exp(excess), CLIP) - (1 - exp(-CLIP));
            sum += pull;
            moment += pull * (places[i] - centre);
        }
        level += sum / count;
        slope += moment / spread;
    }
    double offset = log(cycles) - centre;
    return level + slope * offset + sqrt(1 / count + offset * offset / spread);
}

static struct level fit_level(const struct powers *powers, double top)
{
    g_autofree double *places = g_new0(double, powers->count), *logs = g_new0(double, powers->count);
    for (uint32_t i = 0; i < powers->count; i++) {
        places[i] = log((i + 1) * powers->spacing);
        logs[i] = log(powers->values[i] + 1e-12); /* the series has a deviation near 1 */
    }
    struct level level = {.top = top};
    for (int node = NODES - 1; node >= 0; node--) {
        double cycles = DRIFT_CYCLES * pow(top / DRIFT_CYCLES, node / (NODES - 1.0));
        level.logs[node] = fit_at(powers, places, logs, cycles);
        level.logs[node] = fmax(level.logs[node], level.logs[NODES - 1]);
    }
    return level;
}

/* The logarithm of the mean power there. */
static double level_at(const struct level *level, double cycles)
{
    double place = (NODES - 1) * log(fmax(cycles / DRIFT_CYCLES, 1)) / log(level->top / DRIFT_CYCLES);
    int node = MIN((int)place, NODES - 2);
    return level->logs[node] + fmin(place - node, 1) * (level->logs[node + 1] - level->logs[node]);
}

/* The slope from this knot over `reach` more; or 0 if the values are so rough that it may be noise. */
static double clear_slope(const double *values, uint32_t last, uint32_t first, uint32_t reach)
{
    double squares = 0, rise = values[first + reach] - values[first];
    for (uint32_t j = reach + 1; j + reach < last; j++) {
        double curve = values[j - reach] - 2 * values[j] + values[j + reach];
        squares += curve * curve / last;
    }
    return fabs(rise) > CLEAR_SLOPE * sqrt(squares) ? rise / reach : 0;
}

/* By cosines, which mirror the series at its ends, and so see no step there. Returns the level that is left.
 * It stays red for some way under the top, or the medians just above that would come out too low. */
static struct level take_out_red(float *samples, const struct knots *knots, double top)
{
    uint32_t last = knots->count - 2, spacing = knots->spacing;
    g_autofree double *values = knots_gather(knots, samples);
    double span = knots_span(knots, last);
    values[0] *= spacing / (spacing + 1.0);
    values[last] *= spacing / (spacing - 1 + 2 * span - span * (span - 1) / spacing);

    /* A mirror would turn the slope at an end into a kink, so a parabola with both slopes goes first. */
    uint32_t reach = MAX(last / (uint32_t)top / 2, 1);
    double rise = clear_slope(values, last, 1, reach);
    double bend = (clear_slope(values, last, last - 1 - reach, reach) - rise) / (2.0 * last);
    for (uint32_t j = 0; j <= last; j++)
        values[j] -= (rise + bend * j) * j * (j < last ? 1 : 0.5); /* the ends count by half */

    double cycles_per_term = knots->samples / (2.0 * last * spacing);
    struct powers powers = {.spacing = 2 * cycles_per_term};
    powers.count = MIN((uint32_t)(2 * top / powers.spacing), (last - 1) / 2);
    g_autofree double complex *terms = fourier_sums(values, last + 1, 0.5 / last, 2 * powers.count + 1);
    for (uint32_t k = 1; k <= 2 * powers.count; k++)
        powers.values[(k - 1) / 2] +=
            pow(creal(terms[k]) / knots_response(knots, 0.5 * k / last / spacing), 2);
    struct level level = fit_level(&powers, top);

    uint32_t count = (uint32_t)(top / cycles_per_term);
    for (uint32_t k = 0; k < count; k++) {
        double cycles = k * cycles_per_term, response = knots_response(knots, cycles / knots->samples);
        double excess = fmax(level_at(&level, cycles) - level.logs[FLAT_NODE], 0);
        double kept = cycles <= DRIFT_CYCLES ? 0 : exp(-excess / 2);
        values[k] = (k ? 2 : 1) * (1 - kept) * creal(terms[k]) / (response * response * last * spacing);
    }
    g_autofree double complex *trend = fourier_sums(values, count, 0.5 / last, knots->count);
    for (uint32_t j = 0; j < knots->count; j++)
        trend[j] += (rise + bend * j) * j / spacing;
    for (uint32_t j = 0; j <= last; j++) {
        double start = creal(trend[j]), slope = creal(trend[j + 1] - trend[j]) / spacing;
        for (uint32_t i = 0, end = knots_span(knots, j); i < end; i++, samples++)
            *samples = (float)(*samples - (start + slope * i));
    }
    for (int node = 0; node < NODES; node++)
        level.logs[node] = fmin(level.logs[node], level.logs[FLAT_NODE]);
    return level;
}

/* The padded spectrum's bins up to twice `end`, and their level. Returns whether they are red. */
static bool measure(const struct series *series, const struct knots *knots, uint32_t padded, uint32_t end,
                    double complex **bins, struct level *level)
{
    g_autofree double *sums = knots_gather(knots, series->samples);
    g_free(*bins);
    *bins = fourier_sums(sums, knots->count, (double)knots->spacing / padded, 2 * end + 1);
    uint32_t stride = padded / series->count;
    struct powers powers = {.count = 2 * end / stride, .spacing = (double)stride * series->count / padded};
    for (uint32_t i = 0; i < powers.count; i++) {
        double complex bin = (*bins)[(size_t)(i + 1) * stride];
        double response = knots_response(knots, (i + 1.0) * stride / padded);
        powers.values[i] = (creal(bin) * creal(bin) + cimag(bin) * cimag(bin)) / (response * response);
    }
    *level = fit_level(&powers, (double)end * series->count / padded);
    double most = fmax(powers.values[0], powers.values[1]);
    for (int node = 0; node < NODES; node++)
        most = fmax(most, exp(level->logs[node]));
    return most > RED * exp(level->logs[NODES - 1]);
}

GArray *low_bins_flatten(struct series *series, const struct sizes *sizes, uint32_t box)
{
    GArray *flat = g_array_new(FALSE, FALSE, sizeof(struct zap_bin));
    double padding = (double)sizes->padded / series->count;
    uint32_t end = MIN(MIN(box / 2, (uint32_t)(MOST_CYCLES * padding)), sizes->kept_end / 2);
    if (end < LEAST_CYCLES * padding)
        return flat;
    struct knots knots = knots_over(series->count, KNOTS);
    g_autofree double complex *bins = NULL;
    struct level level;
    if (measure(series, &knots, sizes->padded, end, &bins, &level)) {
        struct level left = take_out_red(series->samples, &knots, level.top);
        measure(series, &knots, sizes->padded, end, &bins, &level);
        for (int node = 0; node < NODES; node++) /* a new fit would cut the corner at FLAT_NODE */
            level.logs[node] = fmax(level.logs[node], left.logs[node]);
    }
    for (uint32_t bin = sizes->kept_first; bin < end; bin++) {
        double complex value = bins[bin] * (exp(-level_at(&level, bin / padding) / 2) /
                                            knots_response(&knots, (double)bin / sizes->padded));
        struct zap_bin zap = {bin, (float)creal(value), (float)cimag(value)};
        g_array_append_val(flat, zap);
    }
    return flat;
}
