/* One upload. The output itself is never changed, so any step may be repeated after a crash. */
#include <errno.h>
#include <sys/stat.h>

#include "client/boinc/bounds.h"
#include "client/boinc/content.h"
#include "client/boinc/fields.h"
#include "client/sources/boinc/internal.h"
#include "client/sources/boinc/request.h"
#include "client/sources/boinc/transfer.h"
#include "common/error.h"

enum {
    SMALL_BYTES = 8192, /* sent whole, without asking what the server has */
    MAX_FAILURES = 500, /* about 90 days; a count, since the clock may jump */
};

struct upload {
    struct transfer base;
    unsigned address;
    struct content content;
};

static void try_address(struct upload *upload);

static const char *source_path(const struct transfer *transfer)
{
    return transfer->file->gzip_when_done ? transfer->packed : transfer->path;
}

static void address_failed(struct upload *upload, const char *problem)
{
    struct transfer *transfer = &upload->base;
    if (transfer->file->urls[++upload->address])
        try_address(upload);
    else if (transfer->failures >= MAX_FAILURES)
        transfer_finish(transfer, BOINC_UPLOAD_FAILED, problem);
    else
        transfer_postpone(transfer, problem);
}

/* The handler's reply if it says that all is well. Otherwise NULL, and the transfer has been dealt with. */
static struct xml *read_reply(struct upload *upload, const struct http_reply *reply, bool may_refuse)
{
    if (reply->outcome != HTTP_DONE) {
        address_failed(upload, reply->problem);
        return NULL;
    }
    g_autoptr(XmlDocument) answer = xml_parse(reply->body->str, reply->body->len, "data_server_reply", NULL);
    int64_t status = xml_integer(answer, "status", 1);
    if (status == 0)
        return g_steal_pointer(&answer);
    g_autofree char *problem =
        answer ? g_strdup_printf("the server says: %.200s", xml_string(answer, "message", "nothing"))
               : g_strdup("the reply is not a whole one from an upload handler");
    if (status < 0 && may_refuse && !upload->base.file->urls[upload->address + 1])
        transfer_finish(&upload->base, BOINC_UPLOAD_FAILED, problem);
    else
        address_failed(upload, problem);
    return NULL;
}

static void sent(struct transfer *transfer, const struct http_reply *reply)
{
    g_autoptr(XmlDocument) answer = read_reply((struct upload *)transfer, reply, true);
    if (answer)
        transfer_finish(transfer, 0, NULL);
}

static void send_from(struct upload *upload, int64_t offset)
{
    struct transfer *transfer = &upload->base;
    g_autoptr(GString) body = request_upload(transfer->file, offset);
    struct http_request request = {
        .url = transfer->file->urls[upload->address],
        .limit = BOINC_MAX_ANSWER_BYTES,
        .body = body,
        .send_path = source_path(transfer),
        .offset = offset,
        .send_end = upload->content.size,
    };
    transfer_call(transfer, &request, sent);
}

static void size_known(struct transfer *transfer, const struct http_reply *reply)
{
    struct upload *upload = (struct upload *)transfer;
    g_autoptr(XmlDocument) answer = read_reply(upload, reply, false);
    int64_t received = xml_integer(answer, "file_size", 0);
    if (answer)
        send_from(upload, received > 0 && received <= upload->content.size ? received : 0);
}

static void try_address(struct upload *upload)
{
    struct transfer *transfer = &upload->base;
    if (upload->content.size < SMALL_BYTES) {
        send_from(upload, 0);
        return;
    }
    g_autoptr(GString) body = request_file_size(transfer->file);
    struct http_request request = {
        .url = transfer->file->urls[upload->address], .limit = BOINC_MAX_ANSWER_BYTES, .body = body};
    transfer_call(transfer, &request, size_known);
}

static void examine(struct transfer *transfer)
{
    struct stat status;
    if (lstat(transfer->path, &status) == 0 ? !S_ISREG(status.st_mode) : errno == ENOENT)
        transfer->code = BOINC_FILE_MISSING;
    else if (!transfer->file->gzip_when_done ||
             (content_make_parent(transfer->packed, &transfer->error) &&
              content_deflate(transfer->path, transfer->packed, &transfer->error)))
        content_examine(source_path(transfer), &((struct upload *)transfer)->content, &transfer->error);
}

static void examined(struct transfer *transfer)
{
    struct upload *upload = (struct upload *)transfer;
    struct boinc_file *file = transfer->file;
    file->nbytes = (double)upload->content.size;
    fields_set_text(&file->md5_cksum, upload->content.md5);
    upload->address = 0;
    if (transfer->code)
        transfer_finish(transfer, transfer->code, "the application did not write it");
    else if (transfer->error)
        transfer_postpone(transfer, transfer->error->message);
    else if (file->max_nbytes > 0 && file->nbytes > file->max_nbytes)
        transfer_finish(transfer, BOINC_FILE_TOO_BIG, "it is larger than the project allows");
    else if (!file->urls[0])
        transfer_finish(transfer, 0, NULL); /* an output that the project does not want back */
    else
        try_address(upload);
}

static void begin(struct transfer *transfer)
{
    transfer_work(transfer, examine, examined);
}

struct transfer *upload_start(struct boinc_project *project, const struct boinc_file *file,
                              transfer_done_fn *done, void *data)
{
    struct transfer *transfer =
        transfer_create(project->uploads, sizeof(struct upload), file, begin, done, data);
    if (file->early) {
        g_free(transfer->path);
        transfer->path = content_early_path(project->dir, file->name);
    }
    return transfer;
}
