#include "client/sources/local/local.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/settings/settings.h"
#include "client/sources/local/spool.h"
#include "client/store/store.h"
#include "client/users/peer.h"
#include "common/error.h"
#include "common/file.h"
#include "workunits/options/options.h"
#include "workunits/options/stamps.h"

#define SLICE 100

struct submission {
    struct api_request *request;
    char **files, **flags;
    char *bank, *zap, *known, *out_dir;
    GError *error;
    json_t *stamps; /* for each file */
    json_t *added;
};

static void free_submission(struct submission *submission)
{
    g_strfreev(submission->files);
    g_strfreev(submission->flags);
    g_free(submission->bank);
    g_free(submission->zap);
    g_free(submission->known);
    g_free(submission->out_dir);
    g_clear_error(&submission->error);
    json_decref(submission->stamps);
    g_free(submission);
}

static char *stem_of(const char *file)
{
    char *stem = g_path_get_basename(file);
    char *dot = strrchr(stem, '.');
    if (dot && dot != stem)
        *dot = '\0';
    return stem;
}

char *local_result_name(const char *file)
{
    g_autofree char *stem = stem_of(file);
    return g_strconcat(stem, ".cand", NULL);
}

static char *output_of(const struct submission *submission, const char *file)
{
    g_autofree char *name = local_result_name(file);
    return g_build_filename(submission->out_dir, name, NULL);
}

static char **arguments_of(const struct submission *submission, const char *file)
{
    g_autofree char *output = output_of(submission, file);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "-i", file, "-o", output, NULL);
    if (submission->bank)
        g_strv_builder_add_many(words, "-t", submission->bank, NULL);
    if (submission->zap)
        g_strv_builder_add_many(words, "-l", submission->zap, NULL);
    if (submission->known)
        g_strv_builder_add_many(words, "--known", submission->known, NULL);
    g_strv_builder_addv(words, (const char **)submission->flags);
    return g_strv_builder_end(words);
}

static bool check_flags(const struct submission *submission, GError **error)
{
    if (!submission->files[0] || !submission->out_dir)
        return error_set(error, ERROR_VALUE, "a submission needs files and an output folder");
    if (g_strv_length(submission->files) > LOCAL_FILE_LIMIT)
        return error_set(error, ERROR_VALUE, "more files than the limit of %d", LOCAL_FILE_LIMIT);
    g_auto(GStrv) arguments = arguments_of(submission, submission->files[0]);
    g_autoptr(Options) options = options_parse((const char *const *)arguments, NULL, error);
    if (options && (options->mode != OPTIONS_SEARCH || options->inputs->len != 1))
        return error_set(error, ERROR_USAGE, "the flags must describe one search");
    if (options &&
        (g_strcmp0(options->bank, submission->bank) || g_strcmp0(options->zap_list, submission->zap) ||
         g_strcmp0(options->known, submission->known)))
        return error_set(error, ERROR_USAGE,
                         "the known pulsars, the bank and the zap list cannot be among the flags");
    return options != NULL;
}

static bool check_absolute(const char *path, GError **error)
{
    return g_path_is_absolute(path) || error_set(error, ERROR_VALUE, "%s: not an absolute path", path);
}

bool local_check_input(const char *path, GError **error)
{
    struct stat status;
    if (!check_absolute(path, error))
        return false;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return error_system(error, "cannot read %s", path);
    return S_ISREG(status.st_mode) || error_set(error, ERROR_FORMAT, "%s: not a regular file", path);
}

static bool check_absent(const char *output, GError **error)
{
    struct stat status;
    return lstat(output, &status) != 0 || error_set(error, ERROR_VALUE, "%s already exists", output);
}

static bool check_files(const struct submission *submission, GError **error)
{
    if ((submission->bank && !local_check_input(submission->bank, error)) ||
        (submission->zap && !local_check_input(submission->zap, error)) ||
        (submission->known && !local_check_input(submission->known, error)))
        return false;
    g_autoptr(GHashTable) givers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (char **file = submission->files; *file; file++) {
        if (!local_check_input(*file, error))
            return false;
        g_autofree char *output = output_of(submission, *file);
        const char *other = g_hash_table_lookup(givers, output);
        if (other)
            return error_set(error, ERROR_VALUE, "%s and %s would both give %s", other, *file, output);
        if (!check_absent(output, error))
            return false;
        g_hash_table_insert(givers, g_steal_pointer(&output), *file);
    }
    return true;
}

/* Leaves the folder's real path, so that two names for one folder still collide. */
static bool make_out_dir(struct submission *submission, GError **error)
{
    char real[PATH_MAX];
    if (!file_make_folder(submission->out_dir, 0777) || access(submission->out_dir, W_OK | X_OK) != 0 ||
        !realpath(submission->out_dir, real))
        return error_system(error, "cannot write in %s", submission->out_dir);
    if (g_utf8_validate(real, -1, NULL))
        values_replace(&submission->out_dir, real);
    return true;
}

static void check_off_loop(void *data)
{
    struct submission *submission = data;
    GError **error = &submission->error;
    const struct api_request *request = submission->request;
    if (!check_flags(submission, error) || !check_absolute(submission->out_dir, error) ||
        !spool_check_submission(request->services->state_dir, request->body, error) ||
        !check_files(submission, error) || !make_out_dir(submission, error))
        return;
    g_autoptr(Stamper) stamper = stamper_new();
    submission->stamps = json_array();
    for (char **file = submission->files; *file; file++)
        json_array_append_new(submission->stamps, stamps_take(stamper, *file, submission->bank,
                                                              submission->zap, submission->known));
}

static bool check_unclaimed(const struct submission *submission, GError **error)
{
    for (char **file = submission->files; *file; file++) {
        g_autofree char *output = output_of(submission, *file);
        const struct task *claimant = queue_find_output(submission->request->services->queue, output);
        if (claimant)
            return error_set(error, ERROR_VALUE, "%s is already the output of the task %s", output,
                             claimant->name);
    }
    return true;
}

bool local_check_room(const struct services *services, unsigned more, GError **error)
{
    const struct project *local = queue_find_project(services->queue, PROJECT_LOCAL);
    unsigned limit = (unsigned)settings_int(services->settings, "max_local_tasks", NULL), queued = 0;
    for (int phase = 0; phase < TASK_ENDED; phase++)
        queued += queue_count(services->queue, local, phase);
    return queued + more <= limit ||
           error_set(error, ERROR_VALUE,
                     "%u tasks are queued, and %u more would pass the limit of %u (max_local_tasks)", queued,
                     more, limit);
}

static json_t *add_task(const struct submission *submission, struct queue *queue, const char *file)
{
    g_autofree char *stem = stem_of(file);
    g_autofree char *name = g_strdup_printf("%s-%" PRId64, stem, queue_next_id(queue));
    g_autofree char *output = output_of(submission, file);
    const char *app = values_get_text(submission->request->body, "app", LOCAL_APP);
    struct task *task = task_create(queue_find_project(queue, PROJECT_LOCAL), name, app, PACKAGE_VERSION);
    task->dir = g_strdup(submission->out_dir);
    task->args = arguments_of(submission, file);
    task_set_extra(task, "output", values_text(output));
    task_set_extra(task, PEER_OWNER, json_integer(peer_of_request(submission->request->body)));
    json_t *stamps = json_array_get(submission->stamps, json_array_size(submission->added));
    task_set_source_data(task, json_pack("{sO}", "stamps", stamps));
    queue_add(queue, task, TASK_READY);
    return json_pack("{sI ss ss}", "id", (json_int_t)task->id, "task", name, "output", output);
}

/* A slice at a time, so that the loop goes on serving; they are still stored all together or not at all. */
static void add_slice(void *data)
{
    struct submission *submission = data;
    const struct services *services = submission->request->services;
    char **file = submission->files + json_array_size(submission->added);
    for (int count = 0; *file && count < SLICE; count++, file++)
        json_array_append_new(submission->added, add_task(submission, services->queue, *file));
    if (*file) {
        pool_post(services->pool, add_slice, submission);
        return;
    }
    api_reply_when_durable(submission->request, json_pack("{so}", "tasks", submission->added));
    store_gather(services->store, false);
    free_submission(submission);
}

static void on_checked(void *data)
{
    struct submission *submission = data;
    const struct services *services = submission->request->services;
    if (store_is_gathering(services->store)) { /* another has outputs yet to claim */
        pool_post(services->pool, on_checked, submission);
        return;
    }
    if (!submission->error &&
        local_check_room(services, g_strv_length(submission->files), &submission->error))
        check_unclaimed(submission, &submission->error);
    if (submission->error) {
        api_refuse(submission->request, API_BAD_REQUEST, "%s", submission->error->message);
        free_submission(submission);
        return;
    }
    submission->added = json_array();
    store_gather(services->store, true);
    add_slice(submission);
}

void local_route_submit(struct api_request *request)
{
    if (api_refuse_if_unwritable(request))
        return;
    const char *app = values_get_text(request->body, "app", LOCAL_APP);
    if (!g_regex_match_simple("^[^\\s,]{1,64}\\z", app, 0, 0)) { /* or no rule could list it */
        api_refuse(request, API_BAD_REQUEST, "app: a name has 1 to 64 characters, and no blank or comma");
        return;
    }
    struct submission *submission = g_new(struct submission, 1);
    *submission = (struct submission){.request = request,
                                      .files = values_to_strv(json_object_get(request->body, "files")),
                                      .flags = values_to_strv(json_object_get(request->body, "flags")),
                                      .bank = g_strdup(values_get_text(request->body, "bank", NULL)),
                                      .zap = g_strdup(values_get_text(request->body, "zap", NULL)),
                                      .known = g_strdup(values_get_text(request->body, "known", NULL)),
                                      .out_dir = g_strdup(values_get_text(request->body, "out_dir", NULL))};
    pool_run(request->services->pool, check_off_loop, on_checked, submission);
}

static bool prepare_retry(const char *state_dir, uid_t caller, json_t *record, struct stamper *stamper,
                          GError **error)
{
    g_auto(GStrv) arguments = values_to_strv(json_object_get(record, "args"));
    g_autoptr(Options) options = options_parse((const char *const *)arguments, NULL, error);
    if (!options || options->mode != OPTIONS_SEARCH)
        return options != NULL;
    const char *series = options->inputs->pdata[0], *dir = values_get_text(record, "dir", "/");
    /* Any member may retry a task that has no owner, and nobody has vouched for its paths. */
    bool vouched = json_object_get(record, PEER_OWNER) || peer_is_privileged(caller);
    const char *paths[] = {series, options->bank, options->zap_list, options->known, dir};
    for (size_t i = 0; !vouched && i < G_N_ELEMENTS(paths); i++)
        if (!spool_check_path(state_dir, NULL, paths[i], error))
            return false;
    if (!check_absent(options->outputs->pdata[0], error))
        return false;
    json_object_set_new(record, "stamps",
                        stamps_take(stamper, series, options->bank, options->zap_list, options->known));
    return true;
}

void local_prepare_retries(const char *state_dir, uid_t caller, json_t *records)
{
    g_autoptr(Stamper) stamper = stamper_new();
    for (void *at = json_object_iter(records); at; at = json_object_iter_next(records, at)) {
        json_t *record = json_object_iter_value(at);
        g_autoptr(GError) error = NULL;
        if (json_object_get(record, "args") && !prepare_retry(state_dir, caller, record, stamper, &error))
            json_object_set_new(record, "refusal", values_text(error->message));
    }
}

void local_retry(struct queue *queue, const json_t *record)
{
    struct project *local = queue_find_project(queue, PROJECT_LOCAL);
    struct task *earlier = queue_find_name(queue, local, values_get_text(record, "task", ""));
    if (earlier) /* it ended while no daemon ran */
        queue_retire(queue, earlier);
    struct task *task = task_create(local, values_get_text(record, "task", ""),
                                    values_get_text(record, "app", ""), PACKAGE_VERSION);
    task->dir = g_strdup(values_get_text(record, "dir", "/"));
    task->args = values_to_strv(json_object_get(record, "args"));
    task_set_extra(task, "output", values_text(values_get_text(record, "output", "")));
    if (json_object_get(record, PEER_OWNER))
        task_set_extra(task, PEER_OWNER, json_copy(json_object_get(record, PEER_OWNER)));
    task_set_source_data(task, json_pack("{sO*}", "stamps", json_object_get(record, "stamps")));
    queue_add(queue, task, TASK_READY);
}

static void *open_local(struct services *services, struct project *project G_GNUC_UNUSED)
{
    return services->queue;
}

static void close_local(void *state G_GNUC_UNUSED)
{
}

static void deliver(void *state, struct task *task)
{
    queue_retire(state, task);
}

const struct source local_source = {
    .kind = "local", .open = open_local, .close = close_local, .deliver = deliver};
