#include "workunits/input/filler.h"

#include <math.h>

#define LEAST_RUN 16
#define BLOCK 256
#define FAR_RUN 3  /* deviations of the data; noise gives no such run */
#define FAR_ZERO 5 /* nor a single sample this far out */

struct level {
    double count, mean, deviation;
};

static uint32_t run_length(const float *from, ptrdiff_t step, uint32_t most)
{
    uint32_t length = 0;
    while (length < most && from[step * length] == *from)
        length++;
    return length < LEAST_RUN ? 0 : length;
}

/* Blocks of a fixed length let the compiler use vectors. */
static bool has_zero(const float *samples, uint32_t count)
{
    unsigned found = 0;
    for (; !found && count >= BLOCK; samples += BLOCK, count -= BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            found |= samples[i] == 0;
    for (uint32_t i = 0; !found && i < count; i++)
        found = samples[i] == 0;
    return found;
}

static struct level level_without_zeros(const float *samples, uint32_t count)
{
    double kept = 0, sum = 0, squares = 0, origin = 0;
    for (uint32_t i = 0; i < count && origin == 0; i++)
        origin = samples[i];
    for (uint32_t i = 0; i < count; i++) {
        double offset = samples[i] == 0 ? 0 : samples[i] - origin;
        kept += samples[i] != 0;
        sum += offset;
        squares += offset * offset;
    }
    double mean = sum / fmax(kept, 1);
    return (struct level){kept, origin + mean, sqrt(fmax(squares / fmax(kept, 1) - mean * mean, 0))};
}

static uint32_t level_run(float *run, uint32_t length, const struct level *level)
{
    if (length == 0 || fabs(*run - level->mean) <= FAR_RUN * level->deviation)
        return 0;
    for (uint32_t i = 0; i < length; i++)
        run[i] = (float)level->mean;
    return length;
}

uint32_t filler_data_count(const struct series *series)
{
    uint32_t rest = series->count - run_length(series->samples, 1, series->count);
    return rest - run_length(series->samples + series->count - 1, -1, rest);
}

uint32_t filler_level(struct series *series)
{
    if (formats_is_einstein(series->format))
        return 0;
    float *samples = series->samples;
    uint32_t head = run_length(samples, 1, series->count),
             tail = run_length(samples + series->count - 1, -1, series->count - head),
             inner = series->count - head - tail;
    if (head + tail == 0 && !has_zero(samples, inner))
        return 0;
    struct level level = level_without_zeros(samples + head, inner);
    /* Where most samples are zero, as in counts of photons, zero is the level. */
    if (level.deviation == 0 || level.count < inner / 2.0)
        return 0;
    uint32_t changed = level_run(samples, head, &level) + level_run(samples + head + inner, tail, &level);
    if (fabs(level.mean) > FAR_ZERO * level.deviation) {
        for (uint32_t i = head; i < head + inner; i++)
            if (samples[i] == 0)
                samples[i] = (float)level.mean;
        changed += inner - (uint32_t)level.count;
    }
    return changed;
}
