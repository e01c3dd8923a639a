/* Streams a submission's files into the spool, and keeps a receipt for it; see caller.h. */
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/spool/caller.h"
#include "client/commands/spool/receipts.h"
#include "client/sources/local/local.h"
#include "client/sources/local/spool.h"
#include "common/error.h"
#include "common/file.h"
#include "workunits/options/formats.h"
#include "workunits/options/names.h"

struct sending {
    const struct invocation *invocation;
    const char *batch;
    json_t *body;    /* its paths become the spool's, one by one */
    json_t *receipt; /* its outputs map to their inputs */
};

bool spool_is_needed(const struct invocation *invocation)
{
    struct stat status;
    return stat(invocation->state_dir, &status) == 0 && status.st_uid != geteuid();
}

static bool check_unclaimed(const struct sending *sending, const Receipts *receipts, const char *name,
                            const char *output, GError **error)
{
    for (size_t i = 0; i < json_array_size(receipts_all(receipts)); i++) {
        const json_t *other = json_array_get(receipts_all(receipts), i);
        if (json_equal(json_object_get(other, "out_dir"), json_object_get(sending->receipt, "out_dir")) &&
            json_object_get(json_object_get(other, "outputs"), name))
            return error_set(error, ERROR_VALUE,
                             "%s is the output of an earlier submission; see 'pulsard collect'", output);
    }
    struct stat status;
    return lstat(output, &status) != 0 || error_set(error, ERROR_VALUE, "%s already exists", output);
}

/* Everything that the daemon would check of our side, before a byte is sent. */
static bool plan_outputs(struct sending *sending, GError **error)
{
    const char *named = values_get_text(sending->body, "out_dir", "");
    char out_dir[PATH_MAX];
    if (!file_make_folder(named, 0777) || access(named, W_OK | X_OK) != 0 || !realpath(named, out_dir))
        return error_system(error, "cannot write in %s", named);
    json_t *outputs = json_object();
    sending->receipt = json_pack("{ss ss so}", "batch", sending->batch, "out_dir",
                                 g_utf8_validate(out_dir, -1, NULL) ? out_dir : named, "outputs", outputs);
    g_autoptr(Receipts) receipts = receipts_open(sending->invocation->state_dir, error);
    g_auto(GStrv) files = values_to_strv(json_object_get(sending->body, "files"));
    for (char **file = files; receipts && *file; file++) {
        g_autofree char *name = local_result_name(*file);
        g_autofree char *output = g_build_filename(out_dir, name, NULL);
        const char *other = values_get_text(outputs, name, NULL);
        if (other)
            return error_set(error, ERROR_VALUE, "%s and %s would both give %s", other, *file, output);
        if (!local_check_input(*file, error) || !check_unclaimed(sending, receipts, name, output, error))
            return false;
        json_object_set_new(outputs, name, json_string(*file));
    }
    return receipts != NULL;
}

/* Returns the last reply. */
static json_t *stream(const struct sending *sending, const char *kind, const char *path, const char *known_as,
                      FILE *file, GError **error)
{
    g_autofree char *name = g_path_get_basename(known_as);
    g_autofree unsigned char *piece = g_malloc(SPOOL_PIECE_BYTES);
    for (json_int_t offset = 0;; offset += SPOOL_PIECE_BYTES) {
        size_t size = fread(piece, 1, SPOOL_PIECE_BYTES, file);
        if (ferror(file)) {
            error_system(error, "cannot read %s", path);
            return NULL;
        }
        bool last = size < SPOOL_PIECE_BYTES;
        g_autofree char *data = g_base64_encode(piece, size);
        json_t *body = json_pack("{ss ss ss sI ss sb}", "batch", sending->batch, "kind", kind, "name", name,
                                 "offset", offset, "data", data, "last", last);
        json_t *reply = call_api(sending->invocation, "POST", "/api/spool/put", body, error);
        if (!reply || last)
            return reply;
        json_decref(reply);
    }
}

static bool is_as_before(FILE *file, const struct stat *before)
{
    struct stat now;
    return fstat(fileno(file), &now) == 0 && now.st_size == before->st_size &&
           now.st_mtim.tv_sec == before->st_mtim.tv_sec && now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

/* `ours` may be NULL. `path` is a JSON string that gives the name in the spool, and becomes the path there.
 */
static bool send_as(struct sending *sending, const char *kind, const char *ours, json_t *path, GError **error)
{
    if (!ours || !local_check_input(ours, error))
        return !ours;
    FILE *file = fopen(ours, "rbe");
    if (!file)
        return error_system(error, "cannot read %s", ours);
    struct stat before = {0};
    fstat(fileno(file), &before);
    json_auto_t *reply = stream(sending, kind, ours, json_string_value(path), file, error);
    bool sent = reply && (is_as_before(file, &before) ||
                          error_set(error, ERROR_IO, "%s changed while it was being sent", ours));
    fclose(file);
    if (!sent)
        return false;
    json_string_set(path, values_get_text(reply, "path", ""));
    json_object_set(sending->body, "out_dir", json_object_get(reply, "out_dir"));
    json_object_set(sending->receipt, "first_id", json_object_get(reply, "next_id"));
    return true;
}

static bool send_file(struct sending *sending, const char *kind, json_t *path, GError **error)
{
    return send_as(sending, kind, json_string_value(path), path, error);
}

static bool send_files(struct sending *sending, GError **error)
{
    if (!send_file(sending, "bank", json_object_get(sending->body, "bank"), error) ||
        !send_file(sending, "zap", json_object_get(sending->body, "zap"), error) ||
        !send_file(sending, "known", json_object_get(sending->body, "known"), error))
        return false;
    const json_t *files = json_object_get(sending->body, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        /* A companion that is missing fails its task alone, as it does for the state's owner. */
        const char *series = json_string_value(json_array_get(files, i));
        g_autofree char *inf = names_find_inf(NULL, series), *beside = formats_companion(series);
        json_auto_t *name = beside && access(inf, F_OK) == 0 ? json_string(beside) : NULL;
        if (!send_as(sending, "series", name ? inf : NULL, name, error) ||
            !send_file(sending, "series", json_array_get(files, i), error))
            return false;
    }
    return true;
}

/* The daemon refuses if it has queued the batch after all, so the receipt outlives every doubt. */
static bool take_back(const struct sending *sending)
{
    json_auto_t *reply = call_api(sending->invocation, "POST", "/api/spool/drop",
                                  json_pack("{ss}", "batch", sending->batch), NULL);
    return reply != NULL;
}

/* The tasks are queued whether this works or not; without it, only failures whose records are gone are
 * missed. */
static void note_ids(Receipts *receipts, json_t *receipt, const json_t *tasks)
{
    json_object_set(receipt, "first_id", json_object_get(json_array_get(tasks, 0), "id"));
    json_object_set(receipt, "last_id",
                    json_object_get(json_array_get(tasks, json_array_size(tasks) - 1), "id"));
    receipts_add(receipts, receipt, NULL);
}

static json_t *queue_batch(const struct sending *sending, GError **error)
{
    g_autoptr(Receipts) receipts = receipts_open(sending->invocation->state_dir, error);
    json_t *reply =
        receipts && receipts_add(receipts, sending->receipt, error)
            ? call_api(sending->invocation, "POST", "/api/submit", json_incref(sending->body), error)
            : NULL;
    if (reply)
        note_ids(receipts, sending->receipt, json_object_get(reply, "tasks"));
    else if (take_back(sending) && receipts)
        receipts_remove(receipts, sending->batch);
    return reply;
}

json_t *spool_submit(const struct invocation *invocation, json_t *body, GError **error)
{
    g_autofree char *batch = g_uuid_string_random();
    struct sending sending = {invocation, batch, body};
    json_object_set_new(body, "batch", json_string(batch));
    json_t *reply = NULL;
    if (plan_outputs(&sending, error)) {
        if (send_files(&sending, error))
            reply = queue_batch(&sending, error);
        else
            take_back(&sending);
    }
    const json_t *tasks = json_object_get(reply, "tasks");
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        g_autofree char *name = g_path_get_basename(values_get_text(json_array_get(tasks, i), "output", ""));
        g_autofree char *output =
            g_build_filename(values_get_text(sending.receipt, "out_dir", ""), name, NULL);
        json_object_set_new(json_array_get(tasks, i), "output", values_text(output));
    }
    json_object_set_new(reply, "batch", json_string(batch));
    json_decref(sending.receipt);
    json_decref(body);
    return reply;
}
