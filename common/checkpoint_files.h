/* The files that go by a checkpoint's name, which both the search and the daemon remove. */
#pragma once

/* Added to its name for the one before, which stands in for a damaged one. */
#define CHECKPOINT_PREVIOUS ".previous"

/* Removes the checkpoint, the one before, and one whose writer was killed. */
void checkpoint_files_remove(const char *path);
