/* How much of a batch's time on the device was its own. Timers alone cannot say, since they run on while the
 * driver serves another process. */
#pragma once

#include "backends/gpu/api.h"

struct true_time {
    double seconds, error; /* the error is a 95 % bound */
    const char *method;
};

/* The timer as it stands: exact while no other process has work on the device. */
struct true_time true_time_of_turn(double duration);

/* From the stamps that the batch's blocks left: a long gap between two went to another process. */
struct true_time true_time_from_stamps(const struct reply *reply, double duration);

/* For kernels that leave no stamps. It learns how long each stage takes, and a span that took far longer
 * counts as a usual one. Long kernels hide interruptions, so their bound goes by those of the short ones. */
struct clipper;
struct clipper *clipper_create(void);
void clipper_destroy(struct clipper *clipper);
struct true_time clipper_measure(struct clipper *clipper, const struct gpu_span *spans, uint32_t count,
                                 double duration);
