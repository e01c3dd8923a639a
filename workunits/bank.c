#include "workunits/bank.h"

#include <zlib.h>

#include "workunits/table.h"

struct reading {
    const struct orbit_sampling *sampling;
    GArray *elements, *orbits;
};

static bool take_template(void *context, const double *row, GError **error)
{
    struct reading *reading = context;
    struct orbit_elements elements = {row[0], row[1], row[2]};
    struct orbit orbit;
    if (!orbit_prepare(&orbit, &elements, reading->sampling, error))
        return false;
    if (reading->sampling->resampler == RESAMPLER_COMPATIBLE)
        elements = (struct orbit_elements){(float)row[0], orbit.tau, orbit.psi};
    g_array_append_val(reading->elements, elements);
    g_array_append_val(reading->orbits, orbit);
    return true;
}

static const struct table_format format = {.columns = 3,
                                           .description = "a period, a radius and a phase",
                                           .size_limit = BANK_SIZE_LIMIT,
                                           .row_limit = BANK_TEMPLATE_LIMIT,
                                           .bad_row = ERROR_VALUE,
                                           .take = take_template};

bool bank_read(struct bank *bank, const char *path, const struct orbit_sampling *sampling, GError **error)
{
    struct reading reading = {sampling, g_array_new(FALSE, FALSE, sizeof(struct orbit_elements)),
                              g_array_new(FALSE, FALSE, sizeof(struct orbit))};
    bool whole = table_read(path, &format, &reading, error);
    bank->count = whole ? reading.orbits->len : 0;
    bank->elements = (void *)g_array_free(reading.elements, !whole);
    bank->orbits = (void *)g_array_free(reading.orbits, !whole);
    bank->digest = (uint32_t)crc32_z(0, (const Bytef *)bank->elements, bank->count * sizeof *bank->elements);
    return whole;
}

void bank_clear(struct bank *bank)
{
    g_free(bank->elements);
    g_free(bank->orbits);
    *bank = (struct bank){0};
}
