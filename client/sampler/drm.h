/* Who uses AMD's and Intel's cards, from the counters of their open descriptors. For the sampler's process
 * only. */
#pragma once

#include <jansson.h>

struct drm;

struct drm *drm_create(void);
void drm_destroy(struct drm *drm);

/* Gives the cards their users and span, and the trees what hides their work, as sampler.h describes. */
void drm_read(struct drm *drm, json_t *cards, json_t *trees);
