/* Zap lists: bands of interference, whose bins are replaced by noise. */
#pragma once

#include "backends/backend.h"
#include "workunits/sizes.h"

#define ZAP_BAND_LIMIT (1u << 20)
#define ZAP_SIZE_LIMIT ((size_t)64 << 20)
#define ZAP_BIN_LIMIT (1u << 24) /* a bin counts as often as it is listed */

struct zap_band {
    double low, high; /* Hz */
};

/* An array of struct zap_band in the file's order, which matters. */
GArray *zap_read(const char *path, GError **error);

/* An array of struct zap_bin, rising and distinct, without the spectrum's edges. Bands end where the spectrum
 * does. The series' first sample seeds the noise. The caller adds the list's name to an error. */
GArray *zap_draw(const GArray *bands, const struct sizes *sizes, float padding, float first_sample,
                 GError **error);
