/* Takes finished results out of the spool, and writes them where their receipts say; see caller.h. */
#include <sys/stat.h>

#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/commands/spool/caller.h"
#include "client/commands/spool/receipts.h"
#include "client/sources/local/spool.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"

struct collection {
    const struct invocation *invocation;
    bool tells;
    const char *batch; /* the one in hand */
    size_t written, pending, faults;
};

static json_t *ask(const struct collection *collection, const char *route, const char *name, GError **error)
{
    return call_api(collection->invocation, "POST", route,
                    json_pack("{ss ss*}", "batch", collection->batch, "name", name), error);
}

/* A file that is there already is fine if it is this result, from a collection that was cut short. */
static bool write_new(const char *path, GBytes *result, GError **error)
{
    size_t size;
    const void *data = g_bytes_get_data(result, &size);
    struct stat status;
    if (lstat(path, &status) != 0) {
        g_autofree char *folder = g_path_get_dirname(path);
        file_make_folder(folder, 0777);
        return file_create(path, data, size, 0666, error);
    }
    g_autoptr(GBytes) present = S_ISREG(status.st_mode) ? file_read(path, size, NULL) : NULL;
    return (present && g_bytes_equal(present, result)) ||
           error_set(error, ERROR_VALUE, "%s already exists; move it away, and collect again", path);
}

static bool collect_result(struct collection *collection, const char *out_dir, const char *name,
                           GError **error)
{
    json_auto_t *reply = ask(collection, "/api/spool/get", name, error);
    if (!reply)
        return false;
    size_t size = 0;
    unsigned char *data = g_base64_decode(values_get_text(reply, "data", ""), &size);
    g_autoptr(GBytes) result = g_bytes_new_take(data, size);
    g_autofree char *path = g_build_filename(out_dir, name, NULL);
    g_autoptr(GError) fault = NULL;
    if (!write_new(path, result, &fault)) {
        log_error("%s", fault->message);
        collection->faults++;
        return true;
    }
    collection->written++;
    if (collection->tells)
        output_line("wrote %s", path);
    json_auto_t *dropped = ask(collection, "/api/spool/drop", name, error);
    return dropped != NULL;
}

static void tell_failure(json_t *record, void *data)
{
    struct collection *collection = data;
    const char *state = values_get_text(record, "state", "");
    g_autofree char *folder_name = spool_folder_name(collection->batch);
    if (g_str_equal(state, "done") || !strstr(values_get_text(record, "output", ""), folder_name))
        return;
    collection->faults++;
    log_error("%s %s: %s", values_get_text(record, "task", ""), state, values_get_text(record, "error", ""));
}

static bool tell_failures(struct collection *collection, const json_t *receipt, GError **error)
{
    struct call_range range = {0, json_integer_value(json_object_get(receipt, "first_id")), G_MAXINT64};
    size_t earlier_faults = collection->faults;
    if (!call_records(collection->invocation, &range, tell_failure, collection, error))
        return false;
    range.last_id = json_integer_value(json_object_get(receipt, "last_id"));
    json_auto_t *counts = call_outcomes(collection->invocation, &range, error);
    size_t failed = (size_t)values_get_real(counts, "failed"), named = collection->faults - earlier_faults;
    if (failed > named) {
        log_error("of the tasks for %s, %zu failed or were cancelled; the records of %zu are gone (see "
                  "keep_records)",
                  values_get_text(receipt, "out_dir", ""), failed, failed - named);
        collection->faults++;
    }
    return counts != NULL;
}

static bool close_batch(struct collection *collection, Receipts *receipts, const json_t *receipt,
                        GError **error)
{
    if (collection->tells && !tell_failures(collection, receipt, error))
        return false;
    json_auto_t *dropped = ask(collection, "/api/spool/drop", NULL, error);
    if (dropped)
        receipts_remove(receipts, collection->batch);
    return dropped != NULL;
}

static bool collect_batch(struct collection *collection, Receipts *receipts, const json_t *receipt,
                          GError **error)
{
    json_auto_t *listing = ask(collection, "/api/spool/list", NULL, error);
    if (!listing)
        return false;
    g_auto(GStrv) pending = values_to_strv(json_object_get(listing, "pending"));
    g_auto(GStrv) results = values_to_strv(json_object_get(listing, "results"));
    json_auto_t *due = json_copy(json_object_get(receipt, "outputs"));
    for (char **name = pending; *name; name++)
        json_object_del(due, *name);
    size_t earlier_faults = collection->faults;
    for (char **name = results; *name; name++)
        if (json_object_get(due, *name) &&
            !collect_result(collection, values_get_text(receipt, "out_dir", ""), *name, error))
            return false;
    collection->pending += g_strv_length(pending);
    return pending[0] || collection->faults > earlier_faults ||
           close_batch(collection, receipts, receipt, error);
}

bool spool_collect(const struct invocation *invocation, const char *batch, GError **error)
{
    g_autoptr(Receipts) receipts = receipts_open(invocation->state_dir, error);
    if (!receipts)
        return false;
    struct collection collection = {.invocation = invocation, .tells = !batch};
    for (size_t i = 0; i < json_array_size(receipts_all(receipts)); i++) {
        const json_t *receipt = json_array_get(receipts_all(receipts), i);
        collection.batch = values_get_text(receipt, "batch", "");
        if ((!batch || g_str_equal(batch, collection.batch)) &&
            !collect_batch(&collection, receipts, receipt, error))
            return false;
    }
    if (collection.tells)
        output_line("%zu collected, %zu still to come", collection.written, collection.pending);
    return collection.faults == 0;
}

static bool collect(const struct invocation *invocation, GError **error)
{
    return spool_collect(invocation, NULL, error);
}

const struct command collect_command = {
    "collect", NULL, "Fetch the results of what you submitted to the service", .run = collect};
