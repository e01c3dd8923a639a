/* Filler that a series' header does not mark. */
#pragma once

#include "workunits/input/series.h"

/* Gives the mean of the data to zeros, and to a run of one value at either end, where those are far from the
 * data's level. Such a step has more power than any pulsar. Returns how many samples changed. The digest
 * stays that of the file, and Einstein@Home's series stay as they are. */
uint32_t filler_level(struct series *series);

/* How many samples lie between the runs of equal ones, such as padding, at its ends. */
uint32_t filler_data_count(const struct series *series);
