/* From what a driver says of a process to its GPU time, with a 95 % bound. docs/gpu-time.md has the reasons.
 */
#pragma once

#include <stdbool.h>

/* Samples count the switching between processes as work. This is its part of a shared card's time on an H100;
 * other cards may need less, so the whole correction is also taken as doubt. */
#define ESTIMATE_SWITCHING 0.1

struct estimate {
    double gpu_s, error_s;
};

/* Over `seen_s` of readings, samples credited `own_s` to the process and `others_s` to others. */
struct estimate estimate_from_samples(double own_s, double others_s, double seen_s);

/* Its counters stand at `total_s`, of which `overlap_s` may be counted twice. Over `seen_s` of readings they
 * rose by `own_s`, and the others' by `others_s`. */
struct estimate estimate_from_counters(double total_s, double overlap_s, double own_s, double others_s,
                                       double seen_s);

/* Extends what was measured over `seen_s` to `unseen_s` more. The bound widens by all that could have
 * happened meanwhile. NAN if too much was missed. */
struct estimate estimate_bridge(struct estimate measured, double seen_s, double unseen_s);

/* The method of the library in preload/, and the part of its bound by which all like runs may err alike. */
#define ESTIMATE_PROBES "probes"
#define ESTIMATE_SYSTEMATIC 0.03

struct estimate_sources {
    struct estimate probes;
    const char *unknown;    /* why the library has no figure, or NULL */
    struct estimate driver; /* or NAN */
    double strangers_s;     /* the card's time for programs that keep no windows */
    double sharers, elapsed_s;
};

struct estimate_choice {
    struct estimate time; /* NAN if neither has one */
    bool probes;          /* it is the library's */
    const char *note;     /* why the library's figure is missing, unused or less sure; or NULL */
};

/* The library's figure where that is sound or still the surer, and otherwise the driver's. */
struct estimate_choice estimate_choose(const struct estimate_sources *sources);
