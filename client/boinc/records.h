/* What a BOINC server says of files, application versions and tasks. Members have BOINC's names. Strings and
 * arrays are never NULL, and belong to their record; to replace a string, g_free it first. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#include "client/xml/reader.h"

enum boinc_resource { BOINC_CPU, BOINC_NVIDIA, BOINC_AMD, BOINC_INTEL, BOINC_RESOURCES };

/* "CPU", "NVIDIA", "ATI" or "intel_gpu". */
const char *boinc_resource_name(enum boinc_resource resource);

/* Also takes "CUDA". BOINC_RESOURCES if it is none of them. */
enum boinc_resource boinc_resource_from_name(const char *name);

/* A file_ref joined with its file_info. */
struct boinc_file {
    char *name;      /* in the project's folder; plain, unless it is an input's */
    char *open_name; /* in the slot; relative, without "..", perhaps in subfolders; `name` unless given */
    bool main_program, copy_file, optional;
    bool executable, sticky, gzip_when_done;
    char **urls, **gzipped_urls;
    char *md5_cksum, *file_signature, *xml_signature;
    double nbytes, gzipped_nbytes, max_nbytes, sticky_lifetime;

    char *signing_key;   /* the project's key when file_signature first came; see files_hold() */
    double sticky_until; /* Unix time, or 0 for as long as the server wishes */
    bool uploaded;       /* an output that the server has; nbytes and md5_cksum describe what it got */
    bool early;          /* an output that its application has handed over; see content_early_path() */
};

enum boinc_origin {
    BOINC_FROM_PROJECT,   /* downloaded, and every file signed */
    BOINC_FROM_VOLUNTEER, /* named in app_info.xml; its files are never fetched, replaced or deleted */
    BOINC_BUILT_IN,       /* our own search */
};

struct boinc_version {
    enum boinc_origin origin;
    char *app_name, *user_friendly_name;
    int version_num;
    char *platform, *plan_class, *api_version, *cmdline;
    char *file_prefix; /* a folder of the slot that holds copies of a task's inputs and outputs, or "" */
    enum boinc_resource resource;
    double gpu_usage; /* of one card, for each task; 1 on the processor */
    double gpu_ram;   /* bytes, or 0 */
    double avg_ncpus;
    double flops;     /* of one task, or 0 if not given */
    GPtrArray *files; /* of struct boinc_file; one is the main_program unless it is built in */
};

/* BOINC's states of a result. */
enum boinc_state {
    BOINC_STATE_NEW,
    BOINC_STATE_DOWNLOADING,
    BOINC_STATE_READY,
    BOINC_STATE_COMPUTE_ERROR,
    BOINC_STATE_UPLOADING,
    BOINC_STATE_UPLOADED,
    BOINC_STATE_ABORTED,
    BOINC_STATE_UPLOAD_FAILED,
};

/* BOINC's exit statuses and file errors. */
enum boinc_code {
    BOINC_ABORTED_BY_CLIENT = 194,
    BOINC_TOO_LATE = 200,
    BOINC_ABORTED_BY_PROJECT = 202,
    BOINC_ABORTED_BY_USER = 203,
    BOINC_WRONG_MD5 = -119,
    BOINC_WRONG_SIGNATURE = -120,
    BOINC_UNSIGNED = -123,
    BOINC_FILE_TOO_BIG = -131,
    BOINC_FILE_MISSING = -161,
    BOINC_CANNOT_START = -185,
    BOINC_DOWNLOAD_FAILED = -186,
    BOINC_UPLOAD_FAILED = -187,
    BOINC_WRONG_SIZE = -200,
};

/* A result joined with its workunit. The task has its name, application and deadline. */
struct boinc_job {
    char *wu_name, *command_line;
    char *platform, *plan_class;
    int version_num;
    double rsc_fpops_est, rsc_fpops_bound, rsc_memory_bound, rsc_disk_bound;
    bool report_immediately;
    GPtrArray *inputs, *outputs; /* of struct boinc_file */

    enum boinc_origin origin; /* these four are from its version, as that was when the task came */
    enum boinc_resource resource;
    double guess_s;      /* the server's estimate, in seconds of a whole device */
    double time_limit_s; /* rsc_fpops_bound over flops, or 0 for none */

    enum boinc_state state; /* to be reported; BOINC_STATE_NEW until that is known */
    int exit_status;
    char *message;    /* what went wrong in a transfer */
    char *stderr_txt; /* the end of the application's log */

    int trickles_up, trickles_down; /* the latest serial numbers */
};

/* Joins a file_ref with its file_info, which may be NULL. Names are not yet checked. */
struct boinc_file *boinc_file_from_xml(const struct xml *reference, const struct xml *info);
struct boinc_file *boinc_file_copy(const struct boinc_file *file);
void boinc_file_free(void *file);

/* Whether both names stay in their folders, and neither is one that the volunteer or the client owns. */
bool boinc_file_check(const struct boinc_file *file, GError **error);

/* The same for a task's input, which may be in a subfolder, and must be signed if it is a program. */
bool boinc_input_check(const struct boinc_file *file, GError **error);

/* The children of `parent` that are called `element`, by their <name>. The table lasts as long as the
 * document. */
GHashTable *boinc_index(const struct xml *parent, const char *element);

/* The bytes of an element, with those of a file_info for each of its references. A short document can name a
 * long description many times, so readers add these up before they read. */
size_t boinc_joined_size(const struct xml *element, GHashTable *file_infos);

/* The same for an app_version, with its app. */
size_t boinc_version_joined_size(const struct xml *element, GHashTable *file_infos, GHashTable *apps);

struct boinc_version *boinc_version_create(void);

/* Reads an app_version of a reply or of app_info.xml. `file_infos` and `apps` come from boinc_index(). */
struct boinc_version *boinc_version_from_xml(const struct xml *element, enum boinc_origin origin,
                                             GHashTable *file_infos, GHashTable *apps, GError **error);
void boinc_version_free(void *version);

/* NULL if it has none. */
const struct boinc_file *boinc_version_program(const struct boinc_version *version);

/* "1.07", or "1.07 (plan_class)". The caller frees it. */
char *boinc_version_label(int version_num, const char *plan_class);

/* Names are not yet checked. */
struct boinc_job *boinc_job_from_xml(const struct xml *result, const struct xml *workunit,
                                     GHashTable *file_infos);
struct boinc_job *boinc_job_from_json(const json_t *object);
void boinc_job_to_json(const struct boinc_job *job, json_t *object);
void boinc_job_free(void *job);

struct fields;
extern const struct fields boinc_file_fields, boinc_version_fields;
