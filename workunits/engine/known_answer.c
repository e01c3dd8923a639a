/* The series is noise with a pulsar on each of four orbits, and a hum that only zapping removes. One zapped
 * bin is given a large value, which the template without an orbit must find. */
#include "workunits/engine/known_answer.h"

#include <math.h>
#include <string.h>

#include "backends/orbit_prepare.h"
#include "common/error.h"
#include "workunits/engine/internal.h"

enum { SAMPLES = 1 << 19, PADDED = 1 << 20, BINS = PADDED / 2 + 1, BOX = 1000, EDGE = BOX / 2 };
enum { HUM_PERIOD = 64, HUM_BIN = PADDED / HUM_PERIOD, ZAP_REACH = 40, ZAPS = 2 * ZAP_REACH + 1 };
#define INTERVAL 256e-6

/* Transforms differ by about 1e-5. */
#define TOLERANCE 1e-3f

static const struct {
    struct orbit_elements orbit;
    double period; /* in samples */
    uint32_t width;
    float height;
} sources[] = {
    {{1000.0, 0.0, 0.0}},
    {{733.1, 0.151, 0.68}, 41.37, 20, 0.150f},
    {{1201.7, 0.262, 2.81}, 97.61, 12, 0.220f},
    {{918.3, 0.108, 4.23}, 53.83, 3, 0.480f},
    {{674.9, 0.082, 5.62}, 71.19, 2, 0.720f},
};
enum { TEMPLATES = G_N_ELEMENTS(sources) };

/* tests/unit/test_known_answer.c derives these with the cpu back end, and prints them if they differ. */
const struct hit known_answers[KNOWN_ANSWER_COUNT] = {
    {0, 25346, 1, 54.1260f},  {0, 16364, 0, 41.5836f},  {0, 25347, 1, 40.6616f},  {0, 16386, 2, 40.1977f},
    {0, 16352, 4, 39.7393f},  {0, 10743, 2, 21.5685f},  {1, 25346, 1, 56.1525f},  {1, 12673, 1, 54.9864f},
    {1, 16364, 0, 43.5787f},  {1, 25347, 1, 42.9289f},  {1, 16386, 2, 42.5809f},  {1, 8182, 0, 41.7609f},
    {2, 19479, 3, 68.3768f},  {2, 25346, 1, 62.7869f},  {2, 10743, 2, 61.5971f},  {2, 10728, 0, 61.0743f},
    {2, 12673, 1, 57.6540f},  {2, 8449, 1, 56.8132f},   {3, 19479, 3, 109.1133f}, {3, 10743, 2, 73.6337f},
    {3, 14729, 4, 73.1956f},  {3, 9740, 3, 72.2534f},   {3, 19480, 3, 70.3952f},  {3, 10728, 0, 70.3778f},
    {4, 19479, 3, 134.7038f}, {4, 14729, 4, 129.4425f}, {4, 9740, 3, 116.3500f},  {4, 6493, 3, 100.9830f},
    {4, 10743, 2, 91.0283f},  {4, 10728, 0, 87.3305f},
};

static uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

static float *make_series(const struct orbit *orbits, const struct orbit_sampling *sampling)
{
    float hum[HUM_PERIOD];
    for (unsigned i = 0; i < HUM_PERIOD; i++)
        hum[i] = (float)(0.25 * sin(2 * G_PI * i / HUM_PERIOD));
    float *series = g_new(float, SAMPLES);
    uint64_t state = 1;
    for (uint32_t i = 0; i < SAMPLES; i++)
        series[i] = (float)(next_random(&state) >> 28) - 7.5f + hum[i % HUM_PERIOD];

    for (unsigned t = 1; t < TEMPLATES; t++) {
        for (uint32_t pulse = 0; pulse * sources[t].period < orbits[t].length; pulse++) {
            uint32_t at = orbit_source(&orbits[t], (uint32_t)(pulse * sources[t].period), sampling->resampler,
                                       SAMPLES, sampling->step, sampling->rate, sampling->table);
            for (uint32_t i = at; i < MIN(at + sources[t].width, SAMPLES); i++)
                series[i] += sources[t].height;
        }
    }
    return series;
}

static void make_zaps(struct zap_bin zaps[ZAPS])
{
    uint64_t state = 2;
    for (uint32_t i = 0; i < ZAPS; i++) {
        zaps[i].bin = HUM_BIN - ZAP_REACH + i;
        zaps[i].re = (float)next_random(&state) * 0x1p-31f - 1;
        zaps[i].im = (float)next_random(&state) * 0x1p-31f - 1;
    }
    zaps[ZAP_REACH / 2].re = 13;
}

static void give_thresholds(void *lists, float thresholds[BACKEND_LEVELS])
{
    static const float fixed[BACKEND_LEVELS] = {20, 24, 30, 40, 56};
    (void)lists;
    memcpy(thresholds, fixed, sizeof fixed);
}

static struct hit *find(const struct hit *hits, unsigned count, const struct hit *like)
{
    for (unsigned i = 0; i < count; i++)
        if (hits[i].level == like->level && hits[i].bin == like->bin)
            return (struct hit *)&hits[i];
    return NULL;
}

#define FAR_TOO_MANY 2000
#define FLOODED "it found signals that are not there"

/* The verdict is left to the comparison, since an error here would end the engine before its plainer paths.
 */
static bool enter(void *lists, const struct hit *hits, uint32_t count, GError **error G_GNUC_UNUSED)
{
    GArray *found = lists;
    for (const struct hit *hit = hits; hit != hits + count && found->len < FAR_TOO_MANY; hit++) {
        struct hit *best = find((struct hit *)found->data, found->len, hit);
        if (!best)
            g_array_append_vals(found, hit, 1);
        else if (hit->sum > best->sum)
            *best = *hit;
    }
    return true;
}

static int by_level_then_sum(const void *first, const void *second)
{
    const struct hit *a = first, *b = second;
    return a->level != b->level ? (int)a->level - (int)b->level : (a->sum < b->sum) - (a->sum > b->sum);
}

static bool run(struct engine *engine, const struct work *work, GError **error)
{
    struct search *search = search_new_for(engine, work, error);
    if (!search)
        return false;
    search_run(search, &(struct search_settings){.sync = SYNC_BLOCK});
    bool searched = search_wait(search, INFINITY).state == SEARCH_FINISHED;
    if (!searched && !engine->failure) /* then its sums overflowed the back end's room */
        error_set(error, ERROR_VALUE, FLOODED);
    else if (!searched)
        g_propagate_error(error, g_error_copy(search_error(search)));
    else if (search->screen_fault) /* its sums are right by now, but the device must give the screen up */
        searched = error_set(error, ERROR_VALUE, "%s", search->screen_fault->message);
    search_free(search);
    return searched;
}

GArray *known_answer_search(struct engine *engine, GError **error)
{
    struct orbit_sampling sampling;
    orbit_sampling_init(&sampling, RESAMPLER_COMPATIBLE, SAMPLES, INTERVAL);
    struct orbit orbits[TEMPLATES];
    for (unsigned t = 0; t < TEMPLATES; t++)
        if (!orbit_prepare(&orbits[t], &sources[t].orbit, &sampling, error))
            return NULL;
    g_autofree float *series = make_series(orbits, &sampling);
    struct zap_bin zaps[ZAPS];
    make_zaps(zaps);

    struct job_spec spec = {
        .series = series,
        .samples = SAMPLES,
        .padded = PADDED,
        .first_bin = EDGE,
        .fundamentals = 30000,
        .harmonics = 16 * 30000,
        .resampler = sampling.resampler,
        .step = sampling.step,
        .rate = sampling.rate,
        .zones = &(struct median_zone){EDGE, BINS - EDGE, BOX},
        .zone_count = 1,
        .zaps = zaps,
        .zap_count = ZAPS,
    };
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct hit));
    struct work work = {"known answer", &spec,           orbits, TEMPLATES,        0,
                        found,          give_thresholds, enter,  .wants_all = true};
    if (!run(engine, &work, error))
        return NULL;
    g_array_sort(found, by_level_then_sum);
    return g_steal_pointer(&found);
}

bool known_answer_compare(const GArray *found, GError **error)
{
    if (found->len >= FAR_TOO_MANY)
        return error_set(error, ERROR_DEVICE, FLOODED);
    const struct hit *hits = (const struct hit *)found->data;
    for (const struct hit *known = known_answers; known < known_answers + KNOWN_ANSWER_COUNT; known++) {
        const struct hit *hit = find(hits, found->len, known);
        if (!hit)
            return error_set(error, ERROR_DEVICE, "it missed a sum of %.2f in bin %u", known->sum,
                             known->bin);
        if (hit->template_index != known->template_index ||
            fabsf(hit->sum - known->sum) > TOLERANCE * known->sum)
            return error_set(error, ERROR_DEVICE,
                             "bin %u gave %.2f with template %u, not %.2f with template %u", hit->bin,
                             hit->sum, hit->template_index, known->sum, known->template_index);
    }
    for (unsigned i = 0; i < found->len; i++) {
        float weakest = known_answers[(hits[i].level + 1) * KNOWN_ANSWERS_PER_LEVEL - 1].sum;
        if (hits[i].sum > weakest * (1 + TOLERANCE) && !find(known_answers, KNOWN_ANSWER_COUNT, &hits[i]))
            return error_set(error, ERROR_DEVICE, "bin %u gave %.2f, where there is no such signal",
                             hits[i].bin, hits[i].sum);
    }
    return true;
}

/* Wrong numbers stay the verdict if the plainer path cannot run, as where its library is not installed. */
bool known_answer_check(struct engine *engine, GError **error)
{
    g_autoptr(GError) wrong = NULL;
    do {
        g_autoptr(GError) failure = NULL;
        g_autoptr(GArray) found = known_answer_search(engine, &failure);
        if (!found && error_kind(failure) != ERROR_VALUE) {
            bool full = error_kind(failure) == ERROR_DEVICE_MEMORY;
            if (wrong && !full)
                break;
            return error_set(error, full ? ERROR_DEVICE_MEMORY : ERROR_DEVICE,
                             "the known-answer search failed: %s", failure->message);
        }
        g_clear_error(&wrong);
        if (!found)
            wrong = g_steal_pointer(&failure);
        else if (known_answer_compare(found, &wrong))
            return true;
    } while (engine->backend->give_up_path && engine->backend->give_up_path(engine->device, wrong));
    return error_set(error, ERROR_DEVICE, "the known-answer search " BACKEND_WRONG ": %s", wrong->message);
}
