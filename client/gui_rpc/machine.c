/* Tells the tools how the disk is used. */
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "client/base/pool.h"
#include "client/boinc/content.h"
#include "client/core/queue.h"
#include "client/gui_rpc/call.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/boinc.h"

#define GIB ((double)(1 << 30))

struct survey {
    struct call *call;
    char *state_dir;
    GPtrArray *urls, *folders;
    double limit, most_percent, least_free;
    GString *out;
};

/* Links are not followed, and neither is `skipped` entered. */
static double bytes_under(char *folder, const char *skipped)
{
    FTS *walk = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    double bytes = 0;
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F)
            bytes += (double)entry->fts_statp->st_size;
        else if (entry->fts_level == 1 && g_strcmp0(entry->fts_name, skipped) == 0)
            fts_set(walk, entry, FTS_SKIP);
    }
    if (walk)
        fts_close(walk);
    return bytes;
}

static void survey_off_loop(void *data)
{
    struct survey *survey = data;
    GString *out = survey->out;
    double total = 0, available = 0, used = 0;
    xml_open(out, "disk_usage_summary");
    for (unsigned i = 0; i < survey->urls->len; i++) {
        double bytes = bytes_under(survey->folders->pdata[i], NULL);
        used += bytes;
        xml_open(out, "project");
        xml_put(out, "master_url", survey->urls->pdata[i]);
        xml_put_real(out, "disk_usage", bytes);
        xml_close(out, "project");
    }
    content_disk_space(survey->state_dir, &total, &available);
    xml_put_real(out, "d_total", total);
    xml_put_real(out, "d_free", available);
    xml_put_real(out, "d_boinc", bytes_under(survey->state_dir, "projects"));
    xml_put_real(out, "d_allowed",
                 CLAMP(used + available - survey->least_free, 0,
                       MIN(survey->limit, total * survey->most_percent / 100)));
    xml_close(out, "disk_usage_summary");
}

static void on_surveyed(void *data)
{
    g_autofree struct survey *survey = data;
    g_string_append(survey->call->out, survey->out->str);
    call_end(survey->call);
    g_free(survey->state_dir);
    g_ptr_array_unref(survey->urls);
    g_ptr_array_unref(survey->folders);
    g_string_free(survey->out, TRUE);
}

void machine_get_disk_usage(struct call *call)
{
    const struct services *services = call->services;
    struct survey survey = {call,
                            g_strdup(services->state_dir),
                            g_ptr_array_new_with_free_func(g_free),
                            g_ptr_array_new_with_free_func(g_free),
                            settings_real(services->settings, "disk_limit_gb", NULL) * GIB,
                            settings_real(services->settings, "disk_limit_percent", NULL),
                            settings_real(services->settings, "disk_min_free_gb", NULL) * GIB,
                            g_string_new(NULL)};
    const GPtrArray *projects = queue_projects(services->queue);
    for (unsigned i = 0; i < projects->len; i++) {
        const struct project *project = projects->pdata[i];
        if (boinc_project_dir(project)) {
            g_ptr_array_add(survey.urls, g_strdup(project->url));
            g_ptr_array_add(survey.folders, g_strdup(boinc_project_dir(project)));
        }
    }
    pool_run(services->pool, survey_off_loop, on_surveyed, g_memdup2(&survey, sizeof survey));
}
