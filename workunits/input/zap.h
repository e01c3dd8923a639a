/* Zap lists: bands of interference, whose bins are replaced. */
#pragma once

#include "backends/backend.h"
#include "workunits/sizes.h"

#define ZAP_BAND_LIMIT (1u << 20)
#define ZAP_SIZE_LIMIT ((size_t)64 << 20)
#define ZAP_BIN_LIMIT (1u << 24) /* a bin counts as often as it is listed */
#define ZAP_LEAST_BINS 2         /* unpadded, either way: a line's main lobe and first sidelobes */

struct zap_band {
    double low, high; /* Hz */
};

/* An array of struct zap_band in the file's order, which matters. The list's kind is options->zap_kind, or
 * what its name and its rows tell. */
GArray *zap_read(const char *path, const struct options *options, const struct series *series,
                 GError **error);

/* An array of struct zap_bin, rising and distinct, within the bins that whitening keeps. Bands end where the
 * spectrum does. For Einstein@Home's series they hold noise, which the first sample seeds; for others zeros,
 * which cannot lift what is left of a line over the threshold. The caller adds the list's name to an error.
 */
GArray *zap_draw(const GArray *bands, const struct sizes *sizes, const struct series *series, GError **error);
