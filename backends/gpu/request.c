#include "backends/gpu/request.h"

#include <math.h>
#include <string.h>

#include "backends/kernels/channels.h"

/* The screen vouches for a template only while its padding moves the amplitude of the calm bin by less than
 * this. See docs/kernels.md. */
#define SCREEN_DRIFT 0.002
#define CALM_DIVISOR 32768 /* of the padded length: 0.5 Hz with samples of 64 microseconds */
#define CALM_REACH 10      /* of the first bin, since the thresholds fall by what the drift can do there */

/* Beside a bright signal, the screen vouches for lines a little above the largest sum so far, but no more
 * than REACH times the lowest threshold. It dims them to RANGE, which halves can square at every stage. */
#define BRIGHT_HEADROOM 1.25F
#define BRIGHT_REACH 200
#define BRIGHT_RANGE 2000

/* The two-pass screen's sums are off by at most MARGIN, as a share, beside lines of up to BRIGHT times the
 * lowest threshold. A line's spurs have SPUR of its amplitude. */
#define TWO_PASS_MARGIN 0.015F
#define TWO_PASS_BRIGHT 32
#define TWO_PASS_SPUR 0.0006F

/* The filter bank's sum S is off by at most NOISE * sqrt(S) + SHARE * S. A line of up to the power BRIGHT
 * adds LEAK * sqrt(S). */
#define CHANNEL_NOISE 0.06F
#define CHANNEL_SHARE 0.005F
#define CHANNEL_LEAK 0.07F
#define CHANNEL_BRIGHT 580

float request_gain(const struct shape *shape, bool screen)
{
    return !screen ? 1 : shape->channel_pairs ? CHANNEL_GAIN : SCREEN_GAIN;
}

float request_margin(const struct shape *shape, float sum, bool leaky)
{
    if (!shape->channel_pairs)
        return TWO_PASS_MARGIN;
    float noise = CHANNEL_NOISE + (leaky ? CHANNEL_LEAK : 0);
    float least_root = (1 - CHANNEL_SHARE) * sqrtf(fmaxf(sum, 1)) - noise; /* of the true sum */
    return noise / least_root + CHANNEL_SHARE;
}

/* The bin for which the drift is limited. A .dat or .tim is searched down to its first few bins, and for
 * those hardly any template would be calm enough. */
static uint32_t calm_bin(const struct shape *shape, const struct arguments *args)
{
    return shape->resampler == RESAMPLER_EXACT
               ? CLAMP(args->padded / CALM_DIVISOR, args->first_bin, CALM_REACH * args->first_bin)
               : args->first_bin;
}

float request_drift_margin(const struct shape *shape, const struct arguments *args, uint32_t bin, float sum)
{
    uint32_t calm = calm_bin(shape, args);
    /* Harmonic n is off by one part in n of the fundamental's error, and the root of their squares is 1.3. */
    double error = 1.3 * SCREEN_DRIFT * calm / MAX(bin, 1);
    return bin >= calm ? 0 : (float)(2.5 * error / sqrt(fmax(sum, 1)));
}

struct shade request_shade(const struct shape *shape, const struct batch *batch)
{
    if (batch->kind != BATCH_SCREEN)
        return (struct shade){.dimming = 1};
    float wanted = fminf(BRIGHT_HEADROOM * batch->brightest, BRIGHT_REACH * batch->thresholds[0]);
    float dimming = BRIGHT_RANGE / fmaxf(wanted, BRIGHT_RANGE);
    float usual = shape->channel_pairs
                      ? CHANNEL_BRIGHT
                      : fminf(TWO_PASS_BRIGHT * dimming * batch->thresholds[0], BRIGHT_RANGE);
    float bright = fmaxf(usual, dimming * wanted);
    float rate = shape->channel_pairs ? CHANNEL_LEAK / sqrtf(CHANNEL_BRIGHT) : 2 * TWO_PASS_SPUR;
    return (struct shade){dimming, bright, rate * (sqrtf(bright) - sqrtf(usual))};
}

float request_whole_margin(const struct shape *shape, const struct arguments *args, struct shade shade,
                           uint32_t bin, float sum, bool leaky)
{
    float dimmed = fmaxf(shade.dimming * sum, 1), leak = leaky || !shape->channel_pairs ? shade.leak : 0;
    float margin = request_margin(shape, dimmed, leaky) + request_drift_margin(shape, args, bin, dimmed);
    float least_root = sqrtf(dimmed / (1 + margin)) - leak; /* of the true sum */
    return margin + leak / least_root;
}

static void fill_two_pass(struct request *request, double drift)
{
    float highest = 1e-30F;
    for (uint32_t level = 0; level < LEVELS; level++)
        highest = fmaxf(highest, fminf(request->thresholds[level], 1e30F));
    request->quanta = BOUND_CAP / highest;
    for (uint32_t level = 0; level < LEVELS; level++)
        request->bars[level] =
            (uint32_t)(0.9999F * CLAMP(request->thresholds[level], 0, highest) * request->quanta);
    request->drift = (float)(0.5 * sqrt(SCREEN_GAIN) * drift);
}

static void fill_filter_bank(struct request *request, double drift)
{
    for (uint32_t level = 0; level < LEVELS; level++) {
        float bar = request->thresholds[level] - 0.5F * (float)(1U << level); /* each cell is rounded */
        request->bars[level] = (uint32_t)CLAMP(bar, 0, 0x8000);
    }
    request->drift = (float)(sqrt(CHANNEL_GAIN) * drift);
}

size_t request_fill(struct request *request, const struct shape *shape, const struct arguments *args,
                    const struct batch *batch)
{
    if (!has_templates(batch->kind))
        return offsetof(struct request, table);
    bool screen = batch->kind == BATCH_SCREEN;
    struct shade shade = request_shade(shape, batch);
    float gain = request_gain(shape, screen);
    request->dimming = sqrtf(shade.dimming);
    request->bright = gain * shade.bright;
    for (uint32_t level = 0; level < LEVELS; level++) {
        float threshold = batch->thresholds[level],
              margin =
                  screen ? request_whole_margin(shape, args, shade, args->first_bin, threshold, true) : 0;
        request->least_gains[level] = gain * shade.dimming * (1 - margin);
        request->thresholds[level] = request->least_gains[level] * threshold;
    }
    /* A step of d over the samples adds at most d * M / (pi * k) to bin k, and the amplitude is scaled alike.
     */
    double drift = SCREEN_DRIFT * G_PI * calm_bin(shape, args) / args->padded;
    if (screen && shape->channel_pairs)
        fill_filter_bank(request, drift);
    else
        fill_two_pass(request, drift);

    for (uint32_t lane = 0; lane < LANE_LIMIT; lane++)
        request->cursor[lane] = lane * shape_round_size(shape, screen);
    memcpy(request->orbits, batch->orbits, batch->count * sizeof *batch->orbits);
    request->orbits[batch->count] = batch->orbits[batch->count - 1]; /* the partner of an odd one out */
    return offsetof(struct request, orbits) + (batch->count + 1) * sizeof *batch->orbits;
}
