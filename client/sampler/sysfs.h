/* AMD's and Intel's cards, as /sys shows them. For the sampler's process only. */
#pragma once

#include <jansson.h>

/* Appends each card, as sampler.h describes it, with no users yet. */
void sysfs_read(json_t *cards);
