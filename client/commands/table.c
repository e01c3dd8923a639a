/* Every command, in the order of the help. */
#include "client/commands/command.h"

extern const struct command run_command;
extern const struct command watch_command;
extern const struct command preload_command;
extern const struct command time_command;
extern const struct command submit_command;
extern const struct command collect_command;
extern const struct command attach_command;
extern const struct command manager_command;
extern const struct command import_command;
extern const struct command project_command;
extern const struct command task_command;
extern const struct command pause_command;
extern const struct command drain_command;
extern const struct command resume_command;
extern const struct command set_command;
extern const struct command config_command;
extern const struct command reload_command;
extern const struct command status_command;
extern const struct command tasks_command;
extern const struct command stderr_command;
extern const struct command dashboard_command;
extern const struct command devices_command;
extern const struct command report_command;
extern const struct command compare_command;
extern const struct command doctor_command;

const struct command *const commands_table[] = {
    &run_command,
    &watch_command,
    &preload_command,
    &time_command,
    &submit_command,
    &collect_command,
    &attach_command,
    &manager_command,
    &import_command,
    &project_command,
    &task_command,
    &pause_command,
    &drain_command,
    &resume_command,
    &set_command,
    &config_command,
    &reload_command,
    &status_command,
    &tasks_command,
    &stderr_command,
    &dashboard_command,
    &devices_command,
    &report_command,
    &compare_command,
    &doctor_command,
    &(const struct command){"bench", .summary = "Measure the search on this machine"},
    &(const struct command){"bank", .summary = "Make a template bank"},
    &(const struct command){"simulate", .summary = "Make a series with a binary pulsar hidden in noise"},
    &(const struct command){"inspect", .summary = "Rank and plot the candidates of results"},
    &(const struct command){"validate", .summary = "Check that two results agree"},
    NULL,
};
