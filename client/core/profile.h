/* Where a task's time went: into kernels, or between them. docs/time.md defines the figures. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { PROFILE_KERNELS = 10, PROFILE_NAME = 128 };

struct profile_kernel {
    char name[PROFILE_NAME]; /* printable UTF-8, but the program's own choice; empty if there is none */
    double gpu_s, launches;
};

/* All zeros is a task of which nothing is known. */
struct profile {
    double active_s; /* from the first launch to the end of the last */
    double kernel_s; /* the part in which the card ran the task's work */
    double gaps_s;   /* the part in which it ran nothing, though the task was not held back */
    double launches;
    struct profile_kernel kernels[PROFILE_KERNELS]; /* the costliest first */
};

/* Adds to the kernel of that name, which may hold any bytes. The cheapest is dropped if there is no room. */
void profile_add_kernel(struct profile *profile, const char *name, double gpu_s, double launches);

/* For a task that runs in stints. */
void profile_add(struct profile *sum, const struct profile *stint);

double profile_launch_rate(const struct profile *profile);

/* Whether its launches are so short that the card waits for them, and another task could use the gaps. */
bool profile_is_launch_bound(const struct profile *profile);

/* A record's member "profile", which is null if nothing is known. The second takes any value, or NULL. */
json_t *profile_to_json(const struct profile *profile);
struct profile profile_from_json(const json_t *object);
