#include "client/sources/boinc/app_files_watch.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/base/timer.h"
#include "client/base/values.h"
#include "client/boinc/app_config.h"
#include "client/boinc/app_files.h"
#include "client/boinc/fields.h"
#include "client/scheduler/dispatch.h"
#include "client/sources/boinc/jobs.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/versions.h"
#include "common/file.h"
#include "common/log.h"

#define CHANGES (IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE | IN_ATTRIB | IN_DELETE_SELF)

/* An editor may move a file away before it writes the new one. */
static const double SETTLE_S = 0.3;
/* Where the folder cannot be watched. */
static const double POLL_S = 5;

struct app_files_watch {
    struct boinc_project *project;
    int changes; /* inotify's, or -1 */
    struct event *event;
    struct timer *timer;
    bool reading, changed; /* the latter since the reading began */
    bool known;
    struct xml *config;
    char *problem; /* why a file was not taken */
    char *remark;  /* what has no effect in the app_config.xml that was */
};

struct reading {
    struct boinc_project *project;
    char *dir;
    int changes;
    bool watched;
    GPtrArray *versions;
    struct xml *config;
    GError *info_error, *config_error;
};

static void read_files(void *data)
{
    struct reading *reading = data;
    file_make_folder(reading->dir, 0755);
    if (reading->changes >= 0) {
        reading->watched = inotify_add_watch(reading->changes, reading->dir, CHANGES) >= 0;
        close(reading->changes);
    }
    reading->versions = app_files_read_app_info(reading->dir, &reading->info_error);
    reading->config = app_files_read_app_config(reading->dir, &reading->config_error);
}

void app_files_watch_review(struct app_files_watch *watch)
{
    g_autoptr(GPtrArray) versions = versions_listed(watch->project);
    g_autoptr(GError) error = NULL;
    g_autofree char *before = g_steal_pointer(&watch->remark);
    if (app_config_check_use(watch->config, versions, &error))
        return;
    g_prefix_error(&error, APP_FILES_APP_CONFIG ": ");
    watch->remark = log_printable(error->message);
    if (g_strcmp0(watch->remark, before) != 0)
        log_warning("%s: %s", watch->project->row->name, watch->remark);
}

static void take_files(struct app_files_watch *watch, struct reading *reading)
{
    struct boinc_project *project = watch->project;
    const GError *error = reading->info_error ? reading->info_error : reading->config_error;
    if (error && g_strcmp0(error->message, watch->problem) != 0)
        log_warning("%s", error->message);
    else if (!error && reading->watched && (reading->versions || reading->config))
        log_info("%s: read %s%s%s", project->row->name, reading->versions ? APP_FILES_APP_INFO : "",
                 reading->versions && reading->config ? " and " : "",
                 reading->config ? APP_FILES_APP_CONFIG : "");
    values_replace(&watch->problem, error ? error->message : NULL);
    if (!reading->info_error)
        boinc_set_volunteer_versions(project->row, g_steal_pointer(&reading->versions));
    if (!reading->config_error) {
        g_clear_pointer(&watch->config, xml_free);
        watch->config = g_steal_pointer(&reading->config);
    }
    app_files_watch_review(watch);
    /* Without its versions the project would send its own, which the volunteer does not want. */
    bool lacking = reading->info_error && !project->volunteer_versions;
    boinc_hold(project->row, lacking ? APP_FILES_APP_INFO " has a mistake" : NULL);
    watch->known = true;
    watch->reading = false;
    if (watch->changed || !reading->watched)
        timer_set(watch->timer, watch->changed ? SETTLE_S : POLL_S);
    dispatch_wake(project->services->dispatch);
}

static void files_read(void *data)
{
    g_autofree struct reading *reading = data;
    if (project_release(reading->project))
        take_files(reading->project->app_files, reading);
    g_clear_pointer(&reading->versions, g_ptr_array_unref);
    g_clear_pointer(&reading->config, xml_free);
    g_clear_error(&reading->info_error);
    g_clear_error(&reading->config_error);
    g_free(reading->dir);
}

static void start_reading(void *data)
{
    struct app_files_watch *watch = data;
    watch->reading = true;
    watch->changed = false;
    struct reading reading = {project_keep(watch->project), g_strdup(watch->project->dir),
                              fcntl(watch->changes, F_DUPFD_CLOEXEC, 0)};
    pool_run(watch->project->services->pool, read_files, files_read, g_memdup2(&reading, sizeof reading));
}

/* While something is wrong, any file may be the one that was missing. */
static bool matters(const struct app_files_watch *watch, const struct inotify_event *change)
{
    return !change->len || watch->problem || (watch->reading && !watch->known) ||
           g_str_equal(change->name, APP_FILES_APP_INFO) || g_str_equal(change->name, APP_FILES_APP_CONFIG);
}

static void on_change(evutil_socket_t descriptor, short what G_GNUC_UNUSED, void *data)
{
    struct app_files_watch *watch = data;
    _Alignas(struct inotify_event) char bytes[4096];
    ssize_t count = read(descriptor, bytes, sizeof bytes);
    for (ssize_t at = 0; at < count;) {
        const struct inotify_event *change = (const struct inotify_event *)(bytes + at);
        watch->changed |= matters(watch, change);
        at += (ssize_t)(sizeof *change + change->len);
    }
    if (watch->changed && !watch->reading && !timer_is_set(watch->timer))
        timer_set(watch->timer, SETTLE_S);
}

struct app_files_watch *app_files_watch_open(struct boinc_project *project)
{
    struct event_base *base = project->services->base;
    struct app_files_watch *watch = g_new(struct app_files_watch, 1);
    *watch = (struct app_files_watch){project, inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                                      .timer = timer_new(base, start_reading, watch)};
    if (watch->changes >= 0) {
        watch->event = event_new(base, watch->changes, EV_READ | EV_PERSIST, on_change, watch);
        event_add(watch->event, NULL);
    }
    values_replace(&project->hold, "its folder is being read");
    start_reading(watch);
    return watch;
}

void app_files_watch_close(struct app_files_watch *watch)
{
    if (watch->event) {
        event_free(watch->event);
        close(watch->changes);
    }
    timer_destroy(watch->timer);
    g_clear_pointer(&watch->config, xml_free);
    g_free(watch->problem);
    g_free(watch->remark);
    g_free(watch);
}

bool app_files_watch_is_known(const struct app_files_watch *watch)
{
    return watch->known;
}

const char *app_files_watch_problem(const struct app_files_watch *watch)
{
    return watch->problem ? watch->problem : watch->remark;
}

const struct xml *app_files_watch_config(const struct app_files_watch *watch)
{
    return watch->config;
}

void app_files_watch_demand(void *state, const struct task *task, struct demand *demand)
{
    const struct xml *config = ((struct boinc_project *)state)->app_files->config;
    const struct boinc_version *version = boinc_task_version(task);
    demand->app_limit = app_config_limit(config, task->app);
    demand->project_limit = app_config_limit(config, NULL);
    if (!version)
        return;
    struct app_choices choices = app_config_choices(config, version);
    demand->gpu_share = choices.gpu_usage;
    if (version->origin == BOINC_BUILT_IN)
        return;
    demand->advised_share = version->gpu_usage;
    demand->cpus_given = choices.cpu_usage > 0;
    demand->cpus = demand->cpus_given ? choices.cpu_usage : version->avg_ncpus;
}

const char *boinc_task_cmdline(const struct task *task)
{
    const struct boinc_version *version = boinc_task_version(task);
    const char *chosen = app_config_choices(project_of(task->project)->app_files->config, version).cmdline;
    return chosen ? chosen : version->cmdline;
}

void boinc_task_take_version(struct task *task)
{
    struct boinc_task *boinc_task = g_hash_table_lookup(project_of(task->project)->tasks, task);
    const struct boinc_version *version = versions_find(boinc_task);
    task_set_extra(task, "plan_class", values_text(version->plan_class));
    if (version->origin != BOINC_FROM_VOLUNTEER) {
        /* Under the anonymous platform the server rescales it, so that it is no measure of work. */
        task_set_extra(task, "fpops_est", values_real(boinc_task->job->rsc_fpops_est));
        return;
    }
    boinc_task->job->version_num = version->version_num;
    fields_set_text(&boinc_task->job->plan_class, version->plan_class);
    g_free(task->app_version);
    task->app_version = boinc_version_label(version->version_num, version->plan_class);
    jobs_save(boinc_task);
}
