/* This machine and its cards, as a BOINC scheduler wants them described. */
#pragma once

#include "client/boinc/records.h"
#include "client/devices/device.h"

struct host {
    char name[128], os_name[128], os_version[256];
    char vendor[64], model[256], features[256];
    int processors;
    const char *other_platform; /* the 32-bit one, if its loader is installed; else NULL */
    double memory_bytes;
    double disk_total, disk_free; /* the caller keeps these up to date */
};

void host_describe(struct host *host);
void host_write(GString *out, const struct host *host, const char *host_cpid);

/* What is asked for one kind of processor. */
struct host_demand {
    double seconds, instances, delay_s;
    double memory_bytes; /* the most that a task could have on any of the cards; 0 is all of the best one's */
};

/* The element for all cards of one vendor. The stock client describes them by the best one, and so does this.
 */
void host_write_cards(GString *out, const GPtrArray *devices, const struct host_demand *demand);

bool host_figures_are_sane(const struct device *device);

/* The device's entry for an API in the latest probe, whether or not our search can use it; or NULL. */
const json_t *host_api(const struct device *device, const char *name);
