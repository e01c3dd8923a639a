/* Physical devices, put together from what the back ends list. */
#pragma once

#include "backends/backend.h"

/* One way to reach a card. */
struct route {
    const char *backend; /* static text */
    struct device_info info;
};

struct card {
    char id[160];
    char uuid[48], pci[16]; /* from whichever route knows them, or empty */
    bool is_cpu;
    GArray *routes; /* struct route, in order of preference; never empty */
};

/* An array of struct card that frees them. The processor comes last. */
GPtrArray *cards_new(void);

/* Adds what a back end lists, and refuses CUDA on cards under the capability. For a card, back ends that are
 * added earlier are preferred; for the processor, the cpu back end is. */
void cards_add(GPtrArray *cards, const char *backend, const struct device_info *infos, unsigned count,
               uint32_t min_cuda_capability);

/* By id, UUID or PCI address; or NULL. */
struct card *cards_find(const GPtrArray *cards, const char *name);

/* The card that a BOINC client means, of those that OpenCL lists: the one at that place in its platform or,
 * if the place is -1, the vendor's card of that number. `vendor` is a pattern. NULL if there is none. */
struct card *cards_find_assigned(const GPtrArray *cards, const char *vendor, int place, int number);

/* The card that looks fastest, of those with a route that is not refused if there are any. NULL if there is
 * only the processor. */
struct card *cards_best(const GPtrArray *cards);

/* The first route that is not refused, or NULL. */
struct route *card_choice(const struct card *card);
