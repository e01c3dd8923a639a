#include "client/sources/boinc/summary.h"

#include <string.h>

#include "client/boinc/preferences.h"
#include "client/devices/devices.h"
#include "client/sources/boinc/boinc.h"
#include "client/sources/boinc/host.h"
#include "client/sources/boinc/web_preferences.h"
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

static void insert_cards(GString *out, const struct services *services)
{
    g_string_truncate(out, out->len - strlen("</host_info>\n"));
    write_cards(out, services);
    xml_close(out, "host_info");
}

void summary_write_host(GString *out, const struct services *services, const struct project *row)
{
    boinc_write_host_info(out, row);
    insert_cards(out, services);
}

void summary_write_host_as(GString *out, const struct services *services, const struct host *host,
                           const char *host_cpid)
{
    host_write(out, host, host_cpid);
    insert_cards(out, services);
}

void summary_write_preferences(GString *out, const struct services *services)
{
    json_auto_t *working = web_preferences_working(services);
    preferences_write(out, working);
}
