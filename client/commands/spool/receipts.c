#include "client/commands/spool/receipts.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "client/base/values.h"
#include "common/error.h"
#include "common/file.h"

#define RECEIPT_VERSION 1
#define RECEIPT_LIMIT (64 << 20)

struct receipts {
    char *folder, *state_dir;
    int lock;
    json_t *all;
};

static bool load(struct receipts *receipts, const char *path, GError **error)
{
    g_autoptr(GBytes) bytes = file_read(path, RECEIPT_LIMIT, error);
    if (!bytes)
        return false;
    json_auto_t *receipt = json_loadb(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), 0, NULL);
    double version = values_get_real(receipt, "version");
    if (version > RECEIPT_VERSION)
        return error_set(error, ERROR_FORMAT, "%s: written by a newer release", path);
    const char *text;
    json_t *outputs;
    if (json_unpack(receipt, "{ss ss so}", "batch", &text, "out_dir", &text, "outputs", &outputs) != 0)
        return error_set(error, ERROR_FORMAT, "%s: not a receipt", path);
    if (g_str_equal(values_get_text(receipt, "state_dir", ""), receipts->state_dir))
        json_array_append(receipts->all, receipt);
    return true;
}

static bool is_receipt(const char *name)
{
    return g_str_has_suffix(name, ".json");
}

static bool is_unfinished(const char *name)
{
    return g_str_has_suffix(name, FILE_TEMPORARY);
}

/* No batch's name is written twice, so nothing else would remove what a kill has left. */
static void sweep(const char *folder)
{
    g_autoptr(GPtrArray) paths = file_list(folder, is_unfinished, NULL);
    for (unsigned i = 0; paths && i < paths->len; i++)
        unlink(paths->pdata[i]);
}

struct receipts *receipts_open(const char *state_dir, GError **error)
{
    g_autoptr(Receipts) receipts = g_new(struct receipts, 1);
    /* Not in "pulsard", whose existence tells commands that this user keeps a state of their own. */
    *receipts = (struct receipts){g_build_filename(g_get_user_state_dir(), "pulsard-receipts", NULL),
                                  g_strdup(state_dir), -1, json_array()};
    if (file_make_folder(receipts->folder, 0700))
        receipts->lock = open(receipts->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (receipts->lock < 0) {
        error_system(error, "cannot keep receipts in %s", receipts->folder);
        return NULL;
    }
    if (flock(receipts->lock, LOCK_EX) == 0) /* NFS refuses it on a folder, which is no reason to give up */
        sweep(receipts->folder);
    g_autoptr(GPtrArray) paths = file_list(receipts->folder, is_receipt, error);
    for (unsigned i = 0; paths && i < paths->len; i++)
        if (!load(receipts, paths->pdata[i], error))
            return NULL;
    return paths ? g_steal_pointer(&receipts) : NULL;
}

void receipts_close(struct receipts *receipts)
{
    if (receipts->lock >= 0)
        close(receipts->lock);
    json_decref(receipts->all);
    g_free(receipts->folder);
    g_free(receipts->state_dir);
    g_free(receipts);
}

const json_t *receipts_all(const struct receipts *receipts)
{
    return receipts->all;
}

static char *path_of(const struct receipts *receipts, const char *batch)
{
    return g_strdup_printf("%s/%s.json", receipts->folder, batch);
}

bool receipts_add(struct receipts *receipts, json_t *receipt, GError **error)
{
    json_object_set_new(receipt, "version", json_integer(RECEIPT_VERSION));
    json_object_set_new(receipt, "state_dir", values_text(receipts->state_dir));
    g_autofree char *path = path_of(receipts, values_get_text(receipt, "batch", ""));
    g_autofree char *text = json_dumps(receipt, JSON_INDENT(2));
    return file_write(path, text, strlen(text), 0600, error);
}

void receipts_remove(struct receipts *receipts, const char *batch)
{
    g_autofree char *path = path_of(receipts, batch);
    unlink(path);
}
