/* Bluestein's way: j k = (j^2 + k^2 - (k - j)^2) / 2 makes the sums a convolution with a chirp. */
#include "workunits/cleaning/fourier.h"

#include <glib.h>
#include <math.h>

double complex fourier_phasor(double turns)
{
    double angle = 2 * G_PI * (turns - floor(turns));
    return cos(angle) + I * sin(angle);
}

/* C's own product looks out for infinities, which takes longer. */
static inline double complex times(double complex a, double complex b)
{
    union {
        double parts[2];
        double complex whole;
    } product = {{creal(a) * creal(b) - cimag(a) * cimag(b), creal(a) * cimag(b) + cimag(a) * creal(b)}};
    return product.whole;
}

/* Leaves the spectrum in bit-reversed order, which transform_back takes. */
static void transform(double complex *data, uint32_t size, const double complex *roots)
{
    for (size_t half = size / 2, stride = 1; half > 0; half /= 2, stride *= 2) {
        for (double complex *low = data; low < data + size; low += 2 * half) {
            for (size_t i = 0; i < half; i++) {
                double complex difference = low[i] - low[i + half];
                low[i] += low[i + half];
                low[i + half] = times(difference, conj(roots[i * stride]));
            }
        }
    }
}

static void transform_back(double complex *data, uint32_t size, const double complex *roots)
{
    for (size_t half = 1, stride = size / 2; half < size; half *= 2, stride /= 2) {
        for (double complex *low = data; low < data + size; low += 2 * half) {
            for (size_t i = 0; i < half; i++) {
                double complex turned = times(low[i + half], roots[i * stride]);
                low[i + half] = low[i] - turned;
                low[i] += turned;
            }
        }
    }
}

/* exp(2 pi i (linear * j + square * j^2)) for each j under `count`. */
static double complex *make_chirp(uint32_t count, double linear, double square)
{
    double complex *chirp = g_new(double complex, count), value = 1;
    double complex step = fourier_phasor(linear + square), growth = fourier_phasor(2 * square);
    for (uint32_t j = 0; j < count; j++) {
        chirp[j] = value;
        value = times(value, step);
        step = times(step, growth);
    }
    return chirp;
}

double complex *fourier_sums(const double *values, uint32_t count, double step, uint32_t wanted)
{
    uint32_t size = 1U << g_bit_storage(count + wanted);
    g_autofree double complex *roots = make_chirp(size / 2, 1.0 / size, 0);
    g_autofree double complex *chirp = make_chirp(MAX(count, wanted), 0, step / 2);
    g_autofree double complex *filter = g_new0(double complex, size);
    double complex *sums = g_new0(double complex, size);
    for (uint32_t j = 0; j < count; j++) {
        sums[j] = values[j] / size * conj(chirp[j]);
        filter[(size - j) % size] = chirp[j];
    }
    for (uint32_t k = 0; k < wanted; k++)
        filter[k] = chirp[k];
    transform(sums, size, roots);
    transform(filter, size, roots);
    for (uint32_t i = 0; i < size; i++)
        sums[i] = times(sums[i], filter[i]);
    transform_back(sums, size, roots);
    for (uint32_t k = 0; k < wanted; k++)
        sums[k] = times(sums[k], conj(chirp[k]));
    return sums;
}
