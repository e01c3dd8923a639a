#include "workunits/program/record.h"

#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/kind.h"
#include "workunits/options/names.h"

static const struct kind kind = {
    "a file of times", "\\{\n  \"task\": .*\n  \"project\": \"local\",\n  \"app\": \"pulsard-search\",\n"};

bool record_check(const struct options *options, GError **error)
{
    g_autofree char *path = names_destination(NULL, options->times);
    return !path || (names_check_writable(path, error) && kind_may_replace(&kind, "--times", path, error));
}

static void set_text(json_t *object, const char *key, const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    json_object_set_new(object, key, valid ? json_string(valid) : json_null());
}

bool record_write(const struct record *record, const struct options *options, GError **error)
{
    g_autofree char *path = names_destination(NULL, options->times);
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
    return kind_may_replace(&kind, "--times", path, error) &&
           file_write(path, text, strlen(text), 0666, error);
}
