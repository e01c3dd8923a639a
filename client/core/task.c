#include "client/core/task.h"

#include <inttypes.h>
#include <math.h>

#include "client/base/state_dir.h"
#include "client/base/values.h"
#include "common/clock.h"

enum field_type { FIELD_TEXT, FIELD_REAL, FIELD_INT, FIELD_BOOL, FIELD_JSON };

/* The stored fields. One that older state lacks keeps the value that task_create() gives it. */
// clang-format off
#define FIELD(name, type) {#name, offsetof(struct task, name), type}
static const struct field {
    const char *name;
    size_t offset;
    enum field_type type;
} fields[] = {
    FIELD(name, FIELD_TEXT),
    FIELD(app, FIELD_TEXT),
    FIELD(app_version, FIELD_TEXT),
    FIELD(runner, FIELD_TEXT),
    FIELD(dir, FIELD_TEXT),
    FIELD(deadline, FIELD_REAL),
    FIELD(memory_bytes, FIELD_REAL),
    FIELD(received, FIELD_REAL),
    FIELD(started, FIELD_REAL),
    FIELD(ended, FIELD_REAL),
    FIELD(fraction, FIELD_REAL),
    FIELD(work, FIELD_REAL),
    FIELD(sharer_seconds, FIELD_REAL),
    FIELD(shared_span_s, FIELD_REAL),
    FIELD(shared_with, FIELD_JSON),
    FIELD(device_id, FIELD_TEXT),
    FIELD(device_name, FIELD_TEXT),
    FIELD(driver, FIELD_TEXT),
    FIELD(backend, FIELD_TEXT),
    FIELD(sync, FIELD_TEXT),
    FIELD(crashes, FIELD_INT),
    FIELD(alone, FIELD_BOOL),
    FIELD(suspended, FIELD_BOOL),
    FIELD(extra, FIELD_JSON),
    FIELD(error, FIELD_TEXT),
    FIELD(exit_code, FIELD_INT),
};
// clang-format on

#define MEMBER(type, task, field) G_STRUCT_MEMBER(type, task, (field)->offset)

static const char *const outcome_names[] = {"open", "done", "failed", "aborted"};

const char *task_phase_name(enum task_phase phase)
{
    static const char *const names[TASK_PHASES] = {"fetching", "ready",     "prepared", "running",
                                                   "stopping", "finishing", "ended"};
    return names[phase];
}

struct task *task_create(struct project *project, const char *name, const char *app, const char *app_version)
{
    struct task *task = g_new(struct task, 1);
    *task = (struct task){.project = project,
                          .name = g_strdup(name),
                          .app = g_strdup(app),
                          .app_version = g_strdup(app_version),
                          .runner = g_strdup(TASK_RUNNER_WORKER),
                          .received = clock_wall()};
    return task;
}

void task_destroy(struct task *task)
{
    for (const struct field *field = fields; field < fields + G_N_ELEMENTS(fields); field++) {
        if (field->type == FIELD_TEXT)
            g_free(MEMBER(char *, task, field));
        else if (field->type == FIELD_JSON)
            json_decref(MEMBER(json_t *, task, field));
    }
    g_strfreev(task->args);
    free(task->source_data);
    g_free(task->abort_reason);
    g_free(task->waiting);
    g_free(task);
}

void task_set_source_data(struct task *task, json_t *object)
{
    free(task->source_data);
    task->source_data = json_dumps(object, JSON_COMPACT);
    json_decref(object);
}

json_t *task_source_data(const struct task *task)
{
    return task->source_data ? json_loads(task->source_data, 0, NULL) : NULL;
}

void task_set_extra(struct task *task, const char *key, json_t *value)
{
    if (!task->extra)
        task->extra = json_object();
    json_object_set_new(task->extra, key, value);
}

void task_set_optional(struct task *task, const char *key, json_t *value)
{
    if (!value || json_is_null(value))
        json_object_del(task->extra, key);
    else
        task_set_extra(task, key, value);
}

double task_sharers(const struct task *task, double otherwise)
{
    return task->shared_span_s > 0 ? task->sharer_seconds / task->shared_span_s : otherwise;
}

static json_t *moment(double unix_time)
{
    return unix_time > 0 ? values_real(unix_time) : json_null();
}

json_t *task_record(const struct task *task)
{
    const char *state = task->outcome ? outcome_names[task->outcome] : task_phase_name(task->phase);
    json_t *record =
        json_pack("{so so so so ss so so so so so}", "task", values_text(task->name), "project",
                  values_text(task->project->name), "app", values_text(task->app), "app_version",
                  values_text(task->app_version), "state", state, "error", values_text(task->error), "device",
                  values_text(task->device_name), "driver", values_text(task->driver), "backend",
                  values_text(task->backend), "sync", values_text(task->sync));
    struct times times = task->times;
    if (!times.gpu_method[0] && times.gpu_s == 0) /* nothing was measured */
        times.gpu_s = times.gpu_error_s = times.wait_s = times.energy_j = NAN;
    times_to_json(&times, record);
    double sharers = task_sharers(task, NAN);
    json_object_update_new(
        record, json_pack("{so so sI so so so so so so so so}", "sharers", values_real(sharers),
                          "shared_with", task->shared_with ? json_deep_copy(task->shared_with) : json_array(),
                          "id", (json_int_t)task->id, "project_url", values_text(task->project->url),
                          "device_id", values_text(task->device_id), "fraction", values_real(task->fraction),
                          "work", values_real(task->work > 0 ? task->work : NAN), "received",
                          moment(task->received), "started", moment(task->started), "ended",
                          moment(task->ended), "deadline", moment(task->deadline)));
    if (!task->outcome)
        json_object_update_new(record, json_pack("{sb sb so so so so}", "suspended", task->suspended,
                                                 "at_risk", task->at_risk, "remaining_s",
                                                 values_real(task->remaining_s > 0 ? task->remaining_s : NAN),
                                                 "waiting", values_text(task->waiting), "gpu_share",
                                                 values_real(task->device ? task->gpu_share : NAN), "cpus",
                                                 values_real(task->device ? task->cpus : NAN)));
    else if (task->outcome != TASK_DONE && g_str_equal(task->project->url, PROJECT_LOCAL)) /* for a retry */
        json_object_update_new(record, json_pack("{so so}", "dir", values_text(task->dir), "args",
                                                 values_from_strv(task->args)));
    if (task->extra)
        json_object_update_new(record, json_deep_copy(task->extra));
    return record;
}

/* NULL for what is zero or unset, as most fields of a waiting task are. */
static json_t *field_to_json(const struct task *task, const struct field *field)
{
    switch (field->type) {
    case FIELD_TEXT:
        return MEMBER(char *, task, field) ? values_text(MEMBER(char *, task, field)) : NULL;
    case FIELD_REAL:
        return MEMBER(double, task, field) != 0 ? values_real(MEMBER(double, task, field)) : NULL;
    case FIELD_INT:
        return MEMBER(int, task, field) ? json_integer(MEMBER(int, task, field)) : NULL;
    case FIELD_BOOL:
        return MEMBER(bool, task, field) ? json_true() : NULL;
    default:
        return json_incref(MEMBER(json_t *, task, field));
    }
}

json_t *task_to_json(const struct task *task)
{
    json_t *object = json_pack("{ss ss so so*}", "phase", task_phase_name(task->phase), "outcome",
                               outcome_names[task->outcome], "args", values_from_strv(task->args),
                               "source_data", task_source_data(task));
    for (const struct field *field = fields; field < fields + G_N_ELEMENTS(fields); field++) {
        json_t *value = field_to_json(task, field);
        if (value)
            json_object_set_new_nocheck(object, field->name, value);
    }
    if (task->started > 0 || task->times.elapsed_s > 0)
        times_to_json(&task->times, object);
    return object;
}

static void field_from_json(struct task *task, const struct field *field, json_t *value)
{
    switch (field->type) {
    case FIELD_TEXT:
        values_replace(&MEMBER(char *, task, field), json_string_value(value));
        break;
    case FIELD_REAL:
        MEMBER(double, task, field) = json_number_value(value);
        break;
    case FIELD_INT:
        MEMBER(int, task, field) = (int)json_integer_value(value);
        break;
    case FIELD_BOOL:
        MEMBER(bool, task, field) = json_is_true(value);
        break;
    default:
        json_decref(MEMBER(json_t *, task, field));
        MEMBER(json_t *, task, field) = json_incref(value);
    }
}

struct task *task_from_json(struct project *project, const json_t *object)
{
    struct task *task = task_create(project, "", "", "");
    for (const struct field *field = fields; field < fields + G_N_ELEMENTS(fields); field++) {
        json_t *value = json_object_get(object, field->name);
        if (value && !json_is_null(value))
            field_from_json(task, field, value);
    }
    task->args = values_to_strv(json_object_get(object, "args"));
    task_set_source_data(task, json_incref(json_object_get(object, "source_data")));
    if (json_object_get(object, "elapsed_s"))
        task->times = times_from_json(object);
    for (size_t i = 0; i < G_N_ELEMENTS(outcome_names); i++)
        if (g_str_equal(values_get_text(object, "outcome", ""), outcome_names[i]))
            task->outcome = (enum task_outcome)i;

    const char *phase = values_get_text(object, "phase", "");
    if (task->outcome)
        task->phase = TASK_ENDED;
    else if (!g_str_equal(phase, task_phase_name(TASK_FETCHING)))
        task->phase = TASK_READY;
    if (g_str_equal(phase, task_phase_name(TASK_RUNNING)))
        task_suspect(task);
    return task;
}

void task_suspect(struct task *task)
{
    task->alone = g_str_equal(task->runner, TASK_RUNNER_WORKER);
}

char *task_checkpoint_path(const struct task *task, const char *state_dir)
{
    return g_strdup_printf("%s/" STATE_CHECKPOINTS "/%" PRId64, state_dir, task->id);
}
