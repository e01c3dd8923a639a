/* Turns the daemon's tasks, devices and settings into the scheduler's input. */
#pragma once

#include "client/core/services.h"
#include "client/scheduler/scheduler.h"

struct device;
struct tuning;
struct fairness;

struct survey {
    struct schedule schedule; /* its cards are the devices, and its tasks those given, in their order */
    const char **barred;      /* a row for each task, all NULL, for the caller to fill */
    struct schedule_terms *terms;
    bool *apart;
};

/* The cards' places, and what depends on a task's runner, are left to the caller. */
void survey_take(struct survey *survey, const struct services *services, const struct tuning *tuning,
                 struct fairness *fairness, const GPtrArray *tasks);
void survey_clear(struct survey *survey);

/* The most memory that one task may ask of a device that holds no other. */
double survey_memory_alone(const struct device *device);
