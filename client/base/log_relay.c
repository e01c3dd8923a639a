#include "client/base/log_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/log.h"

enum { KEPT_BYTES = 1 << 20, LONGEST_CHILD_LINE = 1 << 14, LINE_OVERHEAD_BYTES = 64 };

/* A log that keeps up has each line before its writer goes on, so that a crash loses none. */
#define LINE_TIMEOUT_US (20 * G_TIME_SPAN_MILLISECOND)
#define EXIT_TIMEOUT_US (250 * G_TIME_SPAN_MILLISECOND)

struct entry {
    uint64_t dropped_before;
    char text[];
};

/* There is one standard error to a process, and so one of these. */
static struct {
    GMutex lock;
    GCond queued, written;
    GQueue entries; /* the first is being written */
    size_t bytes;
    uint64_t dropped; /* since the last entry */
    int from_children, for_children;
    GMutex reading;
    GString *partial; /* what children wrote after their last line */
} relay = {.for_children = -1};

static size_t cost_of(const char *text)
{
    return strlen(text) + LINE_OVERHEAD_BYTES;
}

/* With the lock held. */
static void push(const char *text)
{
    size_t size = strlen(text) + 1;
    struct entry *entry = g_malloc(sizeof *entry + size);
    entry->dropped_before = relay.dropped;
    memcpy(entry->text, text, size);
    relay.dropped = 0;
    relay.bytes += cost_of(text);
    g_queue_push_tail(&relay.entries, entry);
    g_cond_signal(&relay.queued);
}

/* With the lock held. */
static void wait_until_written(GTimeSpan timeout_us)
{
    int64_t end = g_get_monotonic_time() + timeout_us;
    while (relay.entries.length > 0 && g_cond_wait_until(&relay.written, &relay.lock, end))
        continue;
}

static void take_line(const char *line)
{
    g_mutex_lock(&relay.lock);
    if (relay.bytes + cost_of(line) > KEPT_BYTES)
        relay.dropped++;
    else
        push(line);
    if (relay.entries.length == 1 && !relay.dropped)
        wait_until_written(LINE_TIMEOUT_US);
    g_mutex_unlock(&relay.lock);
}

static bool put(const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(STDERR_FILENO, text, left));
        if (count < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
            continue;
        }
        if (count <= 0)
            return false;
        text += count;
        left -= (size_t)count;
    }
    return true;
}

static bool put_count(uint64_t dropped)
{
    g_autofree char *text = g_strdup_printf(
        "the log could not take %" G_GUINT64_FORMAT " line%s, now dropped", dropped, dropped == 1 ? "" : "s");
    g_autofree char *line = log_format(LOG_LEVEL_WARNING, text);
    return put(line);
}

static void *write_lines(void *unused G_GNUC_UNUSED)
{
    g_mutex_lock(&relay.lock);
    for (uint64_t untold = 0;;) {
        while (relay.entries.length == 0)
            g_cond_wait(&relay.queued, &relay.lock);
        struct entry *entry = g_queue_peek_head(&relay.entries);
        g_mutex_unlock(&relay.lock);
        untold += entry->dropped_before;
        if (untold > 0 && put_count(untold))
            untold = 0;
        untold += !put(entry->text);
        g_mutex_lock(&relay.lock);
        relay.bytes -= cost_of(entry->text);
        g_free(g_queue_pop_head(&relay.entries));
        if (relay.entries.length == 0 && relay.dropped > 0)
            push("");
        g_cond_broadcast(&relay.written);
    }
    return NULL;
}

static void take_from_children(void)
{
    char bytes[1 << 16]; /* all that a pipe holds */
    g_mutex_lock(&relay.reading);
    ssize_t count = read(relay.from_children, bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i++) {
        if (bytes[i] != '\n')
            g_string_append_c(relay.partial, bytes[i] ? bytes[i] : '?');
        if (bytes[i] == '\n' || relay.partial->len >= LONGEST_CHILD_LINE) {
            take_line(g_string_append_c(relay.partial, '\n')->str);
            g_string_truncate(relay.partial, 0);
        }
    }
    g_mutex_unlock(&relay.reading);
}

static void *read_children(void *unused G_GNUC_UNUSED)
{
    for (;;) {
        poll(&(struct pollfd){relay.from_children, POLLIN}, 1, -1);
        take_from_children();
    }
    return NULL;
}

static void finish(void)
{
    take_from_children();
    g_mutex_lock(&relay.lock);
    wait_until_written(EXIT_TIMEOUT_US);
    g_mutex_unlock(&relay.lock);
}

bool log_relay_start(GError **error)
{
    /* If standard error is closed, the pipe must not take its number. */
    while (fcntl(STDERR_FILENO, F_GETFD) < 0 && open("/dev/null", O_RDWR) >= 0)
        continue;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)
        return error_system(error, "cannot make a pipe for the log");
    relay.from_children = ends[0];
    relay.for_children = ends[1];
    relay.partial = g_string_new(NULL);
    g_thread_unref(g_thread_new("log", write_lines, NULL));
    g_thread_unref(g_thread_new("children's log", read_children, NULL));
    log_divert(take_line);
    atexit(finish);
    return true;
}

int log_relay_descriptor(void)
{
    return relay.for_children;
}
