#include "workunits/program/record.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/file.h"
#include "workunits/formats.h"
#include "workunits/names.h"

static bool is_named(const char *path, const char *name)
{
    g_autofree char *other = names_resolve(NULL, name);
    return names_displace(path, false, other);
}

static bool is_taken(const struct options *options, const char *path)
{
    g_autofree char *checkpoint = names_resolve(NULL, options->checkpoint);
    bool taken = is_named(path, options->bank) || is_named(path, options->zap_list) ||
                 is_named(path, options->checkpoint) || names_displace(checkpoint, true, path);
    for (unsigned i = 0; !taken && i < options->inputs->len; i++) {
        g_autofree char *input = names_resolve(NULL, options->inputs->pdata[i]);
        g_autofree char *companion = formats_companion(input);
        taken = names_same_file(path, input) || names_same_file(path, companion) ||
                is_named(path, options->outputs->pdata[i]);
    }
    return taken;
}

bool record_check(const struct options *options, GError **error)
{
    g_autofree char *path = names_resolve(NULL, options->times);
    if (options->trace && (is_taken(options, options->trace) || names_same_file(options->trace, path)))
        return error_set(error, ERROR_VALUE, "--trace: %s is also another flag's file", options->trace);
    if (path && is_taken(options, path))
        return error_set(error, ERROR_VALUE, "--times: %s is also another flag's file", path);
    return !path || names_check_writable(path, error);
}

static void set_text(json_t *object, const char *key, const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    json_object_set_new(object, key, valid ? json_string(valid) : json_null());
}

bool record_write(const struct record *record, const struct options *options, GError **error)
{
    g_autofree char *path = names_resolve(NULL, options->times);
    if (!path)
        return true;
    g_autofree char *input = names_follow(NULL, options->inputs->pdata[0]),
                    *task = g_path_get_basename(input);
    json_auto_t *object = json_object();
    set_text(object, "task", task);
    set_text(object, "project", "local");
    set_text(object, "app", "pulsard-search");
    set_text(object, "app_version", PACKAGE_VERSION);
    set_text(object, "state", record->state);
    set_text(object, "error", record->error);
    set_text(object, "device", record->device ? record->device->name : NULL);
    set_text(object, "driver", record->device ? record->device->driver : NULL);
    set_text(object, "backend", record->backend);
    set_text(object, "fft", record->method);
    set_text(object, "sync", options->spin ? "spin" : "block");
    times_to_json(&record->times, object);

    /* Other processes show only in the time that they take, which drivers deal out evenly. */
    double sharers = 1 + record->times.wait_s / record->times.gpu_s;
    json_object_set_new(object, "sharers", isfinite(sharers) ? json_real(sharers) : json_null());
    json_object_set_new(object, "shared_with", json_array());

    char *json = json_dumps(object, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    g_autofree char *text = g_strconcat(json, "\n", NULL);
    free(json);
    return file_write(path, text, strlen(text), 0666, error);
}
