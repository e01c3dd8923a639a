/* From the results of many DM trials to a list of distinct signals. */
#pragma once

#include "workunits/input/series.h"
#include "workunits/results/resultfile.h"

#define SIFT_TRIAL_LIMIT 100000
#define SIFT_SIGNAL_LIMIT 1000
#define SIFT_NOISE_LOG_CHANCE (-2) /* a log FA above this may well be noise */

struct trial {
    char *path;
    char *series; /* where its series is, or NULL if that is not found */
    struct resultfile result;
    double dispersion_measure; /* or NAN */
    double duration;           /* s */
    double padding;
};

/* Reads a result, and looks for its series: in `hint`, a file or a folder or NULL; where the result says; and
 * beside the result, under the same name. */
struct trial *sift_read_trial(const char *path, const char *hint, GError **error);
void sift_free_trial(void *data);

struct signal {
    const struct trial *trial; /* where it is strongest */
    struct result_line line;
    double frequency;     /* the line's, until folding refines it */
    unsigned lines;       /* that were merged into it, its own included */
    unsigned trials;      /* that have one of those */
    float *significances; /* its best in each trial, or 0 */
    double log_chance;    /* decimal logarithm of how many as strong noise would give in all trials; or NAN */
    char known[64];       /* the known pulsar that it is, or empty */
};

/* An array of struct signal, strongest first, which borrows the trials. The caller unrefs it. */
GArray *sift_signals(const GPtrArray *trials);
