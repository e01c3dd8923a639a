#include "client/scheduler/tuning.h"

#include <math.h>

#include "client/base/values.h"
#include "client/core/choices.h"
#include "client/devices/devices.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/terms.h"
#include "common/clock.h"
#include "common/log.h"

/* What else used the card or its memory may have changed by then. */
#define VERDICT_LIFE_S 86400.0

#define KEPT_AS "tuning"

struct subject {
    char *device_id, *project, *app, *app_version;
    struct tuner tuner;
    bool on_trial;       /* it is the first on its card that is still being measured */
    double steady_since; /* clock_now() since when the card has run just the count on trial; or 0 */
    double changed_at;   /* clock_wall() */
};

struct tuning {
    struct services *services;
    GPtrArray *subjects;
};

static void free_subject(void *data)
{
    struct subject *subject = data;
    g_free(subject->device_id);
    g_free(subject->project);
    g_free(subject->app);
    g_free(subject->app_version);
    g_free(subject);
}

static bool is_stale(const struct subject *subject)
{
    return fabs(clock_wall() - subject->changed_at) > VERDICT_LIFE_S;
}

static bool is_on(const struct subject *subject, const struct device *device)
{
    return g_str_equal(subject->device_id, device->id);
}

static json_t *name_subject(const struct subject *subject)
{
    return json_pack("{so so so so}", "device_id", values_text(subject->device_id), "project",
                     values_text(subject->project), "app", values_text(subject->app), "app_version",
                     values_text(subject->app_version));
}

static void save(const struct tuning *tuning)
{
    json_auto_t *kept = json_array();
    for (unsigned i = 0; i < tuning->subjects->len; i++) {
        const struct subject *subject = tuning->subjects->pdata[i];
        if (is_stale(subject))
            continue;
        json_t *entry = name_subject(subject);
        json_object_update_new(entry, json_pack("{sf so}", "changed", subject->changed_at, "tuner",
                                                tuner_save(&subject->tuner)));
        json_array_append_new(kept, entry);
    }
    choices_save(tuning->services->store, KEPT_AS, kept);
}

static void load(struct tuning *tuning)
{
    json_auto_t *kept = choices_load(tuning->services->store, KEPT_AS, NULL); /* or it is measured again */
    for (size_t i = 0; i < json_array_size(kept); i++) {
        const json_t *entry = json_array_get(kept, i);
        struct subject subject = {g_strdup(values_get_text(entry, "device_id", "")),
                                  g_strdup(values_get_text(entry, "project", "")),
                                  g_strdup(values_get_text(entry, "app", "")),
                                  g_strdup(values_get_text(entry, "app_version", NULL)),
                                  tuner_load(json_object_get(entry, "tuner")),
                                  .changed_at = values_get_real(entry, "changed")};
        g_ptr_array_add(tuning->subjects, g_memdup2(&subject, sizeof subject));
        if (is_stale(&subject))
            g_ptr_array_remove_index(tuning->subjects, tuning->subjects->len - 1);
    }
}

struct tuning *tuning_create(struct services *services)
{
    struct tuning tuning = {services, g_ptr_array_new_with_free_func(free_subject)};
    load(&tuning);
    return g_memdup2(&tuning, sizeof tuning);
}

void tuning_destroy(struct tuning *tuning)
{
    g_ptr_array_unref(tuning->subjects);
    g_free(tuning);
}

static struct subject *find(const struct tuning *tuning, const struct task *task, const struct device *device)
{
    for (unsigned i = 0; i < tuning->subjects->len; i++) {
        struct subject *subject = tuning->subjects->pdata[i];
        if (is_on(subject, device) && g_str_equal(subject->app, task->app) &&
            g_str_equal(subject->project, task->project->url) &&
            g_strcmp0(subject->app_version, task->app_version) == 0)
            return subject;
    }
    return NULL;
}

int tuning_count(const struct tuning *tuning, const struct task *task, const struct device *device,
                 bool *on_trial)
{
    const struct subject *subject = find(tuning, task, device);
    *on_trial = subject && subject->on_trial;
    return subject ? subject->tuner.count : 1;
}

int tuning_places(const struct tuning *tuning, const struct device *device)
{
    int places = 1;
    for (unsigned i = 0; i < tuning->subjects->len; i++) {
        const struct subject *subject = tuning->subjects->pdata[i];
        if (is_on(subject, device))
            places = MAX(places, subject->tuner.count);
    }
    return places;
}

static void note_change(const struct tuning *tuning, struct subject *subject, const struct device *device)
{
    subject->steady_since = 0;
    subject->changed_at = clock_wall();
    save(tuning);
    json_auto_t *evidence = tuner_to_json(&subject->tuner);
    log_info("%s: %d at once of %s: %s", device->name, subject->tuner.count, subject->app,
             values_get_text(evidence, "verdict", ""));
}

static void enter(struct tuning *tuning, const struct task *task)
{
    struct subject subject = {g_strdup(task->device->id), g_strdup(task->project->url), g_strdup(task->app),
                              g_strdup(task->app_version), TUNER_START};
    g_ptr_array_add(tuning->subjects, g_memdup2(&subject, sizeof subject));
}

static bool review_subject(struct subject *subject, int own, int all, bool out_of_memory)
{
    if (own != all || own != subject->tuner.count)
        subject->steady_since = 0;
    else if (!subject->steady_since)
        subject->steady_since = clock_now();
    bool expired = own && subject->tuner.verdict != TUNER_MEASURING && is_stale(subject);
    if (expired)
        subject->tuner = TUNER_START;
    return expired || (out_of_memory && own == all && tuner_note_memory(&subject->tuner, own));
}

bool tuning_review(struct tuning *tuning, const struct device *device, const GPtrArray *placed,
                   bool out_of_memory)
{
    g_autoptr(GPtrArray) running = g_ptr_array_new(); /* the subject of each task, or NULL */
    for (unsigned i = 0; i < placed->len; i++) {
        const struct task *task = placed->pdata[i];
        if (task->device != device || task->phase == TASK_PREPARED)
            continue;
        out_of_memory &= task->phase == TASK_RUNNING; /* one that leaves still holds some */
        if (task->phase == TASK_FINISHING)
            continue;
        bool is_auto = terms_are_auto(tuning->services, task, device);
        if (is_auto && !find(tuning, task, device))
            enter(tuning, task);
        g_ptr_array_add(running, is_auto ? find(tuning, task, device) : NULL);
    }
    bool changed = false, trial_is_taken = false;
    for (unsigned i = 0; i < tuning->subjects->len; i++) {
        struct subject *subject = tuning->subjects->pdata[i];
        if (!is_on(subject, device))
            continue;
        int own = 0;
        for (unsigned k = 0; k < running->len; k++)
            own += running->pdata[k] == subject;
        if (review_subject(subject, own, (int)running->len, out_of_memory)) {
            note_change(tuning, subject, device);
            changed = true;
        }
        subject->on_trial = !trial_is_taken && own && subject->tuner.verdict == TUNER_MEASURING;
        trial_is_taken |= subject->on_trial;
    }
    return changed;
}

bool tuning_feed(struct tuning *tuning, const struct task *task, double fraction, double seconds)
{
    struct subject *subject = find(tuning, task, task->device);
    if (!subject || !subject->steady_since || clock_now() - seconds < subject->steady_since || fraction < 0)
        return false;
    struct setting_scope scope = dispatch_scope(task, task->device);
    struct tuner_trial progress = {seconds, fraction, fraction * (task->work > 0 ? task->work : 1)};
    if (!tuner_feed(&subject->tuner, progress,
                    settings_real(tuning->services->settings, "auto_seconds", &scope),
                    terms_most(tuning->services, task, task->device)))
        return false;
    note_change(tuning, subject, task->device);
    return true;
}

void tuning_reset(struct tuning *tuning, const struct device *device)
{
    for (unsigned i = tuning->subjects->len; i-- > 0;)
        if (!device || is_on(tuning->subjects->pdata[i], device))
            g_ptr_array_remove_index(tuning->subjects, i);
    save(tuning);
}

/* The evidence is kept after a number has replaced auto, but no longer says what the card runs. */
static bool is_in_force(const struct tuning *tuning, const struct subject *subject)
{
    const struct device *device = devices_find(tuning->services->devices, subject->device_id);
    struct setting_scope scope = device ? device_scope(device) : (struct setting_scope){0};
    scope.project = subject->project;
    scope.app = subject->app;
    return settings_int(tuning->services->settings, "tasks_per_gpu", &scope) == 0;
}

json_t *tuning_to_json(const struct tuning *tuning)
{
    json_t *all = json_array();
    for (unsigned i = 0; i < tuning->subjects->len; i++) {
        const struct subject *subject = tuning->subjects->pdata[i];
        if (!is_in_force(tuning, subject))
            continue;
        json_t *object = name_subject(subject);
        json_object_update_new(object, tuner_to_json(&subject->tuner));
        json_array_append_new(all, object);
    }
    return all;
}
