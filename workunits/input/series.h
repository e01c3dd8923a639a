/* A dedispersed time series, in whichever format. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "backends/packed.h"
#include "workunits/options/formats.h"

#define SERIES_LEAST_SAMPLES 16
#define SERIES_SAMPLE_LIMIT (1u << 28)

struct series {
    enum format format;
    float *samples;        /* owned, and finite */
    struct packed *packed; /* owned; in their place, only after series_read_packed */
    uint32_t count;
    double interval_us;
    double scale;    /* Einstein@Home: a stored number is a sample times this */
    uint32_t digest; /* CRC-32 of all in the file that a result depends on */

    /* These only describe it. */
    long double start_mjd;
    double centre_mhz;
    double dispersion_measure;           /* or NAN */
    double right_ascension, declination; /* as hhmmss.s and ddmmss.s */
    bool barycentred;
    char source[257], telescope[81];
};

/* Reads the series that `name`, a logical name as in names.h, stands for. `signedness` is the value of
 * --signed, or NULL. On failure there is nothing to clear. */
bool series_read(struct series *series, const char *dir, const char *name, const char *signedness,
                 GError **error);

/* The same, but Einstein@Home's samples stay packed. */
bool series_read_packed(struct series *series, const char *dir, const char *name, const char *signedness,
                        GError **error);

/* Reads only the header of a .dat or .tim, so there are no samples, no digest and nothing to clear. */
bool series_describe(struct series *series, const char *path, GError **error);

/* Writes it durably, in its format. `bits` matters to SIGPROC's alone. Integers are spread over their range.
 */
bool series_write(const struct series *series, const char *path, unsigned bits, GError **error);

void series_moments(const struct series *series, double *mean, double *deviation);

/* Gives it a mean of 0 and this deviation. Fails if it is constant; the caller adds its name. */
bool series_normalise(struct series *series, double deviation, GError **error);

/* Gives `flat` the samples less their running mean. That spans whole turns of `turn` samples, so that it
 * takes nothing from the pulses, and at least `least` samples. */
void series_remove_baseline(const float *samples, uint32_t count, double turn, double least, float *flat);

/* Frees the samples, and leaves the rest. */
void series_clear(struct series *series);

/* For g_auto(Series). */
typedef struct series Series;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Series, series_clear)
