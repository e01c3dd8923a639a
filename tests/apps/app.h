/* What the test applications share. BOINC's header is not valid C in every release, so those in C use this.
 */
#pragma once

#include <glib.h>

G_BEGIN_DECLS

/* BOINC's calls of the same names. app_init() comes before all others here. */
int app_init(void);
int app_finish(int status);
void app_fraction_done(double fraction);
void app_checkpoint_completed(void);
void app_begin_critical_section(void);
void app_end_critical_section(void);

/* The words after a flag, or NULL if it is not there. */
char **app_flag(char **argv, const char *flag);

/* Appends to the output file "out". */
void app_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Says what BOINC's library has read from init_data.xml, as lines of a name and a value. */
void app_describe_slot(void);

const char *app_project_dir(void);
void app_temporary_exit(int seconds, const char *reason);

/* Makes boinc_finish sleep until "leave" exists in the project's folder. Otherwise it does not sleep. */
void app_linger(void);

G_END_DECLS
