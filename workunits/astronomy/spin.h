/* A candidate's spin as the series shows it, in the two forms that folding programs take. Times are seconds
 * after the first sample, and `frequency` is the template's. */
#pragma once

#include "backends/orbit_prepare.h"

/* The phase at time t is f0 d + f1 d^2 / 2 + f2 d^3 / 6 turns, where d = t - epoch. */
struct spin {
    double epoch, f0, f1, f2;
    double error; /* turns, rms over the observation */
};

/* The best such curve over the observation, with its middle as the epoch. */
struct spin spin_fit(double frequency, const struct orbit_elements *orbit, double duration);

/* The same curve about another epoch. */
struct spin spin_at(const struct spin *spin, double epoch);

/* When the orbit crosses its ascending node, on the clock of the BT model. */
double spin_node(const struct orbit_elements *orbit);
