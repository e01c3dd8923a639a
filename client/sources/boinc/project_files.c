#include "client/sources/boinc/project_files.h"

#include <string.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/boinc/bounds.h"
#include "client/boinc/content.h"
#include "client/sources/boinc/files.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"

struct link {
    char *path;
    char *text; /* NULL if it is to go */
};

/* No download can be a soft link, so whatever else has the name is left alone. */
static void write_link(void *data)
{
    g_autofree struct link *link = data;
    g_autofree char *path = link->path, *text = link->text;
    g_autofree char *md5 = g_compute_checksum_for_string(G_CHECKSUM_MD5, text ? text : "", -1);
    struct content found;
    if (content_examine(path, &found, NULL) && found.is_link && strcmp(found.md5, md5) != 0)
        unlink(path);
    if (text && file_check_absent(path, NULL))
        file_create(path, text, strlen(text), 0644, NULL); /* or else after the next reply */
}

static void set_link(const struct boinc_project *project, const struct boinc_file *file, bool wanted)
{
    if (g_hash_table_contains(project->files, file->open_name))
        return;
    g_autofree char *folder = g_path_get_basename(project->dir);
    struct link link = {
        g_build_filename(project->dir, file->open_name, NULL),
        wanted ? g_strdup_printf("<soft_link>projects/%s/%s</soft_link>\n", folder, file->name) : NULL};
    pool_run(project->services->pool, write_link, NULL, g_memdup2(&link, sizeof link));
}

void project_files_advance(struct boinc_project *project, const char *name)
{
    const GPtrArray *files = project->account->project_files;
    for (unsigned i = 0; i < files->len; i++) {
        const struct boinc_file *file = files->pdata[i];
        if ((!name || strcmp(name, file->name) == 0) && files_want(project, file->name))
            set_link(project, file, true);
    }
}

void project_files_open(struct boinc_project *project)
{
    GPtrArray *files = project->account->project_files;
    for (unsigned i = files->len; i-- > 0;)
        if (!files_hold(project, files->pdata[i], FILE_DOWNLOAD, true, NULL))
            g_ptr_array_remove_index(files, i);
    project_files_advance(project, NULL);
}

/* The link is in the project's folder too, so its name is bound by the rules for a file's. */
static bool check(const struct boinc_file *file, GError **error)
{
    struct boinc_file link = {.name = file->open_name, .open_name = file->open_name};
    return boinc_input_check(file, error) &&
           (strcmp(file->name, file->open_name) == 0 || boinc_file_check(&link, error));
}

static GPtrArray *read_list(const struct boinc_project *project, const struct xml *list,
                            GHashTable *file_infos)
{
    GPtrArray *files = g_ptr_array_new();
    int count = 0;
    bool too_long = boinc_joined_size(list, file_infos) > BOINC_MAX_REPLY_BYTES;
    XML_EACH (reference, list, "file_ref") {
        if (too_long || count++ == BOINC_MAX_PROJECT_FILES) {
            log_warning("%s: its own files past the limit of %d, or of %d bytes of description, are ignored",
                        project->row->name, BOINC_MAX_PROJECT_FILES, BOINC_MAX_REPLY_BYTES);
            break;
        }
        const struct xml *info = g_hash_table_lookup(file_infos, xml_string(reference, "file_name", ""));
        if (info)
            g_ptr_array_add(files, boinc_file_from_xml(reference, info));
    }
    return files;
}

static gboolean has_open_name(const void *file, const void *name)
{
    return strcmp(((const struct boinc_file *)file)->open_name, name) == 0;
}

void project_files_take(struct boinc_project *project, const struct xml *reply, GHashTable *file_infos)
{
    const struct xml *list = xml_child(reply, "project_files");
    if (!list && !xml_child(reply, "userid"))
        return; /* the server has only a message for us */
    g_autoptr(GPtrArray) listed = read_list(project, list, file_infos), old = project->account->project_files;
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    GPtrArray *held = project->account->project_files = g_ptr_array_new_with_free_func(boinc_file_free);

    /* A file that is as it was stays held throughout. One that has changed needs the old one to go first. */
    for (unsigned i = 0; i < listed->len; i++) {
        struct boinc_file *file = listed->pdata[i];
        bool holds = check(file, NULL) && files_hold(project, file, FILE_DOWNLOAD, false, NULL);
        g_ptr_array_add(holds ? held : waiting, file);
    }
    for (unsigned i = 0; i < old->len; i++)
        files_release(project, ((const struct boinc_file *)old->pdata[i])->name);
    for (unsigned i = 0; i < waiting->len; i++) {
        struct boinc_file *file = waiting->pdata[i];
        g_autoptr(GError) error = NULL;
        if (check(file, &error) && files_hold(project, file, FILE_DOWNLOAD, false, &error)) {
            g_ptr_array_add(held, file);
        } else {
            log_warning("%s: one of its own files is ignored: %s", project->row->name, error->message);
            boinc_file_free(file);
        }
    }
    for (unsigned i = 0; i < old->len; i++) {
        const struct boinc_file *file = old->pdata[i];
        if (!g_ptr_array_find_with_equal_func(held, file->open_name, has_open_name, NULL))
            set_link(project, file, false);
    }
    project_files_advance(project, NULL);
}
