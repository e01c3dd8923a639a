/* What a task has used. A task runs in stints, between restarts and pauses, and its times are their sum. */
#pragma once

#include <jansson.h>

/* NAN stands for "cannot be known", which is null in JSON. All zeros is a task that has not run. */
struct times {
    double elapsed_s;    /* wall time while started and not paused */
    double gpu_s;        /* the device ran this task's work */
    double gpu_error_s;  /* 95 % bound on the error of gpu_s */
    double wait_s;       /* the part of elapsed_s during which the device served others */
    double cpu_s;        /* processor time */
    double energy_j;     /* this task's part of the card's energy */
    char gpu_method[48]; /* how gpu_s was measured; several methods are joined with "+" */
};

/* A figure that is unknown in any stint is unknown in the sum. */
void times_add(struct times *sum, const struct times *stint);

/* Sets the fields of the same names in a JSON object. */
void times_to_json(const struct times *times, json_t *object);

/* Fields that are null or absent become NAN. */
struct times times_from_json(const json_t *object);
