/* A BOINC application that only runs its last argument in a shell, as projects' wrappers do. It takes no care
 * of what the shell leaves running. */
#include <glib.h>

#include "tests/apps/app.h"

int main(int argc, char **argv)
{
    if (app_init() != 0)
        return 1;
    int status = 1;
    app_describe_slot();
    g_spawn_sync(NULL, (char *[]){"/bin/sh", "-c", argv[argc - 1], NULL}, NULL, 0, NULL, NULL, NULL, NULL,
                 &status, NULL);
    return app_finish(status ? 195 : 0);
}
