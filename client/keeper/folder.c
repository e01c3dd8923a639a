#include "client/keeper/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/xml/writer.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"

#define MEMO ".pulsard.json"
#define MEMO_VERSION 1
#define MEMO_LIMIT 4096
#define COPY_BYTES (1 << 20)
#define PROBE ".pulsard.probe"
#define PROBE_BYTES (1 << 20)
/* Past this many changed files, it is quicker to sync the whole file system. */
#define SYNC_LIMIT 64
/* Files' times are coarser than the clock. */
#define TIME_SLACK_S 2

char *folder_read_end(const char *name, double from, size_t limit)
{
    struct stat status;
    int descriptor = file_open_plain(name, O_NOFOLLOW, &status);
    if (descriptor < 0)
        return NULL;
    g_autofree char *bytes = g_malloc(limit);
    ssize_t count = pread(descriptor, bytes, limit, MAX((off_t)from, status.st_size - (off_t)limit));
    close(descriptor);
    return g_utf8_make_valid(bytes, MAX(count, 0));
}

double folder_file_bytes(const char *name)
{
    struct stat status;
    return lstat(name, &status) == 0 ? (double)status.st_size : 0;
}

bool folder_read_memo(struct folder_memo *memo, GError **error)
{
    g_autofree char *text = folder_read_end(MEMO, 0, MEMO_LIMIT);
    json_auto_t *object = json_loads(text ? text : "", 0, NULL);
    *memo = (struct folder_memo){
        .staged = json_is_true(json_object_get(object, "staged")),
        .finished = json_is_true(json_object_get(object, "finished")),
        .doubted = json_is_true(json_object_get(object, "doubted")),
        .spoilt = json_is_true(json_object_get(object, "spoilt")),
        .renewals = (int)CLAMP(values_get_real(object, "renewals"), 0, G_MAXINT16),
        .checkpoint_cpu_s = values_get_real(object, "checkpoint_cpu_s"),
        .checkpoint_fraction = values_get_real(object, "checkpoint_fraction"),
        .restarts = (int)CLAMP(values_get_real(object, "restarts"), 0, G_MAXINT16),
        .stalls = (int)CLAMP(values_get_real(object, "stalls"), 0, G_MAXINT16),
    };
    return values_get_real(object, "version") <= MEMO_VERSION ||
           error_set(error, ERROR_UNSUPPORTED, "its slot was made by a newer release");
}

bool folder_write_memo(const struct folder_memo *memo, GError **error)
{
    json_auto_t *object =
        json_pack("{si sb sb sb sb si sf sf si si}", "version", MEMO_VERSION, "staged", memo->staged,
                  "finished", memo->finished, "doubted", memo->doubted, "spoilt", memo->spoilt, "renewals",
                  memo->renewals, "checkpoint_cpu_s", memo->checkpoint_cpu_s, "checkpoint_fraction",
                  memo->checkpoint_fraction, "restarts", memo->restarts, "stalls", memo->stalls);
    g_autofree char *text = json_dumps(object, 0);
    return file_write(MEMO, text, strlen(text), 0600, error);
}

bool folder_has_room(GError **error)
{
    g_autofree char *zeros = g_malloc0(PROBE_BYTES);
    unlink(PROBE);
    int descriptor = open(PROBE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    g_autoptr(GError) fault = NULL;
    if (descriptor < 0 || !file_write_all(descriptor, zeros, PROBE_BYTES))
        error_writing(&fault, "cannot write in its slot");
    if (descriptor >= 0)
        close(descriptor);
    unlink(PROBE);
    if (!fault || error_kind(fault) != ERROR_STORAGE)
        return true;
    g_propagate_error(error, g_steal_pointer(&fault));
    return false;
}

/* Reads and writes apart, since a bad source fails the task, while a bad target is waited for. */
static bool pour(int source, const char *from, int target, const char *to, GError **error)
{
    g_autofree char *bytes = g_malloc(COPY_BYTES);
    for (ssize_t count; (count = read(source, bytes, COPY_BYTES)) != 0;) {
        if (count < 0)
            return error_system(error, "cannot read %s", from);
        if (!file_write_all(target, bytes, (size_t)count))
            return error_writing(error, "cannot write %s", to);
    }
    return fsync(target) == 0 || error_writing(error, "cannot write %s", to);
}

static bool copy(const char *from, const char *to, GError **error)
{
    struct stat status;
    int source = file_open_plain(from, 0, &status);
    if (source < 0)
        return error_system(error, "cannot read %s", from);
    unlink(to);
    int target = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, (status.st_mode & 0755) | 0600);
    bool copied =
        target >= 0 ? pour(source, from, target, to, error) : error_writing(error, "cannot write %s", to);
    close(source);
    if (target >= 0)
        close(target);
    if (!copied)
        unlink(to); /* it has taken the last of the room */
    return copied;
}

static bool has(const json_t *file, const char *flag)
{
    return json_is_true(json_object_get(file, flag));
}

static char *in_project(const json_t *spec, const json_t *file)
{
    return g_build_filename(values_get_text(spec, "project_dir", ""), values_get_text(file, "name", ""),
                            NULL);
}

static bool stage_file(const json_t *spec, const json_t *file, GError **error)
{
    const char *open_name = values_get_text(file, "open_name", "");
    g_autofree char *parent = g_path_get_dirname(open_name), *path = in_project(spec, file);
    if (!file_make_folder(parent, 0755))
        return error_writing(error, "cannot make %s", parent);
    if (has(file, "copy"))
        return has(file, "output") || copy(path, open_name, error);
    /* Relative, since the library's buffers are short and the state folder may be moved. */
    g_autofree char *project = g_path_get_basename(values_get_text(spec, "project_dir", ""));
    g_autofree char *link = g_strdup_printf("<soft_link>../../projects/%s/%s</soft_link>\n", project,
                                            values_get_text(file, "name", ""));
    return file_write(open_name, link, strlen(link), 0644, error);
}

static bool write_init_data(const json_t *spec, const struct folder_memo *memo, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    xml_open(text, "app_init_data");
    xml_put_integer(text, "client_pid", getpid());
    xml_put_real(text, "wu_cpu_time", memo->checkpoint_cpu_s);
    g_string_append(text, values_get_text(spec, "init_data", ""));
    xml_close(text, "app_init_data");
    return file_write("init_data.xml", text->str, text->len, 0600, error);
}

static bool sync_and_close(int descriptor, const char *path, GError **error)
{
    if (descriptor < 0)
        return true; /* it is missing, or the application has closed it to us */
    bool synced = fsync(descriptor) == 0 || errno == EINVAL || error_writing(error, "cannot write %s", path);
    close(descriptor);
    return synced;
}

static bool sync_path(const char *path, GError **error)
{
    return sync_and_close(open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC), path, error);
}

static bool sync_project_dir(const json_t *spec, GError **error)
{
    const char *path = values_get_text(spec, "project_dir", "");
    return sync_and_close(open(path, O_RDONLY | O_CLOEXEC), path, error);
}

static GPtrArray *output_paths(const json_t *spec)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    const json_t *files = json_object_get(spec, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        if (has(json_array_get(files, i), "output"))
            g_ptr_array_add(paths, in_project(spec, json_array_get(files, i)));
    return paths;
}

/* The memo says so first, so that a crash cannot leave a checkpoint without the output that goes with it. */
bool folder_renew(const json_t *spec, struct folder_memo *memo, GError **error)
{
    *memo = (struct folder_memo){.spoilt = true, .renewals = memo->renewals + !memo->spoilt};
    if (!folder_write_memo(memo, error))
        return false;
    g_autoptr(GPtrArray) outputs = output_paths(spec);
    for (unsigned i = 0; i < outputs->len; i++)
        pool_remove_now(outputs->pdata[i]);
    g_autoptr(GDir) slot = g_dir_open(".", 0, NULL);
    for (const char *name; slot && (name = g_dir_read_name(slot));)
        if (!g_str_equal(name, MEMO) && !g_str_has_prefix(name, FOLDER_POST) &&
            !g_str_has_prefix(name, FOLDER_TRICKLE "down_"))
            pool_remove_now(name);
    memo->spoilt = false;
    return sync_project_dir(spec, error) && sync_path(".", error);
}

bool folder_stage(const json_t *spec, struct folder_memo *memo, GError **error)
{
    const json_t *files = json_object_get(spec, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        if ((!memo->staged || has(file, "changeable")) && !stage_file(spec, file, error))
            return false;
    }
    unlink(FOLDER_FINISHED);
    unlink(FOLDER_LATER);
    pool_remove_now(FOLDER_SCRATCH); /* a semaphore would stay locked */
    if (!file_make_folder(FOLDER_TEMPORARY, 0700) || !file_make_folder(FOLDER_SCRATCH, 0700))
        return error_writing(error, "cannot make its temporary folder");
    if (!write_init_data(spec, memo, error))
        return false;
    memo->staged = true;
    return folder_write_memo(memo, error);
}

/* False if there are too many. */
static bool add_changed(GPtrArray *paths, double since)
{
    unsigned count = 0;
    FTS *walk = fts_open((char *[]){".", NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (const FTSENT *entry; walk && count <= SYNC_LIMIT && (entry = fts_read(walk));) {
        if ((entry->fts_info == FTS_F || entry->fts_info == FTS_DP) &&
            (double)entry->fts_statp->st_ctime >= since - TIME_SLACK_S) {
            g_ptr_array_add(paths, g_strdup(entry->fts_path));
            count++;
        }
    }
    if (walk)
        fts_close(walk);
    return count <= SYNC_LIMIT;
}

static bool sync_file_system(GError **error)
{
    int slot = open(".", O_RDONLY | O_CLOEXEC);
    if (slot < 0)
        return true;
    bool synced = syncfs(slot) == 0 || error_writing(error, "cannot sync its slot");
    close(slot);
    return synced;
}

/* The outputs go first: a checkpoint may count on what they hold. */
bool folder_sync(const json_t *spec, double *since, GError **error)
{
    double now = clock_wall();
    g_autoptr(GPtrArray) outputs = output_paths(spec), changed = g_ptr_array_new_with_free_func(g_free);
    bool few = add_changed(changed, now < *since ? 0 : *since), synced = true;
    for (unsigned i = 0; synced && i < outputs->len; i++)
        synced = sync_path(outputs->pdata[i], error);
    synced = synced && sync_project_dir(spec, error) && (few || sync_file_system(error));
    for (unsigned i = 0; synced && few && i < changed->len; i++)
        synced = sync_path(changed->pdata[i], error);
    if (synced)
        *since = now;
    return synced;
}

bool folder_is_older(const char *path, struct timespec time)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return false;
    struct timespec written = status.st_ctim;
    return written.tv_sec != time.tv_sec ? written.tv_sec < time.tv_sec : written.tv_nsec < time.tv_nsec;
}

bool folder_has_output_before(const json_t *spec, struct timespec time)
{
    const json_t *files = json_object_get(spec, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        g_autofree char *path = in_project(spec, file);
        if (has(file, "output") &&
            folder_is_older(has(file, "copy") ? values_get_text(file, "open_name", "") : path, time))
            return true;
    }
    return false;
}

bool folder_collect_file(const json_t *spec, const json_t *file, GError **error)
{
    const char *open_name = values_get_text(file, "open_name", "");
    g_autofree char *path = in_project(spec, file);
    if (has(file, "copy") && g_file_test(open_name, G_FILE_TEST_IS_REGULAR) && access(open_name, R_OK) == 0 &&
        !g_file_test(open_name, G_FILE_TEST_IS_SYMLINK))
        return copy(open_name, path, error);
    struct stat status;
    if (lstat(path, &status) == 0 &&
        !S_ISREG(status.st_mode)) /* a link must not lead the upload to another file */
        unlink(path);
    return true;
}

bool folder_collect(const json_t *spec, GError **error)
{
    const json_t *files = json_object_get(spec, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        if (has(json_array_get(files, i), "output") &&
            !folder_collect_file(spec, json_array_get(files, i), error))
            return false;
    return sync_project_dir(spec, error);
}

static void count_file(struct folder_usage *usage, const struct stat *status)
{
    usage->bytes += (double)status->st_size;
    usage->mark +=
        (uint64_t)status->st_size + (uint64_t)status->st_mtim.tv_sec + (uint64_t)status->st_mtim.tv_nsec;
}

struct folder_usage folder_measure(const json_t *spec)
{
    struct folder_usage usage = {0};
    FTS *walk = fts_open((char *[]){".", NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        const char *path = entry->fts_path;
        if (entry->fts_info != FTS_F || g_str_equal(path, "./" FOLDER_MAILBOX))
            continue;
        count_file(&usage, entry->fts_statp);
        if (g_str_has_prefix(path, "./" FOLDER_TEMPORARY "/") ||
            g_str_has_prefix(path, "./" FOLDER_SCRATCH "/"))
            usage.temporary_bytes += (double)entry->fts_statp->st_size;
    }
    if (walk)
        fts_close(walk);
    g_autoptr(GPtrArray) outputs = output_paths(spec);
    struct stat status;
    for (unsigned i = 0; i < outputs->len; i++)
        if (lstat(outputs->pdata[i], &status) == 0)
            count_file(&usage, &status);
    return usage;
}
