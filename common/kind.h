/* Tells the files that pulsard wrote from a user's own, which it must neither replace nor remove. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct kind {
    const char *title;   /* for messages, such as "a trace" */
    const char *pattern; /* a regular expression that the file's first 64 KiB match, from their first byte */
    const char *opening; /* what every such file begins with, if a piece of that is to pass too; or NULL */
};

/* Whether it is a regular file, and no link, of this kind. */
bool kind_matches(const struct kind *kind, const char *path);

/* Whether writing `path` would lose nothing of the user's: it is absent, of this kind, empty, or only the
 * zeros that a power cut leaves. The message of a refusal begins with `flag`. */
bool kind_may_replace(const struct kind *kind, const char *flag, const char *path, GError **error);

/* The same for a trace, which is written in place, and so may go through a link or into a pipe. */
bool kind_may_trace(const char *path, GError **error);
