/* One download. An attempt tries each address in turn, the compressed ones first. The file fails for good
 * only when every address has given a definite answer; it appears in the project's folder only once it is
 * checked. */
#include <sys/stat.h>
#include <unistd.h>

#include "client/boinc/bounds.h"
#include "client/boinc/content.h"
#include "client/sources/boinc/boinc_client.h"
#include "client/sources/boinc/files.h"
#include "client/sources/boinc/internal.h"
#include "client/sources/boinc/transfer.h"
#include "common/error.h"

enum { PROBLEM_BYTES = 400 };

struct download {
    struct transfer base;
    unsigned address;
    bool present;    /* the project's folder has it already */
    bool may_mend;   /* some address failed in a way that may pass */
    bool may_be_cut; /* the reply gave no length */
    bool is_page;
    int64_t offset, limit;
    double available;
    int code; /* of the latest definite failure */
    char problem[PROBLEM_BYTES];
};

static void try_address(struct download *download);

static bool is_packed(const struct download *download)
{
    return download->address < g_strv_length(download->base.file->gzipped_urls);
}

static const char *partial_path(const struct download *download)
{
    return is_packed(download) ? download->base.packed : download->base.plain;
}

static void address_failed(struct download *download, int code, const char *problem)
{
    struct transfer *transfer = &download->base;
    if (code == 0 || !download->may_mend)
        g_strlcpy(download->problem, problem, sizeof download->problem);
    download->may_mend |= code == 0;
    download->code = code;
    if (++download->address <
        g_strv_length(transfer->file->gzipped_urls) + g_strv_length(transfer->file->urls))
        try_address(download);
    else if (download->may_mend)
        transfer_postpone(transfer, download->problem);
    else
        transfer_finish(transfer, download->code, download->problem);
}

static void discard(struct transfer *transfer)
{
    unlink(transfer->plain);
    unlink(transfer->packed);
}

static void install(struct transfer *transfer)
{
    struct content_place place;
    if (content_find(transfer->dir, transfer->file->name, true, &place, &transfer->error))
        content_install(transfer->plain, place.path, transfer->file->executable, &transfer->error);
    else if (error_kind(transfer->error) == ERROR_MISMATCH)
        transfer->code = BOINC_DOWNLOAD_FAILED;
    content_leave(&place);
}

static void check_and_install(struct transfer *transfer)
{
    struct download *download = (struct download *)transfer;
    struct content content;
    if (is_packed(download) &&
        !content_inflate(transfer->packed, transfer->plain, download->limit, &transfer->error))
        transfer->code = error_kind(transfer->error) == ERROR_FORMAT ? BOINC_WRONG_SIZE : 0;
    else if (content_examine(transfer->plain, &content, &transfer->error))
        transfer->code = content_judge(&content, transfer->file, transfer->key, &transfer->error);
    if (!transfer->error)
        install(transfer);
    discard(transfer);
}

static void checked(struct transfer *transfer)
{
    struct download *download = (struct download *)transfer;
    bool cut = transfer->code == BOINC_WRONG_SIZE && download->may_be_cut && transfer->failures < 2;
    if (!transfer->error)
        transfer_finish(transfer, 0, NULL);
    else if (transfer->code && download->offset > 0)
        try_address(download); /* what we had may have been the bad part */
    else if (transfer->code && download->is_page)
        address_failed(download, 0, "a web page came in its place");
    else
        address_failed(download, cut ? 0 : transfer->code, transfer->error->message);
}

static void discarded_excess(struct transfer *transfer)
{
    struct download *download = (struct download *)transfer;
    if (download->offset > 0)
        try_address(download);
    else if (download->is_page)
        address_failed(download, 0, "a web page came in its place");
    else
        address_failed(download, BOINC_WRONG_SIZE, "it is longer than its stated size");
}

/* The stock client gives up at any status from 400 to 499. The exceptions here blame the proxy or the moment.
 */
static bool is_definite(long status)
{
    enum { PROXY_LOGIN = 407, TIMED_OUT = 408, TOO_MANY_REQUESTS = 429 };
    return status / 100 == 4 && status != PROXY_LOGIN && status != TIMED_OUT && status != TOO_MANY_REQUESTS;
}

static void answered(struct transfer *transfer, const struct http_reply *reply)
{
    struct download *download = (struct download *)transfer;
    download->is_page = reply->is_page;
    download->may_be_cut = !reply->has_length;
    if (reply->status == 200)
        download->offset = 0;
    if (reply->outcome == HTTP_DONE || (reply->status == 416 && download->offset > 0))
        transfer_work(transfer, check_and_install, checked);
    else if (reply->outcome == HTTP_TOO_LARGE)
        transfer_work(transfer, discard, discarded_excess);
    else
        address_failed(download, is_definite(reply->status) ? BOINC_FILE_MISSING : 0, reply->problem);
}

static void look_at_disk(struct transfer *transfer)
{
    struct download *download = (struct download *)transfer;
    struct content content;
    struct stat partial;
    double total;
    struct content_place place;
    download->present = content_find(transfer->dir, transfer->file->name, false, &place, NULL) &&
                        content_examine(place.path, &content, NULL) &&
                        content_judge(&content, transfer->file, transfer->key, NULL) == 0;
    if (download->present) { /* whoever put it there may not have lived to sync it, or to tidy up */
        content_install(place.path, place.path, transfer->file->executable, &transfer->error);
        discard(transfer);
    } else {
        content_make_parent(transfer->plain, &transfer->error);
    }
    content_leave(&place);
    download->offset = stat(partial_path(download), &partial) == 0 ? partial.st_size : 0;
    g_autofree char *folder = g_path_get_dirname(transfer->plain);
    content_disk_space(folder, &total, &download->available);
    if (total == 0)
        download->available = BOINC_MAX_FILE_BYTES;
}

static void request_file(struct download *download, double room)
{
    struct transfer *transfer = &download->base;
    const struct boinc_file *file = transfer->file;
    bool packed = is_packed(download);
    download->limit = (int64_t)(file->nbytes > 0 ? file->nbytes : MIN(room, BOINC_MAX_FILE_BYTES));
    struct http_request request = {
        .url = packed ? file->gzipped_urls[download->address]
                      : file->urls[download->address - g_strv_length(file->gzipped_urls)],
        /* Data that does not compress grows a little in gzip. */
        .limit = packed ? download->limit + download->limit / 100 + 4096 : download->limit,
        .save_path = partial_path(download),
        .offset = download->offset,
    };
    request.verbatim = packed || g_str_has_suffix(file->name, ".gz") || g_str_has_suffix(file->name, ".tgz");
    transfer_call(transfer, &request, answered);
}

static void looked_at_disk(struct transfer *transfer)
{
    struct download *download = (struct download *)transfer;
    const struct boinc_file *file = transfer->file;
    double room = boinc_client_disk_room(transfer->project->client, download->available);
    if (transfer->error)
        transfer_postpone(transfer, transfer->error->message);
    else if (download->present)
        transfer_finish(transfer, 0, NULL);
    else if (!file->urls[0] && !file->gzipped_urls[0])
        transfer_finish(transfer, BOINC_FILE_MISSING, "the project gave no address for it");
    else if (!files_reserve(transfer->project, file->name, room))
        transfer_postpone(
            transfer,
            "there is no room for it within disk_limit_gb, disk_limit_percent and disk_min_free_gb");
    else
        request_file(download, room);
}

static void try_address(struct download *download)
{
    transfer_work(&download->base, look_at_disk, looked_at_disk);
}

static void begin(struct transfer *transfer)
{
    struct download *download = (struct download *)transfer;
    download->address = 0;
    download->may_mend = false;
    try_address(download);
}

struct transfer *download_start(struct boinc_project *project, const struct boinc_file *file,
                                transfer_done_fn *done, void *data)
{
    return transfer_create(project->downloads, sizeof(struct download), file, begin, done, data);
}
