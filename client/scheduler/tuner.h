/* Finds how many tasks of one application a card should run at once: one more at a time, for as long as the
 * throughput rises. It has no clock; the caller feeds it the progress of tasks. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define TUNER_MOST 16

/* One more task must bring this much, since each costs memory and makes the others take longer. */
#define TUNER_GAIN 1.03

enum tuner_verdict { TUNER_MEASURING, TUNER_PLATEAU, TUNER_MEMORY, TUNER_LIMIT };

/* Sums over the tasks' reports at one count. */
struct tuner_trial {
    double seconds, tasks, work;
};

struct tuner {
    int count; /* the tasks to run now */
    enum tuner_verdict verdict;
    struct tuner_trial trials[TUNER_MOST]; /* for 1 task, 2, ... */
};

#define TUNER_START ((struct tuner){.count = 1})

/* One task's progress over `seconds`, during all of which the card ran `count` such tasks and no others. A
 * trial lasts `trial_s`, and no count above `most` is tried. True if the count or the verdict has changed. */
bool tuner_feed(struct tuner *tuner, struct tuner_trial progress, double trial_s, int most);

/* Only `fitting` tasks fit in the card's memory. True if that ends the search. */
bool tuner_note_memory(struct tuner *tuner, int fitting);

/* {count, settled, verdict, trials: [{count, seconds, tasks_per_hour, speedup}]} */
json_t *tuner_to_json(const struct tuner *tuner);

/* For the state. The evidence and a plateau are kept; memory and limits may have changed, and are tried
 * again. */
json_t *tuner_save(const struct tuner *tuner);
struct tuner tuner_load(const json_t *saved);
