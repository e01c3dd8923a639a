#include "client/sources/local/spool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/core/queue.h"
#include "client/users/peer.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"

#define OUT "out"
#define RESULT_LIMIT (64 << 20)
/* Uploads leave this much for the state and the checkpoints. */
#define RESERVE_BYTES (256 << 20)
/* After this long, a batch that was never submitted counts as abandoned. */
#define ABANDONED_S (2 * 86400)

struct errand;
typedef bool errand_fn(struct errand *errand, GError **error);

/* A request's work on the disk. While that goes on, the request's body and the reply are the pool's. */
struct errand {
    struct api_request *request;
    const json_t *body;
    char *folder, *out_dir;
    const char *name; /* or NULL */
    errand_fn *work;
    json_t *reply;
    GError *error;
};

char *spool_folder_name(const char *batch)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, batch, -1);
}

/* By its spelling alone: nobody can put a link in the spool, but one on the way there could be changed. */
static bool is_spooled(const char *state_dir, const char *folder_name, const char *path)
{
    g_autofree char *folder = g_build_filename(state_dir, SPOOL_FOLDER, folder_name, "/", NULL);
    if (!g_str_has_prefix(path, folder))
        return false;
    g_auto(GStrv) steps = g_strsplit(path + strlen(folder), "/", -1);
    return !g_strv_contains((const char *const *)steps, "..");
}

bool spool_check_path(const char *state_dir, const char *batch, const char *path, GError **error)
{
    g_autofree char *name = batch ? spool_folder_name(batch) : g_strdup("");
    if (!path || is_spooled(state_dir, name, path))
        return true;
    g_autofree char *real = realpath(state_dir, NULL);
    return (real && is_spooled(real, name, path)) ||
           error_set(error, ERROR_VALUE,
                     "%s is not in your batch of the spool; only root and the daemon's own user may name "
                     "other paths",
                     path);
}

bool spool_check_submission(const char *state_dir, const json_t *body, GError **error)
{
    if (peer_is_privileged(peer_of_request(body)))
        return true;
    const char *batch = values_get_text(body, "batch", "");
    g_auto(GStrv) files = values_to_strv(json_object_get(body, "files"));
    for (char **file = files; *file; file++)
        if (!spool_check_path(state_dir, batch, *file, error))
            return false;
    return spool_check_path(state_dir, batch, values_get_text(body, "bank", NULL), error) &&
           spool_check_path(state_dir, batch, values_get_text(body, "zap", NULL), error) &&
           spool_check_path(state_dir, batch, values_get_text(body, "known", NULL), error) &&
           spool_check_path(state_dir, batch, values_get_text(body, "out_dir", NULL), error);
}

static bool is_plain_name(const char *name)
{
    return *name && !strchr(name, '/') && !g_str_equal(name, ".") && !g_str_equal(name, "..");
}

/* Refuses the request, and returns NULL, unless its names stay inside the spool. */
static struct errand *errand_new(struct api_request *request, bool needs_name)
{
    const char *batch = values_get_text(request->body, "batch", "");
    const char *name = values_get_text(request->body, "name", NULL);
    if (!g_uuid_string_is_valid(batch) || (name ? !is_plain_name(name) : needs_name)) {
        api_refuse(request, API_BAD_REQUEST, "batch must be a UUID, and name a file's name with no folder");
        return NULL;
    }
    struct errand *errand = g_new(struct errand, 1);
    g_autofree char *folder_name = spool_folder_name(batch);
    char *folder = g_build_filename(request->services->state_dir, SPOOL_FOLDER, folder_name, NULL);
    *errand = (struct errand){.request = request,
                              .body = request->body,
                              .folder = folder,
                              .out_dir = g_build_filename(folder, OUT, NULL),
                              .name = name,
                              .reply = json_object()};
    return errand;
}

static void work_off_loop(void *data)
{
    struct errand *errand = data;
    errand->work(errand, &errand->error);
}

static void on_worked(void *data)
{
    g_autofree struct errand *errand = data;
    if (errand->error)
        api_refuse(errand->request,
                   error_kind(errand->error) == ERROR_STORAGE ? API_UNAVAILABLE : API_BAD_REQUEST, "%s",
                   errand->error->message);
    else
        api_reply(errand->request, json_incref(errand->reply));
    json_decref(errand->reply);
    g_clear_error(&errand->error);
    g_free(errand->folder);
    g_free(errand->out_dir);
}

static void errand_run(struct errand *errand, errand_fn *work)
{
    errand->work = work;
    pool_run(errand->request->services->pool, work_off_loop, on_worked, errand);
}

/* The folders of batches, each with the moment of its last piece by a clock that cannot be set. */
static GHashTable *uploads;
G_LOCK_DEFINE_STATIC(uploads);

static gboolean is_stale(void *folder G_GNUC_UNUSED, void *moment, void *now)
{
    return *(const double *)moment < *(const double *)now - ABANDONED_S;
}

static void note_upload(const char *folder)
{
    double now = clock_now();
    G_LOCK(uploads);
    if (!uploads)
        uploads = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (g_hash_table_insert(uploads, g_strdup(folder), g_memdup2(&now, sizeof now)))
        g_hash_table_foreach_remove(uploads, is_stale, &now);
    G_UNLOCK(uploads);
}

static bool is_uploading(const char *folder)
{
    G_LOCK(uploads);
    bool found = g_hash_table_contains(uploads, folder);
    G_UNLOCK(uploads);
    return found;
}

static void sweep_abandoned(const struct errand *errand)
{
    g_autofree char *spool = g_path_get_dirname(errand->folder);
    g_autoptr(GDir) batches = g_dir_open(spool, 0, NULL);
    for (const char *name; batches && (name = g_dir_read_name(batches));) {
        g_autofree char *folder = g_build_filename(spool, name, NULL);
        g_autofree char *out_dir = g_build_filename(folder, OUT, NULL);
        struct stat status;
        if (access(out_dir, F_OK) != 0 && errno == ENOENT && stat(folder, &status) == 0 &&
            status.st_mtime < time(NULL) - ABANDONED_S && !is_uploading(folder))
            pool_remove_now(folder);
    }
}

static bool append(int descriptor, const json_t *body, const char *name, GError **error)
{
    size_t size = 0;
    g_autofree unsigned char *data = g_base64_decode(values_get_text(body, "data", ""), &size);
    struct statvfs disk;
    if (lseek(descriptor, 0, SEEK_END) != json_integer_value(json_object_get(body, "offset")))
        return error_set(error, ERROR_VALUE, "%s: this piece does not follow the last one", name);
    if (fstatvfs(descriptor, &disk) == 0 && disk.f_bavail * disk.f_frsize < RESERVE_BYTES + size)
        return error_set(error, ERROR_STORAGE, "cannot spool %s: the daemon's disk has under %d MiB free",
                         name, RESERVE_BYTES >> 20);
    errno = ENOSPC; /* what a short write means */
    return (write(descriptor, data, size) == (ssize_t)size &&
            (!json_is_true(json_object_get(body, "last")) || fsync(descriptor) == 0)) ||
           error_system(error, "cannot spool %s", name);
}

static bool put(struct errand *errand, GError **error)
{
    const char *kind = values_get_text(errand->body, "kind", "");
    if (!g_strv_contains((const char *const[]){"series", "bank", "zap", "known", NULL}, kind))
        return error_set(error, ERROR_VALUE, "kind must be series, bank, zap or known");
    note_upload(errand->folder);
    if (access(errand->folder, F_OK) != 0)
        sweep_abandoned(errand);
    g_autofree char *folder = g_build_filename(errand->folder, kind, NULL);
    g_autofree char *path = g_build_filename(folder, errand->name, NULL);
    int descriptor =
        file_make_folder(folder, 0700) ? open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
    if (descriptor < 0)
        return error_system(error, "cannot spool %s", errand->name);
    bool written = append(descriptor, errand->body, errand->name, error);
    close(descriptor);
    written = written && file_sync_name(path, error);
    json_object_set_new(errand->reply, "path", values_text(path));
    json_object_set_new(errand->reply, "out_dir", values_text(errand->out_dir));
    return written;
}

void spool_route_put(struct api_request *request)
{
    struct errand *errand = errand_new(request, true);
    if (!errand)
        return;
    json_object_set_new(errand->reply, "next_id", json_integer(queue_next_id(request->services->queue)));
    errand_run(errand, put);
}

/* By the end of the path, since a task has its folder's real path. */
static json_t *pending_results(const struct api_request *request)
{
    const struct queue *queue = request->services->queue;
    g_autofree char *folder_name = spool_folder_name(values_get_text(request->body, "batch", ""));
    g_autofree char *ending = g_strconcat("/", folder_name, "/" OUT, NULL);
    g_autoptr(GPtrArray) live = queue_tasks(queue, queue_find_project(queue, PROJECT_LOCAL));
    json_t *names = json_array();
    for (unsigned i = 0; i < live->len; i++) {
        const struct task *task = live->pdata[i];
        if (!task->dir || !g_str_has_suffix(task->dir, ending))
            continue;
        g_autofree char *name = g_path_get_basename(values_get_text(task->extra, "output", ""));
        json_array_append_new(names, values_text(name));
    }
    return names;
}

static bool list(struct errand *errand, GError **error)
{
    json_t *names = json_array();
    json_object_set_new(errand->reply, "results", names);
    if (access(errand->out_dir, F_OK) != 0 && errno == ENOENT)
        return true;
    g_autoptr(GDir) results = g_dir_open(errand->out_dir, 0, error);
    for (const char *name; results && (name = g_dir_read_name(results));)
        json_array_append_new(names, values_text(name));
    return results != NULL;
}

void spool_route_list(struct api_request *request)
{
    struct errand *errand = errand_new(request, false);
    if (!errand)
        return;
    /* Tasks first: one that ends in between is then in both lists, not in neither. */
    json_object_set_new(errand->reply, "pending", pending_results(request));
    errand_run(errand, list);
}

static bool get(struct errand *errand, GError **error)
{
    g_autofree char *path = g_build_filename(errand->out_dir, errand->name, NULL);
    g_autoptr(GBytes) bytes = file_read(path, RESULT_LIMIT, error);
    if (!bytes)
        return false;
    g_autofree char *data = g_base64_encode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    return json_object_set_new(errand->reply, "data", json_string(data)) == 0;
}

void spool_route_get(struct api_request *request)
{
    struct errand *errand = errand_new(request, true);
    if (errand)
        errand_run(errand, get);
}

static bool drop(struct errand *errand, GError **error G_GNUC_UNUSED)
{
    g_autofree char *path =
        errand->name ? g_build_filename(errand->out_dir, errand->name, NULL) : g_strdup(errand->folder);
    pool_remove_now(path);
    return true;
}

void spool_route_drop(struct api_request *request)
{
    struct errand *errand = errand_new(request, false);
    if (!errand)
        return;
    json_auto_t *pending = errand->name ? NULL : pending_results(request);
    if (json_array_size(pending) == 0) {
        errand_run(errand, drop);
        return;
    }
    error_set(&errand->error, ERROR_VALUE, "tasks still need this batch");
    on_worked(errand);
}
