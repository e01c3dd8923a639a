/* The targets for those of the daemon's parsers that need no daemon. */
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "client/boinc/app_config.h"
#include "client/boinc/app_files.h"
#include "client/boinc/signature.h"
#include "client/boinc/url.h"
#include "client/commands/import/habits.h"
#include "client/commands/import/stock.h"
#include "client/commands/spool/receipts.h"
#include "client/keeper/app_exit.h"
#include "client/keeper/mailbox.h"
#include "client/keeper/tree.h"
#include "client/policy/desktop.h"
#include "client/sampler/fdinfo.h"
#include "client/sampler/procs.h"
#include "client/sampler/sysfs.h"
#include "client/settings/file.h"
#include "client/settings/hours.h"
#include "client/settings/rules.h"
#include "client/xml/writer.h"
#include "common/clock.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/wrap.h"

#define PROJECT "projects/project.invalid"
#define STATUS_CHANNEL 5120

static void walk(const struct xml *root)
{
    g_autoptr(GPtrArray) left = g_ptr_array_new();
    g_ptr_array_add(left, (void *)root);
    while (left->len > 0) {
        const struct xml *element = g_ptr_array_steal_index_fast(left, left->len - 1);
        g_assert_true(g_utf8_validate(xml_text(element), -1, NULL));
        xml_attribute(element, "name");
        xml_free(xml_parse_content(element));
        XML_EACH (child, element, NULL)
            g_ptr_array_add(left, (void *)child);
        g_assert_true(isfinite(xml_real(element, "n", 0)));
        xml_integer(element, "n", xml_flag(element, "n"));
    }
}

/* No text can add an element to what we write, or end one. */
static void write_and_read(const char *text)
{
    g_autoptr(GString) out = g_string_new("<r>");
    xml_put(out, "a", text);
    xml_put_short(out, "a", text);
    xml_put_lines(out, "a", text);
    g_string_append(out, "<a><![CDATA[");
    xml_append_cdata(out, text);
    g_string_append(out, "]]></a></r>");
    g_assert_true(g_utf8_validate(out->str, (gssize)out->len, NULL));
    g_autoptr(XmlDocument) root = xml_parse(out->str, out->len, "r", NULL);
    int count = 0;
    XML_EACH (child, root, NULL) {
        g_assert_null(xml_child(child, NULL));
        count++;
    }
    g_assert_cmpint(count, ==, 4);
}

static void read_url(const char *text)
{
    GError *error = NULL;
    g_autofree char *url = url_canonical(text, &error);
    if (!fuzz_check(url, &error, NULL))
        return;
    g_autofree char *again = url_canonical(url, NULL), *folder = url_folder_name(url);
    g_assert_cmpstr(again, ==, url);
    g_assert_true(*folder && *folder != '.' && !strchr(folder, '/'));
}

void fuzz_xml(const GArray *parts)
{
    const struct part *key = fuzz_find(parts, "key");
    FUZZ_EACH (part, parts) {
        if (g_str_equal(part->label, "page")) {
            g_strfreev(url_schedulers(part->data));
        } else if (g_str_equal(part->label, "url")) {
            read_url(part->data);
        } else if (g_str_equal(part->label, "signature")) {
            if (key && signature_key_is_valid(key->data))
                signature_vouches_for_key(key->data, part->data, "new");
        } else if (g_str_equal(part->label, "text")) {
            write_and_read(part->data);
        } else {
            GError *error = NULL;
            g_autoptr(XmlDocument) root = xml_parse(part->data, part->size, "r", &error);
            if (fuzz_check(root, &error, NULL))
                walk(root);
        }
    }
}

static void read_volunteers(void)
{
    GError *error = NULL;
    g_autoptr(GPtrArray) versions = app_files_read_app_info(PROJECT, &error);
    fuzz_check(!error, &error, APP_FILES_APP_INFO);
    g_autoptr(XmlDocument) config = app_files_read_app_config(PROJECT, &error);
    fuzz_check(!error, &error, APP_FILES_APP_CONFIG);
    app_config_reports_at_once(config);
    g_assert_true(app_config_limit(config, NULL) >= 0);
    for (unsigned i = 0; versions && i < versions->len; i++) {
        const struct boinc_version *version = versions->pdata[i];
        g_assert_true(app_config_choices(config, version).gpu_usage >= 0);
        g_assert_true(app_config_limit(config, version->app_name) >= 0);
    }
}

static void read_status(const struct part *part)
{
    struct mailbox *mailbox = mailbox_create(NULL);
    int file = open("boinc_mmap_file", O_WRONLY);
    g_assert_true(pwrite(file, part->data, part->size, STATUS_CHANNEL) >= 0);
    close(file);
    struct mailbox_status status;
    if (mailbox_read_status(mailbox, &status))
        g_assert_true(!isinf(status.fraction) && !isinf(status.checkpoint_cpu_s));
    mailbox_destroy(mailbox);
}

/* The working folder is both a stock client's and an application's slot. */
static void read_receipt(const struct part *part)
{
    GError *error = NULL;
    g_setenv("XDG_STATE_HOME", fuzz_folder(), TRUE);
    fuzz_write("pulsard-receipts/a.json", part->data, part->size);
    g_autoptr(Receipts) receipts = receipts_open("/state", &error);
    fuzz_check(receipts, &error, fuzz_folder());
}

void fuzz_folders(const GArray *parts)
{
    fuzz_write_files(parts,
                     (const char *[]){"client_state.xml", "acct_mgr_url.xml", "acct_mgr_login.xml", NULL});
    fuzz_write_files(
        parts, (const char *[]){"account_a.xml", "account_b.xml", "cc_config.xml", "global_prefs.xml",
                                "global_prefs_override.xml", "client_state.xml", APP_FILES_PROJECT_LIST,
                                PROJECT "/" APP_FILES_APP_INFO, PROJECT "/" APP_FILES_APP_CONFIG,
                                PROJECT "/program", ".pulsard.json", FOLDER_FINISHED, FOLDER_LATER, NULL});
    GError *error = NULL;
    g_autoptr(Stock) stock = stock_read(fuzz_folder(), &error);
    if (fuzz_check(stock, &error, fuzz_folder())) {
        json_decref(standing_project(stock->standing, "http://project.invalid/"));
        g_strfreev(standing_leftovers(stock->standing));
    }
    g_autoptr(Habits) habits =
        habits_read(fuzz_folder(), stock ? stock->state : NULL, stock ? stock->options : NULL, &error);
    fuzz_check(habits, &error, fuzz_folder());
    read_volunteers();
    if (fuzz_find(parts, "status"))
        read_status(fuzz_find(parts, "status"));
    if (fuzz_find(parts, "receipt"))
        read_receipt(fuzz_find(parts, "receipt"));
    struct folder_memo memo;
    folder_read_memo(&memo, NULL);
    struct app_exit app_exit = app_exit_judge(0, &(struct app_exit){0}, &memo);
    g_assert_true(app_exit.delay_s >= 0 && g_utf8_validate(app_exit.reason, -1, NULL));
}

static void read_configuration(const struct part *part)
{
    GError *error = NULL;
    fuzz_write("pulsard.conf", part->data, part->size);
    GPtrArray *values = settings_file_read("pulsard.conf", &error);
    if (!fuzz_check(values, &error, "pulsard.conf"))
        return;
    g_autoptr(Settings) settings = settings_create();
    settings_put_layer(settings, LAYER_FILE, values);
    struct setting_scope scopes[] = {{"a", NULL, "http://project.invalid/", "one"}, {"b", .app = "two"}};
    g_autoptr(GArray) cards = g_array_new(FALSE, FALSE, sizeof *scopes);
    g_array_append_vals(cards, (struct setting_scope[]){{"a"}, {"b"}}, part->size % 3);
    fuzz_check(rules_check(settings, cards, &error), &error, NULL);
    fuzz_check(rules_check_cards(settings, NULL, cards, &error), &error, NULL);
    rules_exclusion(settings, scopes);
    rules_keep_apart(settings, &scopes[0], &scopes[1]);
    hours_include(settings_text(settings, "work_hours", scopes), 6, 23 * 60);
}

static void read_fdinfo(const char *text)
{
    struct fdinfo info;
    fdinfo_parse(text, &info);
    g_assert_true(info.busy[FDINFO_RENDER] >= 0 && info.busy[FDINFO_COMPUTE] >= 0 && info.memory_bytes >= 0);
}

/* Any other label is a setting's name. */
void fuzz_settings(const GArray *parts)
{
    FUZZ_EACH (part, parts) {
        if (g_str_equal(part->label, "file")) {
            read_configuration(part);
        } else if (g_str_equal(part->label, "fdinfo")) {
            read_fdinfo(part->data);
        } else {
            GError *error = NULL;
            const struct setting *setting = setting_find(part->label, &error);
            struct setting_value *value =
                setting ? setting_value_create(setting, part->data, "set", &error) : NULL;
            if (fuzz_check(value, &error, NULL))
                setting_value_unref(value);
        }
    }
}

/* While it is set, every file holds this. */
static const char *played_text;
__typeof__(g_file_get_contents) real_get_contents REAL(g_file_get_contents);

STAND_IN(gboolean, g_file_get_contents, (const char *path, char **text, gsize *size, GError **error))
{
    if (!played_text)
        return real_get_contents(path, text, size, error);
    *text = g_strdup(played_text);
    if (size)
        *size = strlen(played_text);
    return TRUE;
}

/* A keeper always reads the real /proc, so each process there is given this `stat`. */
static void measure_as_keeper(const char *stat)
{
    played_text = stat;
    tree_measure();
    played_text = NULL;
}

/* Random bytes would never hold a recent time, so the file is also tried with its first one made the present.
 */
static void ask_idle_detect(const struct part *part)
{
    static const char path[] = "dev/shm/idle_detect_shmem";
    int64_t now = (int64_t)clock_wall();
    g_autofree char *fresh = g_memdup2(part->data, part->size + 1);
    memcpy(fresh, &now, MIN(sizeof now, part->size));
    const char *const contents[] = {part->data, fresh};
    for (size_t i = 0; i < G_N_ELEMENTS(contents); i++) {
        fuzz_write(path, contents[i], part->size);
        g_assert_true(desktop_ask_detector(60) == DESKTOP_UNKNOWN || part->size >= 2 * sizeof now);
    }
}

/* The working folder stands for the root, and a label is a path under /proc or /sys. */
void fuzz_kernel(const GArray *parts)
{
    g_setenv("PULSARD_SENSOR_ROOT", fuzz_folder(), TRUE);
    FUZZ_EACH (part, parts)
        if (g_regex_match_simple("^(proc|sys)(/\\w+)+\\z", part->label, G_REGEX_RAW, 0))
            fuzz_write(part->label, part->data, part->size);
    if (fuzz_find(parts, "proc/11/stat"))
        measure_as_keeper(fuzz_find(parts, "proc/11/stat")->data);
    if (fuzz_find(parts, "idle_detect"))
        ask_idle_detect(fuzz_find(parts, "idle_detect"));
    json_auto_t *roots = json_pack("[ii]", 10, 11), *cards = json_array();
    json_auto_t *trees = procs_trees(roots), *process = procs_describe(11);
    sysfs_read(cards);
    json_auto_t *all = json_pack("[OOO]", trees, process, cards);
    g_autofree char *text = json_dumps(all, 0);
    g_assert_nonnull(text);
}
