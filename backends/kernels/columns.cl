/* The fused transform's first pass: a block takes a column of RESIDUES * RADIX * RADIX points, of which only
 * the first args.filled_rows are not padding. args.first says whether the offsets in the notes apply. */

#define RADIX VARIANT_A
#define RESIDUES VARIANT_B
#define GROUP (RESIDUES * RADIX)
#define CHUNK (RADIX * RADIX)
/* Against bank conflicts, lines of shared memory are padded, or shuffled where that would pass 32 KB. */
#define SHARED_AT(line, slot)                                                                                \
    (GROUP < 256 ? (GROUP + 1) * (line) + (slot) : GROUP * (line) + ((slot) ^ (line)))
#define twisted_fft(v, turns) (RADIX == 32 ? twisted_fft32(v, turns, 1.0f) : twisted_fft16(v, turns, 1.0f))

#define BLOCKS (GROUP > 36 ? 576 / GROUP : 16) /* on a multiprocessor; more would leave too few registers */

KERNEL(columns, GROUP, BLOCKS)
(COMMON, GLOBAL const uint2 *RESTRICT in, GLOBAL uint2 *RESTRICT middle, GLOBAL const struct notes *notes)
{
    SHARED real shared[RADIX * (GROUP + (GROUP < 256))];
    stamp(reply);
    uint32_t place = THREAD % RADIX, residue = THREAD / RADIX, chunks = args.filled_rows / CHUNK;
    in += (BLOCK_Z * args.columns + BLOCK_X) * args.filled_rows + place;

    /* RADIX threads make the rows of one residue modulo RESIDUES, by folding the chunks that hold data. They
     * start on different chunks, so that each finds the next in the cache. */
    point v[RADIX], offset = point_of_bits(make_uint2(0u, 0u));
#if !SCREEN
    if (args.first)
        offset = point_of(
            make_float2(notes->offsets[BLOCK_Z][2 * residue], notes->offsets[BLOCK_Z][2 * residue + 1]));
#endif
    uint32_t chunk = residue % chunks;
    UNROLL for (int i = 0; i < RADIX; i++) v[i] = point_of_bits(in[chunk * CHUNK + RADIX * i]);
    point w = point_of(root(residue * chunk % RESIDUES, RESIDUES));
    UNROLL for (int i = 0; i < RADIX; i++) v[i] = point_fma(w, v[i], offset);
    NO_UNROLL for (uint32_t done = 1; done < chunks; done++)
    {
        chunk = chunk + 1 < chunks ? chunk + 1 : 0;
        w = point_of(root(residue * chunk % RESIDUES, RESIDUES));
        GLOBAL const uint2 *from = in + chunk * CHUNK;
#define ADD_CHUNK(i) v[i] = point_fma(w, point_of_bits(from[RADIX * (i)]), v[i]);
        SIXTEEN_TIMES(ADD_CHUNK, 0)
#if RADIX == 32
        SIXTEEN_TIMES(ADD_CHUNK, 16)
#endif
    }
    twisted_fft(v, (float)residue * (1.0f / GROUP));

    /* Output a has the residue RESIDUES * a + residue in the group, and goes to the thread of that slot. */
    uint32_t rising = 2 * residue, falling = 2 * GROUP + 1 - 2 * residue;
    uint32_t halfway = residue ? falling - GROUP : 1;
    EXCHANGE(v, RADIX, shared,
             SHARED_AT(place, a < RADIX / 2    ? rising + 2 * RESIDUES * a
                              : a == RADIX / 2 ? halfway
                                               : falling - 2 * RESIDUES * a),
             SHARED_AT(i, THREAD))

    /* Conjugated, a mirror takes the very same arithmetic as its partner. */
    real conjugate = real_of(THREAD % 2 && THREAD != 1 ? -1.0f : 1.0f);
    UNROLL for (int i = 0; i < RADIX; i++) v[i].y = real_mul(v[i].y, conjugate);
    twisted_fft(v, (float)(THREAD == 1 ? GROUP / 2 : THREAD / 2) * (1.0f / (GROUP * RADIX)));
    middle += BLOCK_Z * (args.padded / 2) + middle_index(THREAD, BLOCK_X, args.columns);
    UNROLL for (int g = 0; g < RADIX; g++) middle[g * GROUP * args.columns] = point_bits(v[OUTPUT(g, RADIX)]);
}

#undef RADIX
#undef RESIDUES
#undef GROUP
#undef BLOCKS
#undef CHUNK
#undef ADD_CHUNK
#undef SHARED_AT
#undef twisted_fft
