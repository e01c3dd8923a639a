/* Samples of 4 or 8 bits, as Einstein@Home stores them. As floats they fill four or eight times the memory,
 * so they are unpacked only where they are needed. Host code only. */
#pragma once

#include <stdint.h>
#include <string.h>

struct packed {
    uint32_t per_byte;    /* samples: 1 or 2 */
    float values[256][2]; /* that each byte stands for */
    uint8_t bytes[];
};

/* Samples [first, first + count). */
static inline void packed_unpack(const struct packed *packed, uint32_t first, uint32_t count, float *out)
{
    uint32_t i = first, end = first + count;
    if (packed->per_byte == 1) {
        while (i < end)
            *out++ = packed->values[packed->bytes[i++]][0];
        return;
    }
    if (i % 2 && i < end)
        *out++ = packed->values[packed->bytes[i++ / 2]][1];
    for (const uint8_t *byte = packed->bytes + i / 2; byte < packed->bytes + end / 2; byte++, out += 2)
        memcpy(out, packed->values[*byte], sizeof packed->values[0]);
    if (end % 2 && i < end)
        *out = packed->values[packed->bytes[end / 2]][0];
}
