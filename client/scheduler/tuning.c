#include "client/scheduler/tuning.h"

#include "client/core/values.h"
#include "client/devices/device.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/terms.h"
#include "common/clock.h"
#include "common/log.h"

/* What else used the card or its memory may have changed by then. */
#define VERDICT_LIFE_S 86400.0

struct subject {
    const struct device *device;
    char *project, *app, *app_version;
    struct tuner tuner;
    bool on_trial;       /* it is the first on its card that is still being measured */
    double steady_since; /* clock_now() since when the card has run just the count on trial; or 0 */
    double changed_at;
};

struct tuning {
    struct services *services;
    GPtrArray *subjects;
};

static void free_subject(void *data)
{
    struct subject *subject = data;
    g_free(subject->project);
    g_free(subject->app);
    g_free(subject->app_version);
    g_free(subject);
}

struct tuning *tuning_create(struct services *services)
{
    struct tuning tuning = {services, g_ptr_array_new_with_free_func(free_subject)};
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
        if (subject->device == device && g_str_equal(subject->app, task->app) &&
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
        if (subject->device == device)
            places = MAX(places, subject->tuner.count);
    }
    return places;
}

static void note_change(struct subject *subject)
{
    subject->steady_since = 0;
    subject->changed_at = clock_now();
    json_auto_t *evidence = tuner_to_json(&subject->tuner);
    log_info("%s: %d at once of %s: %s", subject->device->name, subject->tuner.count, subject->app,
             values_get_text(evidence, "verdict", ""));
}

static void enter(struct tuning *tuning, const struct task *task)
{
    struct subject subject = {task->device, g_strdup(task->project->url), g_strdup(task->app),
                              g_strdup(task->app_version), TUNER_START};
    g_ptr_array_add(tuning->subjects, g_memdup2(&subject, sizeof subject));
}

static bool review_subject(struct subject *subject, int own, int all, bool out_of_memory)
{
    if (own != all || own != subject->tuner.count)
        subject->steady_since = 0;
    else if (!subject->steady_since)
        subject->steady_since = clock_now();
    bool expired = own && subject->tuner.verdict != TUNER_MEASURING &&
                   clock_now() > subject->changed_at + VERDICT_LIFE_S;
    if (expired)
        subject->tuner = TUNER_START;
    if (!expired && !(out_of_memory && own == all && tuner_note_memory(&subject->tuner, own)))
        return false;
    note_change(subject);
    return true;
}

bool tuning_review(struct tuning *tuning, const struct device *device, const GPtrArray *held,
                   bool out_of_memory)
{
    g_autoptr(GPtrArray) running = g_ptr_array_new(); /* the subject of each task, or NULL */
    for (unsigned i = 0; i < held->len; i++) {
        const struct task *task = held->pdata[i];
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
        if (subject->device != device)
            continue;
        int own = 0;
        for (unsigned k = 0; k < running->len; k++)
            own += running->pdata[k] == subject;
        changed |= review_subject(subject, own, (int)running->len, out_of_memory);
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
    note_change(subject);
    return true;
}

void tuning_reset(struct tuning *tuning, const struct device *device)
{
    for (unsigned i = tuning->subjects->len; i-- > 0;)
        if (!device || ((struct subject *)tuning->subjects->pdata[i])->device == device)
            g_ptr_array_remove_index(tuning->subjects, i);
}

json_t *tuning_to_json(const struct tuning *tuning)
{
    json_t *all = json_array();
    for (unsigned i = 0; i < tuning->subjects->len; i++) {
        const struct subject *subject = tuning->subjects->pdata[i];
        json_t *object = json_pack("{so so so so}", "device_id", values_text(subject->device->id), "project",
                                   values_text(subject->project), "app", values_text(subject->app),
                                   "app_version", values_text(subject->app_version));
        json_object_update_new(object, tuner_to_json(&subject->tuner));
        json_array_append_new(all, object);
    }
    return all;
}
