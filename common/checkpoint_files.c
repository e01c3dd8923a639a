#include "common/checkpoint_files.h"

#include <errno.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"

void checkpoint_files_remove(const char *path)
{
    static const char *const suffixes[] = {FILE_TEMPORARY, CHECKPOINT_PREVIOUS, ""};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *name = g_strconcat(path, suffixes[i], NULL);
        if (unlink(name) != 0 && errno != ENOENT)
            log_warning("cannot remove %s: %s", name, g_strerror(errno));
    }
}
