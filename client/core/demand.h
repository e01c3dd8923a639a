/* What a project's own application asks of the host. Zero always means that nothing is said. */
#pragma once

#include <stdbool.h>

struct demand {
    double gpu_share;     /* the part of a card that the volunteer gives it: app_config.xml's gpu_usage */
    double advised_share; /* the part that its server names; it counts only where tasks_per_gpu is not set */
    double cpus;          /* processor cores: cpu_usage, or the server's figure */
    bool cpus_given;      /* they are the volunteer's figure */
    int app_limit;        /* the most tasks of its application on the host: max_concurrent */
    int project_limit;    /* likewise of its project: project_max_concurrent */
};
