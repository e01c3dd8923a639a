/* The fused path's padding, in float32. The screen does without; see `order`. */

#if !SCREEN
/* Pads with the mean up to the end of the filled rows. The column pass then takes the mean off all those
 * rows, which changes only bin 0 and leaves zeros beyond them. args.box is the number of residues. */
KERNEL(pad, THREADS, 4)(COMMON, GLOBAL float *out, GLOBAL struct notes *notes)
{
    SHARED float scratch[THREADS + 16];
    stamp(reply);
    uint32_t length = request->orbits[request->cursor[args.lane] + BLOCK_Z].length, tiles = tile_count(args);
    float mean = array_sum(notes->partials + BLOCK_Z * tiles, tiles, scratch) / (float)max(length, 1u);

    uint32_t column = BLOCK_X * (THREADS / 8) + THREAD / 8, stride = 2 * args.columns;
    out += 2 * (BLOCK_Z * args.columns + column) * args.filled_rows;
    for (uint32_t row = length / stride + 8 * BLOCK_Y + THREAD % 8; row < args.filled_rows;
         row += 8 * BLOCKS_Y) {
        for (uint32_t part = 0; part < 2; part++) {
            if (row * stride + 2 * column + part >= length)
                out[2 * row + part] = mean;
        }
    }

    if (BLOCK_X == 0 && BLOCK_Y == 0 && THREAD < args.box) {
        uint32_t radix = args.group / args.box;
        float2 sum = make_float2(0.0f, 0.0f);
        for (uint32_t chunk = 0; chunk < args.filled_rows / (radix * radix); chunk++) {
            float2 w = root(THREAD * chunk % args.box, args.box);
            sum = make_float2(sum.x + w.x, sum.y + w.y);
        }
        sum = root_product(sum, make_float2(-mean, -mean));
        notes->offsets[BLOCK_Z][2 * THREAD] = sum.x;
        notes->offsets[BLOCK_Z][2 * THREAD + 1] = sum.y;
    }
}
#endif
