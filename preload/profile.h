/* Where the process's time goes: to which kernels, and how much of its active time to none. */
#pragma once

#include "preload/process.h"

#define PROFILE_OTHERS "(others)"

/* The ledger's entry for a name. Names beyond the table's size share one. NULL if even that has no room. */
struct shared_kernel *profile_kernel(const char *name);

/* Counts GPU time that other processes on the card have had. */
void profile_count_others(nanoseconds time);

/* Call it regularly. The time up to a call counts as active if that call or a later one finds `working`. */
void profile_publish(bool working, nanoseconds now);
