#include "client/scheduler/terms.h"

#include <math.h>

#include "client/core/source.h"
#include "client/devices/device.h"
#include "client/scheduler/dispatch.h"
#include "client/scheduler/tuning.h"
#include "client/settings/rules.h"
#include "client/settings/value.h"

#define SHARE_LEAST (1.0 / 64)

static struct demand demand_of(const struct task *task)
{
    struct demand demand = {0};
    const struct source *source = task->project->source;
    if (source && source->demand)
        source->demand(task->project->source_state, task, &demand);
    return demand;
}

/* 0 if it is to be found by trial. */
static double share_of(const struct settings *settings, const struct setting_scope *scope,
                       struct demand demand)
{
    const struct setting_value *count = settings_value(settings, "tasks_per_gpu", scope);
    if (demand.gpu_share > 0 && !(count && (count->project || count->app)))
        return CLAMP(demand.gpu_share, SHARE_LEAST, 1);
    if (!count && demand.advised_share > 0)
        return CLAMP(demand.advised_share, SHARE_LEAST, 1);
    int places = settings_int(settings, "tasks_per_gpu", scope);
    return places ? 1.0 / places : 0;
}

/* A number for an application counts that application's tasks; any other counts the project's. */
static struct schedule_quota quota_of(const struct settings *settings, const char *name,
                                      struct setting_scope scope)
{
    const struct setting_value *value = settings_value(settings, name, &scope);
    int app = value && value->app ? settings_int(settings, name, &scope) : 0;
    scope.app = NULL;
    return (struct schedule_quota){app, settings_int(settings, name, &scope)};
}

static int tighter(int limit, int other)
{
    return other > 0 && (limit <= 0 || other < limit) ? other : limit;
}

struct schedule_terms terms_on_card(const struct services *services, const struct tuning *tuning,
                                    const struct task *task, const struct device *device)
{
    const struct settings *settings = services->settings;
    struct setting_scope scope = dispatch_scope(task, device);
    struct demand demand = demand_of(task);
    bool spins = g_str_equal(settings_text(settings, "sync", &scope), "spin");
    /* A server's figure allows for the spinning that the library has put an end to. */
    if (!spins && task->cores_used > 0 && !demand.cpus_given)
        demand.cpus = fmin(demand.cpus, task->cores_used);
    struct schedule_terms terms = {.exclusion = rules_exclusion(settings, &scope),
                                   .share = share_of(settings, &scope, demand),
                                   .cpus = fmax(demand.cpus, spins),
                                   .least = quota_of(settings, "min_per_gpu", scope),
                                   .most = quota_of(settings, "max_per_gpu", scope)};
    if (terms.share == 0) {
        bool on_trial;
        int count = tuning_count(tuning, task, device, &on_trial);
        terms.share = 1.0 / count;
        terms.least.app = MAX(terms.least.app, on_trial ? count : 0);
    }
    return terms;
}

struct schedule_quota terms_on_host(const struct services *services, const struct task *task)
{
    struct setting_scope scope = {.project = task->project->url, .app = task->app};
    struct schedule_quota most = quota_of(services->settings, "max_concurrent", scope);
    struct demand demand = demand_of(task);
    return (struct schedule_quota){tighter(most.app, demand.app_limit),
                                   tighter(most.project, demand.project_limit)};
}

int terms_most(const struct services *services, const struct task *task, const struct device *device)
{
    struct schedule_quota host = terms_on_host(services, task);
    struct schedule_quota card = quota_of(services->settings, "max_per_gpu", dispatch_scope(task, device));
    return tighter(tighter(tighter(tighter(G_MAXINT, host.app), host.project), card.app), card.project);
}

bool terms_are_auto(const struct services *services, const struct task *task, const struct device *device)
{
    struct setting_scope scope = dispatch_scope(task, device);
    return share_of(services->settings, &scope, demand_of(task)) == 0;
}
