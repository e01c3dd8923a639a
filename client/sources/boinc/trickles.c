#include "client/sources/boinc/trickles.h"

#include <string.h>

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/boinc/bounds.h"
#include "client/boinc/trickle.h"
#include "client/keeper/post.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/jobs.h"
#include "client/sources/boinc/outcome.h"
#include "client/sources/boinc/project.h"
#include "client/store/store.h"
#include "common/clock.h"
#include "common/log.h"

/* Arrays in the project's source_data, oldest first, of {task, time, base64}. Those that go down also have a
 * `serial`. */
enum direction { UP, DOWN };
static const char *const STORED_AS[] = {"trickles_up", "trickles_down"};

/* In units of back-off: the wait before trickles that a server has passed over are again a reason to call. */
enum { PASSED_OVER_UNITS = 60 };

struct receipt {
    struct boinc_project *project;
    int64_t task;
    int up, down;
};

static json_t *waiting(const struct boinc_project *project, enum direction direction)
{
    return json_object_get(project->row->source_data, STORED_AS[direction]);
}

static size_t bytes_of(const json_t *trickle)
{
    return json_string_length(json_object_get(trickle, "base64")) / 4 * 3;
}

/* Takes the reference. */
static void add(struct boinc_project *project, enum direction direction, json_t *trickle)
{
    if (!json_is_array(waiting(project, direction)))
        json_object_set_new(project->row->source_data, STORED_AS[direction], json_array());
    json_t *all = waiting(project, direction);
    size_t *bytes = &project->trickle_bytes[direction];
    for (size_t i = *bytes ? 0 : json_array_size(all); i-- > 0;)
        *bytes += bytes_of(json_array_get(all, i));
    if (json_array_size(all) < BOINC_MAX_TRICKLES &&
        *bytes + bytes_of(trickle) <= BOINC_MAX_WAITING_TRICKLE_BYTES) {
        json_array_append(all, trickle);
        *bytes += bytes_of(trickle);
    } else {
        log_warning("%s: a trickle is dropped, since at most %d of them, or %d bytes, may wait",
                    values_get_text(trickle, "task", ""), BOINC_MAX_TRICKLES,
                    BOINC_MAX_WAITING_TRICKLE_BYTES);
    }
    json_decref(trickle);
}

static void drop(struct boinc_project *project, enum direction direction, size_t index)
{
    json_array_remove(waiting(project, direction), index);
    project->trickle_bytes[direction] = 0;
}

size_t trickles_count(const struct boinc_project *project)
{
    return json_array_size(waiting(project, UP));
}

bool trickles_are_due(const struct boinc_project *project)
{
    return trickles_count(project) > 0 && clock_now() >= project->pace.trickles_until;
}

void trickles_write(GString *out, const struct boinc_project *project)
{
    const json_t *all = waiting(project, UP);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *trickle = json_array_get(all, i);
        gsize size = 0;
        g_autofree guchar *bytes = g_base64_decode(values_get_text(trickle, "base64", ""), &size);
        g_autofree char *text = g_strndup((const char *)bytes, size);
        trickle_write_up(out, values_get_text(trickle, "task", ""), values_get_int(trickle, "time"), text);
    }
}

static void stored(void *data)
{
    g_autofree struct receipt *receipt = data;
    struct boinc_project *project = receipt->project;
    if (!project_release(project))
        return;
    struct task *task = queue_find(project->services->queue, receipt->task);
    struct boinc_task *boinc_task = g_hash_table_lookup(project->tasks, task);
    if (boinc_task) {
        boinc_task->stored_up = receipt->up;
        boinc_task->stored_down = receipt->down;
    }
}

/* A keeper hears only of numbers that are durable, so no crash can give one to two trickles. The project must
 * be saved within the same callback. */
static void save_numbers(struct boinc_task *boinc_task)
{
    const struct boinc_job *job = boinc_task->job;
    struct receipt receipt = {project_keep(boinc_task->project), boinc_task->task->id, job->trickles_up,
                              job->trickles_down};
    jobs_save(boinc_task);
    store_then(boinc_task->project->services->store, stored, g_memdup2(&receipt, sizeof receipt));
}

static struct boinc_task *task_named(const struct boinc_project *project, const char *name)
{
    return g_hash_table_lookup(project->tasks, queue_find_name(project->services->queue, project->row, name));
}

static void take_down(struct boinc_project *project, const struct trickle_down *trickle,
                      GHashTable *addressed)
{
    struct boinc_task *boinc_task = task_named(project, trickle->task_name);
    if (!boinc_task || boinc_task->task->outcome || boinc_task->job->origin == BOINC_BUILT_IN)
        return;
    if (strlen(trickle->text) > BOINC_MAX_TRICKLE_BYTES) {
        log_warning("%s: a trickle for it is dropped, since it is larger than the limit of %d bytes",
                    boinc_task->task->name, BOINC_MAX_TRICKLE_BYTES);
        return;
    }
    g_autofree char *encoded = g_base64_encode((const guchar *)trickle->text, strlen(trickle->text));
    add(project, DOWN,
        json_pack("{ss si ss si}", "task", boinc_task->task->name, "time", trickle->time, "base64", encoded,
                  "serial", ++boinc_task->job->trickles_down));
    g_hash_table_add(addressed, boinc_task);
}

void trickles_take_reply(struct boinc_project *project, const struct xml *reply, size_t sent)
{
    bool acknowledged = xml_child(reply, "message_ack") != NULL;
    if (sent > 0 && !acknowledged && sent == trickles_count(project))
        project->pace.trickles_until = clock_now() + PASSED_OVER_UNITS * project_retry_unit(project);
    for (size_t i = 0; acknowledged && i < sent; i++)
        drop(project, UP, 0);
    int count = 0;
    g_autoptr(GHashTable) addressed = g_hash_table_new(NULL, NULL);
    XML_EACH (element, reply, "trickle_down") {
        if (count++ == BOINC_MAX_TRICKLES) {
            log_warning("%s: trickles past the limit of %d in a reply are ignored", project->row->name,
                        BOINC_MAX_TRICKLES);
            break;
        }
        struct trickle_down trickle = trickle_read_down(element);
        take_down(project, &trickle, addressed);
        trickle_clear_down(&trickle);
    }
    g_autoptr(GList) all = g_hash_table_get_keys(addressed);
    for (const GList *item = all; item; item = item->next)
        save_numbers(item->data);
}

static bool is_for(const json_t *trickle, const struct task *task)
{
    return g_str_equal(values_get_text(trickle, "task", ""), task->name);
}

static void drop_down_to(struct boinc_task *boinc_task, int serial)
{
    json_t *all = waiting(boinc_task->project, DOWN);
    size_t before = json_array_size(all);
    for (size_t i = before; i-- > 0;) {
        const json_t *trickle = json_array_get(all, i);
        if (is_for(trickle, boinc_task->task) && values_get_int(trickle, "serial") <= serial)
            drop(boinc_task->project, DOWN, i);
    }
    if (json_array_size(all) < before)
        project_save(boinc_task->project);
}

void trickles_drop_down(struct boinc_task *boinc_task)
{
    drop_down_to(boinc_task, G_MAXINT);
}

/* The trickle and its number go into one transaction, and no request is sent before that is durable. */
static void take_up(struct boinc_task *boinc_task, const json_t *message)
{
    struct boinc_project *project = boinc_task->project;
    const struct task *task = boinc_task->task;
    const char *refused = values_get_text(message, "refused", NULL);
    int serial = values_get_int(message, "serial");
    if (refused)
        log_warning("%s: a trickle from its application is dropped, since %s", task->name, refused);
    if (serial <= boinc_task->job->trickles_up)
        return;
    boinc_task->job->trickles_up = serial;
    add(project, UP,
        json_pack("{ss si ss}", "task", task->name, "time", values_get_int(message, "time"), "base64",
                  values_get_text(message, "base64", "")));
    project_save(project);
    save_numbers(boinc_task);
    project->pace.trickles_until = 0;
    boinc_client_wake(project->client);
}

struct salvage {
    struct boinc_project *project;
    int64_t task;
    char *dir;
    int taken;
    json_t *found;
};

static struct boinc_task *task_of(const struct salvage *salvage)
{
    struct boinc_project *project = salvage->project;
    return project->closed
               ? NULL
               : g_hash_table_lookup(project->tasks, queue_find(project->services->queue, salvage->task));
}

static void search_slot(void *data)
{
    struct salvage *salvage = data;
    salvage->found = post_salvage(salvage->dir, salvage->taken);
}

static void end_salvage(void *data)
{
    g_autofree struct salvage *salvage = data;
    struct boinc_task *boinc_task = task_of(salvage);
    project_release(salvage->project);
    g_free(salvage->dir);
    json_decref(salvage->found);
    if (boinc_task) {
        boinc_task->salvage = SALVAGE_DONE;
        outcome_deliver(boinc_task);
    }
}

static void take_salvage(void *data)
{
    struct salvage *salvage = data;
    struct boinc_task *boinc_task = task_of(salvage);
    if (!boinc_task || json_array_size(salvage->found) == 0) {
        end_salvage(salvage);
        return;
    }
    for (size_t i = 0; i < json_array_size(salvage->found); i++)
        take_up(boinc_task, json_array_get(salvage->found, i));
    store_then(salvage->project->services->store, end_salvage, salvage);
}

bool trickles_salvage(struct boinc_task *boinc_task)
{
    const struct task *task = boinc_task->task;
    if (task->outcome == TASK_DONE || task->started == 0 || boinc_task->job->origin == BOINC_BUILT_IN)
        return true;
    if (boinc_task->salvage == SALVAGE_NOT_YET) {
        struct salvage salvage = {project_keep(boinc_task->project), task->id, g_strdup(task->dir),
                                  boinc_task->job->trickles_up};
        boinc_task->salvage = SALVAGE_NOW;
        pool_run(salvage.project->services->pool, search_slot, take_salvage,
                 g_memdup2(&salvage, sizeof salvage));
    }
    return boinc_task->salvage == SALVAGE_DONE;
}

void boinc_task_take_post(struct task *task, const json_t *message)
{
    struct boinc_task *boinc_task = g_hash_table_lookup(project_of(task->project)->tasks, task);
    const char *event = values_get_text(message, "event", "");
    if (g_str_equal(event, "trickle"))
        take_up(boinc_task, message);
    else if (g_str_equal(event, "delivered"))
        drop_down_to(boinc_task, values_get_int(message, "serial"));
    else if (g_str_equal(event, "upload"))
        outcome_upload_early(boinc_task, values_get_text(message, "name", ""));
}

json_t *boinc_task_post(const struct task *task)
{
    const struct boinc_project *project = project_of(task->project);
    const struct boinc_task *boinc_task = g_hash_table_lookup(project->tasks, task);
    json_t *down = json_array(), *uploads = json_object(), *all = waiting(project, DOWN);
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *trickle = json_array_get(all, i);
        if (is_for(trickle, task) && values_get_int(trickle, "serial") <= boinc_task->stored_down)
            json_array_append(down, trickle);
    }
    for (unsigned i = 0; i < boinc_task->job->outputs->len; i++) {
        const struct boinc_file *file = boinc_task->job->outputs->pdata[i];
        if (file->early)
            json_object_set_new(uploads, file->name, json_boolean(file->uploaded));
    }
    return json_pack("{si so so}", "taken", boinc_task->stored_up, "down", down, "uploads", uploads);
}
