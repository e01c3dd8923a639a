#include "client/keeper/post.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/base/values.h"
#include "client/boinc/bounds.h"
#include "client/keeper/folder.h"
#include "client/keeper/handover.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"

#define WRITTEN FOLDER_TRICKLE "up.xml"
#define DELIVERED FOLDER_POST "delivered"
#define FIRST_TAG "<variety>"
/* BOINC's library gives notice once a second at most. */
#define NOTICE_GAP_S 0.5
#define TRICKLES_AT_ONCE 256

struct post {
    post_tell_fn *tell;
    void *data;
    const char *dir; /* the slot, or "" if that is the working folder */
    struct handover *handover;
    json_t *news;        /* not yet acted on, or NULL */
    int64_t told;        /* the last trickle up that the daemon has been given */
    bool trickle_due;    /* there may be another */
    bool upload_due;     /* likewise a request for an upload */
    bool down_to_notice; /* these two are still to be told to the application */
    bool status_to_notice;
    double next_look;
};

struct post *post_create(const json_t *spec, post_tell_fn *tell, void *data)
{
    json_t *news = json_object_get(spec, "post");
    struct post *post = g_new(struct post, 1);
    *post = (struct post){.tell = tell,
                          .data = data,
                          .dir = "",
                          .handover = handover_create(spec, tell, data),
                          .told = values_get_int(news, "taken"),
                          .upload_due = true};
    post_hear(post, news);
    return post;
}

void post_destroy(struct post *post)
{
    handover_destroy(post->handover);
    json_decref(post->news);
    g_free(post);
}

void post_hear(struct post *post, json_t *news)
{
    json_decref(post->news);
    post->news = json_incref(news);
    handover_hear(post->handover, json_object_get(news, "uploads"));
}

static char *spooled(const char *direction, int64_t serial)
{
    return g_strdup_printf(FOLDER_POST "%s.%" G_GINT64_FORMAT, direction, serial);
}

/* The application may have begun its next trickle in the file before that was moved. Linux gives no lease on
 * a file that is open for writing. The signal that breaks the lease must be one that is ignored. */
static bool is_being_written(int descriptor)
{
    return fcntl(descriptor, F_SETSIG, SIGURG) == 0 && fcntl(descriptor, F_SETLEASE, F_RDLCK) != 0 &&
           errno == EAGAIN;
}

static void refuse(const struct post *post, const char *name, const char *reason)
{
    pool_remove_now(name);
    post->tell("trickle", json_pack("{ss}", "refused", reason), post->data);
}

static bool pass_up(struct post *post, const char *name, int descriptor, const struct stat *status,
                    GError **error)
{
    g_autofree char *text = g_malloc0(BOINC_MAX_TRICKLE_BYTES + 2);
    ssize_t size = read(descriptor, text, BOINC_MAX_TRICKLE_BYTES + 1);
    if (size > BOINC_MAX_TRICKLE_BYTES) {
        refuse(post, name, "it is larger than the limit of 256 KiB");
    } else if ((ssize_t)strlen(text) != size || !g_str_has_prefix(text, FIRST_TAG)) {
        refuse(post, name, "it is not a text that starts with " FIRST_TAG);
    } else if (fsync(descriptor) != 0) {
        return error_writing(error, "cannot write %s", name);
    } else if (!file_sync_name(name, error)) {
        return false;
    } else {
        g_autofree char *encoded = g_base64_encode((const guchar *)text, (size_t)size);
        post->tell("trickle",
                   json_pack("{sI sI ss}", "serial", (json_int_t)++post->told, "time",
                             (json_int_t)status->st_mtime, "base64", encoded),
                   post->data);
    }
    return true;
}

/* A trickle waits in the slot, under its number, until the daemon has stored it. */
static bool collect_trickles(struct post *post, GError **error)
{
    g_autofree char *written = g_build_filename(post->dir, WRITTEN, NULL);
    post->trickle_due = true;
    for (int count = 0; count < TRICKLES_AT_ONCE; count++) {
        g_autofree char *plain = spooled("up", post->told + 1);
        g_autofree char *name = g_build_filename(post->dir, plain, NULL);
        if (file_check_absent(name, NULL) && rename(written, name) != 0) {
            post->trickle_due = false;
            return errno == ENOENT || error_writing(error, "cannot move " WRITTEN);
        }
        struct stat status;
        int descriptor = file_open_plain(name, O_NOFOLLOW, &status);
        if (descriptor < 0) {
            refuse(post, name, "it is not a plain file that can be read");
            if (!file_check_absent(name, NULL))
                break;
            continue;
        }
        bool busy = is_being_written(descriptor);
        bool passed = busy || pass_up(post, name, descriptor, &status, error);
        close(descriptor);
        if (busy || !passed)
            return passed;
    }
    return true;
}

static void drop_taken(int64_t serial)
{
    for (bool found = true; found && serial > 0; serial--) {
        g_autofree char *name = spooled("up", serial);
        found = unlink(name) == 0;
    }
}

static int64_t last_delivered(void)
{
    g_autofree char *text = folder_read_end(DELIVERED, 0, sizeof "2147483647");
    return text ? g_ascii_strtoll(text, NULL, 10) : 0;
}

/* The application deletes a trickle that it has read. So the file is written under a hidden name, then its
 * number is noted, and only then does it get its real name: no crash can lose it or deliver it twice. */
static bool deliver(const json_t *trickle, GError **error)
{
    int serial = values_get_int(trickle, "serial");
    g_autofree char *hidden = spooled("down", serial), *name = NULL;
    if (serial > last_delivered()) {
        gsize size = 0;
        g_autofree guchar *text = g_base64_decode(values_get_text(trickle, "base64", ""), &size);
        g_autofree char *number = g_strdup_printf("%d", serial);
        if (!file_write(hidden, text, size, 0644, error) ||
            !file_write(DELIVERED, number, strlen(number), 0600, error))
            return false;
    }
    /* A server may send several within a second. */
    for (int64_t time = values_get_int(trickle, "time"); !name || !file_check_absent(name, NULL); time++) {
        g_free(name);
        name = g_strdup_printf(FOLDER_TRICKLE "down_%" G_GINT64_FORMAT, time);
    }
    return file_check_absent(hidden, NULL) || file_rename(hidden, name, error);
}

static bool act_on_news(struct post *post, GError **error)
{
    json_auto_t *news = g_steal_pointer(&post->news);
    const json_t *trickles = json_object_get(news, "down");
    drop_taken(values_get_int(news, "taken"));
    for (size_t i = 0; i < json_array_size(trickles); i++) {
        const json_t *trickle = json_array_get(trickles, i);
        if (!deliver(trickle, error))
            return false;
        post->down_to_notice = true;
        post->tell("delivered", json_pack("{si}", "serial", values_get_int(trickle, "serial")), post->data);
    }
    return true;
}

bool post_resume(struct post *post, GError **error)
{
    handover_resume(post->handover);
    return collect_trickles(post, error);
}

bool post_has_upload_before(const struct post *post, struct timespec time)
{
    return handover_has_request_before(post->handover, time);
}

static bool look(struct post *post, struct mailbox *mailbox, GError **error)
{
    g_autofree char *notice = mailbox_take_notice(mailbox);
    post->trickle_due |= notice && strstr(notice, "<have_new_trickle_up/>");
    post->upload_due |= notice && strstr(notice, "<have_new_upload_file/>");
    if (post->trickle_due || post->upload_due)
        post->next_look = clock_now() + NOTICE_GAP_S;
    bool upload_due = post->upload_due;
    post->upload_due = false;
    return (!upload_due || handover_take(post->handover, error)) &&
           (!post->trickle_due || collect_trickles(post, error));
}

bool post_tend(struct post *post, struct mailbox *mailbox, GError **error)
{
    bool tended = (clock_now() < post->next_look || look(post, mailbox, error)) && act_on_news(post, error) &&
                  handover_answer(post->handover, &post->status_to_notice, error);
    if (post->down_to_notice && mailbox_give_notice(mailbox, "<have_trickle_down/>\n"))
        post->down_to_notice = false;
    if (post->status_to_notice && mailbox_give_notice(mailbox, "<upload_file_status/>\n"))
        post->status_to_notice = false;
    return tended;
}

bool post_finish(struct post *post, GError **error)
{
    return handover_take(post->handover, error) && collect_trickles(post, error);
}

static void gather(const char *event G_GNUC_UNUSED, json_t *members, void *found)
{
    json_array_append_new(found, members);
}

json_t *post_salvage(const char *dir, int64_t taken)
{
    struct post post = {.tell = gather, .data = json_array(), .dir = dir, .told = taken};
    collect_trickles(&post, NULL);
    return post.data;
}

bool post_is_awaited(const struct post *post)
{
    return handover_is_under_way(post->handover);
}
