/* Writes a reply to its file piece by piece, and undoes its Content-Encoding. libcurl could do that, but goes
 * on decoding into a bounded buffer while a transfer is paused. Writing waits for the disk. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

/* It starts as zeros, apart from the first four members, and must stay in place. */
struct sink {
    char *path;
    int64_t size;  /* of the file, which is emptied if this is 0 */
    int64_t limit; /* on its size */
    bool encoded;  /* with gzip or deflate */

    bool started;
    char first; /* once started, the first byte that was written */
    bool decoding;
    z_stream stream;
};

enum sink_result {
    SINK_WRITTEN,
    SINK_TOO_LARGE,
    SINK_GARBLED, /* it is not encoded as was said */
    SINK_FAILED,  /* with the error set */
};

enum sink_result sink_write(struct sink *sink, const GString *piece, GError **error);

/* Frees `path` too. */
void sink_clear(struct sink *sink);
