/* Measures from outside the GPU time of a process and all its descendants, on whichever card they use. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#define METER_SAMPLES "nvml-samples"
#define METER_COUNTERS "fdinfo" /* these reach back to the start of the process */
#define METER_UNAVAILABLE "unavailable"

struct meter;
struct sensors;

/* Since the meter started. Pointers last until the caller returns to the loop. */
struct meter_reading {
    double gpu_s;       /* NAN if it cannot be known, never a guess */
    double gpu_error_s; /* 95 % bound, or NAN */
    double wait_s;      /* the card served others, or NAN */
    const char *method; /* METER_UNAVAILABLE if gpu_s is NAN */
    const char *reason; /* why gpu_s is NAN, or NULL; for the record's "gpu_unknown" */
    const char *card;   /* the id of the card that the tree has used most, or NULL if none yet */
    double cpu_s;       /* of the whole tree, as far as the readings saw it */
    double seen_s;      /* how much of the tree's life these figures cover */
    double age_s;       /* and how long that life has been */
    double strangers_s; /* its card served processes that keep no windows, as far as the driver says */
    bool gone;          /* the tree has ended, or cannot be seen, and has had its last reading */
};

/* `card` is the id of the device that the tree is meant to use, or NULL. */
struct meter *meter_start(struct sensors *sensors, pid_t root, const char *card);

/* Whether the tree keeps to the windows of the library in preload/, so that it is no stranger to others. */
void meter_set_seated(struct meter *meter, bool seated);

/* The tree is a stock client's task. Those keep windows with each other, but not with our own tasks. */
void meter_set_stock(struct meter *meter);

/* As of the latest reading of the sensors, at most about a second old. */
struct meter_reading meter_read(const struct meter *meter);

/* Takes one more reading, which includes the last moments of a tree that has just exited, and then calls
 * done(data) from the loop, within a second even if the driver hangs. `done` may destroy the meter. */
void meter_finish(struct meter *meter, void (*done)(void *data), void *data);

/* At any time; a pending `done` is then not called. NULL is allowed. */
void meter_destroy(struct meter *meter);
