#include "client/slot/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/core/values.h"
#include "client/xml/writer.h"
#include "common/error.h"
#include "common/file.h"

#define MEMO ".pulsard.json"
#define MEMO_VERSION 1
#define MEMO_LIMIT 4096
#define COPY_BYTES (1 << 24)

/* Never waits for a pipe that has been put in a file's place. */
static int open_plain(const char *path, int flags, struct stat *status)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | flags);
    if (descriptor < 0 || (fstat(descriptor, status) == 0 && S_ISREG(status->st_mode)))
        return descriptor;
    close(descriptor);
    errno = EINVAL;
    return -1;
}

char *folder_read_end(const char *name, double from, size_t limit)
{
    struct stat status;
    int descriptor = open_plain(name, O_NOFOLLOW, &status);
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
        json_pack("{si sb sb sf sf si si}", "version", MEMO_VERSION, "staged", memo->staged, "finished",
                  memo->finished, "checkpoint_cpu_s", memo->checkpoint_cpu_s, "checkpoint_fraction",
                  memo->checkpoint_fraction, "restarts", memo->restarts, "stalls", memo->stalls);
    g_autofree char *text = json_dumps(object, 0);
    return file_write(MEMO, text, strlen(text), 0600, error);
}

static bool copy(const char *from, const char *to, GError **error)
{
    struct stat status;
    int source = open_plain(from, 0, &status);
    if (source < 0)
        return error_system(error, "cannot read %s", from);
    unlink(to);
    int target = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, (status.st_mode & 0755) | 0600);
    ssize_t count = target < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(target, source, NULL, COPY_BYTES);
    bool copied = (count == 0 && fsync(target) == 0) || error_system(error, "cannot write %s", to);
    close(source);
    if (target >= 0)
        close(target);
    return copied;
}

static bool has(const json_t *file, const char *flag)
{
    return json_is_true(json_object_get(file, flag));
}

static char *in_project(const json_t *order, const json_t *file)
{
    return g_build_filename(values_get_text(order, "project_dir", ""), values_get_text(file, "name", ""),
                            NULL);
}

static bool stage_file(const json_t *order, const json_t *file, GError **error)
{
    const char *open_name = values_get_text(file, "open_name", "");
    g_autofree char *parent = g_path_get_dirname(open_name), *path = in_project(order, file);
    if (!file_make_folder(parent, 0755))
        return error_system(error, "cannot make %s", parent);
    if (has(file, "copy"))
        return has(file, "output") || copy(path, open_name, error);
    /* Relative, since the library's buffers are short and the state folder may be moved. */
    g_autofree char *project = g_path_get_basename(values_get_text(order, "project_dir", ""));
    g_autofree char *link = g_strdup_printf("<soft_link>../../projects/%s/%s</soft_link>\n", project,
                                            values_get_text(file, "name", ""));
    return file_write(open_name, link, strlen(link), 0644, error);
}

static bool write_init_data(const json_t *order, const struct folder_memo *memo, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    xml_open(text, "app_init_data");
    xml_put_integer(text, "client_pid", getpid());
    xml_put_real(text, "wu_cpu_time", memo->checkpoint_cpu_s);
    g_string_append(text, values_get_text(order, "init_data", ""));
    xml_close(text, "app_init_data");
    return file_write("init_data.xml", text->str, text->len, 0600, error);
}

bool folder_stage(const json_t *order, struct folder_memo *memo, GError **error)
{
    const json_t *files = json_object_get(order, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        if ((!memo->staged || has(file, "changeable")) && !stage_file(order, file, error))
            return false;
    }
    unlink(FOLDER_FINISHED);
    unlink(FOLDER_LATER);
    if (!file_make_folder(FOLDER_TEMPORARY, 0700))
        return error_system(error, "cannot make its temporary folder");
    if (!write_init_data(order, memo, error))
        return false;
    memo->staged = true;
    return folder_write_memo(memo, error);
}

static bool sync_and_close(int descriptor, const char *path, GError **error)
{
    bool synced = (descriptor >= 0 && fsync(descriptor) == 0) || error_system(error, "cannot write %s", path);
    if (descriptor >= 0)
        close(descriptor);
    return synced;
}

static bool collect_file(const json_t *order, const json_t *file, GError **error)
{
    const char *open_name = values_get_text(file, "open_name", "");
    g_autofree char *path = in_project(order, file);
    if (has(file, "copy") && g_file_test(open_name, G_FILE_TEST_IS_REGULAR) && access(open_name, R_OK) == 0 &&
        !g_file_test(open_name, G_FILE_TEST_IS_SYMLINK))
        return copy(open_name, path, error);
    struct stat status;
    int descriptor = open_plain(path, O_NOFOLLOW, &status);
    if (descriptor >= 0)
        return sync_and_close(descriptor, path, error);
    if (errno == ELOOP || errno == EINVAL) /* a link must not lead the upload to another file */
        unlink(path);
    return true;
}

bool folder_collect(const json_t *order, GError **error)
{
    const json_t *files = json_object_get(order, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        if (has(json_array_get(files, i), "output") && !collect_file(order, json_array_get(files, i), error))
            return false;
    const char *project_dir = values_get_text(order, "project_dir", "");
    return sync_and_close(open(project_dir, O_RDONLY | O_CLOEXEC), project_dir, error);
}

double folder_bytes(const json_t *order)
{
    double bytes = 0;
    FTS *walk = fts_open((char *[]){".", NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F)
            bytes += (double)entry->fts_statp->st_size;
    if (walk)
        fts_close(walk);
    const json_t *files = json_object_get(order, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        g_autofree char *path = in_project(order, json_array_get(files, i));
        if (has(json_array_get(files, i), "output"))
            bytes += folder_file_bytes(path);
    }
    return bytes;
}
