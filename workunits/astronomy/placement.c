#include "workunits/astronomy/placement.h"

#include <math.h>

#include "common/error.h"
#include "workunits/astronomy/metric.h"
#include "workunits/input/bank.h"
#include "workunits/input/noise.h"

#define SUN_SECONDS 4.925491e-6 /* G M / c^3 */
#define PERIOD_CELLS 256
#define PHASE_CELLS 16
#define CELLS (PERIOD_CELLS * PHASE_CELLS)
#define BUCKETS (1u << 22)
#define QUICK_LIMIT 20000 /* templates that an estimate may place */

/* The metric's draws crowd where templates must, at short periods and large radii. A person who tests a bank
 * draws evenly. A bank must cover both. */
enum population { BY_METRIC, EVEN, POPULATIONS };

struct placement {
    const struct region *region;
    struct metric metric;
    struct noise noise;
    double volumes[CELLS]; /* running total */

    /* Templates are filed by their first three coordinates, in cubes twice as wide as the mismatch reaches.
     */
    GArray *templates, *points, *links;
    uint32_t *buckets; /* like links: 1 + an index, or 0 */
};

double placement_radius_limit(const struct region *region, double period)
{
    double total = region->pulsar_mass + region->companion_mass, omega = 2 * G_PI / period;
    return region->inclination * region->companion_mass * cbrt(SUN_SECONDS / (total * total * omega * omega));
}

static struct metric metric_for(const struct region *region)
{
    return metric_make(region->duration, region->frequency, region->least_period,
                       placement_radius_limit(region, region->least_period));
}

/* At the greatest radius; the offsets within the cell are from 0 to 1. */
static struct orbit_elements cell_orbit(const struct region *region, unsigned cell, double across,
                                        double along)
{
    unsigned row = cell / PHASE_CELLS;
    double period =
        region->least_period * pow(region->most_period / region->least_period, (row + across) / PERIOD_CELLS);
    return (struct orbit_elements){period, placement_radius_limit(region, period),
                                   2 * G_PI * (cell % PHASE_CELLS + along) / PHASE_CELLS};
}

/* Returns the region's volume. The density grows as the radius squared. */
static double sum_volumes(const struct region *region, double volumes[CELLS])
{
    struct metric metric = metric_for(region);
    double total = 0;
    for (unsigned cell = 0; cell < CELLS; cell++) {
        struct orbit_elements orbit = cell_orbit(region, cell, 0.5, 0.5);
        volumes[cell] = total += metric_density(&metric, &orbit) * orbit.radius / 3;
    }
    return total * 2 * G_PI * log(region->most_period / region->least_period) / CELLS;
}

static struct orbit_elements draw(struct placement *placement, enum population population)
{
    const struct region *region = placement->region;
    double first = noise_uniform(&placement->noise), second = noise_uniform(&placement->noise);
    double third = noise_uniform(&placement->noise);
    if (population == EVEN) {
        double period = region->least_period + first * (region->most_period - region->least_period);
        return (struct orbit_elements){period, second * placement_radius_limit(region, period),
                                       2 * G_PI * third};
    }
    double wanted = noise_uniform(&placement->noise) * placement->volumes[CELLS - 1];
    unsigned cell = 0;
    for (unsigned step = CELLS / 2; step > 0; step /= 2)
        cell += placement->volumes[cell + step - 1] <= wanted ? step : 0;
    struct orbit_elements orbit = cell_orbit(region, cell, first, third);
    orbit.radius *= cbrt(second);
    return orbit;
}

/* Corner 0 is the point's own cube, and 1 to 7 are the neighbours on its nearer sides. */
static uint32_t *bucket_of(const struct placement *placement, const double *point, unsigned corner)
{
    uint64_t hash = 0;
    for (unsigned axis = 0; axis < 3; axis++) {
        double place = point[axis] / (2 * sqrt(placement->region->mismatch)), cube = floor(place);
        if (corner >> axis & 1)
            cube += place - cube < 0.5 ? -1 : 1;
        hash = (hash + (uint64_t)(int64_t)cube) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 32;
    }
    return &placement->buckets[hash % BUCKETS];
}

static bool is_covered(const struct placement *placement, const double *point)
{
    unsigned dimensions = placement->metric.dimensions;
    double mismatch = placement->region->mismatch;
    for (unsigned corner = 0; corner < 8; corner++) {
        for (uint32_t link = *bucket_of(placement, point, corner); link;
             link = g_array_index(placement->links, uint32_t, link - 1)) {
            const float *other = &g_array_index(placement->points, float, (size_t)(link - 1) * dimensions);
            double distance = 0;
            for (unsigned i = 0; i < dimensions && distance < mismatch; i++)
                distance += (point[i] - other[i]) * (point[i] - other[i]);
            if (distance < mismatch)
                return true;
        }
    }
    return false;
}

/* Returns whether it was needed. */
static bool offer(struct placement *placement, struct orbit_elements orbit)
{
    double point[METRIC_DIMENSION_LIMIT] = {0};
    metric_locate(&placement->metric, &orbit, point);
    if (is_covered(placement, point))
        return false;
    for (unsigned i = 0; i < placement->metric.dimensions; i++)
        g_array_append_vals(placement->points, &(float){(float)point[i]}, 1);
    uint32_t *bucket = bucket_of(placement, point, 0);
    g_array_append_vals(placement->links, bucket, 1);
    *bucket = g_array_append_val(placement->templates, orbit)->len;
    return true;
}

/* Each round measures the coverage as it raises it. The last must beat the goal by two deviations. */
static bool fill(struct placement *placement, enum population population, uint32_t limit)
{
    double gap = 1 - placement->region->coverage;
    for (;;) {
        uint32_t draws = (uint32_t)fmax(400 / gap, placement->templates->len / 20.0), needed = 0;
        for (uint32_t i = 0; i < draws; i++) {
            needed += offer(placement, draw(placement, population));
            if (placement->templates->len > limit)
                return false;
        }
        if (needed <= draws * gap - 2 * sqrt(draws * gap * (1 - gap)))
            return true;
    }
}

GArray *placement_stochastic(const struct region *region, uint32_t limit)
{
    g_autofree struct placement *placement = g_new0(struct placement, 1);
    g_autoptr(GArray) templates = placement->templates =
        g_array_new(FALSE, FALSE, sizeof(struct orbit_elements));
    g_autoptr(GArray) points = placement->points = g_array_new(FALSE, FALSE, sizeof(float));
    g_autoptr(GArray) links = placement->links = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autofree uint32_t *buckets = placement->buckets = g_new0(uint32_t, BUCKETS);
    placement->region = region;
    placement->metric = metric_for(region);
    noise_seed(&placement->noise, region->seed);
    sum_volumes(region, placement->volumes);
    offer(placement, BANK_ISOLATED);
    for (enum population population = 0; population < POPULATIONS; population++)
        if (!fill(placement, population, limit))
            return NULL;
    return g_steal_pointer(&templates);
}

/* Templates in a region without edges. They are spheres added at random until little room is left, and the
 * room falls with their share x of the densest such packing, 0.384, about as below. */
static double count_in_bulk(const struct region *region)
{
    double volumes[CELLS], x = 0;
    while (pow(1 - x, 4) / (1 - 0.9 * x) > 1 - region->coverage)
        x += 1e-3;
    return 0.384 * x * sum_volumes(region, volumes) / (G_PI / 6 * pow(region->mismatch, 1.5));
}

/* Distances grow with the frequency. So a bank for a lower one tells how many templates the region's surface
 * adds to those of its bulk, and these grow as its square. */
double placement_estimate(const struct region *region, bool *exact)
{
    double bulk = count_in_bulk(region), scale = fmin(cbrt(0.75 * QUICK_LIMIT / bulk), 1);
    for (struct region smaller = *region;; scale /= 1.5) {
        smaller.frequency = region->frequency * scale;
        g_autoptr(GArray) bank = placement_stochastic(&smaller, QUICK_LIMIT);
        *exact = scale == 1;
        if (bank)
            return *exact ? bank->len : bulk + fmax(bank->len - bulk * pow(scale, 3), 0) / (scale * scale);
    }
}

GArray *placement_accelerations(const struct region *region, double least, double most, GError **error)
{
    /* A phase of q x^2, for x from -1 to 1, has a variance of 4 q^2 / 45. */
    double edge_phase = G_PI * region->frequency * region->duration * region->duration / (4 * LIGHT_SPEED);
    double step = 0.98 * sqrt(45 * region->mismatch) / edge_phase, reach = fmax(fabs(least), fabs(most));
    /* The orbits accelerate a little less at their ends, so the range is stretched. */
    double first = round((least - 0.005 * reach) / step), last = round((most + 0.005 * reach) / step);
    if (last - first + 2 > BANK_TEMPLATE_LIMIT) {
        error_set(error, ERROR_VALUE,
                  "--accel: this needs %.3g templates, and the limit is %u; lower it, or -f",
                  last - first + 1, BANK_TEMPLATE_LIMIT);
        return NULL;
    }
    g_autoptr(GArray) bank = g_array_new(FALSE, FALSE, sizeof(struct orbit_elements));
    g_array_append_vals(bank, &BANK_ISOLATED, 1);
    for (int32_t i = 0; i <= (int32_t)(last - first); i++) {
        struct orbit_elements orbit;
        if (first + i == 0)
            continue;
        if (!metric_accelerating_orbit(&orbit, (first + i) * step, 1.005 * reach + step / 2, region->duration,
                                       region->frequency, error))
            return NULL;
        g_array_append_val(bank, orbit);
    }
    return g_steal_pointer(&bank);
}
