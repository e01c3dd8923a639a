/* Folding a series at a candidate's spin and orbit. */
#pragma once

#include "workunits/input/series.h"
#include "workunits/results/resultfile.h"

#define FOLD_BIN_LIMIT 64
#define FOLD_SLICES 32

/* Means are in deviations of what noise would give them, and the pulse is in the middle. */
struct fold {
    double frequency; /* the one near the candidate's that gives the strongest profile */
    unsigned bins;
    double profile[FOLD_BIN_LIMIT];
    double slices[FOLD_SLICES][FOLD_BIN_LIMIT]; /* in order of time */
};

void fold_series(struct fold *fold, const struct series *series, const struct result_line *line);

/* The text of a .par file for TEMPO, TEMPO2, PRESTO or dspsr; or NULL for a .dat or .tim that is not
 * barycentred or has no epoch, since those programs take a .par file's numbers for the barycentre's. The
 * series needs no samples. The caller frees it. */
char *fold_parameters(const struct series *series, const struct orbit_elements *orbit, double frequency);
