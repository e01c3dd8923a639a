/* Reads recorded traffic of a real BOINC server and client. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

#include "client/boinc/account.h"
#include "client/boinc/content.h"
#include "client/boinc/url.h"

#ifndef DEFAULT_TEST_DATA
#define DEFAULT_TEST_DATA "../shared/data"
#endif

static struct xml *load(const char *folder, const char *name, const char *root)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *text = NULL;
    size_t size = 0;
    assert_true(g_file_get_contents(path, &text, &size, NULL));
    struct xml *document = xml_parse(text, size, root, NULL);
    if (!document)
        fail_msg("%s was refused", path);
    assert_null(xml_parse(text, size - strlen(root), root, NULL));
    return document;
}

static void assert_usable(const GPtrArray *files)
{
    for (unsigned i = 0; i < files->len; i++) {
        const struct boinc_file *file = files->pdata[i];
        assert_true(boinc_file_check(file, NULL));
        assert_true(file->urls[0] && (file->nbytes > 0 || file->max_nbytes > 0));
    }
}

/* Returns how many tasks it holds. */
static int read_scheduler_reply(const struct xml *reply)
{
    g_autoptr(GHashTable) file_infos = boinc_index(reply, "file_info");
    g_autoptr(GHashTable) workunits = boinc_index(reply, "workunit");
    int count = 0;
    XML_EACH (result, reply, "result") {
        const struct xml *workunit = g_hash_table_lookup(workunits, xml_string(result, "wu_name", ""));
        struct boinc_job *job = boinc_job_from_xml(result, workunit, file_infos);
        assert_true(job->rsc_fpops_est > 0 && job->outputs->len > 0 &&
                    g_str_has_prefix(job->command_line, "--"));
        assert_usable(job->inputs);
        assert_usable(job->outputs);
        boinc_job_free(job);
        count++;
    }
    assert_true(xml_real(reply, "request_delay", 0) > 0);
    return count;
}

static void every_reply_is_read(void **state)
{
    static const char *const SETS[][2] = {{"scheduler", "scheduler_reply"},
                                          {"scheduler-handwritten", "scheduler_reply"},
                                          {"upload", "data_server_reply"},
                                          {"gui-rpc", "boinc_gui_rpc_reply"}};
    int tasks = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(SETS); i++) {
        g_autofree char *folder = g_build_filename(*state, SETS[i][0], NULL);
        g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
        for (const char *name; (name = g_dir_read_name(listing));) {
            g_autoptr(XmlDocument) reply =
                g_str_has_suffix(name, ".reply.xml") ? load(folder, name, SETS[i][1]) : NULL;
            if (reply && g_str_equal(xml_name(reply), "scheduler_reply"))
                tasks += read_scheduler_reply(reply);
        }
    }
    assert_int_equal(tasks, 17);
}

static void a_bare_less_than_loses_no_acknowledgement(void **state)
{
    g_autoptr(XmlDocument) reply =
        load(*state, "scheduler/03-report-and-reply-with-bare-lt.reply.xml", "scheduler_reply");
    assert_non_null(strchr(xml_string(xml_child(reply, "workunit"), "command_line", ""), '<'));
    assert_non_null(xml_child(reply, "result_ack"));
    assert_non_null(xml_child(reply, "rss_feeds"));
}

static void a_real_signature_verifies(void **state)
{
    g_autoptr(XmlDocument) first =
        load(*state, "scheduler/01-first-contact-no-work.reply.xml", "scheduler_reply");
    g_autoptr(XmlDocument) reply = load(*state, "scheduler/02-work-cpu-and-gpu.reply.xml", "scheduler_reply");
    struct boinc_account *account = boinc_account_from_json(NULL);
    boinc_account_read_reply(account, first);
    assert_true(boinc_account_read_key(account, first, NULL) && boinc_account_read_key(account, reply, NULL));
    assert_true(account->hostid == 1 && account->userid == 1 && g_str_equal(account->user_name, "Alice"));

    g_autoptr(GHashTable) file_infos = boinc_index(reply, "file_info");
    g_autoptr(GHashTable) apps = boinc_index(reply, "app");
    struct boinc_version *version =
        boinc_version_from_xml(xml_child(reply, "app_version"), BOINC_FROM_PROJECT, file_infos, apps, NULL);
    assert_true(version->resource == BOINC_NVIDIA && version->gpu_ram == 400 << 20);
    assert_string_equal(boinc_version_program(version)->name, "toygpu_1.00");
    const struct boinc_file *table = version->files->pdata[1];
    g_autofree char *path = g_build_filename(*state, "download", table->name, NULL);
    struct content content;
    assert_true(content_examine(path, &content, NULL));
    assert_int_equal(content_judge(&content, table, account->code_sign_key, NULL), 0);
    content.md5[0] ^= 1;
    assert_int_equal(content_judge(&content, table, account->code_sign_key, NULL), BOINC_WRONG_SIGNATURE);
    boinc_version_free(version);
    boinc_account_free(account);
}

static void attaching_reads_its_pages(void **state)
{
    g_autofree char *path = g_build_filename(*state, "attach/master-page-excerpt.html", NULL);
    g_autofree char *page = NULL;
    assert_true(g_file_get_contents(path, &page, NULL, NULL));
    g_auto(GStrv) schedulers = url_schedulers(page);
    assert_int_equal(g_strv_length(schedulers), 1);
    assert_string_equal(schedulers[0], "http://project.example/toy_cgi/cgi");
    g_autoptr(XmlDocument) found = load(*state, "attach/lookup-account-ok.reply.xml", "account_out");
    g_autoptr(XmlDocument) refused = load(*state, "attach/lookup-account-bad-password.reply.xml", "error");
    assert_int_equal(strlen(xml_string(found, "authenticator", "")), 32);
    assert_int_equal(xml_integer(refused, "error_num", 0), -206);
}

int main(void)
{
    const char *data = g_getenv("PULSARD_TEST_DATA");
    g_autofree char *folder = g_build_filename(data ? data : DEFAULT_TEST_DATA, "boinc", NULL);
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR)) {
        printf("no real data in %s; set PULSARD_TEST_DATA\n", folder);
        return 77; /* Automake's code for a skipped test */
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(every_reply_is_read, folder),
        cmocka_unit_test_prestate(a_bare_less_than_loses_no_acknowledgement, folder),
        cmocka_unit_test_prestate(a_real_signature_verifies, folder),
        cmocka_unit_test_prestate(attaching_reads_its_pages, folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
