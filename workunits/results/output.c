#include "workunits/results/output.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/file.h"
#include "workunits/results/agreement.h"

void output_set_mark(struct output *output, const json_t *search)
{
    char *text = json_dumps(search, JSON_COMPACT | JSON_SORT_KEYS);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    free(text);
    g_strlcpy(output->mark, digest, sizeof output->mark);
}

static enum output_state taken(const struct output *output, const char *why, GError **error)
{
    error_set(error, ERROR_IO, "%s exists already, and %s; move it away, or choose another output",
              output->path, why);
    return OUTPUT_TAKEN;
}

static bool is_whole(const char *text)
{
    const char *end = strstr(text, RESULTFILE_END);
    while (end && end != text && end[-1] != '\n')
        end = strstr(end + 1, RESULTFILE_END);
    return end != NULL;
}

enum output_state output_examine(const struct output *output, GError **error)
{
    struct stat status;
    if (lstat(output->path, &status) != 0)
        return OUTPUT_FREE;
    if (stat(output->path, &status) != 0 || !S_ISREG(status.st_mode))
        return taken(output, "is not a regular file", error);
    /* The official program does not sync its result, so a power cut can leave it empty. */
    if (status.st_size == 0)
        return output->logical ? OUTPUT_FREE : taken(output, "is empty", error);
    if ((size_t)status.st_size > RESULTFILE_SIZE_LIMIT)
        return taken(output, "is not a whole result", error);
    g_autoptr(GBytes) bytes = file_read(output->path, RESULTFILE_SIZE_LIMIT, error);
    if (!bytes)
        return OUTPUT_TAKEN;
    const char *text = g_bytes_get_data(bytes, NULL);
    if (!text || !is_whole(text))
        return taken(output, "is not a whole result", error);
    const char *mark = resultfile_find_mark(text);
    if (mark && !g_str_has_prefix(mark, output->mark))
        return taken(output, "comes from another series, bank, zap list or flags", error);
    file_sync_name(output->path, NULL); /* its writer may have been killed just after the rename */
    return mark || output->logical ? OUTPUT_DONE : OUTPUT_UNMARKED;
}

/* Both are read from files, so that their numbers are rounded alike. */
static bool agree(const char *first, const char *second)
{
    struct resultfile results[2] = {0};
    bool agreed = resultfile_read(&results[0], first, NULL) && resultfile_read(&results[1], second, NULL) &&
                  agreement_check(results, (const char *const[]){first, second}, AGREEMENT_TOLERANCE, false,
                                  &(struct agreement){0}, NULL);
    resultfile_clear(&results[0]);
    resultfile_clear(&results[1]);
    return agreed;
}

bool output_write(const struct output *output, const struct resultfile *result, GError **error)
{
    enum output_state state = output_examine(output, NULL);
    if (state == OUTPUT_FREE) {
        struct stat status;
        if (output->logical && stat(output->path, &status) == 0 && status.st_size == 0)
            unlink(output->path);
        g_autoptr(GError) fault = NULL;
        if (resultfile_write(result, output->path, &fault))
            return true;
        state = error_kind(fault) == ERROR_STORAGE ? OUTPUT_FREE : output_examine(output, NULL);
        if (state == OUTPUT_FREE) { /* no other writer came first */
            g_propagate_error(error, g_steal_pointer(&fault));
            return false;
        }
    }
    if (state == OUTPUT_DONE)
        return true;
    g_autofree char *beside = g_strconcat(output->path, ".", output->mark, NULL);
    unlink(beside); /* with that mark, it is an earlier run's */
    if (!resultfile_write(result, beside, error))
        return false;
    if (state == OUTPUT_TAKEN || !agree(output->path, beside))
        return error_set(error, ERROR_IO,
                         "%s exists already, and is not this search's result, which is kept as %s",
                         output->path, beside);
    unlink(beside);
    return true;
}
