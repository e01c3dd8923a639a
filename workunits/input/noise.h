/* The random numbers that fill zapped bins: L'Ecuyer's combined Tausworthe generator, and a ziggurat on top.
 * Results depend on every draw, and the stream equals that of GSL's taus2 and gaussian_ziggurat. */
#pragma once

#include <stdint.h>

#define NOISE_LAYERS 128

struct noise {
    uint32_t state[3];
    double x[NOISE_LAYERS + 1], y[NOISE_LAYERS]; /* the corners of the layers */
};

void noise_seed(struct noise *noise, uint32_t seed);
uint32_t noise_word(struct noise *noise);

/* In [0, 1). */
double noise_uniform(struct noise *noise);

/* With mean 0 and variance 1. */
double noise_normal(struct noise *noise);
