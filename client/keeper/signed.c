#include "client/keeper/signed.h"

#include <sys/stat.h>

#include "client/base/values.h"
#include "client/boinc/content.h"
#include "client/boinc/signature.h"
#include "common/error.h"

static char *path_of(const json_t *spec, const char *name)
{
    return g_build_filename(values_get_text(spec, "project_dir", ""), name, NULL);
}

/* No program can set a file's time of change back. */
static char *make_mark(const json_t *spec)
{
    g_autoptr(GString) facts = g_string_new(NULL);
    const char *name;
    json_t *signature;
    json_object_foreach(json_object_get(spec, "signatures"), name, signature)
    {
        g_autofree char *path = path_of(spec, name);
        struct stat status = {0};
        lstat(path, &status);
        g_string_append_printf(
            facts, "\n%s %s %s %ju %jd %jd.%ld", path, values_get_text(signature, "key", ""),
            values_get_text(signature, "signature", ""), (uintmax_t)status.st_ino, (intmax_t)status.st_size,
            (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, facts->str, -1);
}

static bool verify_all(const json_t *spec, GError **error)
{
    const char *name;
    json_t *signature;
    json_object_foreach(json_object_get(spec, "signatures"), name, signature)
    {
        g_autofree char *path = path_of(spec, name);
        struct content content;
        if (!content_examine(path, &content, error))
            return false;
        if (!signature_verify(values_get_text(signature, "key", ""),
                              values_get_text(signature, "signature", ""), content.md5))
            return error_set(error, ERROR_MISMATCH, "%s is not the file that the project signed", name);
    }
    return true;
}

char *signed_check(const json_t *spec, GError **error)
{
    g_autofree char *mark = make_mark(spec);
    bool sound = g_str_equal(mark, values_get_text(spec, "checked", "")) || verify_all(spec, error);
    return sound ? g_steal_pointer(&mark) : NULL;
}
