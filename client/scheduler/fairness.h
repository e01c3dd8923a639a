/* Each application's GPU time, divided by its weight, for choosing whose task starts next. */
#pragma once

#include <glib.h>

struct fairness;

struct fairness *fairness_create(void);
void fairness_destroy(struct fairness *fairness);

/* Names the applications that have work now. One that had none starts level with the least served of the
 * others, so that a rest earns it nothing. */
void fairness_admit(struct fairness *fairness, const GPtrArray *names);

/* These take an unknown name as one that has used nothing. */
void fairness_charge(struct fairness *fairness, const char *name, double weighted_s);
double fairness_usage(const struct fairness *fairness, const char *name);
