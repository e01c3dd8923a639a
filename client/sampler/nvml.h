/* NVIDIA's cards. Any call may hang, so this is for the sampler's process only. */
#pragma once

#include <glib.h>
#include <jansson.h>

struct nvml;

/* NULL if the library or its driver is missing. It stays loaded until the process exits. */
struct nvml *nvml_open(GError **error);

/* Appends each card, as sampler.h describes it. */
void nvml_read(struct nvml *nvml, json_t *cards);
