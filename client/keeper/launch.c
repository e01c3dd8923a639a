#include "client/keeper/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/keeper/contain.h"
#include "client/keeper/folder.h"
#include "client/keeper/scratch.h"
#include "client/keeper/tree.h"
#include "common/error.h"
#include "common/file.h"

enum { CANNOT_CONFINE = 126 };

static bool confine(struct launch *launch, GError **error)
{
    const json_t *rules = json_object_get(launch->spec, "containment");
    if (!json_is_object(rules) || contain_abi() == 0)
        return true;
    g_auto(GStrv) writable = values_to_strv(json_object_get(rules, "writable"));
    g_auto(GStrv) readable = values_to_strv(json_object_get(rules, "readable"));
    g_auto(GStrv) hidden = values_to_strv(json_object_get(rules, "hidden"));
    g_auto(GStrv) mapped = values_to_strv(json_object_get(rules, "mapped"));
    bool network = json_is_true(json_object_get(rules, "network"));
    launch->obstacle = tracer_obstacle();
    bool traced = !launch->obstacle;
    launch->loss = traced ? NULL : tracer_loss();
    if (!traced && scratch_may_be_shared())
        writable = scratch_add_shared(writable);
    struct containment containment = {writable, readable, hidden, network, mapped};
    launch->rules = contain_make_rules(&containment, error);
    /* The tracer is confined too, unless it must make the moves that Landlock forbids. */
    bool outside = traced && contain_forbids_moves();
    return launch->rules >= 0 && (!outside || tracer_start(&launch->tracer, &containment, error)) &&
           contain_enter(launch->rules, error) &&
           (!traced || outside || tracer_start(&launch->tracer, &containment, error));
}

bool launch_enter(struct launch *launch, const json_t *spec, GError **error)
{
    *launch = (struct launch){spec, -1};
    const char *dir = values_get_text(spec, "dir", "");
    bool used_before = g_file_test(dir, G_FILE_TEST_EXISTS);
    if (!file_make_folder(dir, 0700) || chdir(dir) != 0)
        return error_writing(error, "cannot make %s", dir);
    int lock = open(".", O_RDONLY | O_CLOEXEC); /* held until this process exits */
    if (lock < 0 || flock(lock, LOCK_EX) != 0)
        return error_system(error, "cannot lock %s", dir);
    if (used_before)
        tree_sweep(dir);
    return confine(launch, error);
}

/* Between fork and exec. A keeper has one thread, so anything may be called here. */
static void become_application(void *data)
{
    const struct launch *launch = data;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setpriority(PRIO_PROCESS, 0, values_get_int(launch->spec, "nice"));
    g_autoptr(GError) error = NULL;
    if ((launch->rules >= 0 && !contain_enter(launch->rules, &error)) ||
        (launch->tracer.pid && !tracer_enter(&launch->tracer, &error))) {
        fprintf(stderr, "%s\n", error->message);
        _exit(CANNOT_CONFINE);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* A program may be seen in a folder that it cannot be run from. Python then takes that copy for itself, and
 * finds no library. The keeper is confined as the application is, and so can try each folder. */
static char **drop_closed_folders(char **environment)
{
    const char *path = g_environ_getenv(environment, "PATH");
    if (!path)
        return environment;
    g_auto(GStrv) folders = g_strsplit(path, ":", -1);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **folder = folders; *folder; folder++) {
        int descriptor = open(*folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (descriptor >= 0 || errno != EACCES)
            g_strv_builder_add(builder, *folder);
        if (descriptor >= 0)
            close(descriptor);
    }
    g_auto(GStrv) kept = g_strv_builder_end(builder);
    g_autofree char *joined = g_strjoinv(":", kept);
    return g_environ_setenv(environment, "PATH", joined, TRUE);
}

pid_t launch_application(struct launch *launch, GError **error)
{
    g_auto(GStrv) argv = values_to_strv(json_object_get(launch->spec, "argv"));
    g_auto(GStrv) environment = values_to_strv(json_object_get(launch->spec, "environment"));
    environment = drop_closed_folders(environment);
#ifdef __SANITIZE_ADDRESS__
    /* The applications of such a build would look for leaks by tracing themselves. */
    environment = g_environ_setenv(environment, "ASAN_OPTIONS", "detect_leaks=0", FALSE);
#endif
    int log = open(FOLDER_LOG, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
    if (log < 0) {
        error_writing(error, "cannot write " FOLDER_LOG);
        return -1;
    }
    pid_t pid = -1;
    if (!g_spawn_async_with_fds(NULL, argv, environment,
                                G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL, become_application,
                                launch, &pid, -1, -1, log, error))
        pid = -1;
    close(log);
    return pid;
}
