#include "client/http/sink.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"

enum { DECODED_PIECE = 64 << 10, EITHER_HEADER = 32 };

static enum sink_result append(struct sink *sink, int file, const char *bytes, size_t size, GError **error)
{
    if (size > 0 && !sink->started) {
        sink->started = true;
        sink->first = bytes[0];
    }
    if (sink->size + (int64_t)size > sink->limit)
        return SINK_TOO_LARGE;
    for (size_t at = 0; at < size;) {
        ssize_t written = pwrite(file, bytes + at, size - at, sink->size);
        if (written < 0) {
            error_system(error, "cannot write %s", sink->path);
            return SINK_FAILED;
        }
        at += (size_t)written;
        sink->size += written;
    }
    return SINK_WRITTEN;
}

static enum sink_result decode(struct sink *sink, int file, const GString *piece, GError **error)
{
    z_stream *stream = &sink->stream;
    if (!sink->decoding && inflateInit2(stream, MAX_WBITS + EITHER_HEADER) != Z_OK)
        g_error("no memory to decode a reply");
    sink->decoding = true;
    stream->next_in = (Bytef *)piece->str;
    stream->avail_in = (uInt)piece->len;
    g_autofree char *decoded = g_malloc(DECODED_PIECE);
    enum sink_result result;
    do {
        stream->next_out = (Bytef *)decoded;
        stream->avail_out = DECODED_PIECE;
        int code = inflate(stream, Z_NO_FLUSH);
        if (code == Z_STREAM_END)
            inflateReset(stream); /* gzip data may have several members */
        else if (code != Z_OK && code != Z_BUF_ERROR)
            return SINK_GARBLED;
        result = append(sink, file, decoded, DECODED_PIECE - stream->avail_out, error);
    } while (result == SINK_WRITTEN && (stream->avail_in > 0 || stream->avail_out == 0));
    return result;
}

enum sink_result sink_write(struct sink *sink, const GString *piece, GError **error)
{
    int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | (sink->size == 0 ? O_TRUNC : 0);
    int file = open(sink->path, flags, 0644);
    if (file < 0) {
        error_system(error, "cannot write %s", sink->path);
        return SINK_FAILED;
    }
    enum sink_result result =
        sink->encoded ? decode(sink, file, piece, error) : append(sink, file, piece->str, piece->len, error);
    close(file);
    return result;
}

void sink_clear(struct sink *sink)
{
    if (sink->decoding)
        inflateEnd(&sink->stream);
    g_free(sink->path);
}
