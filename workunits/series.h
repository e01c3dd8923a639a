/* A dedispersed time series, and Einstein@Home's file format for one. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define SERIES_LEAST_SAMPLES 32
#define SERIES_SAMPLE_LIMIT (1u << 28)

struct series {
    float *samples; /* owned */
    uint32_t count;
    double interval_us;
    double scale;    /* a stored number is a sample times this */
    uint32_t digest; /* CRC-32 of the header and the samples, unpacked */

    /* These only describe it. */
    double start_mjd, centre_mhz, dispersion_measure;
    double right_ascension, declination; /* as hhmmss.s and ddmmss.s */
    char source[257];
};

/* 4 or 8, as a file's name says; or 0, with ERROR_FORMAT. */
unsigned series_bits(const char *name, GError **error);

/* Reads a file that is gzipped or plain. On failure there is nothing to clear. */
bool series_read(struct series *series, const char *path, unsigned bits, GError **error);

/* Writes a gzipped file durably. Each sample times the scale is rounded, and clipped to what `bits` can hold:
 * 0 to 15, or -128 to 127. */
bool series_write(const struct series *series, const char *path, unsigned bits, GError **error);

/* Frees the samples, and leaves the rest. */
void series_clear(struct series *series);
