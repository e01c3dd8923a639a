/* Whitening for the lowest bins of a .dat or .tim, where a running median has too few bins to go by. */
#pragma once

#include "workunits/sizes.h"

/* Takes strong red noise out of the samples, since its step at the padding would leak into every bin. Returns
 * an array of struct zap_bin with the whitened values of the kept bins under half of `box`, or of the first
 * part of those. It is empty if the series or the window is very short. */
GArray *low_bins_flatten(struct series *series, const struct sizes *sizes, uint32_t box);
