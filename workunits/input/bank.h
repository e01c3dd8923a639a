/* A template bank, prepared for one series. */
#pragma once

#include "backends/orbit_prepare.h"

#define BANK_TEMPLATE_LIMIT (1u << 23)
#define BANK_SIZE_LIMIT ((size_t)512 << 20)

struct bank {
    uint32_t count;
    struct orbit_elements *elements; /* as the resampler rounds them, which is how results give them */
    struct orbit *orbits;
    uint32_t digest; /* CRC-32 of the elements */
    double duration; /* s, of the observation that its comments say it was made for; or 0 */
};

#define BANK_ISOLATED ((struct orbit_elements){1000, 0, 0})

/* `kind` is the value of --bank-kind, or NULL. On failure there is nothing to clear. */
bool bank_read(struct bank *bank, const char *path, const char *kind, const struct orbit_sampling *sampling,
               GError **error);

/* The same from memory. */
bool bank_make(struct bank *bank, const struct orbit_elements *elements, uint32_t count,
               const struct orbit_sampling *sampling, GError **error);

void bank_clear(struct bank *bank);
