#include "client/keeper/handover.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/boinc/content.h"
#include "client/keeper/folder.h"
#include "common/error.h"
#include "common/file.h"

#define STATUS_BYTES 64
/* Not BOINC_FILE_MISSING, by which the library says that there is no status yet. */
#define STATUS_MISSING (-163)

struct output {
    const char *name;
    const json_t *file;      /* in the spec */
    char *written;           /* where the application puts it */
    char *collected, *moved; /* its two names in the project's folder */
    char *request, *status;  /* the library's files for it */
    enum { OUTPUT_KEPT, OUTPUT_MOVED, OUTPUT_SENT } stage;
    bool owed; /* a status */
};

struct handover {
    const json_t *spec;
    post_tell_fn *tell;
    void *data;
    GArray *outputs;
};

/* An output with no name follows the last. */
static struct output *first(const struct handover *handover)
{
    return (struct output *)handover->outputs->data;
}

struct handover *handover_create(const json_t *spec, post_tell_fn *tell, void *data)
{
    struct handover *handover = g_new(struct handover, 1);
    *handover = (struct handover){spec, tell, data, g_array_new(TRUE, TRUE, sizeof(struct output))};
    const json_t *files = json_object_get(spec, "files");
    const char *project_dir = values_get_text(spec, "project_dir", "");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        const char *name = values_get_text(file, "name", "");
        const char *open_name = values_get_text(file, "open_name", "");
        if (!json_is_true(json_object_get(file, "output")))
            continue;
        struct output output = {
            .name = name,
            .file = file,
            .collected = g_build_filename(project_dir, name, NULL),
            .moved = content_early_path(project_dir, name),
            .request = g_strconcat("boinc_ufr_", open_name, NULL),
            .status = g_strconcat("boinc_ufs_", open_name, NULL),
        };
        output.written = g_strdup(json_is_true(json_object_get(file, "copy")) ? open_name : output.collected);
        /* An application could make a link of the subfolder, and the library cannot ask for such a file. */
        if (strchr(open_name, '/'))
            *output.request = '\0';
        g_array_append_val(handover->outputs, output);
    }
    return handover;
}

void handover_destroy(struct handover *handover)
{
    for (struct output *output = first(handover); output->name; output++) {
        g_free(output->written);
        g_free(output->collected);
        g_free(output->moved);
        g_free(output->request);
        g_free(output->status);
    }
    g_array_unref(handover->outputs);
    g_free(handover);
}

void handover_hear(struct handover *handover, json_t *uploads)
{
    for (struct output *output = first(handover); output->name; output++) {
        const json_t *sent = json_object_get(uploads, output->name);
        if (!sent || output->stage == OUTPUT_SENT)
            continue;
        output->stage = json_is_true(sent) ? OUTPUT_SENT : OUTPUT_MOVED;
        output->owed = json_is_true(sent);
    }
}

static bool exists(const char *path)
{
    return !file_check_absent(path, NULL);
}

static void tell_of(const struct handover *handover, struct output *output)
{
    output->stage = OUTPUT_MOVED;
    output->owed = false;
    handover->tell("upload", json_pack("{so}", "name", values_text(output->name)), handover->data);
}

void handover_resume(struct handover *handover)
{
    for (struct output *output = first(handover); output->name; output++)
        if (output->stage == OUTPUT_KEPT && exists(output->moved) && file_sync_name(output->moved, NULL))
            tell_of(handover, output);
}

bool handover_has_request_before(const struct handover *handover, struct timespec time)
{
    for (struct output *output = first(handover); output->name; output++)
        if (output->stage == OUTPUT_KEPT && exists(output->request) && folder_is_older(output->written, time))
            return true;
    return false;
}

/* What is not a plain file stays where it is. So does one that is about to fail its task by its size. */
static bool move(const struct handover *handover, struct output *output, GError **error)
{
    struct stat status;
    int descriptor = file_open_plain(output->written, O_NOFOLLOW, &status);
    if (descriptor < 0)
        return true;
    bool synced = fsync(descriptor) == 0 || error_writing(error, "cannot write %s", output->written);
    close(descriptor);
    double limit = values_get_real(handover->spec, "disk_bytes");
    if (!synced || (limit > 0 && (double)status.st_size > limit))
        return synced;
    if (!folder_collect_file(handover->spec, output->file, error) ||
        !file_rename(output->collected, output->moved, error))
        return false;
    if (!g_str_equal(output->written, output->collected))
        unlink(output->written);
    tell_of(handover, output);
    return true;
}

bool handover_take(struct handover *handover, GError **error)
{
    for (struct output *output = first(handover); output->name; output++) {
        if (!exists(output->request))
            continue;
        if (output->stage == OUTPUT_KEPT && !move(handover, output, error))
            return false;
        output->owed = output->stage != OUTPUT_MOVED;
        unlink(output->request);
    }
    return true;
}

bool handover_answer(struct handover *handover, bool *written, GError **error)
{
    for (struct output *output = first(handover); output->name; output++) {
        if (!output->owed)
            continue;
        output->owed = false;
        g_autofree char *old = folder_read_end(output->status, 0, STATUS_BYTES);
        g_autofree char *text =
            g_strdup_printf("<status>%d</status>\n", output->stage == OUTPUT_SENT ? 0 : STATUS_MISSING);
        if (g_strcmp0(old, text) != 0 && !file_write(output->status, text, strlen(text), 0644, error))
            return false;
        *written = true;
    }
    return true;
}

bool handover_is_under_way(const struct handover *handover)
{
    for (struct output *output = first(handover); output->name; output++)
        if (output->stage == OUTPUT_MOVED)
            return true;
    return false;
}
