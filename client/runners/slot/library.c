#include "client/runners/slot/library.h"

#include <math.h>

#include "client/base/values.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/orders.h"
#include "client/scheduler/stint.h"
#include "client/sensors/boards.h"
#include "client/sources/boinc/boinc.h"

/* An application that has launched nothing for so long may reach its card in a way that the library misses.
 */
#define START_S 30.0
/* From a kill of the daemon until an application has heard of it and left, with its work saved. */
#define LEAVING_S 2.0
/* Its use of the processor is a mean over about so long, and is reserved in these steps. */
#define CPU_MEAN_S 5.0
#define CPU_STEP 0.1

struct library {
    struct services *services;
    struct task *task;
    struct booth *booth; /* or NULL, and then `absence` says why */
    char *absence;
    json_t *earlier_note;
    struct profile earlier;
    bool awaited;
    struct times last;
    double others_s, cores;
    GHashTable *others; /* a task's id -> its gpu_s at the last reading */
};

static void add_path(json_t *rules, const char *list, const char *path)
{
    json_array_append_new(json_object_get(rules, list), values_text(path));
}

static void add_to_spec(const struct booth *booth, json_t *spec)
{
    g_auto(GStrv) environment =
        boards_environment(booth, values_to_strv(json_object_get(spec, "environment")));
    json_object_set_new(spec, "library_environment", values_from_strv(environment));
    struct booth_paths paths = boards_paths(booth);
    json_t *rules = json_object_get(spec, "containment");
    add_path(rules, "readable", paths.library);
    add_path(rules, "readable", paths.boards);
    json_object_set_new(rules, "mapped", json_pack("[ss]", paths.board, paths.ledger));
}

struct library *library_offer(struct services *services, const struct fallback *fallback, struct task *task,
                              json_t *spec)
{
    struct library *library = g_new(struct library, 1);
    *library = (struct library){services,
                                task,
                                .earlier_note = json_incref(json_object_get(task->extra, "gpu_note")),
                                .earlier = profile_from_json(json_object_get(task->extra, "profile")),
                                .cores = task->cpus,
                                .others = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free)};
    if (boinc_task_version(task)->resource == BOINC_CPU)
        return library;
    library->absence = g_strdup(fallback_objection(fallback, task));
    g_autoptr(GError) error = NULL;
    if (!library->absence && !(library->booth = boards_take(dispatch_boards(services->dispatch), &error)))
        library->absence = g_strconcat("it ran without the library: ", error->message, NULL);
    if (library->booth)
        add_to_spec(library->booth, spec);
    library->awaited = library->booth != NULL;
    task->library = library->booth ? TASK_LIBRARY_LOADED : TASK_LIBRARY_NONE;
    library_steer(library);
    return library;
}

void library_withdraw(struct library *library, const char *why)
{
    g_clear_pointer(&library->booth, boards_give_back);
    values_replace(&library->absence, why);
    library->awaited = false;
    library->task->library = TASK_LIBRARY_NONE;
    library->task->cores_used = 0;
}

void library_destroy(struct library *library)
{
    if (!library)
        return;
    library_withdraw(library, NULL);
    json_decref(library->earlier_note);
    g_hash_table_unref(library->others);
    g_free(library);
}

bool library_is_offered(const struct library *library)
{
    return library && library->booth;
}

bool library_keeps_windows(const struct library *library)
{
    return library_is_offered(library) && (library->awaited || library->task->library == TASK_LIBRARY_ACTIVE);
}

bool library_steer(struct library *library)
{
    if (!library_is_offered(library))
        return false;
    struct ledger_orders orders = orders_for(library->services, library->task);
    boards_order(library->booth, &orders);
    return library_keeps_windows(library);
}

/* Adds what the card's other tasks have had since the last reading, if they keep windows. */
static void count_others(struct library *library)
{
    const GPtrArray *placed = dispatch_tasks(library->services->dispatch);
    for (unsigned i = 0; i < placed->len; i++) {
        const struct task *other = placed->pdata[i];
        if (other == library->task || other->device != library->task->device || !isfinite(other->times.gpu_s))
            continue;
        double *before = g_hash_table_lookup(library->others, &other->id);
        if (before && orders_reach(other))
            library->others_s += other->times.gpu_s - *before;
        g_hash_table_replace(library->others, g_memdup2(&other->id, sizeof other->id),
                             g_memdup2(&other->times.gpu_s, sizeof other->times.gpu_s));
    }
}

/* It starts from the task's own claim, so that no other task makes way for a passing figure. */
static void count_cores(struct library *library, const struct times *times)
{
    struct task *task = library->task;
    double span_s = times->elapsed_s - library->last.elapsed_s;
    if (task->library != TASK_LIBRARY_ACTIVE || span_s <= 0)
        return;
    double used = (times->cpu_s - library->last.cpu_s) / span_s;
    library->cores += (used - library->cores) * fmin(span_s / CPU_MEAN_S, 1);
    if (library->cores <= task->cores_used && library->cores > task->cores_used - 2 * CPU_STEP)
        return;
    task->cores_used = fmax(ceil(library->cores / CPU_STEP), 1) * CPU_STEP;
    dispatch_wake(library->services->dispatch);
}

static void set_state(struct library *library, bool active)
{
    struct task *task = library->task;
    enum task_library state = active ? TASK_LIBRARY_ACTIVE : TASK_LIBRARY_LOADED;
    if (state != task->library)
        dispatch_wake(library->services->dispatch);
    task->library = state;
    task->cores_used = active ? task->cores_used : 0;
    struct setting_scope scope = dispatch_scope(task, task->device);
    values_replace(&task->sync, active ? settings_text(library->services->settings, "sync", &scope) : NULL);
}

static void set_note(const struct library *library, const char *note)
{
    task_set_optional(library->task, "gpu_note",
                      note ? values_text(note) : json_incref(library->earlier_note));
}

static void set_times(struct times *times, struct estimate time, double others_s)
{
    times->gpu_s = time.gpu_s;
    times->gpu_error_s = time.error_s;
    times->wait_s = fmax(fmin(others_s, times->elapsed_s - time.gpu_s), 0);
    g_strlcpy(times->gpu_method, ESTIMATE_PROBES, sizeof times->gpu_method);
}

void library_account(struct library *library, const struct meter_reading *reading, bool done,
                     struct times *times)
{
    if (!library->booth) {
        set_note(library, library->absence);
        return;
    }
    struct task *task = library->task;
    count_others(library);
    double others_s = fmax(library->others_s, 0) + reading->strangers_s;
    struct booth_reading own = boards_read(library->booth, times->elapsed_s, others_s);
    library->awaited = own.awaited && times->elapsed_s < START_S && isnan(reading->gpu_s) &&
                       (!done || library->earlier.launches > 0);
    set_state(library, !own.sum.unknown);
    count_cores(library, times);
    library->last = *times;
    if (library->awaited) { /* if it is stopped now, its other stints must not become unknown */
        set_times(times, (struct estimate){0, times->elapsed_s}, others_s);
        set_note(library, NULL);
        return;
    }
    double sharers = task_sharers(task, 1);
    struct estimate_choice choice =
        estimate_choose(&(struct estimate_sources){own.sum.time,
                                                   own.sum.unknown,
                                                   {reading->gpu_s, reading->gpu_error_s},
                                                   reading->strangers_s,
                                                   sharers,
                                                   times->elapsed_s});
    if (choice.probes)
        set_times(times, choice.time, others_s);
    set_note(library, choice.note);
    struct profile profile = library->earlier;
    if (choice.probes)
        profile_add(&profile, &own.profile);
    task_set_optional(task, "profile", profile_to_json(&profile));
}

/* The checkpoint may hold work from after the times were last stored. */
void library_note_kill(struct task *task)
{
    if (strstr(task->times.gpu_method, ESTIMATE_PROBES))
        task->times.gpu_error_s += STINT_SAVE_INTERVAL_S + LEAVING_S;
}
