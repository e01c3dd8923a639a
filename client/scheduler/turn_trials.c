#include "client/scheduler/turn_trials.h"

#include <math.h>

#include "client/base/values.h"
#include "client/core/choices.h"
#include "client/devices/devices.h"
#include "client/scheduler/orders.h"
#include "client/settings/settings.h"
#include "common/clock.h"
#include "common/log.h"

#define KEPT_AS "turns"
#define VERDICT_LIFE_S 86400.0

struct mix {
    char *device_id, *name;
    struct turn_trial trial;
    double changed_at;   /* clock_wall() */
    int tasks;           /* 0 unless its card runs it now */
    double steady_since; /* clock_now() since when it has, in this spell */
};

struct turn_trials {
    struct services *services;
    GPtrArray *mixes;
};

static double speedup(const struct turn_trial *trial)
{
    return (trial->gpu_s[true] / trial->seconds[true]) / (trial->gpu_s[false] / trial->seconds[false]);
}

bool turn_trials_says_turns(const struct turn_trial *trial)
{
    if (trial->spell >= TURN_TRIALS_SPELLS)
        return speedup(trial) >= TURN_TRIALS_GAIN;
    return trial->spell == 1 || trial->spell == 2;
}

bool turn_trials_add(struct turn_trial *trial, double seconds, double gpu_s, double spell_s)
{
    if (trial->spell >= TURN_TRIALS_SPELLS)
        return false;
    bool turns = turn_trials_says_turns(trial);
    trial->seconds[turns] += seconds;
    trial->gpu_s[turns] += gpu_s;
    trial->spell_s += seconds;
    if (trial->spell_s < spell_s)
        return false;
    trial->spell++;
    trial->spell_s = 0;
    return true;
}

static void free_mix(void *data)
{
    struct mix *mix = data;
    g_free(mix->device_id);
    g_free(mix->name);
    g_free(mix);
}

static bool is_stale(const struct mix *mix)
{
    return fabs(clock_wall() - mix->changed_at) > VERDICT_LIFE_S;
}

static void save(const struct turn_trials *trials)
{
    json_auto_t *kept = json_array();
    for (unsigned i = 0; i < trials->mixes->len; i++) {
        const struct mix *mix = trials->mixes->pdata[i];
        const struct turn_trial *trial = &mix->trial;
        json_array_append_new(
            kept, json_pack("{so so sf si s[ffff]}", "device_id", values_text(mix->device_id), "mix",
                            values_text(mix->name), "changed", mix->changed_at, "spell", trial->spell, "sums",
                            trial->seconds[0], trial->seconds[1], trial->gpu_s[0], trial->gpu_s[1]));
    }
    choices_save(trials->services->store, KEPT_AS, kept);
}

static struct mix *add_mix(struct turn_trials *trials, const char *device_id, const char *name)
{
    struct mix *mix = g_new(struct mix, 1);
    *mix = (struct mix){g_strdup(device_id), g_strdup(name), .changed_at = clock_wall()};
    g_ptr_array_add(trials->mixes, mix);
    return mix;
}

struct turn_trials *turn_trials_create(struct services *services)
{
    struct turn_trials *trials = g_new(struct turn_trials, 1);
    *trials = (struct turn_trials){services, g_ptr_array_new_with_free_func(free_mix)};
    json_auto_t *kept = choices_load(services->store, KEPT_AS, NULL); /* or it is measured again */
    for (size_t i = 0; i < json_array_size(kept); i++) {
        json_t *entry = json_array_get(kept, i);
        struct mix *mix =
            add_mix(trials, values_get_text(entry, "device_id", ""), values_get_text(entry, "mix", ""));
        struct turn_trial *trial = &mix->trial;
        if (json_unpack(entry, "{sF si s[FFFF]}", "changed", &mix->changed_at, "spell", &trial->spell, "sums",
                        &trial->seconds[0], &trial->seconds[1], &trial->gpu_s[0], &trial->gpu_s[1]) != 0)
            *trial = (struct turn_trial){0};
    }
    return trials;
}

void turn_trials_destroy(struct turn_trials *trials)
{
    g_ptr_array_unref(trials->mixes);
    g_free(trials);
}

static bool is_set_to(const struct turn_trials *trials, const struct device *device, const char *choice)
{
    struct setting_scope scope = device_scope(device);
    return g_str_equal(settings_text(trials->services->settings, "turns", &scope), choice);
}

/* NULL unless two of the card's tasks can take turns, and all of them are measured. */
static char *name_mix(const GPtrArray *placed, const struct device *device, int *tasks)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    int takers = 0;
    for (unsigned i = 0; i < placed->len; i++) {
        const struct task *task = placed->pdata[i];
        if (task->device != device || task->phase != TASK_RUNNING)
            continue;
        if (!orders_reach(task))
            return NULL;
        takers += task->library == TASK_LIBRARY_ACTIVE;
        g_ptr_array_add(names, g_strjoin(" ", task->app, task->app_version, NULL));
    }
    *tasks = (int)names->len;
    return takers > 1 ? values_join_sorted(names, " + ") : NULL;
}

static void review_card(struct turn_trials *trials, const struct device *device, const GPtrArray *placed)
{
    int tasks = 0;
    g_autofree char *name = is_set_to(trials, device, "auto") ? name_mix(placed, device, &tasks) : NULL;
    struct mix *running = NULL;
    for (unsigned i = 0; i < trials->mixes->len; i++) {
        struct mix *mix = trials->mixes->pdata[i];
        if (!g_str_equal(mix->device_id, device->id))
            continue;
        if (g_strcmp0(mix->name, name) == 0)
            running = mix;
        else
            mix->tasks = 0;
    }
    if (!name)
        return;
    running = running ? running : add_mix(trials, device->id, name);
    if (!running->tasks)
        running->steady_since = clock_now();
    running->tasks = tasks;
}

void turn_trials_review(struct turn_trials *trials, const GPtrArray *placed)
{
    for (unsigned i = trials->mixes->len; i-- > 0;)
        if (is_stale(trials->mixes->pdata[i]))
            g_ptr_array_remove_index_fast(trials->mixes, i);
    const GPtrArray *devices = devices_all(trials->services->devices);
    for (unsigned i = 0; i < devices->len; i++)
        review_card(trials, devices->pdata[i], placed);
}

static struct mix *mix_on(const struct turn_trials *trials, const struct device *device)
{
    for (unsigned i = 0; i < trials->mixes->len; i++) {
        struct mix *mix = trials->mixes->pdata[i];
        if (mix->tasks && g_str_equal(mix->device_id, device->id))
            return mix;
    }
    return NULL;
}

bool turn_trials_choose(const struct turn_trials *trials, const struct device *device)
{
    const struct mix *mix = mix_on(trials, device);
    return mix ? turn_trials_says_turns(&mix->trial) : is_set_to(trials, device, "on");
}

bool turn_trials_feed(struct turn_trials *trials, const struct task *task, double seconds, double gpu_s)
{
    struct mix *mix = mix_on(trials, task->device);
    if (!mix || !isfinite(gpu_s) || clock_now() - seconds < mix->steady_since)
        return false;
    struct setting_scope scope = device_scope(task->device);
    double trial_s = settings_real(trials->services->settings, "auto_seconds", &scope);
    if (!turn_trials_add(&mix->trial, seconds, gpu_s, mix->tasks * trial_s / 2))
        return false;
    mix->steady_since = clock_now();
    mix->changed_at = clock_wall();
    save(trials);
    if (mix->trial.spell == TURN_TRIALS_SPELLS)
        log_info("%s: %s will run %s, since turns changed the throughput by %+.0f %%", task->device->name,
                 mix->name, turn_trials_says_turns(&mix->trial) ? "in turns" : "freely",
                 100 * (speedup(&mix->trial) - 1));
    return true;
}

json_t *turn_trials_to_json(const struct turn_trials *trials, const struct device *device)
{
    const struct mix *mix = mix_on(trials, device);
    if (!mix)
        return json_null();
    return json_pack("{so sb sb so}", "mix", values_text(mix->name), "turns",
                     turn_trials_says_turns(&mix->trial), "settled", mix->trial.spell >= TURN_TRIALS_SPELLS,
                     "speedup", values_real(speedup(&mix->trial)));
}
