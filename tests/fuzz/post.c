/* The target for what a keeper reads of trickles and early uploads, and for their place in the scheduler's
 * XML. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "client/base/values.h"
#include "client/boinc/trickle.h"
#include "client/keeper/folder.h"
#include "client/keeper/post.h"
#include "tests/fuzz/fuzz.h"

#define NOTICE_CHANNEL 6144
#define END_TAG "</msg_from_host>"

/* No text can end the element that holds it. */
static void on_event(const char *event G_GNUC_UNUSED, json_t *members, void *data G_GNUC_UNUSED)
{
    gsize size = 0;
    g_autofree guchar *bytes = g_base64_decode(values_get_text(members, "base64", ""), &size);
    g_autofree char *text = g_strndup((const char *)bytes, size);
    g_autoptr(GString) request = g_string_new(NULL);
    trickle_write_up(request, text, 1, text);
    g_assert_cmpstr(strstr(request->str, END_TAG), ==, END_TAG "\n");
    json_decref(members);
}

static json_t *read_reply(const struct part *part)
{
    json_t *all = json_array();
    g_autoptr(XmlDocument) reply = part ? xml_parse(part->data, part->size, "r", NULL) : NULL;
    XML_EACH (element, reply, "trickle_down") {
        struct trickle_down trickle = trickle_read_down(element);
        g_assert_true(trickle.time >= 0 && strlen(trickle.text) <= xml_size(element));
        g_autofree char *encoded = g_base64_encode((const guchar *)trickle.text, strlen(trickle.text));
        json_array_append_new(all, json_pack("{si si ss}", "serial", (int)json_array_size(all) + 1, "time",
                                             trickle.time, "base64", encoded));
        trickle_clear_down(&trickle);
    }
    return all;
}

/* The working folder is both the slot and the project's folder. */
void fuzz_post(const GArray *parts)
{
    fuzz_write_files(parts, (const char *[]){"trickle_up.xml", "trickle_down_7", FOLDER_POST "up.1",
                                             FOLDER_POST "down.1", FOLDER_POST "delivered", "boinc_ufr_part",
                                             "boinc_ufs_part", "a_part", ".a_part.early", NULL});
    json_auto_t *spec =
        json_pack("{ss s[{ss ss sb}] s{so}}", "project_dir", ".", "files", "name", "a_part", "open_name",
                  "part", "output", true, "post", "down", read_reply(fuzz_find(parts, "reply")));
    struct mailbox *mailbox = mailbox_create(NULL);
    const struct part *notice = fuzz_find(parts, "notice");
    int file = open(FOLDER_MAILBOX, O_WRONLY);
    g_assert_true(!notice || pwrite(file, notice->data, notice->size, NOTICE_CHANNEL) >= 0);
    close(file);
    struct post *post = post_create(spec, on_event, NULL);
    g_assert_true(post_resume(post, NULL) && post_tend(post, mailbox, NULL) && post_finish(post, NULL));
    g_assert_false(g_file_test("trickle_up.xml", G_FILE_TEST_EXISTS));
    post_destroy(post);
    mailbox_destroy(mailbox);
}
