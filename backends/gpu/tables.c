#include "backends/gpu/tables.h"

#include <glib.h>

/* The window's height times the root of the padded length, so that `zoom` has one range for all lengths. */
#define WINDOW_SCALE 886.81
#define KAISER_BETA 9.4
#define HALF_SIGN 0x8000

/* The nearest half, for a value within its range. */
static uint16_t half_of(double value)
{
    int exponent = ilogb(fmax(fabs(value), 0x1p-14));
    long bits = 1024L * (exponent + 14) + lrint(ldexp(fabs(value), 10 - exponent));
    return (uint16_t)(value < 0 ? bits | HALF_SIGN : bits);
}

static double bessel_i0(double x)
{
    double sum = 1, term = 1;
    for (uint32_t k = 1; term > 1e-9 * sum; k++) {
        term *= x * x / (4.0 * k * k);
        sum += term;
    }
    return sum;
}

/* For each n, the factors that transform v[j] * exp(-2 pi i j (n + shift) / (32 * count)). */
static void fill_roots(size_t count, void *parts, size_t bytes, double shift)
{
    uint16_t(*table)[8] = parts;
    size_t stride = bytes / 4 / sizeof *table;
    for (size_t n = 0; n < count; n++) {
        for (size_t span = 1, at = 0; span < 32; span *= 2) {
            for (size_t k = 0; 2 * k < span; k++, at++) {
                double angle = -G_PI * (((double)n + shift) / (double)count + (double)k) / (double)span;
                table[at / 4 * stride + n][at % 4 * 2] = half_of(cos(angle));
                table[at / 4 * stride + n][at % 4 * 2 + 1] = half_of(sin(angle));
            }
        }
    }
}

void tables_fill(struct channel_tables *tables, const struct shape *shape)
{
    uint32_t fold = shape->channel_fold, bins = shape->channel_bins, window = HOPS * 3 * fold / 4;
    double padded = shape->padded, height = WINDOW_SCALE / sqrt(padded) / bessel_i0(KAISER_BETA);
    for (uint32_t i = 0; i < window; i++) {
        double x = (2 * i + 1.0) / window - 1;
        tables->window[0][i] = half_of(height * bessel_i0(KAISER_BETA * sqrt(1 - x * x)));
        tables->window[1][i] = tables->window[0][i] ^ HALF_SIGN;
    }
    /* A channel lies within the main lobe of the window's transform, which has this closed form. */
    for (uint32_t bin = 0; bin < bins; bin++) {
        double offset = G_PI * window * (bin - 0.5 * bins) / padded;
        double root = sqrt(KAISER_BETA * KAISER_BETA - offset * offset);
        double response = height * HOPS * sinh(root) / root * SERIES_SCALE * ZOOM_SCALE;
        if (bin_eighths((int)bins, (int)bin) % 8 == 4)
            response /= tap((int)shape->channel_slots, 4, 0);
        tables->gains[bin / 8 % 2][bin / 16][bin % 8] =
            half_of(CHANNEL_GAIN / padded / (response * response));
    }
    fill_roots(MAX(fold / 2048, 2), tables->split_first, sizeof tables->split_first, 0.25);
    fill_roots(fold / 64, tables->split_second, sizeof tables->split_second, 0.25);
    fill_roots(2, tables->zoom_first, sizeof tables->zoom_first, 0);
    fill_roots(64, tables->zoom_second, sizeof tables->zoom_second, 0);
}
