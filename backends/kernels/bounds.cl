/* Harmonic sums of cells, each of which bounds four powers, with two templates in a word. */

/* A thread takes BOUND_SPAN values of r, so its term n runs over n cells, or n + 1 for n up to 8, and changes
 * cell at places that the compiler knows. steps[r] gathers by how much the sum changes at r. */
#define ADD_TERM(n, from)                                                                                    \
    UNROLL for (int r = 0; r < BOUND_SPAN; r++)                                                              \
    {                                                                                                        \
        int cell = ((n) * r + 8) / 64;                                                                       \
        if (r == 0)                                                                                          \
            steps[0] += (from)[0];                                                                           \
        else if (cell != ((n) * (r - 1) + 8) / 64)                                                           \
            steps[r] += (from)[cell] - (from)[cell - 1];                                                     \
    }

/* Sets a bit of `flags` for each template and span of r in which the sum reaches the level's bar. */
#define CHECK_LEVEL(level)                                                                                   \
    if (BOUND_SPAN * thread >> (level) < args.fundamentals) {                                                \
        uint32_t sum = (0x8000u - request->bars[level]) * 0x10001u;                                          \
        UNROLL for (int run = 0; run < BOUND_SPAN / SUSPECT_SPAN; run++)                                     \
        {                                                                                                    \
            uint32_t any = 0;                                                                                \
            UNROLL for (int r = 0; r < SUSPECT_SPAN; r++) any |= sum += steps[SUSPECT_SPAN * run + r];       \
            flags |= (any & 0x80008000u) >> (15 - run);                                                      \
        }                                                                                                    \
    }
