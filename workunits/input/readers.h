/* The formats behind series.h, and what they share. Readers start from a series that has only its format,
 * and leave clearing it to the caller. */
#pragma once

#include <stdio.h>

#include "workunits/input/series.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

bool einstein_read(struct series *series, const char *path, GError **error);
bool einstein_write(const struct series *series, const char *path, GError **error);

bool presto_read(struct series *series, const char *path, const char *inf_path, GError **error);
bool presto_describe(struct series *series, const char *inf_path, GError **error);
bool presto_write(const struct series *series, const char *path, GError **error);

bool sigproc_read(struct series *series, const char *path, const char *signedness, GError **error);
bool sigproc_describe(struct series *series, const char *path, GError **error);
bool sigproc_write(const struct series *series, const char *path, unsigned bits, GError **error);

/* Opens a regular file, and tells its size. */
FILE *readers_open(const char *path, uint64_t *size, GError **error);

/* Checks what a header says, then sets the count and the interval. */
bool readers_prepare(struct series *series, double count, double interval_us, const char *path,
                     GError **error);

/* Only once the file is known to hold that many. */
bool readers_allocate(struct series *series, const char *path, GError **error);

/* Allocates, and reads `width` bytes for each sample into the end of the samples' memory, so that they can be
 * widened in place from the first on. Returns where they start. */
uint8_t *readers_fill(struct series *series, FILE *file, unsigned width, const char *path, GError **error);

/* Refuses samples that are not finite, and sets the digest. */
bool readers_finish(struct series *series, const char *path, GError **error);
