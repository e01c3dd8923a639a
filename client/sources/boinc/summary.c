#include "client/sources/boinc/summary.h"

#include <string.h>

#include "client/boinc/preferences.h"
#include "client/devices/devices.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/host.h"
#include "client/xml/writer.h"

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

void summary_write_host(GString *out, const struct services *services, const struct project *row)
{
    boinc_write_host_info(out, row);
    g_string_truncate(out, out->len - strlen("</host_info>\n"));
    write_cards(out, services);
    xml_close(out, "host_info");
}

void summary_write_preferences(GString *out, const struct services *services)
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
