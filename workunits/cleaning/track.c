/* The time is cut into pieces, and the path with the most power through their spectra is found by Viterbi's
 * method. The phase that is left along that path changes slowly enough to be unwrapped. */
#include "workunits/cleaning/track.h"

#include <glib.h>
#include <math.h>

#include "workunits/cleaning/fourier.h"

#define MOST_PIECES 32
#define CELLS_PER_WIDTH 4 /* of a line in one piece's spectrum */
#define MOST_CELLS (2 * CELLS_PER_WIDTH * TRACK_MOST_REACH / MOST_PIECES + 1)
#define LONGEST_STEP 8 /* cells, from one piece to the next */

struct path {
    uint32_t pieces;
    double cycles[MOST_PIECES]; /* each piece's frequency */
    double power;
};

static double power_at(const double complex *waves, uint32_t count, double turns_each)
{
    double complex sum = 0, phasor = 1, step = fourier_phasor(-turns_each);
    for (uint32_t j = 0; j < count; j++, phasor *= step)
        sum += waves[j] * phasor;
    return creal(sum * conj(sum));
}

static struct path find_path(const double complex *waves, uint32_t count, double reach)
{
    struct path path = {.pieces = (uint32_t)fmin(reach / 2, MOST_PIECES)};
    double cell = (double)path.pieces / CELLS_PER_WIDTH, sums[MOST_PIECES + 1][MOST_CELLS] = {0};
    int side = (int)(reach / cell), cells = 2 * side + 1, from[MOST_PIECES][MOST_CELLS] = {0}, best = 0;
    for (uint32_t piece = 0; piece < path.pieces; piece++) {
        uint32_t first = piece * count / path.pieces, end = (piece + 1) * count / path.pieces;
        for (int own = 0; own < cells; own++) {
            int source = own;
            for (int other = MAX(own - LONGEST_STEP, 0); other <= MIN(own + LONGEST_STEP, cells - 1); other++)
                source = sums[piece][other] > sums[piece][source] ? other : source;
            double power = power_at(waves + first, end - first, (own - side) * cell / count);
            from[piece][own] = source;
            sums[piece + 1][own] = sums[piece][source] + power;
        }
    }
    for (int own = 0; own < cells; own++)
        best = sums[path.pieces][own] > sums[path.pieces][best] ? own : best;
    path.power = sums[path.pieces][best] * path.pieces;
    for (uint32_t piece = path.pieces; piece-- > 0; best = from[piece][best])
        path.cycles[piece] = (best - side) * cell;
    return path;
}

/* Along the straight line through the two nearest values. */
static double interpolate(const double *values, uint32_t count, double place)
{
    uint32_t i = (uint32_t)CLAMP(place, 0, count - 2.0);
    return values[i] + (place - i) * (values[i + 1] - values[i]);
}

double track_line(const double complex *waves, uint32_t count, double reach, double *turns)
{
    struct path path = find_path(waves, count, reach);
    turns[0] = 0;
    for (uint32_t j = 0; j < count; j++)
        turns[j + 1] =
            turns[j] + interpolate(path.cycles, path.pieces, (j + 0.5) * path.pieces / count - 0.5) / count;

    /* In pieces that overlap by half. */
    uint32_t halves = 2 * path.pieces;
    double rests[2 * MOST_PIECES] = {0};
    for (uint32_t i = 0; i + 1 < halves; i++) {
        double complex sum = 0;
        for (uint32_t j = i * count / halves; j < (i + 2) * count / halves; j++)
            sum += waves[j] * fourier_phasor(-(turns[j] + turns[j + 1]) / 2);
        double before = i > 0 ? rests[i - 1] : 0;
        rests[i] = before + remainder(carg(sum) / (2 * G_PI) - before, 1);
    }
    for (uint32_t j = 0; j <= count; j++)
        turns[j] += interpolate(rests, halves - 1, (double)j * halves / count - 1);
    return path.power;
}
