/* Tells the tools of the host, its cards and its disk, and of the settings that BOINC's preferences have. */
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "client/base/pool.h"
#include "client/boinc/content.h"
#include "client/boinc/preferences.h"
#include "client/core/queue.h"
#include "client/devices/devices.h"
#include "client/gui_rpc/call.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/host.h"

#define GIB ((double)(1 << 30))

static void write_cards(GString *out, const struct services *services)
{
    const GPtrArray *devices = devices_all(services->devices);
    xml_open(out, "coprocs");
    for (enum boinc_resource resource = BOINC_NVIDIA; resource < BOINC_RESOURCES; resource++) {
        g_autoptr(GPtrArray) cards = g_ptr_array_new();
        for (unsigned i = 0; i < devices->len; i++) {
            struct device *device = devices->pdata[i];
            if (device->present && boinc_device_resource(device) == resource)
                g_ptr_array_add(cards, device);
        }
        if (cards->len > 0)
            host_write_cards(out, cards, &(struct host_demand){0});
    }
    xml_close(out, "coprocs");
}

/* A scheduler wants the cards beside the host, and the tools want them inside it. */
void machine_write_host(GString *out, const struct services *services)
{
    boinc_write_host_info(out, NULL);
    g_string_truncate(out, out->len - strlen("</host_info>\n"));
    write_cards(out, services);
    xml_close(out, "host_info");
}

void machine_write_preferences(GString *out, const struct services *services)
{
    const struct settings *settings = services->settings;
    bool while_active = !settings_bool(settings, "pause_when_active", NULL);
    struct preferences preferences = {
        .run_on_batteries = {true, !settings_bool(settings, "pause_on_battery", NULL)},
        .run_if_user_active = {true, while_active},
        .run_gpu_if_user_active = {true, while_active},
        .idle_time_to_run = {true, settings_real(settings, "quiet_seconds", NULL) / 60},
        .suspend_cpu_usage = {true, 0},
        .disk_interval = {true, settings_real(settings, "checkpoint_seconds", NULL)},
        .disk_max_used_gb = {true, settings_real(settings, "disk_limit_gb", NULL)},
        .disk_min_free_gb = {true, settings_real(settings, "disk_min_free_gb", NULL)},
    };
    preferences_set_work_buffer(&preferences, settings_real(settings, "work_buffer_hours", NULL));
    preferences_write(out, &preferences);
}

struct survey {
    struct call *call;
    char *state_dir;
    GPtrArray *urls, *folders;
    double limit, least_free;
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
    xml_put_real(out, "d_allowed", CLAMP(used + available - survey->least_free, 0, survey->limit));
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
