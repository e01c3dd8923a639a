/* Whether a run of samples has one shift, source minus index, under the compatible resampler. */

#define MIXED 0x40000000 /* it may not */

/* The rounded phase never turns back, so within one table entry the delay follows a parabola from one end's
 * value to the other's; `slack` covers its sag and all roundings. The rounding of the position is monotonic,
 * and is the same throughout a binade, of which a run beyond the first few meets at most two. */
INLINE int32_t compatible_shift(const struct arguments args, const struct orbit *orbit,
                                GLOBAL const float *table, uint32_t first, uint32_t run)
{
    uint32_t last = first + run - 1;
    int32_t entry, last_entry;
    float a = orbit_compatible_delay(orbit, first, args.step, args.rate, table, &entry);
    float b = orbit_compatible_delay(orbit, last, args.step, args.rate, table, &last_entry);
    float speed = fabsf(orbit->omega) * args.step;
    float sweep = (float)run * speed + 1e-6f * (speed * (float)last + fabsf(orbit->psi) + 1);
    float slack = fabsf(orbit->tau) * args.rate * (1.5e-6f + sweep * sweep);
    float low = fminf(a, b) - slack, high = fmaxf(a, b) + slack;
    int32_t shift = orbit_compatible_source(first, low) - (int32_t)first;
    bool same = first >= 4 * run && entry == last_entry &&
                orbit_compatible_source(first, high) == (int32_t)first + shift &&
                orbit_compatible_source(last, low) == (int32_t)last + shift &&
                orbit_compatible_source(last, high) == (int32_t)last + shift;
    return same ? shift : MIXED;
}
