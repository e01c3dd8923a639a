/* The setting `turns`: whether projects' applications have a card one at a time. With auto, each mix of them
 * runs freely and in turns by spells, and keeps what got more work done. A task's GPU time is what its work
 * takes alone, so the sum over a card's tasks measures throughput, whatever their applications. */
#pragma once

#include "client/core/services.h"
#include "client/core/task.h"

/* Turns must bring this much. */
#define TURN_TRIALS_GAIN 1.03

/* Free, in turns, in turns, free: a steady drift then favours neither. */
enum { TURN_TRIALS_SPELLS = 4 };

/* The evidence for one mix on one card. It has no clock. */
struct turn_trial {
    int spell;                   /* TURN_TRIALS_SPELLS once it is settled */
    double spell_s;              /* task-seconds measured in this spell */
    double seconds[2], gpu_s[2]; /* task-seconds and their GPU time, free and in turns */
};

bool turn_trials_says_turns(const struct turn_trial *trial);

/* One task's report. A spell lasts `spell_s` task-seconds. Returns true if that has ended one. */
bool turn_trials_add(struct turn_trial *trial, double seconds, double gpu_s, double spell_s);

struct turn_trials;

struct turn_trials *turn_trials_create(struct services *services);
void turn_trials_destroy(struct turn_trials *trials);

/* Before each round of scheduling, with the tasks on all devices. */
void turn_trials_review(struct turn_trials *trials, const GPtrArray *placed);

bool turn_trials_choose(const struct turn_trials *trials, const struct device *device);

/* The task has just had `gpu_s` in `seconds`. Returns true if its card's choice may have changed. */
bool turn_trials_feed(struct turn_trials *trials, const struct task *task, double seconds, double gpu_s);

/* {mix, turns, settled, speedup} for what the card runs now, or null if auto has nothing to choose there. */
json_t *turn_trials_to_json(const struct turn_trials *trials, const struct device *device);
