#include "common/kind.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/file.h"

#define HEAD_SIZE ((size_t)1 << 16)

/* On failure errno says why. */
static GString *read_head(const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return NULL;
    g_autoptr(GString) head = g_string_set_size(g_string_new(NULL), HEAD_SIZE);
    g_string_truncate(head, fread(head->str, 1, HEAD_SIZE, file));
    bool failed = ferror(file);
    fclose(file);
    return failed ? NULL : g_steal_pointer(&head);
}

static bool fits_pattern(const struct kind *kind, const GString *head)
{
    g_autoptr(GRegex) regex = g_regex_new(kind->pattern, G_REGEX_RAW | G_REGEX_ANCHORED, 0, NULL);
    return g_regex_match_full(regex, head->str, (gssize)head->len, 0, 0, NULL, NULL);
}

static bool is_blank(const struct kind *kind, const GString *head)
{
    size_t size = head->len;
    while (size > 0 && head->str[size - 1] == '\0')
        size--;
    const char *opening = kind->opening ? kind->opening : "";
    return head->len < HEAD_SIZE && size <= strlen(opening) && memcmp(head->str, opening, size) == 0;
}

bool kind_matches(const struct kind *kind, const char *path)
{
    struct stat status;
    g_autoptr(GString) head = lstat(path, &status) == 0 && S_ISREG(status.st_mode) ? read_head(path) : NULL;
    return head && fits_pattern(kind, head);
}

bool kind_may_replace(const struct kind *kind, const char *flag, const char *path, GError **error)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || error_system(error, "%s: cannot write %s", flag, path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, ERROR_IO, "%s: cannot write %s: it is not a regular file", flag, path);
    g_autoptr(GString) head = read_head(path);
    if (!head)
        return error_system(error, "%s: cannot read %s", flag, path);
    return is_blank(kind, head) || fits_pattern(kind, head) ||
           error_set(error, ERROR_VALUE,
                     "%s: writing would replace %s, which is not %s that pulsard wrote; move it away, or "
                     "choose another name",
                     flag, path, kind->title);
}

bool kind_may_trace(const char *path, GError **error)
{
    static const struct kind trace = {
        "a trace",
        "\\{\"displayTimeUnit\":\"ms\",\"traceEvents\":\\[\n"
        "(\\{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"tid\":0,|\\],\"otherData\":\\{\"summary\":)",
        "{\"displayTimeUnit\":\"ms\",\"traceEvents\":["};
    struct stat status;
    if (stat(path, &status) == 0 && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode)))
        return true;
    g_autofree char *end = file_follow_links(path);
    return kind_may_replace(&trace, "--trace", end, error);
}
