#include "client/monitor/candidates.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/sources/boinc/boinc.h"
#include "client/store/store.h"
#include "client/users/privacy.h"
#include "common/file.h"

#define KEPT_CANDIDATES 20
#define KEPT_TASKS 1000
#define RESULT_LIMIT (1 << 20)
#define FILE_LIMIT 64
#define DEFAULT_RECENT 20
#define MOST_RECENT 200

/* The columns of a result's line, named as `inspect` names them. */
enum { FREQUENCY, PERIOD, RADIUS, PHASE, POWER, SIGNIFICANCE, HARMONICS, COLUMNS };
static const char *const column_names[COLUMNS] = {"frequency_hz",    "orbit_period_s", "orbit_radius_ls",
                                                  "orbit_phase_rad", "power",          "significance",
                                                  "harmonics"};

struct line {
    double columns[COLUMNS];
};

struct collection {
    struct store *store;
    int64_t id;
    char **paths;
    GArray *lines;
};

static bool parse_line(const char *text, struct line *line)
{
    for (int i = 0; i < COLUMNS; i++) {
        char *end;
        line->columns[i] = g_ascii_strtod(text, &end);
        if (end == text || !isfinite(line->columns[i]))
            return false;
        text = end;
    }
    return text[strspn(text, " \r")] == '\0';
}

static void read_result(const char *path, GArray *lines)
{
    struct stat status; /* a project's application may have left a link or a pipe */
    if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > RESULT_LIMIT)
        return;
    g_autoptr(GBytes) bytes = file_read(path, RESULT_LIMIT, NULL);
    const char *text = bytes ? g_bytes_get_data(bytes, NULL) : NULL;
    if (!text || !strstr(text, "%DONE%"))
        return;
    g_auto(GStrv) rows = g_strsplit(text, "\n", -1);
    for (char **row = rows; *row; row++) {
        struct line line;
        if (parse_line(*row, &line))
            g_array_append_val(lines, line);
    }
}

static int by_significance(const void *first, const void *second)
{
    const struct line *a = first, *b = second;
    return (a->columns[SIGNIFICANCE] < b->columns[SIGNIFICANCE]) -
           (a->columns[SIGNIFICANCE] > b->columns[SIGNIFICANCE]);
}

static void read_off_loop(void *data)
{
    struct collection *collection = data;
    for (char **path = collection->paths; *path; path++)
        read_result(*path, collection->lines);
    g_array_sort(collection->lines, by_significance);
}

static void on_read(void *data)
{
    g_autofree struct collection *collection = data;
    json_auto_t *best = json_array();
    for (unsigned i = 0; i < MIN(collection->lines->len, KEPT_CANDIDATES); i++) {
        const struct line *line = &g_array_index(collection->lines, struct line, i);
        json_t *candidate = json_object();
        for (int column = 0; column < COLUMNS; column++)
            json_object_set_new(candidate, column_names[column], json_real(line->columns[column]));
        json_array_append_new(best, candidate);
    }
    if (json_array_size(best)) {
        store_write(collection->store, "INSERT OR REPLACE INTO candidates (task, data) VALUES (?, ?)",
                    json_pack("[IO]", (json_int_t)collection->id, best));
        store_write(collection->store,
                    "DELETE FROM candidates WHERE serial <= (SELECT max(serial) FROM candidates) - ?",
                    json_pack("[i]", KEPT_TASKS));
    }
    g_strfreev(collection->paths);
    g_array_unref(collection->lines);
}

static char **results_of(const struct task *task)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    const struct boinc_job *job = boinc_task_job(task);
    for (unsigned i = 0; job && i < MIN(job->outputs->len, FILE_LIMIT); i++) {
        const struct boinc_file *file = job->outputs->pdata[i];
        g_autofree char *path = g_build_filename(boinc_project_dir(task->project), file->name, NULL);
        g_strv_builder_add(paths, path);
    }
    for (char **word = job ? NULL : task->args; word && word[0] && word[1]; word++) {
        g_autofree char *path = g_str_equal(*word, "-o") ? g_canonicalize_filename(word[1], task->dir) : NULL;
        if (path)
            g_strv_builder_add(paths, path);
    }
    return g_strv_builder_end(paths);
}

void candidates_collect(struct services *services, const struct task *task)
{
    struct collection collection = {services->store, task->id, results_of(task),
                                    g_array_new(FALSE, FALSE, sizeof(struct line))};
    pool_run(services->pool, read_off_loop, on_read, g_memdup2(&collection, sizeof collection));
}

static void on_candidates(json_t *rows, const GError *error, void *data)
{
    const struct api_request *request = data;
    const json_t *row = json_array_get(rows, 0);
    bool shown = privacy_shows_candidates(peer_of_request(request->body), json_array_get(row, 1));
    json_t *found = shown ? json_array_get(row, 0) : NULL;
    if (error)
        api_refuse(data, API_UNAVAILABLE, "%s", error->message);
    else
        api_reply(data, json_pack("{so}", "candidates", found ? json_incref(found) : json_array()));
}

void candidates_route(struct api_request *request)
{
    int64_t id = 0;
    if (!api_number(request, "id", 0, G_MAXINT64, &id) || api_refuse_if_unwritable(request))
        return;
    store_query(request->services->store,
                "SELECT data AS data_json, record AS record_json FROM candidates"
                " LEFT JOIN records USING (task) WHERE task = ?",
                json_pack("[I]", (json_int_t)id), on_candidates, request);
}

static void on_recent(json_t *rows, const GError *error, void *data)
{
    if (error) {
        api_refuse(data, API_UNAVAILABLE, "%s", error->message);
        return;
    }
    json_t *records = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *record = json_array_get(json_array_get(rows, i), 0);
        json_t *best = json_array_get(json_array_get(rows, i), 1);
        json_object_set(record, "best", json_is_object(best) ? best : json_null());
        json_array_append(records, record);
    }
    api_reply(data, json_pack("{so}", "records", records));
}

void candidates_route_recent(struct api_request *request)
{
    int64_t count = DEFAULT_RECENT;
    if (!api_number(request, "count", 1, MOST_RECENT, &count) || api_refuse_if_unwritable(request))
        return;
    store_query(request->services->store,
                "SELECT record AS record_json, json_extract(data, '$[0]') AS best_json FROM records"
                " LEFT JOIN candidates USING (task) ORDER BY records.serial DESC LIMIT ?",
                json_pack("[I]", (json_int_t)count), on_recent, request);
}
