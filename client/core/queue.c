#include "client/core/queue.h"

#include "client/base/observers.h"
#include "client/base/values.h"
#include "client/core/lanes.h"
#include "client/store/store.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/log.h"

/* Tasks are loaded in pages, so that their JSON is never all in memory at once. */
#define LOAD_PAGE 200

/* The outcomes of submitted tasks are kept for so many ids, for those who wait for them. */
#define OUTCOMES_KEPT 1000000

/* A project with the indexes of its live tasks. */
struct account {
    struct project project; /* first, so that a project is its account */
    GHashTable *by_name;
    GHashTable *lanes; /* see lanes.h */
    unsigned counts[TASK_PHASES];
};

struct queue {
    struct store *store;
    GPtrArray *projects;
    GHashTable *by_id;
    GHashTable *by_output; /* path -> GPtrArray of tasks that name it */
    int64_t last_id;
    int keep_records; /* or 0 for all */
    GArray *observers;
};

static struct account *account_of(const struct project *project)
{
    return (struct account *)project;
}

static void free_project(void *data)
{
    struct account *account = data;
    g_hash_table_unref(account->by_name);
    g_hash_table_unref(account->lanes);
    g_free(account->project.url);
    g_free(account->project.name);
    g_free(account->project.kind);
    json_decref(account->project.source_data);
    g_free(account);
}

static struct project *enter_project(struct queue *queue, const char *url, const char *name, const char *kind,
                                     json_t *source_data)
{
    struct account *account = g_new0(struct account, 1);
    account->project = (struct project){.url = g_strdup(url),
                                        .name = g_strdup(name),
                                        .kind = g_strdup(kind),
                                        .source_data = source_data ? source_data : json_object()};
    account->project.suspended = json_is_true(json_object_get(source_data, "suspended"));
    account->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    account->lanes = lanes_create();
    g_ptr_array_add(queue->projects, account);
    return &account->project;
}

static void place(struct task *task)
{
    lanes_place(account_of(task->project)->lanes, task);
}

static void enter_phase(struct task *task, enum task_phase phase)
{
    task->phase = phase;
    account_of(task->project)->counts[phase]++;
    place(task);
}

static void leave_phase(struct task *task)
{
    account_of(task->project)->counts[task->phase]--;
    lanes_remove(task);
}

static void claim_output(struct queue *queue, struct task *task)
{
    const char *output = values_get_text(task->extra, "output", NULL);
    GPtrArray *claimants = output ? g_hash_table_lookup(queue->by_output, output) : NULL;
    if (output && !claimants)
        g_hash_table_insert(queue->by_output, g_strdup(output), claimants = g_ptr_array_new());
    if (claimants)
        g_ptr_array_add(claimants, task);
}

static void release_output(struct queue *queue, struct task *task)
{
    const char *output = values_get_text(task->extra, "output", "");
    GPtrArray *claimants = g_hash_table_lookup(queue->by_output, output);
    if (claimants && g_ptr_array_remove(claimants, task) && !claimants->len)
        g_hash_table_remove(queue->by_output, output);
}

static void enter_task(struct queue *queue, struct task *task, enum task_phase phase)
{
    g_hash_table_insert(queue->by_id, &task->id, task);
    g_hash_table_replace(account_of(task->project)->by_name, task->name, task);
    claim_output(queue, task);
    enter_phase(task, phase);
}

static bool load_projects(struct queue *queue, GError **error)
{
    json_auto_t *rows = store_query_now(
        queue->store, "SELECT url, name, kind, data AS data_json FROM projects ORDER BY rowid", NULL, error);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *url, *name, *kind;
        json_t *data;
        if (json_unpack(json_array_get(rows, i), "[ssso]", &url, &name, &kind, &data) != 0 ||
            !json_is_object(data))
            return error_set(error, ERROR_FORMAT, "the state holds a damaged project");
        enter_project(queue, url, name, kind, json_incref(data));
    }
    return rows != NULL;
}

static bool load_task(struct queue *queue, json_t *row, GError **error)
{
    json_int_t id = 0;
    const char *url;
    json_t *data;
    if (json_unpack(row, "[Iso]", &id, &url, &data) != 0 || !json_is_object(data) ||
        !queue_find_project(queue, url))
        return error_set(error, ERROR_FORMAT, "the state holds a damaged task, number %lld", id);
    struct task *task = task_from_json(queue_find_project(queue, url), data);
    task->id = queue->last_id = id;
    enter_task(queue, task, task->phase);
    return true;
}

static bool load_tasks(struct queue *queue, GError **error)
{
    for (;;) {
        json_auto_t *rows = store_query_now(
            queue->store, "SELECT id, project, data AS data_json FROM tasks WHERE id > ? ORDER BY id LIMIT ?",
            json_pack("[Ii]", (json_int_t)queue->last_id, LOAD_PAGE), error);
        if (json_array_size(rows) == 0)
            return rows != NULL;
        for (size_t i = 0; i < json_array_size(rows); i++)
            if (!load_task(queue, json_array_get(rows, i), error))
                return false;
    }
}

static bool load_last_id(struct queue *queue, GError **error)
{
    json_auto_t *rows =
        store_query_now(queue->store, "SELECT seq FROM sqlite_sequence WHERE name = 'tasks'", NULL, error);
    queue->last_id = MAX(queue->last_id, json_integer_value(json_array_get(json_array_get(rows, 0), 0)));
    return rows != NULL;
}

struct queue *queue_load(struct store *store, GError **error)
{
    struct queue *queue = g_new0(struct queue, 1);
    queue->store = store;
    queue->projects = g_ptr_array_new_with_free_func(free_project);
    queue->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, (GDestroyNotify)task_destroy);
    queue->by_output =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    queue->observers = observers_create();
    if (load_projects(queue, error) && load_tasks(queue, error) && load_last_id(queue, error))
        return queue;
    queue_destroy(queue);
    return NULL;
}

void queue_destroy(struct queue *queue)
{
    g_hash_table_unref(queue->by_id);
    g_hash_table_unref(queue->by_output);
    g_ptr_array_unref(queue->projects);
    g_array_unref(queue->observers);
    g_free(queue);
}

const GPtrArray *queue_projects(const struct queue *queue)
{
    return queue->projects;
}

struct project *queue_find_project(const struct queue *queue, const char *url)
{
    for (unsigned i = 0; i < queue->projects->len; i++) {
        struct project *project = queue->projects->pdata[i];
        if (g_str_equal(project->url, url))
            return project;
    }
    return NULL;
}

struct project *queue_add_project(struct queue *queue, const char *url, const char *kind, json_t *source_data)
{
    struct project *project = enter_project(queue, url, url, kind, source_data);
    queue_save_project(queue, project);
    return project;
}

void queue_save_project(struct queue *queue, const struct project *project)
{
    store_write(queue->store,
                "INSERT INTO projects (url, name, kind, data) VALUES (?1, ?2, ?3, ?4)"
                " ON CONFLICT (url) DO UPDATE SET name = ?2, data = ?4",
                json_pack("[oosO]", values_text(project->url), values_text(project->name), project->kind,
                          project->source_data));
}

void queue_suspend_project(struct queue *queue, struct project *project, bool suspended)
{
    project->suspended = suspended;
    json_object_set_new(project->source_data, "suspended", json_boolean(suspended));
    queue_save_project(queue, project);
}

void queue_remove_project(struct queue *queue, struct project *project)
{
    store_write(queue->store, "DELETE FROM projects WHERE url = ?",
                json_pack("[o]", values_text(project->url)));
    g_ptr_array_remove(queue->projects, project);
}

void queue_set_deadline(struct queue *queue, struct task *task, double deadline)
{
    task->deadline = deadline;
    place(task);
    queue_save(queue, task);
}

void queue_suspend(struct queue *queue, struct task *task, bool suspended)
{
    task->suspended = suspended;
    g_clear_pointer(&task->waiting, g_free); /* the scheduler may not come to see it soon */
    place(task);
    queue_save(queue, task);
}

void queue_defer(struct queue *queue G_GNUC_UNUSED, struct task *task, double until, const char *reason)
{
    task->not_before = until;
    task->deferral = reason;
    place(task);
}

void queue_save(struct queue *queue, struct task *task)
{
    task->saved_at = clock_now();
    store_write(
        queue->store, "INSERT OR REPLACE INTO tasks (id, project, data) VALUES (?, ?, ?)",
        json_pack("[Ioo]", (json_int_t)task->id, values_text(task->project->url), task_to_json(task)));
}

int64_t queue_next_id(const struct queue *queue)
{
    return queue->last_id + 1;
}

void queue_add(struct queue *queue, struct task *task, enum task_phase phase)
{
    task->id = ++queue->last_id;
    enter_task(queue, task, phase);
    queue_save(queue, task);
    queue_announce(queue, task, TASK_EVENT_ADDED);
}

void queue_move(struct queue *queue, struct task *task, enum task_phase phase)
{
    g_return_if_fail(phase != TASK_ENDED && task->phase != TASK_ENDED);
    leave_phase(task);
    enter_phase(task, phase);
    if (phase == TASK_FETCHING || phase == TASK_READY)
        queue_save(queue, task); /* the others are read back as ready */
    queue_announce(queue, task, TASK_EVENT_MOVED);
}

struct ending {
    struct queue *queue;
    int64_t id;
};

static void on_recorded(void *data)
{
    g_autofree struct ending *ending = data;
    struct task *task = queue_find(ending->queue, ending->id);
    if (task)
        queue_announce(ending->queue, task, TASK_EVENT_RECORDED);
}

static void write_record(struct queue *queue, struct task *task)
{
    queue_save(queue, task);
    store_write(queue->store,
                "INSERT OR REPLACE INTO records (task, project, name, ended, record) VALUES (?, ?, ?, ?, ?)",
                json_pack("[Ioofo]", (json_int_t)task->id, values_text(task->project->url),
                          values_text(task->name), task->ended, task_record(task)));
    if (queue->keep_records)
        store_write(queue->store, "DELETE FROM records WHERE serial <= (SELECT max(serial) FROM records) - ?",
                    json_pack("[i]", queue->keep_records));
}

static void write_outcome(struct queue *queue, const struct task *task)
{
    store_write(queue->store, "INSERT OR REPLACE INTO outcomes (task, done) VALUES (?, ?)",
                json_pack("[Ib]", (json_int_t)task->id, task->outcome == TASK_DONE));
    if (task->id > OUTCOMES_KEPT)
        store_write(queue->store, "DELETE FROM outcomes WHERE task <= ?",
                    json_pack("[I]", (json_int_t)(task->id - OUTCOMES_KEPT)));
}

void queue_keep_records(struct queue *queue, int count)
{
    queue->keep_records = count;
}

void queue_record_outsider(struct queue *queue, struct task *task)
{
    task->id = ++queue->last_id;
    write_record(queue, task); /* its moment in the table of tasks uses the id up for good */
    store_write(queue->store, "DELETE FROM tasks WHERE id = ?", json_pack("[I]", (json_int_t)task->id));
}

void queue_end(struct queue *queue, struct task *task, enum task_outcome outcome, const char *error)
{
    if (task->outcome)
        return;
    task->outcome = outcome;
    task->ended = clock_wall();
    values_replace(&task->error, error);
    if (outcome == TASK_DONE)
        log_info("%s: done in %.1f s", task->name, task->times.elapsed_s);
    else
        log_warning("%s: %s: %s", task->name, outcome == TASK_FAILED ? "failed" : "aborted", error);
    leave_phase(task);
    enter_phase(task, TASK_ENDED);
    queue_announce(queue, task, TASK_EVENT_ENDING);

    write_record(queue, task);
    if (g_str_equal(task->project->url, PROJECT_LOCAL))
        write_outcome(queue, task);
    store_then(queue->store, on_recorded,
               g_memdup2(&(struct ending){queue, task->id}, sizeof(struct ending)));
    queue_announce(queue, task, TASK_EVENT_MOVED);
}

void queue_retire(struct queue *queue, struct task *task)
{
    g_return_if_fail(task->phase == TASK_ENDED);
    leave_phase(task);
    queue_announce(queue, task, TASK_EVENT_RETIRED);
    store_write(queue->store, "DELETE FROM tasks WHERE id = ?", json_pack("[I]", (json_int_t)task->id));
    g_hash_table_remove(account_of(task->project)->by_name, task->name);
    release_output(queue, task);
    g_hash_table_remove(queue->by_id, &task->id);
}

struct task *queue_find(const struct queue *queue, int64_t id)
{
    return g_hash_table_lookup(queue->by_id, &id);
}

struct task *queue_find_name(const struct queue *queue G_GNUC_UNUSED, const struct project *project,
                             const char *name)
{
    return g_hash_table_lookup(account_of(project)->by_name, name);
}

struct task *queue_find_output(const struct queue *queue, const char *output)
{
    const GPtrArray *claimants = g_hash_table_lookup(queue->by_output, output);
    for (unsigned i = 0; claimants && i < claimants->len; i++) {
        struct task *task = claimants->pdata[i];
        if (task->outcome == TASK_OPEN || task->outcome == TASK_DONE)
            return task;
    }
    return NULL;
}

unsigned queue_count(const struct queue *queue, const struct project *project, enum task_phase phase)
{
    if (project)
        return account_of(project)->counts[phase];
    unsigned count = 0;
    for (unsigned i = 0; i < queue->projects->len; i++)
        count += account_of(queue->projects->pdata[i])->counts[phase];
    return count;
}

unsigned queue_count_all(const struct queue *queue, const struct project *project)
{
    unsigned count = 0;
    for (int phase = 0; phase < TASK_PHASES; phase++)
        count += queue_count(queue, project, phase);
    return count;
}

static int compare_age_of_items(const void *first, const void *second)
{
    const struct task *a = *(struct task *const *)first, *b = *(struct task *const *)second;
    return (a->id > b->id) - (a->id < b->id);
}

GPtrArray *queue_tasks(const struct queue *queue, const struct project *project)
{
    GPtrArray *tasks = g_ptr_array_new();
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, project ? account_of(project)->by_name : queue->by_id);
    for (void *task; g_hash_table_iter_next(&walk, NULL, &task);)
        g_ptr_array_add(tasks, task);
    g_ptr_array_sort(tasks, compare_age_of_items);
    return tasks;
}

unsigned queue_count_suspended(const struct queue *queue, const struct project *project)
{
    unsigned count = 0;
    for (unsigned i = 0; i < queue->projects->len; i++) {
        const struct account *account = account_of(queue->projects->pdata[i]);
        if (project && project != &account->project)
            continue;
        count +=
            account->project.suspended ? account->counts[TASK_READY] : lanes_count_suspended(account->lanes);
    }
    return count;
}

GPtrArray *queue_front(const struct queue *queue, unsigned depth)
{
    GPtrArray *front = g_ptr_array_new();
    for (unsigned i = 0; i < queue->projects->len; i++)
        lanes_add_front(account_of(queue->projects->pdata[i])->lanes, depth, front);
    return front;
}

void queue_observe(struct queue *queue, queue_observer *observer, void *data)
{
    observers_add(queue->observers, (observer_fn *)observer, data);
}

void queue_unobserve(struct queue *queue, queue_observer *observer, void *data)
{
    observers_remove(queue->observers, (observer_fn *)observer, data);
}

void queue_announce(struct queue *queue, struct task *task, enum task_event event)
{
    for (unsigned i = 0; i < queue->observers->len; i++) {
        struct observer observer = g_array_index(queue->observers, struct observer, i);
        ((queue_observer *)observer.function)(task, event, observer.data);
    }
}
