/* The files that go by a checkpoint's name, which both the search and the daemon remove. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Added to its name for the one before, which stands in for a damaged one. */
#define CHECKPOINT_PREVIOUS ".previous"

/* For a name that a user chose: fails if it, or the one before, holds anything but a checkpoint of ours,
 * whole or damaged. */
bool checkpoint_files_check(const char *path, GError **error);

/* Removes the checkpoint, the one before, and one whose writer was killed. */
void checkpoint_files_remove(const char *path);
