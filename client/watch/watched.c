#include "client/watch/watched.h"

#include <math.h>

#include "client/base/values.h"
#include "client/boinc/plan_class.h"
#include "client/core/queue.h"
#include "client/devices/devices.h"
#include "client/monitor/monitor.h"
#include "client/scheduler/usage.h"
#include "client/sensors/estimate.h"
#include "client/sensors/meter.h"
#include "client/sensors/sensors.h"
#include "client/store/store.h"
#include "client/watch/inside.h"
#include "common/clock.h"
#include "common/log.h"

#define SAVE_INTERVAL_S 5.0
#define LONGEST_RUN_S 1e9

/* The client's elapsed time and our readings start and end up to this far apart. */
#define SLACK_S 1.5

/* The client's codes. */
enum { RESULT_ERROR = 3, RESULT_ABORTED = 6 };
enum { PROCESS_RUNNING = 1, PROCESS_SUSPENDED = 9 };

/* What meters or the library have measured. */
struct measured {
    struct times times;
    double seen_s;
    struct profile profile;
};

struct watched {
    struct services *services;
    char *key;
    struct project project;
    struct task *task;

    pid_t pid; /* of its latest process */
    struct meter *meter;
    struct inside *inside;           /* not NULL if the meter is not */
    struct measured earlier, latest; /* before that process, and of it */
    double client_elapsed_s;
    double present_s, counted_at; /* for how long we have seen it run, up to that clock_now() */
    char *reason;                 /* why its GPU time is unknown */
    bool uses_gpu, on_card, recorded;
};

char *watched_key(const struct xml *result)
{
    return g_strjoin(" ", xml_string(result, "project_url", ""),
                     xml_string(result, "name", xml_string(result, "result_name", "")), NULL);
}

static json_t *measured_to_json(const struct measured *measured)
{
    json_t *object = json_pack("{so so}", "seen_s", values_real(measured->seen_s), "profile",
                               profile_to_json(&measured->profile));
    times_to_json(&measured->times, object);
    return object;
}

static struct measured measured_from_json(const json_t *object)
{
    return (struct measured){times_from_json(object), values_get_real(object, "seen_s"),
                             profile_from_json(json_object_get(object, "profile"))};
}

static void save(struct watched *watched)
{
    watched->task->saved_at = clock_now();
    json_t *stored = json_pack(
        "{so so so si so so sf sf so sb}", "url", values_text(watched->project.url), "project",
        values_text(watched->project.name), "task", task_to_json(watched->task), "pid", watched->pid,
        "earlier", measured_to_json(&watched->earlier), "latest", measured_to_json(&watched->latest),
        "client_elapsed_s", watched->client_elapsed_s, "present_s", watched->present_s, "reason",
        values_text(watched->reason), "uses_gpu", watched->uses_gpu);
    store_write(watched->services->store, "INSERT OR REPLACE INTO watched (key, data) VALUES (?, ?)",
                json_pack("[oo]", values_text(watched->key), stored));
}

static struct watched *allocate(struct services *services, const char *key, const char *url, const char *name)
{
    struct watched *watched = g_new(struct watched, 1);
    *watched = (struct watched){.services = services,
                                .key = g_strdup(key),
                                .project = {.url = g_strdup(url), .name = g_strdup(*name ? name : url)}};
    return watched;
}

struct watched *watched_load(struct services *services, const char *key, const json_t *stored)
{
    if (!key || !json_is_object(json_object_get(stored, "task")))
        return NULL;
    struct watched *watched =
        allocate(services, key, values_get_text(stored, "url", ""), values_get_text(stored, "project", ""));
    watched->task = task_from_json(&watched->project, json_object_get(stored, "task"));
    watched->task->phase = TASK_READY;
    watched->task->outcome = TASK_OPEN;
    g_clear_pointer(&watched->task->error, g_free);
    watched->pid = (pid_t)json_integer_value(json_object_get(stored, "pid"));
    watched->earlier = measured_from_json(json_object_get(stored, "earlier"));
    watched->latest = measured_from_json(json_object_get(stored, "latest"));
    watched->client_elapsed_s = values_get_real(stored, "client_elapsed_s");
    watched->present_s = values_get_real(stored, "present_s");
    watched->reason = g_strdup(values_get_text(stored, "reason", NULL));
    watched->uses_gpu = json_is_true(json_object_get(stored, "uses_gpu"));
    return watched;
}

static double seconds_in(const struct xml *parent, const char *name)
{
    double seconds = xml_real(parent, name, 0);
    return seconds > 0 && seconds < LONGEST_RUN_S ? seconds : 0;
}

struct watched *watched_create(struct services *services, const struct xml *project,
                               const struct xml *workunit, const struct xml *result)
{
    g_autofree char *key = watched_key(result);
    struct watched *watched = allocate(services, key, xml_string(result, "project_url", ""),
                                       xml_string(project, "project_name", ""));
    const struct xml *active = xml_child(result, "active_task");
    int64_t number = xml_integer(active, "app_version_num", xml_integer(result, "version_num", 0));
    const char *plan_class = xml_string(result, "plan_class", "");
    g_autofree char *version = g_strdup_printf("%d.%02d%s%s%s", (int)(number / 100), (int)(number % 100),
                                               *plan_class ? " (" : "", plan_class, *plan_class ? ")" : "");
    struct task *task = watched->task = task_create(&watched->project, xml_string(result, "name", ""),
                                                    xml_string(workunit, "app_name", "unknown"), version);
    task->phase = TASK_READY;
    task->received = xml_real(result, "received_time", 0);
    task->deadline = xml_real(result, "report_deadline", 0);
    task->started = clock_wall() - seconds_in(active, "elapsed_time");
    task->backend = g_strdup(plan_class_api(plan_class));
    task->times.energy_j = NAN;
    values_replace(&task->runner, "stock client");
    task_set_extra(task, "watched", json_true());
    if (!xml_flag(project, "anonymous_platform") && xml_real(workunit, "rsc_fpops_est", 0) > 0)
        task_set_extra(task, "fpops_est", values_real(xml_real(workunit, "rsc_fpops_est", 0)));
    watched->uses_gpu = strstr(xml_string(result, "resources", ""), "GPU") || task->backend;
    return watched;
}

static void leave_card(struct watched *watched)
{
    usage_leave(watched->services->usage, watched->task);
    watched->on_card = false;
    watched->task->shared_at = 0;
    monitor_note(watched->task, TASK_EVENT_PROGRESS, watched->services->monitor);
    watched->task->device = NULL;
    monitor_note(watched->task, TASK_EVENT_MOVED, watched->services->monitor);
}

void watched_destroy(struct watched *watched)
{
    leave_card(watched);
    if (!watched->recorded)
        save(watched);
    meter_destroy(watched->meter);
    inside_destroy(watched->inside);
    task_destroy(watched->task);
    g_free(watched->project.url);
    g_free(watched->project.name);
    g_free(watched->reason);
    g_free(watched->key);
    g_free(watched);
}

static void add_measured(struct measured *sum, const struct measured *more)
{
    times_add(&sum->times, &more->times);
    sum->seen_s += more->seen_s;
    profile_add(&sum->profile, &more->profile);
}

/* Sets the task's GPU figures from all its processes, and what can be said of the time that no meter saw. */
static void add_up(struct watched *watched)
{
    struct measured sum = watched->earlier;
    add_measured(&sum, &watched->latest);
    struct times *times = &watched->task->times;
    double unseen_s = times->elapsed_s - sum.seen_s;
    struct estimate whole = {sum.times.gpu_s, sum.times.gpu_error_s};
    if (unseen_s > SLACK_S) {
        whole = estimate_bridge(whole, sum.seen_s, unseen_s);
        times_add(&sum.times, &(struct times){.gpu_method = "bridged"});
    }
    g_autofree char *reason = NULL;
    if (sum.times.gpu_s == 0)
        reason = g_strdup(watched->reason ? watched->reason : "the sensors have given no reading yet");
    else if (isnan(whole.gpu_s))
        reason = g_strdup_printf("it was measured for only %.0f of its %.0f s", sum.seen_s, times->elapsed_s);
    whole.gpu_s = MIN(whole.gpu_s, times->elapsed_s);
    times->gpu_s = reason ? NAN : whole.gpu_s;
    times->gpu_error_s = reason ? NAN : whole.error_s;
    times->wait_s = reason ? NAN
                           : CLAMP(sum.times.wait_s * whole.gpu_s / sum.times.gpu_s, 0,
                                   MAX(0, times->elapsed_s - whole.gpu_s));
    g_strlcpy(times->gpu_method, reason ? METER_UNAVAILABLE : sum.times.gpu_method, sizeof times->gpu_method);
    task_set_extra(watched->task, "gpu_unknown", values_text(reason));
    task_set_optional(watched->task, "profile", profile_to_json(&sum.profile));
}

static void count_sharing(struct watched *watched)
{
    struct task *task = watched->task;
    if (task->phase == TASK_RUNNING)
        watched->present_s += clock_now() - watched->counted_at;
    watched->counted_at = clock_now();
    if (!watched->on_card)
        return;
    double seconds = clock_now() - task->shared_at;
    task->shared_at += seconds;
    task->shared_span_s += seconds;
    task->sharer_seconds += seconds * usage_count(watched->services->usage, task->device_id);
}

/* The client does not tell which card is which, but with one card there is no doubt. */
static void follow_card(struct watched *watched, const char *measured_on)
{
    struct task *task = watched->task;
    const json_t *cards = sensors_cards(watched->services->sensors);
    const json_t *card = measured_on ? values_find(cards, "id", measured_on) : NULL;
    if (!card && watched->uses_gpu && json_array_size(cards) == 1)
        card = json_array_get(cards, 0);
    const char *id = values_get_text(card, "id", NULL);
    if (!id || (watched->on_card && g_str_equal(id, task->device_id)))
        return;
    values_replace(&task->device_id, id);
    values_replace(&task->device_name, values_get_text(card, "name", id));
    values_replace(&task->driver, values_get_text(card, "driver", NULL));
    if (task->phase != TASK_RUNNING)
        return;
    usage_enter(watched->services->usage, task, id);
    watched->on_card = true;
    task->shared_at = clock_now();
}

static void close_process(struct watched *watched)
{
    add_measured(&watched->earlier, &watched->latest);
    watched->latest = (struct measured){0};
}

static void take_meter(struct watched *watched, const struct meter_reading *reading)
{
    values_replace(&watched->reason, reading->reason);
    if (!reading->reason) {
        watched->latest = (struct measured){
            {.gpu_s = reading->gpu_s, .gpu_error_s = reading->gpu_error_s, .wait_s = reading->wait_s},
            reading->seen_s};
        g_strlcpy(watched->latest.times.gpu_method, reading->method, sizeof watched->latest.times.gpu_method);
    } else if (!g_str_equal(watched->latest.times.gpu_method, METER_COUNTERS) || reading->seen_s > SLACK_S) {
        watched->latest = (struct measured){0};
    }
}

static struct inside_reading read_inside(const struct watched *watched)
{
    return inside_read(watched->inside, watched->task->times.elapsed_s + SLACK_S);
}

/* Returns false if the meter's figure is the better one. The library's covers the whole life of the process,
 * which a meter may have seen only a part of. */
static bool take_inside(struct watched *watched, const struct inside_reading *own,
                        const struct meter_reading *reading)
{
    const struct task *task = watched->task;
    double life_s = MAX(reading->age_s, own->profile.active_s);
    bool comparable = reading->seen_s + SLACK_S >= life_s;
    double strangers_s = reading->strangers_s * (reading->seen_s > 0 ? MAX(life_s / reading->seen_s, 1) : 1);
    struct estimate_choice choice = estimate_choose(&(struct estimate_sources){
        own->sum.time, own->sum.unknown,
        comparable ? (struct estimate){reading->gpu_s, reading->gpu_error_s} : (struct estimate){NAN, NAN},
        strangers_s, task_sharers(task, 1), life_s});
    task_set_optional(watched->task, "gpu_note", values_text(choice.note));
    if (!choice.probes)
        return false;
    g_clear_pointer(&watched->reason, g_free);
    watched->latest = (struct measured){{.gpu_s = choice.time.gpu_s,
                                         .gpu_error_s = choice.time.error_s,
                                         .wait_s = own->sum.others_s + strangers_s,
                                         .gpu_method = ESTIMATE_PROBES},
                                        MAX(life_s, watched->latest.seen_s),
                                        own->profile};
    return true;
}

void watched_measure(struct watched *watched)
{
    if (!watched->meter)
        return;
    struct meter_reading reading = meter_read(watched->meter);
    struct inside_reading own = read_inside(watched);
    meter_set_seated(watched->meter, own.found && !own.sum.unknown);
    if (!own.found || !take_inside(watched, &own, &reading))
        take_meter(watched, &reading);
    count_sharing(watched);
    const json_t *named = values_find(sensors_cards(watched->services->sensors), "pci", own.sum.card.pci);
    follow_card(watched,
                reading.card || !*own.sum.card.pci ? reading.card : values_get_text(named, "id", NULL));
    add_up(watched);
    if (watched->on_card) {
        watched->task->device = devices_find(watched->services->devices, watched->task->device_id);
        monitor_note(watched->task, TASK_EVENT_PROGRESS, watched->services->monitor);
    }
}

static void follow_process(struct watched *watched, pid_t pid, int slot)
{
    if (watched->meter && pid == watched->pid)
        return;
    inside_destroy(watched->inside);
    watched->inside = inside_create(pid, slot);
    /* After our own restart, the same counters or the same ledger are read from their start. */
    struct inside_reading own = read_inside(watched);
    bool again =
        g_str_equal(watched->latest.times.gpu_method, METER_COUNTERS) || (own.found && !own.sum.unknown);
    if (pid != watched->pid || !again)
        close_process(watched);
    if (pid != watched->pid) { /* the client did not tell of the last moments of the process before */
        struct times *times = &watched->task->times;
        times->elapsed_s = MAX(times->elapsed_s, MIN(watched->present_s, watched->earlier.seen_s));
    }
    meter_destroy(watched->meter);
    watched->meter = meter_start(watched->services->sensors, pid, NULL);
    meter_set_stock(watched->meter);
    watched->pid = pid;
}

/* After a restart the client goes back to a checkpoint's times, but the work since then did take time. */
static void take_times(struct watched *watched, double elapsed_s, double cpu_s)
{
    struct times *times = &watched->task->times;
    times->elapsed_s += MAX(0, elapsed_s - watched->client_elapsed_s);
    watched->client_elapsed_s = elapsed_s;
    times->cpu_s = MAX(times->cpu_s, cpu_s);
}

void watched_update(struct watched *watched, const struct xml *result)
{
    struct task *task = watched->task;
    const struct xml *active = xml_child(result, "active_task");
    int64_t state = xml_integer(active, "active_task_state", 0), pid = xml_integer(active, "pid", 0);
    bool has_process = (state == PROCESS_RUNNING || state == PROCESS_SUSPENDED) && pid > 1 && pid <= G_MAXINT;
    enum task_phase phase = state == PROCESS_RUNNING ? TASK_RUNNING : TASK_READY;
    if (task->outcome || (phase == TASK_READY && task->phase == TASK_READY && !has_process)) {
        /* A process outlives a client that is merely slow, and a second meter would count its past again. */
        if (!task->outcome && watched->meter && meter_read(watched->meter).gone)
            g_clear_pointer(&watched->meter, meter_destroy);
        return;
    }
    count_sharing(watched);
    bool moved = phase != task->phase;
    task->phase = phase;
    if (phase != TASK_RUNNING)
        leave_card(watched);
    if (has_process)
        follow_process(watched, (pid_t)pid, (int)CLAMP(xml_integer(active, "slot", 0), 0, G_MAXINT));
    if (has_process || phase == TASK_RUNNING) {
        task->fraction = CLAMP(xml_real(active, "fraction_done", 0), 0, 1);
        take_times(watched, seconds_in(active, "elapsed_time"), seconds_in(active, "current_cpu_time"));
    }
    watched_measure(watched);
    add_up(watched);
    if (moved || (phase == TASK_RUNNING && clock_now() - task->saved_at >= SAVE_INTERVAL_S))
        save(watched);
}

bool watched_is_running(const struct watched *watched)
{
    return watched->task->phase == TASK_RUNNING;
}

bool watched_is_over(const struct xml *result)
{
    return xml_integer(result, "state", 0) >= RESULT_ERROR;
}

/* Energy is counted only while we see the task run; the rest is bridged as GPU time is. */
static void complete_energy(const struct watched *watched)
{
    struct times *times = &watched->task->times;
    double unseen_s = times->elapsed_s - watched->present_s;
    if (unseen_s > 0)
        times->energy_j *=
            estimate_bridge((struct estimate){watched->present_s}, watched->present_s, unseen_s).gpu_s /
            watched->present_s;
}

static void record(void *data)
{
    struct watched *watched = data;
    struct task *task = watched->task;
    watched_measure(watched);
    add_up(watched);
    g_clear_pointer(&watched->meter, meter_destroy);
    complete_energy(watched);
    if (isnan(task->times.gpu_s))
        log_info("%s: ended after %.1f s; its GPU time is unavailable: %s", task->name, task->times.elapsed_s,
                 values_get_text(task->extra, "gpu_unknown", ""));
    else
        log_info("%s: ended after %.1f s, with %.1f ± %.1f s of GPU time", task->name, task->times.elapsed_s,
                 task->times.gpu_s, task->times.gpu_error_s);
    queue_record_outsider(watched->services->queue, task);
    monitor_note(task, TASK_EVENT_ENDING, watched->services->monitor);
    store_write(watched->services->store, "DELETE FROM watched WHERE key = ?",
                json_pack("[o]", values_text(watched->key)));
    watched->recorded = true;
}

static void take_outcome(struct task *task, const struct xml *result)
{
    int64_t state = xml_integer(result, "state", 0), status = xml_integer(result, "exit_status", 0);
    task->exit_code = (int)CLAMP(status, G_MININT, G_MAXINT);
    if (!result || state == RESULT_ABORTED) {
        task->outcome = TASK_ABORTED;
        task->error =
            g_strdup(result ? "the client aborted it" : "the client forgot it before its end was seen");
    } else if (state == RESULT_ERROR || status != 0) {
        task->outcome = TASK_FAILED;
        task->error = g_strdup_printf("the client reports exit status %d", task->exit_code);
    } else {
        task->outcome = TASK_DONE;
        task->fraction = 1;
    }
    double completed = xml_real(result, "completed_time", 0);
    task->ended = completed > task->started ? MIN(completed, clock_wall()) : clock_wall();
}

void watched_end(struct watched *watched, const struct xml *result)
{
    struct task *task = watched->task;
    if (task->outcome)
        return;
    count_sharing(watched);
    leave_card(watched);
    task->phase = TASK_ENDED;
    take_outcome(task, result);
    take_times(watched, MAX(seconds_in(result, "final_elapsed_time"), seconds_in(result, "elapsed_time")),
               MAX(seconds_in(result, "final_cpu_time"), seconds_in(result, "cpu_time")));
    if (watched->meter)
        meter_finish(watched->meter, record, watched);
    else
        record(watched);
}

bool watched_is_ending(const struct watched *watched)
{
    return watched->task->outcome != TASK_OPEN;
}

bool watched_is_recorded(const struct watched *watched)
{
    return watched->recorded;
}

json_t *watched_describe(const struct watched *watched)
{
    json_t *object = task_record(watched->task);
    json_object_set_new(object, "id", json_null());
    return object;
}
