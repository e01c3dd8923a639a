/* The series is cut into rows. Each row is multiplied by one table for each tone, which leaves a number a
 * block of rows; the tone's bins are then short sums of those, in double precision. About a row's middle,
 * cosines are even and sines odd, so a row is folded once and then costs each tone half the products. */
#include "workunits/results/tones.h"

#include <complex.h>
#include <string.h>

#include "backends/orbit_prepare.h"

enum {
    LANES = 8,
    ROWS = 4,          /* share each load of a table */
    WIDEST_ROW = 1024, /* so that they stay in the nearest cache */
    LEAST_BLOCKS =
        3072, /* of ROWS rows, in the padded length, so that a tone's bins keep in step along one */
    LONGEST_RUN = 128,
    LEAST_RUNS = 4096, /* in an orbit */
};

typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define WIDE __attribute__((target_clones("avx2", "default")))
#else
#define WIDE
#endif
#define LOAD(floats) (*(const lanes *)(floats))
#define TOTAL(v) ((((v)[0] + (v)[1]) + ((v)[2] + (v)[3])) + (((v)[4] + (v)[5]) + ((v)[6] + (v)[7])))

/* Adds the sum and the sum of squares of `count` samples less `centre`. */
WIDE static void add_moments(const float *samples, uint32_t count, float centre, double sums[2])
{
    lanes plain = {0}, squares = {0};
    uint32_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        lanes x = LOAD(samples + i) - centre;
        plain += x;
        squares += x * x;
    }
    for (; i < count; i++) {
        plain[0] += samples[i] - centre;
        squares[0] += (samples[i] - centre) * (samples[i] - centre);
    }
    sums[0] += TOTAL(plain);
    sums[1] += TOTAL(squares);
}

struct moments tones_moments(const struct job_spec *spec, const float *series)
{
    double sums[2] = {0};
    for (uint32_t i = 0; i < spec->samples; i += WIDEST_ROW)
        add_moments(series + i, MIN(WIDEST_ROW, spec->samples - i), series[0], sums);
    double offset = sums[0] / spec->samples;
    return (struct moments){series[0] + offset, fabs(sums[1] - offset * sums[0]) / spec->padded};
}

struct resampling {
    const struct job_spec *spec;
    const float *series;
    const struct orbit *orbit;
    float mean, table[2 * ORBIT_TABLE_SIZE];
    uint32_t length;
    bool hasty;
};

static int32_t shift_at(const struct resampling *from, uint32_t i)
{
    const struct job_spec *spec = from->spec;
    if (!from->orbit)
        return 0;
    return (int32_t)(orbit_source(from->orbit, i, spec->resampler, spec->samples, spec->step, spec->rate,
                                  from->table) -
                     i);
}

/* Whether the delay is so smooth that a run whose ends have the same shift has it throughout. */
static bool is_smooth(const struct job_spec *spec, const struct orbit *orbit)
{
    double turns = spec->resampler == RESAMPLER_COMPATIBLE ? orbit->omega * spec->step / (2 * G_PI)
                                                           : ldexp((double)orbit->phase_step, -64);
    return turns * LONGEST_RUN * LEAST_RUNS < 1;
}

/* Output samples [first, end), where the shifts at `first` and `end` are known. */
/* NOLINTNEXTLINE(misc-no-recursion): it halves a run */
static void fill_run(const struct resampling *from, uint32_t first, uint32_t end, int32_t before,
                     int32_t after, float *out)
{
    if (before == after || end - first == 1) {
        memcpy(out, from->series + ((int64_t)first + before), (end - first) * sizeof *out);
        return;
    }
    uint32_t middle = (first + end) / 2;
    int32_t between = shift_at(from, middle);
    fill_run(from, first, middle, before, between, out);
    fill_run(from, middle, end, between, after, out + (middle - first));
}

/* `count` output samples from `first` on, with the mean beyond the end. */
static void fill(const struct resampling *from, uint32_t first, uint32_t count, float *out)
{
    uint32_t end = MIN(first + count, from->length), i = first;
    for (int32_t before = shift_at(from, i); from->hasty && i + LONGEST_RUN <= end; i += LONGEST_RUN) {
        int32_t after = shift_at(from, i + LONGEST_RUN);
        fill_run(from, i, i + LONGEST_RUN, before, after, out + (i - first));
        before = after;
    }
    for (; i < end; i++)
        out[i - first] = from->series[(int64_t)i + shift_at(from, i)];
    for (; i < first + count; i++)
        out[i - first] = from->mean;
}

/* Gives each row, less the mean, as its even part and then its odd part. Returns the sum of them all. */
WIDE static float fold(const float *rows, uint32_t width, float mean, float *folded)
{
    lanes sum = {0};
    for (size_t row = 0; row < ROWS; row++, rows += width, folded += width) {
        for (uint32_t i = 0; i < width / 2; i += LANES) {
            lanes early = LOAD(rows + i) - mean, x = LOAD(rows + width - LANES - i) - mean;
            lanes late = {x[7], x[6], x[5], x[4], x[3], x[2], x[1], x[0]};
            sum += *(lanes *)(folded + i) = early + late;
            *(lanes *)(folded + width / 2 + i) = early - late;
        }
    }
    return TOTAL(sum);
}

/* The table holds the real parts for half a row, and then the imaginary ones. */
WIDE static void multiply(const float *folded, size_t width, const float *table, float products[2 * ROWS])
{
    lanes re[ROWS] = {0}, im[ROWS] = {0};
    for (size_t i = 0; i < width / 2; i += LANES) {
        lanes cosine = LOAD(table + i), sine = LOAD(table + width / 2 + i);
#pragma GCC unroll 4
        for (size_t row = 0; row < ROWS; row++) {
            re[row] += LOAD(folded + row * width + i) * cosine;
            im[row] += LOAD(folded + row * width + width / 2 + i) * sine;
        }
    }
#pragma GCC unroll 4
    for (size_t row = 0; row < ROWS; row++) {
        products[2 * row] = TOTAL(re[row]);
        products[2 * row + 1] = TOTAL(im[row]);
    }
}

/* exp(-2 pi i halves / (2 M)), reduced in integers. */
static double complex phasor(const struct job_spec *spec, int64_t halves)
{
    return cexp(-I * G_PI * (double)(halves % (2 * (int64_t)spec->padded)) / spec->padded);
}

/* One tone's work. */
struct mixer {
    float *table;
    double complex rows[ROWS]; /* the centre's phase in the middle of each */
    double complex sums[TONES_SPAN], phases[TONES_SPAN], steps[TONES_SPAN];
};

static void mixer_init(struct mixer *mixer, const struct job_spec *spec, const struct tone *tone,
                       uint32_t width)
{
    int64_t centre = tone->first + tone->count / 2;
    double complex phase = phasor(spec, -centre * (width - 1)), step = phasor(spec, 2 * centre);
    mixer->table = g_aligned_alloc(width, sizeof(float), sizeof(lanes));
    for (uint32_t i = 0; i < width / 2; i++, phase *= step) {
        mixer->table[i] = (float)creal(phase);
        mixer->table[width / 2 + i] = (float)cimag(phase);
    }
    for (int row = 0; row < ROWS; row++)
        mixer->rows[row] = phasor(spec, centre * ((2 * row + 1) * width - 1));
    for (uint32_t k = 0; k < tone->count; k++) {
        int64_t bin = tone->first + k;
        mixer->phases[k] = phasor(spec, (bin - centre) * (ROWS * width - 1)); /* right in mid-block */
        mixer->steps[k] = phasor(spec, 2 * bin * ROWS * width);
    }
}

static void mixer_add(struct mixer *mixer, uint32_t bins, const float *folded, uint32_t width)
{
    float products[2 * ROWS];
    multiply(folded, width, mixer->table, products);
    double complex block = 0;
    for (size_t row = 0; row < ROWS; row++)
        block += mixer->rows[row] * (products[2 * row] + I * products[2 * row + 1]);
    for (uint32_t k = 0; k < bins; k++) {
        mixer->sums[k] += block * mixer->phases[k];
        mixer->phases[k] *= mixer->steps[k];
    }
}

/* `offset` is the mean that the resampled series still has, whose transform is a geometric sum. */
static double power_of(const struct resampling *from, int64_t bin, double complex sum, double offset)
{
    const struct job_spec *spec = from->spec;
    if (bin == 0)
        return 0;
    sum -= offset * (1 - phasor(spec, 2 * bin * from->length)) / (1 - phasor(spec, 2 * bin));
    return (creal(sum) * creal(sum) + cimag(sum) * cimag(sum)) / spec->padded;
}

void tones_evaluate(const struct job_spec *spec, const float *series, double mean, const struct orbit *orbit,
                    bool hasty, struct tone *tones, uint32_t count)
{
    struct resampling from = {spec,
                              series,
                              orbit,
                              (float)mean,
                              .length = orbit ? orbit->length : spec->samples,
                              .hasty = !orbit || (hasty && is_smooth(spec, orbit))};
    orbit_table(from.table);
    uint32_t width =
        2 * LANES * CLAMP(spec->padded / (LEAST_BLOCKS * ROWS * 2 * LANES), 1, WIDEST_ROW / (2 * LANES));
    g_autofree struct mixer *mixers = g_new0(struct mixer, count);
    for (uint32_t i = 0; i < count; i++)
        mixer_init(&mixers[i], spec, &tones[i], width);

    _Alignas(64) float rows[ROWS * WIDEST_ROW] = {0}, folded[ROWS * WIDEST_ROW] = {0};
    double sum = 0;
    for (uint32_t first = 0; first < from.length; first += ROWS * width) {
        fill(&from, first, ROWS * width, rows);
        sum += fold(rows, width, from.mean, folded);
        for (uint32_t i = 0; i < count; i++)
            mixer_add(&mixers[i], tones[i].count, folded, width);
    }
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t k = 0; k < tones[i].count; k++)
            tones[i].powers[k] = power_of(&from, tones[i].first + k, mixers[i].sums[k], sum / from.length);
        g_aligned_free(mixers[i].table);
    }
}
