#include "client/boinc/app_files.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/boinc/app_config.h"
#include "client/boinc/bounds.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"

struct xml *app_files_read_xml(const char *path, const char *root, size_t limit, GError **error)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        if (errno != ENOENT)
            error_system(error, "cannot read %s", path);
        return NULL;
    }
    if (!S_ISREG(status.st_mode)) { /* reading a pipe would never end */
        error_set(error, ERROR_FORMAT, "%s: not a plain file", path);
        return NULL;
    }
    g_autoptr(GBytes) bytes = file_read(path, limit, error);
    if (!bytes)
        return NULL;
    const char *text = g_bytes_get_data(bytes, NULL);
    struct xml *document = xml_parse(text ? text : "", g_bytes_get_size(bytes), root, error);
    if (!document)
        g_prefix_error(error, "%s: ", path);
    return document;
}

/* Otherwise every task would be fetched only to fail. */
static bool check_files(const char *project_dir, const struct boinc_version *version, GError **error)
{
    for (unsigned i = 0; i < version->files->len; i++) {
        const struct boinc_file *file = version->files->pdata[i];
        g_autofree char *path = g_build_filename(project_dir, file->name, NULL);
        if (access(path, file->main_program ? X_OK : R_OK) != 0)
            return error_system(error, "cannot %s %s", file->main_program ? "run" : "read", file->name);
    }
    return true;
}

static GHashTable *index_files(const struct xml *root)
{
    GHashTable *files = boinc_index(root, "file_info");
    XML_EACH (element, root, "file")
        g_hash_table_insert(files, (char *)xml_string(element, "name", ""), (void *)element);
    return files;
}

static bool read_versions(const char *project_dir, const struct xml *root, GPtrArray *versions,
                          GError **error)
{
    g_autoptr(GHashTable) files = index_files(root), apps = boinc_index(root, "app");
    size_t joined = 0;
    XML_EACH (element, root, "app_version") {
        joined += boinc_version_joined_size(element, files, apps);
        if (joined > BOINC_MAX_JOINED_BYTES)
            return error_set(error, ERROR_VALUE, "with a file_info for each file_ref, it exceeds %d bytes",
                             BOINC_MAX_JOINED_BYTES);
        if (versions->len == BOINC_MAX_VERSIONS)
            return error_set(error, ERROR_VALUE, "it has more than %d versions", BOINC_MAX_VERSIONS);
        struct boinc_version *version =
            boinc_version_from_xml(element, BOINC_FROM_VOLUNTEER, files, apps, error);
        if (!version)
            return false;
        g_ptr_array_add(versions, version);
        if (!check_files(project_dir, version, error))
            return false;
    }
    return versions->len > 0 || error_set(error, ERROR_FORMAT, "it has no <app_version>");
}

GPtrArray *app_files_read_app_info(const char *project_dir, GError **error)
{
    g_autofree char *path = g_build_filename(project_dir, APP_FILES_APP_INFO, NULL);
    g_autoptr(XmlDocument) root = app_files_read_xml(path, "app_info", APP_FILES_MAX_BYTES, error);
    if (!root)
        return NULL;
    g_autoptr(GPtrArray) versions = g_ptr_array_new_with_free_func(boinc_version_free);
    if (xml_check_pairs(root, error) && read_versions(project_dir, root, versions, error))
        return g_steal_pointer(&versions);
    g_prefix_error(error, "%s: ", path);
    return NULL;
}

struct xml *app_files_read_app_config(const char *project_dir, GError **error)
{
    g_autofree char *path = g_build_filename(project_dir, APP_FILES_APP_CONFIG, NULL);
    g_autoptr(XmlDocument) root = app_files_read_xml(path, "app_config", APP_FILES_MAX_BYTES, error);
    if (!root || app_config_check(root, error))
        return g_steal_pointer(&root);
    g_prefix_error(error, "%s: ", path);
    return NULL;
}

void app_files_remove_the_rest(const char *project_dir)
{
    g_autofree char *info = g_build_filename(project_dir, APP_FILES_APP_INFO, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(XmlDocument) root = app_files_read_xml(info, "app_info", APP_FILES_MAX_BYTES, &error);
    g_autoptr(GHashTable) kept = root ? index_files(root) : g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(kept, (char *)APP_FILES_APP_INFO);
    g_hash_table_add(kept, (char *)APP_FILES_APP_CONFIG);
    bool is_theirs = error || g_file_test(project_dir, G_FILE_TEST_IS_SYMLINK);
    if (!is_theirs) /* an application may have closed it */
        chmod(project_dir, S_IRWXU);
    g_autoptr(GDir) dir = is_theirs ? NULL : g_dir_open(project_dir, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(project_dir, name, NULL);
        if (!g_hash_table_contains(kept, name))
            pool_remove_now(path);
    }
    if (rmdir(project_dir) != 0 && errno == ENOTEMPTY)
        log_info("%s stays, since it holds files of yours", project_dir);
}
