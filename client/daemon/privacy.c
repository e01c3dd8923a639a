#include "client/daemon/privacy.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/state_dir.h"
#include "client/core/queue.h"
#include "client/keeper/contain.h"
#include "common/clock.h"
#include "common/log.h"

/* inotify may be used up, and does not tell of a folder that was closed to us when we asked. */
#define LOOK_MS 1000
#define REST_S 0.01

/* How their names begin: journals and copies that were set aside hold the same. */
static const char *const SECRETS[] = {STATE_DATABASE, STATE_MIRROR, STATE_ACCOUNTS, STATE_TOKEN,
                                      STATE_GUI_RPC_PASSWORD};

/* Counted, since its thread may be stuck on the disk when the daemon stops. */
struct privacy {
    char *folders[2]; /* the state's, and the token's */
    mode_t modes[2];  /* theirs at the start, which are the user's choice */
    int stop;
    struct queue *queue;
    bool guarding;
};

static bool is_secret(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SECRETS); i++)
        if (g_str_has_prefix(name, SECRETS[i]))
            return true;
    return false;
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode & ALLPERMS : 0;
}

static void add_if_open(GPtrArray *exposed, const char *path, mode_t others)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & others))
        g_ptr_array_add(exposed, g_strdup(path));
}

/* The service's token lies apart, and its group may read it. */
static mode_t proper_mode(const char *state_dir, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    return g_str_equal(folder, state_dir) ? 0600 : 0640;
}

GPtrArray *privacy_exposed(const char *state_dir)
{
    GPtrArray *exposed = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) dir = g_dir_open(state_dir, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(state_dir, name, NULL);
        if (is_secret(name))
            add_if_open(exposed, path, S_IRWXG | S_IRWXO);
    }
    g_autofree char *token = state_dir_runtime_path(state_dir, STATE_TOKEN);
    if (proper_mode(state_dir, token) & S_IRGRP)
        add_if_open(exposed, token, S_IWGRP | S_IRWXO);
    return exposed;
}

static void restore(const char *path, mode_t mode)
{
    mode_t found = mode_of(path);
    if (found != mode && chmod(path, mode) == 0 && mode_of(path) != found)
        log_warning("%s had mode %03o, which is now %03o again%s", path, found, mode,
                    found & ~mode & (S_IRWXG | S_IRWXO) ? "; other users may have read it" : "");
}

static void close_secrets(const char *state_dir)
{
    g_autoptr(GPtrArray) exposed = privacy_exposed(state_dir);
    for (unsigned i = 0; i < exposed->len; i++)
        restore(exposed->pdata[i], proper_mode(state_dir, exposed->pdata[i]));
}

static void clear(void *data)
{
    struct privacy *privacy = data;
    for (size_t i = 0; i < G_N_ELEMENTS(privacy->folders); i++)
        g_free(privacy->folders[i]);
    close(privacy->stop);
}

static void *guard(void *data)
{
    struct privacy *privacy = data;
    int changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    for (size_t i = 0; i < G_N_ELEMENTS(privacy->folders); i++)
        inotify_add_watch(changes, privacy->folders[i], IN_ATTRIB);
    for (struct pollfd waits[] = {{privacy->stop, POLLIN}, {changes, POLLIN}}; !waits[0].revents;) {
        char events[4096];
        bool told = read(changes, events, sizeof events) > 0;
        for (size_t i = 0; i < G_N_ELEMENTS(privacy->folders); i++)
            restore(privacy->folders[i], privacy->modes[i]);
        close_secrets(privacy->folders[0]);
        clock_sleep(told ? REST_S : 0);
        poll(waits, G_N_ELEMENTS(waits), LOOK_MS);
    }
    if (changes >= 0)
        close(changes);
    g_atomic_rc_box_release_full(privacy, clear);
    return NULL;
}

static void begin_guarding(struct privacy *privacy)
{
    if (!privacy->guarding)
        g_thread_unref(g_thread_new("privacy", guard, g_atomic_rc_box_acquire(privacy)));
    privacy->guarding = true;
}

static void on_task(struct task *task, enum task_event event G_GNUC_UNUSED, void *data)
{
    if (task->untraced)
        begin_guarding(data);
}

void *privacy_start(struct services *services, GError **error G_GNUC_UNUSED)
{
    close_secrets(services->state_dir);
    g_autofree char *token = state_dir_runtime_path(services->state_dir, STATE_TOKEN);
    struct privacy *privacy = g_atomic_rc_box_new(struct privacy);
    *privacy = (struct privacy){{g_strdup(services->state_dir), g_path_get_dirname(token)},
                                .stop = eventfd(0, EFD_CLOEXEC),
                                .queue = services->queue};
    for (size_t i = 0; i < G_N_ELEMENTS(privacy->folders); i++)
        privacy->modes[i] = mode_of(privacy->folders[i]);
    if (contain_abi() == 0)
        begin_guarding(privacy);
    queue_observe(privacy->queue, on_task, privacy);
    return privacy;
}

void privacy_stop(void *module)
{
    struct privacy *privacy = module;
    queue_unobserve(privacy->queue, on_task, privacy);
    eventfd_write(privacy->stop, 1);
    g_atomic_rc_box_release_full(privacy, clear);
}
