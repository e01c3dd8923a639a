#include "workunits/input/noise.h"

#include <math.h>
#include <stdbool.h>

#define TAIL 3.44428647676 /* where the lowest layer's tail begins */
#define BASE (NOISE_LAYERS - 1)

static void build_layers(struct noise *noise)
{
    double *x = noise->x, *y = noise->y;
    x[BASE] = TAIL;
    x[BASE + 1] = TAIL + 1 / TAIL;
    y[BASE] = exp(-TAIL * TAIL / 2);
    double area = x[BASE + 1] * y[BASE];
    for (int layer = BASE - 1; layer > 0; layer--) {
        y[layer] = y[layer + 1] + area / x[layer + 1];
        x[layer] = sqrt(-2 * log(y[layer]));
    }
    x[0] = 0;
    y[0] = 1;
}

void noise_seed(struct noise *noise, uint32_t seed)
{
    static const uint32_t least[] = {2, 8, 16};
    uint32_t value = seed ? seed : 1;
    for (int i = 0; i < 3; i++) {
        value *= 69069;
        if (value < least[i])
            value += least[i];
        noise->state[i] = value;
    }
    for (int i = 0; i < 6; i++)
        noise_word(noise);
    build_layers(noise);
}

static uint32_t advance(uint32_t *state, int a, int b, int d, int cleared_bits)
{
    uint32_t v = *state;
    return *state = (v >> cleared_bits << cleared_bits << d) ^ (((v << a) ^ v) >> b);
}

uint32_t noise_word(struct noise *noise)
{
    return advance(&noise->state[0], 13, 19, 12, 1) ^ advance(&noise->state[1], 2, 25, 4, 3) ^
           advance(&noise->state[2], 3, 11, 17, 4);
}

double noise_uniform(struct noise *noise)
{
    return noise_word(noise) * 0x1p-32;
}

/* For a point outside a layer's inner rectangle. In the lowest layer, *z is drawn anew from the tail. */
static bool is_under_curve(struct noise *noise, uint32_t layer, double *z)
{
    double height;
    if (layer < BASE) {
        height = noise->y[layer + 1] + (noise->y[layer] - noise->y[layer + 1]) * noise_uniform(noise);
    } else {
        *z = TAIL - log(1 - noise_uniform(noise)) / TAIL;
        height = exp(-TAIL * (*z - TAIL / 2)) * noise_uniform(noise);
    }
    return height < exp(-*z * *z / 2);
}

double noise_normal(struct noise *noise)
{
    for (;;) {
        uint32_t word = noise_word(noise), layer = word & BASE, place = word >> 8;
        double width = noise->x[layer + 1], z = place * width * 0x1p-24;
        if (place < (uint32_t)(0x1p24 * noise->x[layer] / width) || is_under_curve(noise, layer, &z))
            return word & NOISE_LAYERS ? z : -z;
    }
}
