#include "client/boinc/records.h"

#include <string.h>

#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/http/http.h"
#include "common/error.h"

enum { MOST_PARTS = 8 }; /* of a name with subfolders */

static const char *const RESOURCE_NAMES[BOINC_RESOURCES] = {"CPU", "NVIDIA", "ATI", "intel_gpu"};

static const struct field FILE_TABLE[] = {
    FIELD_OURS(boinc_file, name, TEXT),
    FIELD_THEIRS(boinc_file, open_name, TEXT),
    FIELD_THEIRS(boinc_file, main_program, FLAG),
    FIELD_THEIRS(boinc_file, copy_file, FLAG),
    FIELD_THEIRS(boinc_file, optional, FLAG),
    FIELD_THEIRS(boinc_file, executable, FLAG),
    FIELD_THEIRS(boinc_file, sticky, FLAG),
    FIELD_THEIRS(boinc_file, gzip_when_done, FLAG),
    FIELD_OURS(boinc_file, urls, TEXTS),
    FIELD_OURS(boinc_file, gzipped_urls, TEXTS),
    FIELD_THEIRS(boinc_file, md5_cksum, TEXT),
    FIELD_THEIRS(boinc_file, file_signature, TEXT),
    FIELD_THEIRS(boinc_file, xml_signature, TEXT),
    FIELD_THEIRS(boinc_file, nbytes, REAL),
    FIELD_THEIRS(boinc_file, gzipped_nbytes, REAL),
    FIELD_THEIRS(boinc_file, max_nbytes, REAL),
    FIELD_THEIRS(boinc_file, sticky_lifetime, REAL),
    FIELD_OURS(boinc_file, signing_key, TEXT),
    FIELD_OURS(boinc_file, sticky_until, REAL),
    FIELD_OURS(boinc_file, uploaded, FLAG),
    FIELD_OURS(boinc_file, early, FLAG),
    {NULL},
};
const struct fields boinc_file_fields = {sizeof(struct boinc_file), boinc_file_free, FILE_TABLE};

static const struct field VERSION_TABLE[] = {
    FIELD_OURS(boinc_version, origin, INT),
    FIELD_THEIRS(boinc_version, app_name, TEXT),
    FIELD_OURS(boinc_version, user_friendly_name, TEXT),
    FIELD_THEIRS(boinc_version, version_num, INT),
    FIELD_THEIRS(boinc_version, platform, TEXT),
    FIELD_THEIRS(boinc_version, plan_class, TEXT),
    FIELD_THEIRS(boinc_version, api_version, TEXT),
    FIELD_THEIRS(boinc_version, cmdline, TEXT),
    FIELD_THEIRS(boinc_version, file_prefix, TEXT),
    FIELD_OURS(boinc_version, resource, INT),
    FIELD_OURS(boinc_version, gpu_usage, REAL),
    FIELD_THEIRS(boinc_version, gpu_ram, REAL),
    FIELD_THEIRS(boinc_version, avg_ncpus, REAL),
    FIELD_THEIRS(boinc_version, flops, REAL),
    FIELD_LIST_OF(boinc_version, files, boinc_file_fields),
    {NULL},
};
const struct fields boinc_version_fields = {sizeof(struct boinc_version), boinc_version_free, VERSION_TABLE};

static const struct field JOB_TABLE[] = {
    FIELD_THEIRS(boinc_job, wu_name, TEXT),
    FIELD_OURS(boinc_job, command_line, TEXT),
    FIELD_THEIRS(boinc_job, platform, TEXT),
    FIELD_THEIRS(boinc_job, plan_class, TEXT),
    FIELD_THEIRS(boinc_job, version_num, INT),
    FIELD_THEIRS(boinc_job, rsc_fpops_est, REAL),
    FIELD_THEIRS(boinc_job, rsc_fpops_bound, REAL),
    FIELD_THEIRS(boinc_job, rsc_memory_bound, REAL),
    FIELD_THEIRS(boinc_job, rsc_disk_bound, REAL),
    FIELD_THEIRS(boinc_job, report_immediately, FLAG),
    FIELD_LIST_OF(boinc_job, inputs, boinc_file_fields),
    FIELD_LIST_OF(boinc_job, outputs, boinc_file_fields),
    FIELD_OURS(boinc_job, origin, INT),
    FIELD_OURS(boinc_job, resource, INT),
    FIELD_OURS(boinc_job, guess_s, REAL),
    FIELD_OURS(boinc_job, time_limit_s, REAL),
    FIELD_OURS(boinc_job, state, INT),
    FIELD_OURS(boinc_job, exit_status, INT),
    FIELD_OURS(boinc_job, message, TEXT),
    FIELD_OURS(boinc_job, stderr_txt, TEXT),
    FIELD_OURS(boinc_job, trickles_up, INT),
    FIELD_OURS(boinc_job, trickles_down, INT),
    {NULL},
};
static const struct fields JOB_FIELDS = {sizeof(struct boinc_job), boinc_job_free, JOB_TABLE};

const char *boinc_resource_name(enum boinc_resource resource)
{
    return RESOURCE_NAMES[resource];
}

enum boinc_resource boinc_resource_from_name(const char *name)
{
    enum boinc_resource resource = BOINC_CPU;
    while (resource < BOINC_RESOURCES && strcmp(name, RESOURCE_NAMES[resource]) != 0)
        resource++;
    return strcmp(name, "CUDA") == 0 ? BOINC_NVIDIA : resource;
}

static void read_urls(char ***urls, const struct xml *info, const char *const *elements)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    int count = 0;
    XML_EACH (child, info, NULL) {
        const char *url = g_strv_contains(elements, xml_name(child)) ? xml_text(child) : "";
        if (*url && strlen(url) <= HTTP_MAX_URL && count++ < BOINC_MAX_URLS)
            g_strv_builder_add(builder, url);
    }
    g_strfreev(*urls);
    *urls = g_strv_builder_end(builder);
}

struct boinc_file *boinc_file_from_xml(const struct xml *reference, const struct xml *info)
{
    struct boinc_file *file = fields_from_json(&boinc_file_fields, NULL);
    fields_read_xml(&boinc_file_fields, file, info);
    fields_read_xml(&boinc_file_fields, file, reference);
    fields_set_text(&file->name, xml_string(reference, "file_name", ""));
    if (g_str_has_prefix(file->open_name, "./"))
        fields_set_text(&file->open_name, file->open_name + 2);
    if (!*file->open_name)
        fields_set_text(&file->open_name, file->name);
    read_urls(&file->urls, info, (const char *[]){"url", "download_url", "upload_url", NULL});
    read_urls(&file->gzipped_urls, info, (const char *[]){"gzipped_url", NULL});
    return file;
}

struct boinc_file *boinc_file_copy(const struct boinc_file *file)
{
    json_auto_t *object = json_object();
    fields_to_json(&boinc_file_fields, file, object);
    return fields_from_json(&boinc_file_fields, object);
}

void boinc_file_free(void *file)
{
    fields_free(&boinc_file_fields, file);
}

/* Names end up in soft links and in the upload handler's request, neither of which knows escapes. */
static bool is_plain_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        if (g_ascii_iscntrl(*at) || strchr("/\\<>&", *at))
            return false;
    }
    return *name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strlen(name) <= BOINC_MAX_NAME_BYTES;
}

static bool is_allowed_name(const char *name, int most_parts)
{
    static const char *const VOLUNTEERS[] = {"app_info.xml", "app_config.xml", NULL};
    g_auto(GStrv) parts = g_strsplit(name, "/", most_parts);
    for (char **part = parts; *part; part++) {
        if (!is_plain_name(*part) || **part == '.')
            return false;
    }
    return *parts && !g_strv_contains(VOLUNTEERS, *parts) && strlen(name) <= BOINC_MAX_NAME_BYTES;
}

static bool check_file(const struct boinc_file *file, int most_parts, GError **error)
{
    static const char *const SLOTS[] = {"init_data.xml", "boinc_mmap_file", NULL};
    if (!is_allowed_name(file->name, most_parts))
        return error_set(error, ERROR_VALUE, "the file name \"%.100s\" is not allowed", file->name);
    g_auto(GStrv) parts = g_strsplit(file->open_name, "/", MOST_PARTS);
    for (char **part = parts; *part; part++) {
        if (!is_plain_name(*part) || g_strv_contains(SLOTS, file->open_name))
            return error_set(error, ERROR_VALUE, "the open name \"%.100s\" is not allowed", file->open_name);
    }
    if (MAX(file->nbytes, file->gzipped_nbytes) > BOINC_MAX_FILE_BYTES)
        return error_set(error, ERROR_VALUE, "%s: larger than the limit of 1 TB", file->name);
    return true;
}

bool boinc_file_check(const struct boinc_file *file, GError **error)
{
    return check_file(file, 1, error);
}

/* Applications look for their libraries in the project's folder and in the slot. */
static bool names_library(const char *name)
{
    return strstr(name, ".so") && g_regex_match_simple("\\.so(\\.[0-9].*)?$", name, G_REGEX_RAW, 0);
}

bool boinc_input_check(const struct boinc_file *file, GError **error)
{
    if (!check_file(file, MOST_PARTS, error))
        return false;
    bool is_code = file->executable || names_library(file->name) || names_library(file->open_name);
    return !is_code || *file->file_signature ||
           error_set(error, ERROR_VALUE, "%s is a program, and is not signed (error %d)", file->name,
                     BOINC_UNSIGNED);
}

GHashTable *boinc_index(const struct xml *parent, const char *element)
{
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    XML_EACH (child, parent, element)
        g_hash_table_insert(index, (char *)xml_string(child, "name", ""), (void *)child);
    return index;
}

size_t boinc_joined_size(const struct xml *element, GHashTable *file_infos)
{
    size_t size = xml_size(element);
    XML_EACH (reference, element, "file_ref")
        size += xml_size(g_hash_table_lookup(file_infos, xml_string(reference, "file_name", "")));
    return size;
}

size_t boinc_version_joined_size(const struct xml *element, GHashTable *file_infos, GHashTable *apps)
{
    return boinc_joined_size(element, file_infos) +
           xml_size(g_hash_table_lookup(apps, xml_string(element, "app_name", "")));
}

/* Stops one past the limit, so that the excess shows. */
static void read_files(GPtrArray *files, const struct xml *parent, GHashTable *file_infos)
{
    XML_EACH (reference, parent, "file_ref") {
        if (files->len > BOINC_MAX_FILES)
            return;
        const struct xml *info = g_hash_table_lookup(file_infos, xml_string(reference, "file_name", ""));
        g_ptr_array_add(files, boinc_file_from_xml(reference, info));
    }
}

struct boinc_version *boinc_version_create(void)
{
    struct boinc_version *version = fields_from_json(&boinc_version_fields, NULL);
    version->gpu_usage = version->avg_ncpus = 1;
    return version;
}

static bool check_version(const struct boinc_version *version, const char *type, GError **error)
{
    if (!*version->app_name)
        return error_set(error, ERROR_FORMAT, "it names no application");
    if (version->resource == BOINC_RESOURCES)
        return error_set(error, ERROR_VALUE, "the processor type \"%.40s\" is unknown", type);
    if (version->gpu_usage <= 0)
        return error_set(error, ERROR_VALUE, "its count of GPUs is not above 0");
    if (*version->file_prefix && !is_allowed_name(version->file_prefix, MOST_PARTS))
        return error_set(error, ERROR_VALUE, "the prefix \"%.100s\" is not allowed", version->file_prefix);
    if (version->files->len > BOINC_MAX_FILES)
        return error_set(error, ERROR_VALUE, "it has more than %d files", BOINC_MAX_FILES);
    for (unsigned i = 0; i < version->files->len; i++) {
        if (!boinc_file_check(version->files->pdata[i], error))
            return false;
    }
    return boinc_version_program(version) || error_set(error, ERROR_FORMAT, "it has no main program");
}

struct boinc_version *boinc_version_from_xml(const struct xml *element, enum boinc_origin origin,
                                             GHashTable *file_infos, GHashTable *apps, GError **error)
{
    struct boinc_version *version = boinc_version_create();
    fields_read_xml(&boinc_version_fields, version, element);
    version->origin = origin;
    const struct xml *app = g_hash_table_lookup(apps, version->app_name);
    fields_set_text(&version->user_friendly_name, xml_string(app, "user_friendly_name", version->app_name));
    const struct xml *coproc = xml_child(element, "coproc");
    const char *type = xml_string(coproc, "type", "CPU");
    version->resource = boinc_resource_from_name(type);
    version->gpu_usage = xml_real(coproc, "count", 1);
    read_files(version->files, element, file_infos);
    if (check_version(version, type, error))
        return version;
    g_prefix_error(error, "version %d of %.100s: ", version->version_num, version->app_name);
    boinc_version_free(version);
    return NULL;
}

void boinc_version_free(void *version)
{
    fields_free(&boinc_version_fields, version);
}

const struct boinc_file *boinc_version_program(const struct boinc_version *version)
{
    for (unsigned i = 0; i < version->files->len; i++) {
        const struct boinc_file *file = version->files->pdata[i];
        if (file->main_program)
            return file;
    }
    return NULL;
}

char *boinc_version_label(int version_num, const char *plan_class)
{
    if (*plan_class)
        return g_strdup_printf("%d.%02d (%s)", version_num / 100, version_num % 100, plan_class);
    return g_strdup_printf("%d.%02d", version_num / 100, version_num % 100);
}

struct boinc_job *boinc_job_from_xml(const struct xml *result, const struct xml *workunit,
                                     GHashTable *file_infos)
{
    struct boinc_job *job = fields_from_json(&JOB_FIELDS, NULL);
    fields_read_xml(&JOB_FIELDS, job, workunit);
    fields_read_xml(&JOB_FIELDS, job, result);
    fields_set_text(&job->command_line, xml_string(workunit, "command_line", ""));
    read_files(job->inputs, workunit, file_infos);
    read_files(job->outputs, result, file_infos);
    return job;
}

struct boinc_job *boinc_job_from_json(const json_t *object)
{
    return fields_from_json(&JOB_FIELDS, object);
}

void boinc_job_to_json(const struct boinc_job *job, json_t *object)
{
    fields_to_json(&JOB_FIELDS, job, object);
}

void boinc_job_free(void *job)
{
    fields_free(&JOB_FIELDS, job);
}
