#include "common/checkpoint_files.h"

#include <errno.h>
#include <unistd.h>

#include "common/file.h"
#include "common/kind.h"
#include "common/log.h"

bool checkpoint_files_check(const char *path, GError **error)
{
    /* Damage leaves one of these: the first line, the start of the second, or the end after a lost sector. */
    static const struct kind kind = {"a checkpoint",
                                     "(?s)pulsard checkpoint [0-9a-f]{0,8}(\n|\\x00*\\z)"
                                     "|.{28}\\{\"version\":\\d+,\"name\":\".*\"inputs\":\\{\"f0\":"
                                     "|\\x00{512}[\\x00 -~]*\\]\\}\n\\z",
                                     "pulsard checkpoint "};
    g_autofree char *previous = g_strconcat(path, CHECKPOINT_PREVIOUS, NULL);
    return kind_may_replace(&kind, "-c", path, error) && kind_may_replace(&kind, "-c", previous, error);
}

void checkpoint_files_remove(const char *path)
{
    g_autofree char *temporary = file_temporary(path),
                    *previous = g_strconcat(path, CHECKPOINT_PREVIOUS, NULL);
    const char *const names[] = {temporary, previous, path};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (unlink(names[i]) != 0 && errno != ENOENT)
            log_warning("cannot remove %s: %s", names[i], g_strerror(errno));
}
