/* Resampling: which input sample each output sample copies, for a circular orbit. Every back end must get
 * the very same indices, so C, CUDA and OpenCL all compile this text. */
#ifndef PULSARD_ORBIT_H
#define PULSARD_ORBIT_H

#ifndef __OPENCL_VERSION__
#include "backends/portable.h"
#endif

enum resampler {
    RESAMPLER_COMPATIBLE, /* Einstein@Home's float32 arithmetic, rounding for rounding; up to 2^24 samples */
    RESAMPLER_EXACT,      /* fixed point, for any length */
};

/* A template, ready for the device. orbit_prepare() in orbit_prepare.h fills it. */
struct orbit {
    uint64_t phase, phase_step; /* exact: at sample 0 and per sample, in 2^-64 turns */
    int64_t amplitude, offset;  /* exact: the radius in 2^-26 samples, the delay at sample 0 in 2^-24 */
    float omega, tau, psi, s0;  /* compatible */
    uint32_t length;            /* L: output samples from here on are padding */
    uint32_t spare;
};

/* The compatible resampler's sine table has this many pairs of sine and cosine. */
#define ORBIT_TABLE_SIZE 65
#define ORBIT_TURN 6.283185f /* one step below the float nearest to 2 pi, as in the official program */

/* The delay of sample i, in samples; *entry gets the table entry used. */
INLINE float orbit_compatible_delay(const struct orbit *orbit, uint32_t i, float step, float rate,
                                    GLOBAL const float *table, int32_t *entry)
{
    float phase = UNFUSED_PRODUCT(orbit->omega, UNFUSED_PRODUCT((float)i, step)) + orbit->psi;
    float turns = UNFUSED_PRODUCT(0x1.45f308p-3f, phase); /* the float nearest to 1 / ORBIT_TURN */
    turns -= floorf(turns);
    /* turns * 64 + 0.5 is rounded to float before it is cut, as in the official program */
    int32_t k = (int32_t)(UNFUSED_PRODUCT(turns, 64.0f) + 0.5f);
    float e = UNFUSED_PRODUCT(ORBIT_TURN, turns - UNFUSED_PRODUCT((float)k, 0.015625f));
    float sine = table[2 * k], cosine = table[2 * k + 1];
    float s = (sine + UNFUSED_PRODUCT(e, cosine)) -
              UNFUSED_PRODUCT(UNFUSED_PRODUCT(e, UNFUSED_PRODUCT(0.5f, e)), sine);
    *entry = k;
    return UNFUSED_PRODUCT(UNFUSED_PRODUCT(orbit->tau, s), rate) - orbit->s0;
}

/* The position is rounded to float, and then to the nearest sample without a further rounding. */
INLINE int32_t orbit_compatible_source(uint32_t i, float delay)
{
    float position = (float)i - delay, whole = floorf(position);
    return (int32_t)whole + (position - whole >= 0.5f);
}

/* sin(2 pi phase / 2^64) * 2^62, to about 1e-15: Taylor's series on a quarter turn, in integers. */
INLINE int64_t orbit_sine(uint64_t phase)
{
    uint64_t quarter = (uint64_t)1 << 62;
    int64_t x = (int64_t)((phase + quarter) >> 63 ? 2 * quarter - phase : phase); /* quarter turns * 2^62 */
    int64_t square = HIGH_PRODUCT(x, x) * 4;
    int64_t sum = -201857;
    sum = HIGH_PRODUCT(sum, square) * 4 + 27978803;
    sum = HIGH_PRODUCT(sum, square) * 4 - 3084311801;
    sum = HIGH_PRODUCT(sum, square) * 4 + 262505142787;
    sum = HIGH_PRODUCT(sum, square) * 4 - 16596735030340;
    sum = HIGH_PRODUCT(sum, square) * 4 + 739904368663792;
    sum = HIGH_PRODUCT(sum, square) * 4 - 21590780087563799;
    sum = HIGH_PRODUCT(sum, square) * 4 + 367517370231208053;
    sum = HIGH_PRODUCT(sum, square) * 4 - 2978983596875621757;
    sum = HIGH_PRODUCT(sum, square) * 4 + 7244019458077122842;
    return HIGH_PRODUCT(sum, x) * 4;
}

/* The exact delay is computed at every ORBIT_RUN-th sample, and is a straight line in between. */
#define ORBIT_RUN 32

/* The delay of sample i, in 2^-24 samples. */
INLINE int64_t orbit_exact_delay(const struct orbit *orbit, uint32_t i)
{
    return HIGH_PRODUCT(orbit->amplitude, orbit_sine(orbit->phase + orbit->phase_step * i)) - orbit->offset;
}

/* `before` and `after` are the delays at the multiples of ORBIT_RUN on either side of i. */
INLINE int32_t orbit_exact_source(uint32_t i, int64_t before, int64_t after)
{
    int64_t delay = before + (((after - before) * (int64_t)(i % ORBIT_RUN)) >> 5);
    return (int32_t)((int64_t)i + (((1 << 23) - delay) >> 24));
}

/* The source of output sample i, clamped to the series. */
INLINE uint32_t orbit_source(const struct orbit *orbit, uint32_t i, uint32_t resampler, uint32_t samples,
                             float step, float rate, GLOBAL const float *table)
{
    int32_t source, entry;
    if (resampler == RESAMPLER_COMPATIBLE) {
        source = orbit_compatible_source(i, orbit_compatible_delay(orbit, i, step, rate, table, &entry));
    } else {
        uint32_t knot = i - i % ORBIT_RUN;
        source =
            orbit_exact_source(i, orbit_exact_delay(orbit, knot), orbit_exact_delay(orbit, knot + ORBIT_RUN));
    }
    return source < 0 ? 0 : (uint32_t)source < samples ? (uint32_t)source : samples - 1;
}

#endif
