#include "client/sensors/estimate.h"

#include <math.h>

#include "client/sampler/sampler.h"

#define Z_95 1.96

/* Shares come as whole percents. */
#define ROUNDING 0.005

/* What a process does between the last reading and its exit may be lost. */
#define READING_S 1.0

/* A gap is bridged if it is this short, or this small a part of the whole. */
#define SHORT_GAP_S 5.0
#define SMALL_GAP 0.25

/* Strangers that take less of the time than this are not worth a word. */
#define NOTICEABLE 0.03

static double last_moments(double own_s, double seen_s)
{
    return seen_s > 0 ? READING_S * fmin(own_s / seen_s, 1) : READING_S;
}

struct estimate estimate_from_samples(double own_s, double others_s, double seen_s)
{
    /* Who gets a sample is a draw. Two more on each side keep the bound true for few (Agresti and Coull). */
    double own = own_s + 2 * SAMPLER_SAMPLE_S, others = others_s + 2 * SAMPLER_SAMPLE_S;
    double chance = Z_95 * sqrt(SAMPLER_SAMPLE_S * own * others / (own + others));
    double switching = ESTIMATE_SWITCHING * fmin(own_s, others_s);
    double edges = hypot(ROUNDING * seen_s, last_moments(own_s, seen_s));
    return (struct estimate){own_s - switching, hypot(hypot(chance, switching), edges)};
}

struct estimate estimate_from_counters(double total_s, double overlap_s, double own_s, double others_s,
                                       double seen_s)
{
    /* Where queues run side by side, the counters add up to more than the time that has passed. */
    double crowding = seen_s > 0 ? fmax(1, (own_s + others_s) / seen_s) : 1;
    double gpu_s = total_s / crowding;
    return (struct estimate){gpu_s, total_s - gpu_s + overlap_s + last_moments(own_s, seen_s)};
}

struct estimate estimate_bridge(struct estimate measured, double seen_s, double unseen_s)
{
    if (!(unseen_s > 0))
        return measured;
    if (!(seen_s > 0) || unseen_s > fmax(SHORT_GAP_S, SMALL_GAP * (seen_s + unseen_s)))
        return (struct estimate){NAN, NAN};
    double share = fmin(measured.gpu_s / seen_s, 1);
    return (struct estimate){measured.gpu_s + share * unseen_s,
                             measured.error_s + fmax(share, 1 - share) * unseen_s};
}

struct estimate_choice estimate_choose(const struct estimate_sources *sources)
{
    struct estimate time = sources->probes, driver = sources->driver;
    if (sources->unknown)
        return (struct estimate_choice){driver, false, sources->unknown};
    /* A stranger stretches probes, and has more of the card in a window than otherwise. */
    time.error_s += fmin(sources->strangers_s * sources->sharers, time.gpu_s);
    /* So does a neighbour that only claims to keep the windows. */
    if (time.gpu_s - time.error_s > driver.gpu_s + 2 * driver.error_s)
        return (struct estimate_choice){driver, false,
                                        "the driver saw far less of its work than the library"};
    if (sources->strangers_s <= NOTICEABLE * sources->elapsed_s)
        return (struct estimate_choice){time, true};
    bool surer = !(driver.error_s <= time.error_s);
    return (struct estimate_choice){surer ? time : driver, surer,
                                    "a program without the library used the card too"};
}
