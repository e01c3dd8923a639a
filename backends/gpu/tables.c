#include "backends/gpu/tables.h"

#include <glib.h>

#define WINDOW (HOPS * HOP)
#define PADDED (3.0 * CHANNEL_SAMPLES)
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
static void fill_roots(size_t count, void *parts, double shift)
{
    uint16_t(*table)[8] = parts; /* [4][count] */
    for (size_t n = 0; n < count; n++) {
        for (size_t span = 1, at = 0; span < 32; span *= 2) {
            for (size_t k = 0; 2 * k < span; k++, at++) {
                double angle = -G_PI * (((double)n + shift) / (double)count + (double)k) / (double)span;
                table[at / 4 * count + n][at % 4 * 2] = half_of(cos(angle));
                table[at / 4 * count + n][at % 4 * 2 + 1] = half_of(sin(angle));
            }
        }
    }
}

void tables_fill(struct channel_tables *tables)
{
    double height = WINDOW_SCALE / bessel_i0(KAISER_BETA);
    for (uint32_t i = 0; i < WINDOW; i++) {
        double x = (2 * i + 1.0) / WINDOW - 1;
        tables->window[0][i] = half_of(height * bessel_i0(KAISER_BETA * sqrt(1 - x * x)));
        tables->window[1][i] = tables->window[0][i] ^ HALF_SIGN;
    }
    /* A channel lies within the main lobe of the window's transform, which has this closed form. */
    for (uint32_t bin = 0; bin < CHANNEL_BINS; bin++) {
        double offset = G_PI * WINDOW * (bin - 0.5 * CHANNEL_BINS) / PADDED;
        double root = sqrt(KAISER_BETA * KAISER_BETA - offset * offset);
        double response =
            height * HOPS * sinh(root) / root * SERIES_SCALE * ZOOM_SCALE / (bin % 2 ? FIRST_TAP : 1);
        tables->gains[bin / 8 % 2][bin / 16][bin % 8] =
            half_of(CHANNEL_GAIN / PADDED / (response * response));
    }
    fill_roots(2, tables->split_first, 0.25);
    fill_roots(64, tables->split_second, 0.25);
    fill_roots(2, tables->zoom_first, 0);
    fill_roots(64, tables->zoom_second, 0);
}
