#include "backends/cpu/reference.h"

#include <fftw3.h>
#include <string.h>

#include "backends/cpu/median.h"
#include "backends/orbit_prepare.h"
#include "common/error.h"

#define BINS_PER_STEP (1u << 20)

struct reference {
    struct job_spec spec; /* its arrays are the copies below */
    float *series;
    struct zap_bin *zaps;
    GArray *pieces; /* struct median_zone: the zones, cut into set-up steps */
    float table[2 * ORBIT_TABLE_SIZE];

    uint32_t bins;
    float *work;     /* M samples, and after a forward transform the powers */
    float *spectrum; /* pairs of real and imaginary part; in place, FFTW takes twice as long */
    fftwf_plan forward, backward;
    uint32_t *places; /* for each level and fundamental: 1 + its index among the batch's hits, or 0 */
};

/* Only running a plan is safe beside FFTW's other calls. */
G_LOCK_DEFINE_STATIC(planner);

static GArray *cut_zones(const struct job_spec *spec)
{
    GArray *pieces = g_array_new(FALSE, FALSE, sizeof(struct median_zone));
    for (const struct median_zone *zone = spec->zones; zone && zone < spec->zones + spec->zone_count;
         zone++) {
        for (uint32_t first = zone->first; first < zone->end; first += BINS_PER_STEP) {
            struct median_zone piece = {first, MIN(first + BINS_PER_STEP, zone->end), zone->box};
            g_array_append_val(pieces, piece);
        }
    }
    return pieces;
}

struct reference *reference_create(const struct job_spec *spec, GError **error)
{
    struct reference *self = g_new0(struct reference, 1);
    self->spec = *spec;
    self->spec.series = self->series = g_try_new(float, spec->samples);
    self->spec.zaps = self->zaps = g_memdup2(spec->zaps, spec->zap_count * sizeof *spec->zaps);
    self->spec.zones = NULL;
    self->spec.packed = NULL;
    self->pieces = cut_zones(spec);
    self->bins = spec->padded / 2 + 1;
    self->work = fftwf_alloc_real(spec->padded);
    self->spectrum = fftwf_alloc_real(2 * (size_t)self->bins);
    self->places = g_try_new0(uint32_t, (size_t)BACKEND_LEVELS * spec->fundamentals + 1);
    if (!self->series || !self->work || !self->spectrum || !self->places) {
        reference_destroy(self);
        error_set(error, ERROR_DEVICE_MEMORY, "too little memory for a padded length of %u", spec->padded);
        return NULL;
    }
    job_spec_samples(spec, 0, spec->samples, self->series);
    orbit_table(self->table);

    /* Measured plans would take longer than most searches, and round differently from run to run. */
    G_LOCK(planner);
    fftwf_complex *spectrum = (fftwf_complex *)self->spectrum;
    self->forward = fftwf_plan_dft_r2c_1d((int)spec->padded, self->work, spectrum, FFTW_ESTIMATE);
    if (spec->zone_count > 0)
        self->backward = fftwf_plan_dft_c2r_1d((int)spec->padded, spectrum, self->work, FFTW_ESTIMATE);
    G_UNLOCK(planner);
    return self;
}

void reference_destroy(struct reference *self)
{
    G_LOCK(planner);
    g_clear_pointer(&self->forward, fftwf_destroy_plan);
    g_clear_pointer(&self->backward, fftwf_destroy_plan);
    G_UNLOCK(planner);
    fftwf_free(self->work);
    fftwf_free(self->spectrum);
    g_array_unref(self->pieces);
    g_free(self->series);
    g_free(self->zaps);
    g_free(self->places);
    g_free(self);
}

/* Pads the work buffer's first `length` samples with zeros, transforms, and gives the first `bins` powers. */
static void transform(struct reference *self, uint32_t length, uint32_t bins, float scale)
{
    memset(self->work + length, 0, (self->spec.padded - length) * sizeof(float));
    fftwf_execute(self->forward);
    for (size_t k = 1; k < bins; k++) {
        double re = self->spectrum[2 * k], im = self->spectrum[2 * k + 1];
        self->work[k] = (float)(scale * (re * re + im * im));
    }
    self->work[0] = 0;
}

static void flatten(struct reference *self, const struct median_zone *piece)
{
    uint32_t count = piece->end - piece->first;
    g_autofree float *medians = g_new(float, count);
    median_run(self->work + piece->first - (piece->box + 1) / 2, piece->box, count, medians);
    float *bin = self->spectrum + 2 * (size_t)piece->first;
    for (uint32_t j = 0; j < count; j++, bin += 2) {
        float gain = medians[j] > 0 ? (float)sqrt(G_LN2 / medians[j]) : 0;
        bin[0] *= gain;
        bin[1] *= gain;
    }
}

static void clear_bins(struct reference *self, size_t first, size_t end)
{
    memset(self->spectrum + 2 * first, 0, 2 * (end - first) * sizeof(float));
}

static void zap_and_return(struct reference *self)
{
    uint32_t end = 0;
    for (unsigned i = 0; i < self->pieces->len; i++) {
        const struct median_zone *piece = &g_array_index(self->pieces, struct median_zone, i);
        clear_bins(self, end, piece->first);
        end = piece->end;
    }
    clear_bins(self, end, self->bins);
    for (uint32_t i = 0; i < self->spec.zap_count; i++) {
        self->spectrum[2 * (size_t)self->zaps[i].bin] = self->zaps[i].re;
        self->spectrum[2 * (size_t)self->zaps[i].bin + 1] = self->zaps[i].im;
    }
    fftwf_execute(self->backward);
    float scale = 1 / sqrtf((float)self->spec.padded);
    for (uint32_t i = 0; i < self->spec.samples; i++)
        self->series[i] = scale * self->work[i];
}

uint32_t reference_setup_steps(const struct reference *self)
{
    return self->spec.zone_count > 0 ? self->pieces->len + 2 : 1;
}

void reference_setup(struct reference *self, uint32_t step)
{
    if (self->spec.zone_count == 0)
        return;
    if (step == 0) {
        memcpy(self->work, self->series, self->spec.samples * sizeof(float));
        transform(self, self->spec.samples, self->bins, 1);
    } else if (step <= self->pieces->len) {
        flatten(self, &g_array_index(self->pieces, struct median_zone, step - 1));
    } else {
        zap_and_return(self);
    }
}

const float *reference_series(const struct reference *self)
{
    return self->series;
}

const float *reference_power(struct reference *self, const struct orbit *orbit)
{
    const struct job_spec spec = self->spec;
    const struct orbit path = *orbit; /* copies, which the stores below cannot alias */
    float *work = self->work;
    double sum = 0;
    for (uint32_t i = 0; i < path.length; i++) {
        work[i] = spec.series[orbit_source(&path, i, spec.resampler, spec.samples, spec.step, spec.rate,
                                           self->table)];
        sum += work[i];
    }
    /* Padding with the mean differs from this only in bin 0, and would round more coarsely. */
    float mean = (float)(sum / path.length);
    for (uint32_t i = 0; i < path.length; i++)
        work[i] -= mean;
    transform(self, path.length, spec.harmonics, (float)(1.0 / spec.padded));
    return self->work;
}

static uint32_t *place_of(struct reference *self, const struct hit *hit)
{
    return &self->places[(size_t)hit->level * self->spec.fundamentals + hit->bin];
}

static void note_hit(struct reference *self, struct hit hit, GArray *hits)
{
    if (hit.bin < self->spec.first_bin || hit.bin >= self->spec.fundamentals)
        return;
    uint32_t *place = place_of(self, &hit);
    if (*place == 0)
        *place = g_array_append_val(hits, hit)->len;
    else if (hit.sum > g_array_index(hits, struct hit, *place - 1).sum)
        g_array_index(hits, struct hit, *place - 1) = hit;
}

/* r is the bin of the highest harmonic, and the others lie at sixteenths of it. */
static void sum_harmonics(struct reference *self, const float *power, const float *thresholds,
                          uint32_t template_index, GArray *hits)
{
#define AT(sixteenths) power[((sixteenths) * r + 8) / 16]
    for (size_t r = self->spec.first_bin, end = self->spec.harmonics; r < end; r++) {
        float sums[BACKEND_LEVELS];
        sums[0] = power[r];
        sums[1] = sums[0] + AT(8);
        sums[2] = sums[1] + (AT(12) + AT(4));
        sums[3] = sums[2] + (AT(14) + AT(10) + AT(6) + AT(2));
        sums[4] = sums[3] + (AT(15) + AT(13) + AT(11) + AT(9) + AT(7) + AT(5) + AT(3) + AT(1));
#pragma GCC unroll 5
        for (uint32_t level = 0; level < BACKEND_LEVELS; level++) {
            if (G_UNLIKELY(sums[level] > thresholds[level])) {
                uint32_t bin = (uint32_t)((r + (1u << level) / 2) >> level);
                note_hit(self, (struct hit){level, bin, template_index, sums[level]}, hits);
            }
        }
    }
#undef AT
}

void reference_search(struct reference *self, const struct batch *batch, GArray *hits)
{
    for (uint32_t i = 0; i < batch->count; i++)
        sum_harmonics(self, reference_power(self, &batch->orbits[i]), batch->thresholds, batch->first + i,
                      hits);
    for (unsigned i = 0; i < hits->len; i++)
        *place_of(self, &g_array_index(hits, struct hit, i)) = 0;
}
