#include "client/monitor/totals.h"

#include <math.h>

#include "client/base/values.h"
#include "client/store/store.h"

/* Servers choose the applications' names, and each account is several series in a monitoring system. */
#define ACCOUNT_LIMIT 2000
#define OVERFLOW_NAME "other"

struct totals {
    struct store *store;
    json_t *accounts, *unsaved; /* key -> account */
    json_t *durable;            /* an array of copies */
    GHashTable *counted;        /* a task on a device -> its struct mark */
};

/* How much of a task's times is in the accounts. An estimate may be revised downward; this never is. */
struct mark {
    struct times times;
    double saved_at;
};

static json_t *copy_accounts(const struct totals *totals)
{
    json_t *copies = json_array();
    for (void *at = json_object_iter(totals->accounts); at; at = json_object_iter_next(totals->accounts, at))
        json_array_append_new(copies, json_copy(json_object_iter_value(at)));
    return copies;
}

struct totals *totals_load(struct store *store, GError **error)
{
    json_auto_t *rows =
        store_query_now(store, "SELECT key, data AS data_json FROM totals ORDER BY key", NULL, error);
    if (!rows)
        return NULL;
    struct totals *totals = g_new(struct totals, 1);
    *totals = (struct totals){store, json_object(), json_object(),
                              .counted = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *key;
        json_t *account;
        if (json_unpack(json_array_get(rows, i), "[so]", &key, &account) == 0 && json_is_object(account))
            json_object_set(totals->accounts, key, account);
    }
    totals->durable = copy_accounts(totals);
    return totals;
}

static void save(struct totals *totals)
{
    for (void *at = json_object_iter(totals->unsaved); at; at = json_object_iter_next(totals->unsaved, at))
        store_write(totals->store, "INSERT OR REPLACE INTO totals (key, data) VALUES (?, ?)",
                    json_pack("[sO]", json_object_iter_key(at), json_object_iter_value(at)));
    json_object_clear(totals->unsaved);
}

void totals_destroy(struct totals *totals)
{
    save(totals);
    json_decref(totals->accounts);
    json_decref(totals->unsaved);
    json_decref(totals->durable);
    g_hash_table_unref(totals->counted);
    g_free(totals);
}

/* The account is about to change. */
static json_t *open_account(struct totals *totals, const char *device, const char *project, const char *app)
{
    json_auto_t *fresh = json_pack("{so so so}", "device", values_text(device), "project",
                                   values_text(project), "app", values_text(app));
    char *key = json_dumps(fresh, JSON_COMPACT);
    json_t *account = json_object_get(totals->accounts, key);
    if (!account && (json_object_size(totals->accounts) < ACCOUNT_LIMIT || g_str_equal(app, OVERFLOW_NAME))) {
        json_object_update_new(fresh, json_pack("{si si si}", "done", 0, "failed", 0, "aborted", 0));
        json_object_set(totals->accounts, key, account = fresh);
    }
    if (account)
        json_object_set(totals->unsaved, key, account);
    free(key);
    return account;
}

static json_t *account_of(struct totals *totals, const struct task *task)
{
    const char *device = task->device_id ? task->device_id : "";
    json_t *account = open_account(totals, device, task->project->url, task->app);
    return account ? account : open_account(totals, device, task->project->url, OVERFLOW_NAME);
}

static void add(json_t *account, const char *key, double amount)
{
    json_object_set_new(account, key, json_real(values_get_real(account, key) + amount));
}

static void catch_up(json_t *account, const char *key, double *counted, double now)
{
    if (!isfinite(now))
        return;
    double before = isfinite(*counted) ? *counted : 0;
    add(account, key, fmax(now - before, 0));
    *counted = fmax(now, before);
}

static void count_times(json_t *account, struct times *counted, const struct times *now)
{
    if (!isfinite(now->gpu_s))
        add(account, "unmeasured_s", fmax(now->elapsed_s - counted->elapsed_s, 0));
    catch_up(account, "elapsed_s", &counted->elapsed_s, now->elapsed_s);
    catch_up(account, "gpu_s", &counted->gpu_s, now->gpu_s);
    catch_up(account, "wait_s", &counted->wait_s, now->wait_s);
    catch_up(account, "cpu_s", &counted->cpu_s, now->cpu_s);
    catch_up(account, "energy_j", &counted->energy_j, now->energy_j);
}

void totals_note(struct totals *totals, const struct task *task, enum task_event event)
{
    static const char *const outcomes[] = {
        [TASK_DONE] = "done", [TASK_FAILED] = "failed", [TASK_ABORTED] = "aborted"};
    struct mark *mark = g_hash_table_lookup(totals->counted, task);
    if (!mark && task->device) {
        mark = g_memdup2(&(struct mark){task->times, task->saved_at}, sizeof *mark);
        g_hash_table_insert(totals->counted, (void *)task, mark);
    } else if (mark && task->times.elapsed_s > 0) {
        count_times(account_of(totals, task), &mark->times, &task->times);
    }
    if (event == TASK_EVENT_ENDING)
        add(account_of(totals, task), outcomes[task->outcome], 1);

    /* In the task's own transaction, so that a kill takes no more from the totals than from the task. */
    if (event == TASK_EVENT_ENDING || (mark && (!task->device || mark->saved_at != task->saved_at)))
        save(totals);
    if (mark)
        mark->saved_at = task->saved_at;
    if (mark && (event == TASK_EVENT_RETIRED || (!task->device && event != TASK_EVENT_ENDING)))
        g_hash_table_remove(totals->counted, task);
}

struct reading {
    struct totals *totals;
    json_t *accounts;
    totals_fn *done;
    void *data;
};

static void on_settled(const GError *trouble, void *data)
{
    g_autofree struct reading *reading = data;
    json_decref(trouble ? reading->accounts : reading->totals->durable);
    if (!trouble)
        reading->totals->durable = reading->accounts;
    reading->done(reading->totals->durable, reading->data);
}

void totals_read(struct totals *totals, totals_fn *done, void *data)
{
    g_autofree char *trouble = store_trouble(totals->store);
    if (trouble) {
        done(totals->durable, data);
        return;
    }
    save(totals);
    struct reading reading = {totals, copy_accounts(totals), done, data};
    store_await(totals->store, on_settled, g_memdup2(&reading, sizeof reading));
}
