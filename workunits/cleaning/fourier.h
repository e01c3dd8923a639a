/* Fourier sums of a few thousand numbers. The host has no library for this, since only back ends load one. */
#pragma once

#include <complex.h>
#include <stdint.h>

/* exp(2 pi i turns). */
double complex fourier_phasor(double turns);

/* For each k under `wanted`, the sum of values[j] * exp(-2 pi i * step * j * k). The caller frees them. */
double complex *fourier_sums(const double *values, uint32_t count, double step, uint32_t wanted);
