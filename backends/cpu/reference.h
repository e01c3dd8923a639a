/* The search's arithmetic, written plainly: what the GPU back ends are held against. */
#pragma once

#include "backends/backend.h"

struct reference;

/* May run on any thread. Fails with ERROR_DEVICE_MEMORY. */
struct reference *reference_create(const struct job_spec *spec, GError **error);
void reference_destroy(struct reference *self);

uint32_t reference_setup_steps(const struct reference *self);
void reference_setup(struct reference *self, uint32_t step);

/* The N samples, whitened once the set-up has run. */
const float *reference_series(const struct reference *self);

/* The first H powers, valid until the next call. */
const float *reference_power(struct reference *self, const struct orbit *orbit);

/* Fills the empty array of struct hit with the batch's best sum in each level and bin that has a hit. */
void reference_search(struct reference *self, const struct batch *batch, GArray *hits);
