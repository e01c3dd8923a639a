#include "client/watch/watch.h"

#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/sensors/sensors.h"
#include "client/settings/settings.h"
#include "client/store/store.h"
#include "client/watch/link.h"
#include "client/watch/watched.h"
#include "common/clock.h"
#include "common/log.h"

#define BUSY_PERIOD_S 1.0
#define IDLE_PERIOD_S 4.0
#define OFF_PERIOD_S 10.0

/* The whole state can be megabytes, so it is read when tasks come or go, and this often while some wait. */
#define STATE_PERIOD_S 60.0

/* Just after a task has stopped, its end may not show yet. */
#define SETTLING_S 3.0

#define TASK_LIMIT 1024

struct watch {
    struct services *services;
    struct link *link;
    struct timer *next;
    char *address; /* NULL while the setting is off */
    char *problem; /* NULL while the client answers */
    bool connected;
    double state_due, changed_at, heard_at;
    GTree *tasks;     /* key -> struct watched */
    GHashTable *lost; /* keys of tasks that the client's state lacks */
};

#define EACH_TASK(node, watch)                                                                               \
    for (GTreeNode * (node) = g_tree_node_first((watch)->tasks); (node); (node) = g_tree_node_next(node))

static void plan(struct watch *watch)
{
    bool busy = clock_now() - watch->changed_at < STATE_PERIOD_S;
    g_autoptr(GPtrArray) recorded = g_ptr_array_new();
    EACH_TASK(node, watch)
    {
        busy |= watched_is_running(g_tree_node_value(node));
        if (watched_is_recorded(g_tree_node_value(node)))
            g_ptr_array_add(recorded, g_tree_node_key(node));
    }
    for (unsigned i = 0; i < recorded->len; i++)
        g_tree_remove(watch->tasks, recorded->pdata[i]);
    timer_set(watch->next, !watch->address ? OFF_PERIOD_S : busy ? BUSY_PERIOD_S : IDLE_PERIOD_S);
}

static void rest_all(struct watch *watch)
{
    EACH_TASK(node, watch)
    watched_update(g_tree_node_value(node), NULL);
}

/* Returns the reply's element of that name. Without one, it plans the next try. */
static const struct xml *expect(struct watch *watch, const struct xml *reply, const char *problem,
                                const char *name)
{
    const struct xml *element = xml_child(reply, name);
    if (element) {
        if (!watch->connected)
            log_info("watching the BOINC client at %s", watch->address);
        watch->connected = true;
        watch->heard_at = clock_now();
        g_clear_pointer(&watch->problem, g_free);
        return element;
    }
    if (!problem)
        problem = xml_child(reply, "unauthorized") ? "it asks for a password even to list its tasks"
                                                   : xml_string(reply, "error", "its reply lists no tasks");
    if (!watch->problem)
        log_warning("waiting for a BOINC client at %s: %s", watch->address, problem);
    values_replace(&watch->problem, problem);
    watch->connected = false;
    watch->state_due = 0;
    if (clock_now() - watch->heard_at > SETTLING_S)
        rest_all(watch);
    plan(watch);
    return NULL;
}

static struct watched *find(const struct watch *watch, const struct xml *result)
{
    g_autofree char *key = watched_key(result);
    return g_tree_lookup(watch->tasks, key);
}

static bool is_running(const struct xml *result)
{
    return xml_integer(xml_child(result, "active_task"), "active_task_state", 0) == 1 &&
           !watched_is_over(result);
}

/* The client remembers for an hour what it has reported. */
static void on_old_results(const struct xml *reply, const char *problem, void *data)
{
    struct watch *watch = data;
    if (!reply && !expect(watch, reply, problem, NULL))
        return;
    XML_EACH (result, xml_child(reply, "old_results"), "old_result") {
        g_autofree char *key = watched_key(result);
        if (g_hash_table_contains(watch->lost, key))
            watched_end(find(watch, result), result);
    }
    EACH_TASK(node, watch)
    if (g_hash_table_contains(watch->lost, g_tree_node_key(node)))
        watched_end(g_tree_node_value(node), NULL);
    plan(watch);
}

static const struct xml *find_workunit(const struct xml *project, const char *name)
{
    for (const struct xml *item = xml_next(project, NULL); item && !g_str_equal(xml_name(item), "project");
         item = xml_next(item, NULL))
        if (g_str_equal(xml_name(item), "workunit") && g_str_equal(xml_string(item, "name", ""), name))
            return item;
    return NULL;
}

static void take_result(struct watch *watch, const struct xml *project, const struct xml *result)
{
    g_autofree char *key = watched_key(result);
    g_hash_table_remove(watch->lost, key);
    struct watched *watched = g_tree_lookup(watch->tasks, key);
    if (!watched && is_running(result) && g_tree_nnodes(watch->tasks) < TASK_LIMIT) {
        const struct xml *workunit = find_workunit(project, xml_string(result, "wu_name", ""));
        watched = watched_create(watch->services, project, workunit, result);
        g_tree_insert(watch->tasks, g_steal_pointer(&key), watched);
    }
    if (watched && watched_is_over(result))
        watched_end(watched, result);
    else if (watched)
        watched_update(watched, result);
}

/* Each project is followed by its work units and then its results. */
static void on_state(const struct xml *reply, const char *problem, void *data)
{
    struct watch *watch = data;
    const struct xml *state = expect(watch, reply, problem, "client_state"), *project = NULL;
    if (!state)
        return;
    watch->state_due =
        clock_now() + (clock_now() - watch->changed_at < SETTLING_S ? SETTLING_S : STATE_PERIOD_S);
    g_hash_table_remove_all(watch->lost);
    EACH_TASK(node, watch)
    if (!watched_is_ending(g_tree_node_value(node)))
        g_hash_table_add(watch->lost, g_strdup(g_tree_node_key(node)));
    XML_EACH (item, state, NULL) {
        if (g_str_equal(xml_name(item), "project"))
            project = item;
        else if (g_str_equal(xml_name(item), "result"))
            take_result(watch, project, item);
    }
    if (g_hash_table_size(watch->lost))
        link_call(watch->link, watch->address, "<get_old_results/>", on_old_results);
    else
        plan(watch);
}

static void on_results(const struct xml *reply, const char *problem, void *data)
{
    struct watch *watch = data;
    const struct xml *results = expect(watch, reply, problem, "results");
    if (!results)
        return;
    g_autoptr(GHashTable) active = g_hash_table_new(NULL, NULL);
    bool changed = false, waiting = false;
    XML_EACH (result, results, "result") {
        struct watched *watched = find(watch, result);
        changed |= !watched && is_running(result) && g_tree_nnodes(watch->tasks) < TASK_LIMIT;
        if (watched)
            g_hash_table_insert(active, watched, (void *)result);
    }
    EACH_TASK(node, watch)
    {
        struct watched *watched = g_tree_node_value(node);
        bool was_running = watched_is_running(watched);
        watched_update(watched, g_hash_table_lookup(active, watched));
        changed |= was_running && !watched_is_running(watched);
        waiting |= !watched_is_running(watched) && !watched_is_ending(watched);
    }
    if (changed)
        watch->changed_at = clock_now();
    if (changed || (waiting && clock_now() >= watch->state_due))
        link_call(watch->link, watch->address, "<get_state/>", on_state);
    else
        plan(watch);
}

static void look(void *data)
{
    struct watch *watch = data;
    const struct settings *settings = watch->services->settings;
    const char *address =
        settings_bool(settings, "watch", NULL) ? settings_text(settings, "watch_boinc", NULL) : NULL;
    if (g_strcmp0(address, watch->address) != 0) {
        link_close(watch->link);
        values_replace(&watch->address, address);
        g_clear_pointer(&watch->problem, g_free);
        watch->connected = false;
    }
    if (address) {
        link_call(watch->link, address, "<get_results>\n<active_only>1</active_only>\n</get_results>",
                  on_results);
    } else {
        rest_all(watch);
        plan(watch);
    }
}

static void on_reading(void *data)
{
    struct watch *watch = data;
    EACH_TASK(node, watch)
    watched_measure(g_tree_node_value(node));
}

static int compare_keys(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

void *watch_start(struct services *services, GError **error)
{
    json_auto_t *rows =
        store_query_now(services->store, "SELECT key, data AS data_json FROM watched", NULL, error);
    if (!rows)
        return NULL;
    struct watch *watch = g_new(struct watch, 1);
    *watch =
        (struct watch){.services = services,
                       .link = link_create(services->base, watch),
                       .next = timer_new(services->base, look, watch),
                       .changed_at = -STATE_PERIOD_S,
                       .tasks = g_tree_new_full(compare_keys, NULL, g_free, (GDestroyNotify)watched_destroy),
                       .lost = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *key = json_string_value(json_array_get(json_array_get(rows, i), 0));
        struct watched *watched = watched_load(services, key, json_array_get(json_array_get(rows, i), 1));
        if (watched)
            g_tree_insert(watch->tasks, g_strdup(key), watched);
    }
    sensors_observe(services->sensors, on_reading, watch);
    timer_set(watch->next, 0);
    return services->watch = watch;
}

void watch_stop(void *module)
{
    struct watch *watch = module;
    watch->services->watch = NULL;
    sensors_unobserve(watch->services->sensors, on_reading, watch);
    g_tree_destroy(watch->tasks);
    g_hash_table_unref(watch->lost);
    link_destroy(watch->link);
    timer_destroy(watch->next);
    g_free(watch->address);
    g_free(watch->problem);
    g_free(watch);
}

void watch_describe(const struct services *services, json_t *status)
{
    const struct watch *watch = services->watch;
    if (!watch || !watch->address) {
        json_object_set_new(status, "watch", json_null());
        return;
    }
    EACH_TASK(node, watch)
    if (!watched_is_recorded(g_tree_node_value(node)))
        json_array_append_new(json_object_get(status, "tasks"), watched_describe(g_tree_node_value(node)));
    json_object_set_new(status, "watch",
                        json_pack("{ss sb so}", "address", watch->address, "connected", watch->connected,
                                  "note", values_text(watch->problem)));
}
