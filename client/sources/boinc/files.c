#include "client/sources/boinc/files.h"

#include <string.h>
#include <unistd.h>

#include "client/boinc/bounds.h"
#include "client/boinc/content.h"
#include "client/boinc/fields.h"
#include "client/sources/boinc/jobs.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/project_files.h"
#include "client/sources/boinc/transfer.h"
#include "common/error.h"
#include "common/log.h"

struct file_entry {
    struct boinc_project *project;
    struct boinc_file *file;
    struct boinc_file *displaced; /* the download that a volunteer's file stands in for, or NULL */
    enum file_role role;
    int holders;
    bool sticky; /* it is in the account's list, which is no holder */
    bool present, removing;
    bool wanted;  /* files_want() is waiting for it */
    bool refused; /* its latest download failed for good */
    double reserved;
    struct transfer *download;
    GTree *waiters; /* a set of task ids, oldest first */
};

struct removal {
    struct file_entry *entry;
    struct boinc_project *project;
    char *dir, *name;
    char *scratch[2];
};

static void reserve(struct file_entry *entry, double bytes)
{
    entry->project->client->file_bytes += bytes - entry->reserved;
    entry->reserved = bytes;
}

static void entry_free(void *data)
{
    struct file_entry *entry = data;
    reserve(entry, 0);
    transfer_cancel(entry->download);
    boinc_file_free(entry->file);
    boinc_file_free(entry->displaced);
    g_tree_unref(entry->waiters);
    g_free(entry);
}

static int compare_ids(const void *a, const void *b)
{
    return ((intptr_t)a > (intptr_t)b) - ((intptr_t)a < (intptr_t)b);
}

static void tell_waiters(struct file_entry *entry, int code, const char *problem)
{
    struct boinc_project *project = entry->project;
    g_autoptr(GTree) waiters = entry->waiters;
    entry->waiters = g_tree_new(compare_ids);
    bool wanted = entry->wanted;
    entry->wanted = false;
    if (wanted && code)
        log_info("%s: cannot download %s, which is for no task: %s", project->row->name, entry->file->name,
                 problem);
    else if (wanted)
        project_files_advance(project, entry->file->name);
    for (GTreeNode *node = g_tree_node_first(waiters); node; node = g_tree_node_next(node)) {
        struct task *task = queue_find(project->services->queue, (intptr_t)g_tree_node_key(node));
        struct boinc_task *boinc_task = g_hash_table_lookup(project->tasks, task);
        if (boinc_task && code)
            jobs_lose_file(boinc_task, entry->file->name, code, problem);
        else if (boinc_task)
            jobs_advance(boinc_task);
    }
}

static void remove_paths(void *data)
{
    struct removal *removal = data;
    struct content_place place;
    if (content_find(removal->dir, removal->name, false, &place, NULL))
        unlink(place.path);
    content_leave(&place);
    g_autofree char *early = content_early_path(removal->dir, removal->name);
    if (!strchr(removal->name, '/'))
        unlink(early);
    g_free(removal->dir);
    g_free(removal->name);
    for (size_t i = 0; i < G_N_ELEMENTS(removal->scratch); i++) {
        unlink(removal->scratch[i]);
        g_free(removal->scratch[i]);
    }
}

static void removed(void *data)
{
    g_autofree struct removal *removal = data;
    struct file_entry *entry = removal->entry;
    if (!project_release(removal->project))
        return;
    entry->removing = false;
    if (entry->holders > 0)
        tell_waiters(entry, 0, NULL);
    else
        g_hash_table_remove(entry->project->files, entry->file->name);
}

/* The entry stays until the file is gone, so that a new holder cannot find it there and then lose it. */
static void remove_if_unheld(struct file_entry *entry)
{
    struct boinc_project *project = entry->project;
    const char *name = entry->file->name;
    if (entry->holders > 0 || entry->sticky || entry->removing)
        return;
    if (entry->role == FILE_VOLUNTEER) {
        g_hash_table_remove(project->files, name);
        return;
    }
    g_clear_pointer(&entry->download, transfer_cancel);
    reserve(entry, 0);
    entry->present = false;
    entry->removing = true;
    struct removal *removal = g_new(struct removal, 1);
    *removal = (struct removal){entry,
                                project_keep(project),
                                g_strdup(project->dir),
                                g_strdup(name),
                                {content_scratch_path(project->scratch_dir, name, "plain"),
                                 content_scratch_path(project->scratch_dir, name, "packed")}};
    pool_run(project->services->pool, remove_paths, removed, removal);
}

static void drop_from_sticky(struct file_entry *entry)
{
    GPtrArray *sticky = entry->project->account->sticky;
    for (unsigned i = 0; entry->sticky && i < sticky->len; i++) {
        entry->sticky = strcmp(((struct boinc_file *)sticky->pdata[i])->name, entry->file->name) != 0;
        if (!entry->sticky)
            g_ptr_array_remove_index_fast(sticky, i);
    }
}

static void stick(struct file_entry *entry)
{
    struct boinc_project *project = entry->project;
    if (entry->sticky || !entry->file->sticky || project->account->sticky->len >= BOINC_MAX_STICKY_FILES)
        return;
    struct boinc_file *file = boinc_file_copy(entry->file);
    file->sticky_until = file->sticky_lifetime > 0 ? project_server_time(project) + file->sticky_lifetime : 0;
    g_ptr_array_add(project->account->sticky, file);
    entry->sticky = true;
    project_save(project);
}

static bool same_content(const struct boinc_file *a, const struct boinc_file *b)
{
    return a->nbytes == b->nbytes && g_ascii_strcasecmp(a->md5_cksum, b->md5_cksum) == 0 &&
           strcmp(a->file_signature, b->file_signature) == 0;
}

/* A project that changes its key signs its files anew; anything else under a name in use is another file. */
static bool may_share(const struct file_entry *entry, const struct boinc_file *file, enum file_role role)
{
    if (role == FILE_VOLUNTEER || entry->role == FILE_VOLUNTEER)
        return role == FILE_VOLUNTEER;
    if (entry->holders == 0)
        return true;
    bool signed_anew =
        *file->file_signature && *entry->file->file_signature && file->nbytes == entry->file->nbytes;
    return role == FILE_DOWNLOAD && entry->role == FILE_DOWNLOAD &&
           (same_content(file, entry->file) || signed_anew);
}

/* A project that changes its key need not sign again the files that it has sent. */
static void note_key(const struct boinc_project *project, const struct file_entry *entry,
                     struct boinc_file *file)
{
    if (!*file->file_signature || *file->signing_key)
        return;
    bool known = entry && *entry->file->signing_key && same_content(file, entry->file);
    fields_set_text(&file->signing_key, known ? entry->file->signing_key : project->account->code_sign_key);
}

struct file_entry *files_hold(struct boinc_project *project, struct boinc_file *file, enum file_role role,
                              bool present, GError **error)
{
    struct file_entry *entry = g_hash_table_lookup(project->files, file->name);
    if (entry && !may_share(entry, file, role)) {
        error_set(error, ERROR_MISMATCH, "the name %s is in use for another file", file->name);
        return NULL;
    }
    note_key(project, entry, file);
    bool changed = entry && (role != entry->role || !same_content(file, entry->file));
    if (!entry) {
        entry = g_new0(struct file_entry, 1);
        entry->project = project;
        entry->waiters = g_tree_new(compare_ids);
        g_hash_table_insert(project->files, g_strdup(file->name), entry);
    } else if (changed) {
        drop_from_sticky(entry);
        g_clear_pointer(&entry->download, transfer_cancel);
        entry->present = entry->refused = false;
    }
    if (role == FILE_VOLUNTEER && entry->role == FILE_DOWNLOAD && entry->holders > 0)
        entry->displaced = g_steal_pointer(&entry->file);
    boinc_file_free(entry->file); /* the latest addresses are the best */
    entry->file = boinc_file_copy(file);
    entry->role = role;
    entry->holders++;
    if (present && role == FILE_DOWNLOAD)
        reserve(entry, file->nbytes);
    if (entry->present)
        stick(entry);
    if (changed)
        tell_waiters(entry, 0, NULL);
    return entry;
}

void files_release(struct boinc_project *project, const char *name)
{
    struct file_entry *entry = g_hash_table_lookup(project->files, name);
    if (!entry || entry->holders == 0)
        return;
    if (--entry->holders == 0)
        remove_if_unheld(entry);
}

/* Returns whether the file is among them. */
static bool copy_key(const GPtrArray *files, const struct boinc_file *from)
{
    bool found = false;
    for (unsigned i = 0; i < files->len; i++) {
        struct boinc_file *file = files->pdata[i];
        if (strcmp(file->name, from->name) == 0) {
            fields_set_text(&file->signing_key, from->signing_key);
            found = true;
        }
    }
    return found;
}

/* A signature may come before its key. Returns whether the project has sent another since. */
static bool take_newer_key(struct file_entry *entry, const struct boinc_file *tried)
{
    struct boinc_account *account = entry->project->account;
    if (strcmp(tried->signing_key, account->code_sign_key) == 0)
        return false;
    fields_set_text(&entry->file->signing_key, account->code_sign_key);
    for (unsigned i = 0; i < account->versions->len; i++)
        copy_key(((struct boinc_version *)account->versions->pdata[i])->files, entry->file);
    project_save(entry->project);
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, entry->project->tasks);
    for (struct boinc_task *each; g_hash_table_iter_next(&walk, NULL, (void **)&each);) {
        if (copy_key(each->job->inputs, entry->file))
            jobs_save(each);
    }
    return true;
}

static void downloaded(const struct boinc_file *file, int code, const char *problem, void *data)
{
    struct file_entry *entry = data;
    entry->download = NULL;
    entry->present = code == 0;
    if (code == BOINC_WRONG_SIGNATURE && take_newer_key(entry, file))
        code = 0; /* those who wait ask for it again */
    entry->refused = code != 0 && code != BOINC_DOWNLOAD_FAILED;
    reserve(entry, entry->present ? entry->file->nbytes : 0);
    if (entry->present)
        stick(entry);
    tell_waiters(entry, code, problem);
}

bool files_need(struct boinc_task *boinc_task, const char *name)
{
    struct file_entry *entry = g_hash_table_lookup(boinc_task->project->files, name);
    if (!entry || entry->present || (entry->role != FILE_DOWNLOAD && !entry->removing))
        return true;
    g_tree_insert(entry->waiters, (void *)(intptr_t)boinc_task->task->id, NULL);
    if (!entry->download && !entry->removing)
        entry->download = download_start(boinc_task->project, entry->file, downloaded, entry);
    if (entry->download)
        entry->download->tries_once = false;
    return false;
}

bool files_want(struct boinc_project *project, const char *name)
{
    struct file_entry *entry = g_hash_table_lookup(project->files, name);
    if (entry->present || entry->role != FILE_DOWNLOAD)
        return true;
    entry->wanted = !entry->refused;
    if (entry->wanted && !entry->download && !entry->removing) {
        entry->download = download_start(project, entry->file, downloaded, entry);
        entry->download->tries_once = true; /* a project whose downloads are failing is asked for no work */
    }
    return false;
}

void files_doubt(struct boinc_project *project, const char *name)
{
    ((struct file_entry *)g_hash_table_lookup(project->files, name))->present = false;
}

void files_reclaim(struct boinc_project *project)
{
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, project->files);
    for (struct file_entry *entry; g_hash_table_iter_next(&walk, NULL, (void **)&entry);) {
        if (!entry->displaced)
            continue;
        boinc_file_free(entry->file);
        entry->file = g_steal_pointer(&entry->displaced);
        entry->role = FILE_DOWNLOAD;
    }
}

const struct boinc_file *files_describe(const struct boinc_project *project, const char *name)
{
    const struct file_entry *entry = g_hash_table_lookup(project->files, name);
    return entry && entry->role == FILE_DOWNLOAD ? entry->file : NULL;
}

bool files_reserve(struct boinc_project *project, const char *name, double room)
{
    struct file_entry *entry = g_hash_table_lookup(project->files, name);
    if (entry->reserved == 0 && MAX(entry->file->nbytes, 1) > room)
        return false;
    reserve(entry, entry->file->nbytes);
    return true;
}

void files_unstick(struct boinc_project *project, const char *name)
{
    GPtrArray *sticky = project->account->sticky;
    const struct file_entry *named = name ? g_hash_table_lookup(project->files, name) : NULL;
    if (name && !(named && named->sticky))
        return; /* a reply may name any number of files that we do not have */
    for (unsigned i = sticky->len; i-- > 0;) {
        const struct boinc_file *file = sticky->pdata[i];
        bool expired = file->sticky_until > 0 && file->sticky_until < project_server_time(project);
        if (name ? strcmp(name, file->name) != 0 : !expired)
            continue;
        struct file_entry *entry = g_hash_table_lookup(project->files, file->name);
        entry->file->sticky = false;
        drop_from_sticky(entry);
        remove_if_unheld(entry);
    }
}

void files_open(struct boinc_project *project)
{
    project->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
    for (unsigned i = 0; i < project->account->sticky->len; i++) {
        struct file_entry *entry =
            files_hold(project, project->account->sticky->pdata[i], FILE_DOWNLOAD, true, NULL);
        entry->sticky = true;
        entry->holders = 0;
    }
    for (unsigned i = 0; i < project->account->versions->len; i++) {
        const struct boinc_version *version = project->account->versions->pdata[i];
        for (unsigned j = 0; j < version->files->len; j++)
            files_hold(project, version->files->pdata[j], FILE_DOWNLOAD, true, NULL);
    }
}

void files_sweep(const struct boinc_project *project)
{
    g_autoptr(GDir) dir = g_dir_open(project->scratch_dir, 0, NULL);
    for (const char *found; dir && (found = g_dir_read_name(dir));) {
        g_autofree char *name = content_scratch_owner(found);
        g_autofree char *path = g_build_filename(project->scratch_dir, found, NULL);
        const struct file_entry *entry = g_hash_table_lookup(project->files, name);
        if (!entry || !entry->download)
            unlink(path);
    }
}

void files_close(struct boinc_project *project)
{
    g_hash_table_unref(project->files);
}
