/* BOINC's computing preferences, the <global_preferences> element. Members have BOINC's names and units. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* One that is not `stated` is left out, and its reader then assumes its own default. */
struct preference_flag {
    bool stated, value;
};

struct preference_real {
    bool stated;
    double value;
};

struct preferences {
    struct preference_flag run_on_batteries, run_if_user_active, run_gpu_if_user_active;
    struct preference_real idle_time_to_run;  /* minutes */
    struct preference_real suspend_cpu_usage; /* percent; 0 is never */
    struct preference_real work_buf_min_days, work_buf_additional_days;
    struct preference_real disk_interval; /* seconds between checkpoints */
    struct preference_real disk_max_used_gb, disk_max_used_pct, disk_min_free_gb;
    struct preference_real ram_max_used_busy_pct, ram_max_used_idle_pct;
};

/* States the two parts of the buffer. Work is asked for once half of it is gone. */
void preferences_set_work_buffer(struct preferences *preferences, double hours);

void preferences_write(GString *out, const struct preferences *preferences);
