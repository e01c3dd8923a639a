#include "client/scheduler/tuner.h"

#include <glib.h>

#include "client/base/values.h"

/* Each task's rate is taken between its own reports, so it does not matter how seldom they come. */
static double throughput(const struct tuner *tuner, int count)
{
    const struct tuner_trial *trial = &tuner->trials[count - 1];
    return count * trial->work / trial->seconds;
}

bool tuner_feed(struct tuner *tuner, struct tuner_trial progress, double trial_s, int most)
{
    if (tuner->verdict == TUNER_LIMIT && tuner->count < MIN(most, TUNER_MOST))
        tuner->verdict = TUNER_MEASURING; /* the limit has been raised */
    if (tuner->verdict != TUNER_MEASURING)
        return false;
    int count = tuner->count;
    struct tuner_trial *trial = &tuner->trials[count - 1];
    trial->seconds += progress.seconds;
    trial->tasks += progress.tasks;
    trial->work += progress.work;
    /* It ends on a step forward, or an application that seldom reports one would seem slow. */
    if (trial->seconds < count * trial_s || progress.work <= 0)
        return false;
    if (count > 1 && throughput(tuner, count) < TUNER_GAIN * throughput(tuner, count - 1)) {
        tuner->count--;
        tuner->verdict = TUNER_PLATEAU;
    } else if (count >= MIN(most, TUNER_MOST)) {
        tuner->verdict = TUNER_LIMIT;
    } else {
        tuner->count++;
    }
    return true;
}

bool tuner_note_memory(struct tuner *tuner, int fitting)
{
    if (tuner->verdict != TUNER_MEASURING || fitting < 1 || fitting >= tuner->count)
        return false;
    tuner->count = fitting;
    tuner->verdict = TUNER_MEMORY;
    return true;
}

json_t *tuner_to_json(const struct tuner *tuner)
{
    static const char *const verdicts[] = {
        [TUNER_MEASURING] = "still measuring",
        [TUNER_PLATEAU] = "one more gained less than 3 %",
        [TUNER_MEMORY] = "no more fit in the card's memory",
        [TUNER_LIMIT] = "no more are allowed",
    };
    json_t *trials = json_array();
    for (int count = 1; count <= TUNER_MOST && tuner->trials[count - 1].work > 0; count++) {
        const struct tuner_trial *trial = &tuner->trials[count - 1];
        json_array_append_new(
            trials, json_pack("{si so so so}", "count", count, "seconds", values_real(trial->seconds / count),
                              "tasks_per_hour", values_real(3600 * count * trial->tasks / trial->seconds),
                              "speedup", values_real(throughput(tuner, count) / throughput(tuner, 1))));
    }
    return json_pack("{si sb ss so}", "count", tuner->count, "settled", tuner->verdict != TUNER_MEASURING,
                     "verdict", verdicts[tuner->verdict], "trials", trials);
}

json_t *tuner_save(const struct tuner *tuner)
{
    json_t *sums = json_array();
    for (const struct tuner_trial *trial = tuner->trials;
         trial < tuner->trials + TUNER_MOST && trial->work > 0; trial++)
        json_array_append_new(sums, json_pack("[fff]", trial->seconds, trial->tasks, trial->work));
    return json_pack("{si sb so}", "count", tuner->count, "plateau", tuner->verdict == TUNER_PLATEAU, "sums",
                     sums);
}

struct tuner tuner_load(const json_t *saved)
{
    struct tuner tuner = {.verdict = json_is_true(json_object_get(saved, "plateau")) ? TUNER_PLATEAU
                                                                                     : TUNER_MEASURING};
    int known = 0;
    for (struct tuner_trial trial; known < TUNER_MOST; tuner.trials[known++] = trial)
        if (json_unpack(json_array_get(json_object_get(saved, "sums"), known), "[FFF]", &trial.seconds,
                        &trial.tasks, &trial.work) != 0)
            break;
    tuner.count = (int)CLAMP(values_get_real(saved, "count"), 1, MIN(known + 1, TUNER_MOST));
    return tuner;
}
