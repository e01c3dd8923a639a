/* The state on disk, and the queue that is kept in it. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <math.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/base/state_dir.h"
#include "client/boinc/account.h"
#include "client/core/queue.h"
#include "client/daemon/assembly.h"
#include "client/keeper/folder.h"
#include "client/scheduler/shortage.h"
#include "client/settings/settings.h"
#include "client/sources/boinc/boinc.h"
#include "client/store/copies.h"
#include "client/store/store.h"
#include "common/clock.h"
#include "common/error.h"

#define TIMEOUT_S 60
#ifndef STORED
#define STORED "tests/system/stored"
#endif

static int set_up(void **state)
{
    struct services *services = g_new0(struct services, 1);
    services->state_dir = g_dir_make_tmp(NULL, NULL);
    services->settings = settings_create();
    *state = services;
    return !assembly_open(services, NULL);
}

static int tear_down(void **state)
{
    g_autofree struct services *services = *state;
    pool_remove(services->pool, services->state_dir);
    bool closed = pool_drain(services->pool, TIMEOUT_S) && assembly_close(services, TIMEOUT_S);
    g_free((char *)services->state_dir);
    settings_destroy(services->settings);
    return !closed;
}

static void restart(struct services *services)
{
    assert_true(assembly_close(services, TIMEOUT_S));
    assert_true(assembly_open(services, NULL));
}

static struct task *add_task(struct services *services, const char *name)
{
    struct task *task = task_create(queue_find_project(services->queue, PROJECT_LOCAL), name, "app", "1");
    queue_add(services->queue, task, TASK_READY);
    return task;
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static json_int_t count(struct services *services, const char *sql)
{
    json_auto_t *rows = store_query_now(services->store, sql, NULL, NULL);
    assert_non_null(rows);
    return json_integer_value(json_array_get(json_array_get(rows, 0), 0));
}

static void a_task_survives_a_restart(void **state)
{
    struct services *services = *state;
    struct task *task = add_task(services, "it's; DROP");
    task->times = (struct times){.elapsed_s = 1.25, .gpu_s = NAN};
    task_set_source_data(task, json_pack("{sb}", "kept", true));
    queue_move(services->queue, task, TASK_RUNNING);
    queue_save(services->queue, task);
    restart(services);

    task = queue_find(services->queue, 1);
    assert_string_equal(task->name, "it's; DROP");
    assert_true(task->phase == TASK_READY && task->alone && task->crashes == 0);
    assert_true(task->times.elapsed_s == 1.25 && isnan(task->times.gpu_s));
    json_auto_t *data = task_source_data(task);
    assert_true(json_is_true(json_object_get(data, "kept")));
}

static void a_retired_task_leaves_one_record_and_its_id_unused(void **state)
{
    struct services *services = *state;
    struct task *task = add_task(services, "a");
    queue_end(services->queue, task, TASK_DONE, NULL);
    queue_end(services->queue, task, TASK_FAILED, "too late");
    assert_int_equal(task->outcome, TASK_DONE);
    queue_retire(services->queue, task);
    restart(services);
    assert_null(queue_find(services->queue, 1));
    assert_int_equal(count(services, "SELECT count(*) FROM records"), 1);
    assert_int_equal(add_task(services, "b")->id, 2);
}

#define CROWD 1000

static void tasks_that_may_not_start_stay_out_of_view_and_hide_none(void **state)
{
    struct services *services = *state;
    for (int i = 0; i < CROWD; i++) {
        g_autofree char *name = g_strdup_printf("%d", i);
        struct task *task = add_task(services, name);
        task->started = i % 3 == 0;
        if (i % 2)
            queue_suspend(services->queue, task, true);
        else
            queue_defer(services->queue, task, clock_now() + 1e6 - i, "later");
    }
    struct task *last = add_task(services, "last");
    g_autoptr(GPtrArray) front = queue_front(services->queue, 1);
    assert_int_equal(front->len, 3);
    assert_true(g_ptr_array_find(front, last, NULL));
    assert_true(g_ptr_array_find(front, queue_find(services->queue, CROWD - 1), NULL)); /* the first due */
    assert_int_equal(queue_count_suspended(services->queue, NULL), CROWD / 2);

    for (int id = 1; id <= CROWD; id++) {
        queue_suspend(services->queue, queue_find(services->queue, id), false);
        queue_defer(services->queue, queue_find(services->queue, id), 0, "over");
    }
    g_autoptr(GPtrArray) resumed = queue_front(services->queue, 1);
    assert_in_range(resumed->len, 1, CROWD / 3);
    assert_ptr_equal(resumed->pdata[0], queue_find(services->queue, 1));
}

static void tasks_short_of_memory_leave_gaps_for_others_until_one_fits(void **state)
{
    struct services *services = *state;
    struct shortage *shortage = shortage_create(services->queue);
    struct task *first = add_task(services, "a"), *second = add_task(services, "b");
    shortage_of_memory(shortage, first, 1, "no memory");
    shortage_of_memory(shortage, second, 1, "no memory");
    assert_true(second->not_before > first->not_before + 3);
    shortage_note_success(shortage, first);
    assert_true(second->not_before == 0 && !second->deferral);
    shortage_destroy(shortage);
}

static void a_failed_commit_is_tried_again(void **state)
{
    struct services *services = *state;
    g_autofree char *path = g_build_filename(services->state_dir, STATE_DATABASE, NULL);
    sqlite3 *rival;
    sqlite3_open(path, &rival);
    assert_int_equal(sqlite3_exec(rival, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    bool durable = false;
    add_task(services, "a");
    store_then(services->store, set_flag, &durable);
    g_autofree char *trouble = NULL;
    for (double end = clock_now() + TIMEOUT_S; !trouble && clock_now() < end; clock_sleep(0.01)) {
        event_base_loop(services->base, EVLOOP_NONBLOCK);
        trouble = store_trouble(services->store);
    }
    assert_non_null(trouble);
    assert_false(durable);

    sqlite3_close(rival);
    for (double end = clock_now() + TIMEOUT_S; !durable && clock_now() < end; clock_sleep(0.01))
        event_base_loop(services->base, EVLOOP_NONBLOCK);
    assert_true(durable);
    assert_int_equal(count(services, "SELECT count(*) FROM tasks"), 1);
}

/* What SQLite's system calls meet in the files whose names match: `cause` for reads that reach `from`. */
static struct {
    const char *names;
    int cause;
    off_t from;
    ino_t inode; /* unless 0, a file that takes this one's place is sound */
} fault;

static ino_t inode_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_ino;
}

static ssize_t troubled_read(int file, void *bytes, size_t size, off_t offset)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file), *path = g_file_read_link(link, NULL);
    if (offset + (off_t)size <= fault.from || !g_regex_match_simple(fault.names, path, 0, 0) ||
        (fault.inode && inode_of(link) != fault.inode))
        return pread(file, bytes, size, offset);
    errno = fault.cause;
    return -1;
}

static int open_for_reading_only(const char *path, int flags, int mode)
{
    if ((flags & O_ACCMODE) == O_RDONLY || !g_str_has_suffix(path, "/state.db"))
        return open(path, flags, mode);
    errno = EROFS;
    return -1;
}

static int deny_page_check(void *data G_GNUC_UNUSED, int action, const char *name,
                           const char *argument G_GNUC_UNUSED, const char *database G_GNUC_UNUSED,
                           const char *trigger G_GNUC_UNUSED)
{
    return action == SQLITE_PRAGMA && g_str_equal(name, "integrity_check") ? SQLITE_DENY : SQLITE_OK;
}

static int lose_page_check(sqlite3 *database, char **message G_GNUC_UNUSED, const void *api G_GNUC_UNUSED)
{
    return sqlite3_set_authorizer(database, deny_page_check, NULL);
}

static void replace_call(const char *name, sqlite3_syscall_ptr call)
{
    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    system->xSetSystemCall(system, name, call);
}

static void fail_reads(const char *names, int cause, off_t from)
{
    fault.names = names;
    fault.cause = cause;
    fault.from = from;
    replace_call("pread", (sqlite3_syscall_ptr)troubled_read);
    replace_call("pread64", (sqlite3_syscall_ptr)troubled_read);
}

/* Opens the closed state once and ends all trouble. It must be refused as `kind`, and left alone. */
static void assert_refused(const struct services *services, enum error_kind kind)
{
    g_autofree char *path = g_build_filename(services->state_dir, STATE_DATABASE, NULL);
    ino_t before = inode_of(path);
    g_autoptr(GError) error = NULL;
    struct copies *copies = copies_open(path, true, &error);
    replace_call(NULL, NULL);
    sqlite3_reset_auto_extension();
    assert_null(copies);
    assert_null(strstr(error->message, "damaged"));
    assert_null(strstr(error->message, "away"));
    assert_int_equal(error_kind(error), kind);
    assert_int_equal(inode_of(path), before);
}

/* In the header, in the layout, and in a page that only the thorough check reads. */
static const off_t bad_places[] = {0, 100, 4 * (off_t)4096};

static void a_check_that_cannot_be_made_is_not_damage(void **state)
{
    struct services *services = *state;
    add_task(services, "a");
    assert_true(assembly_close(services, TIMEOUT_S));
    sqlite3_auto_extension((void (*)(void))lose_page_check);
    assert_refused(services, ERROR_UNSUPPORTED);
    replace_call("open", (sqlite3_syscall_ptr)open_for_reading_only);
    assert_refused(services, ERROR_STORAGE);
    for (size_t i = 0; i < G_N_ELEMENTS(bad_places); i++) {
        fail_reads("state.db$", ETIMEDOUT, bad_places[i]);
        assert_refused(services, ERROR_STORAGE);
        fail_reads("(state|mirror).db$", EIO, bad_places[i]);
        assert_refused(services, ERROR_IO);
        fail_reads(".db$", EIO, bad_places[i]);
        assert_refused(services, ERROR_IO);
    }
    assert_true(assembly_open(services, NULL));
    assert_non_null(queue_find(services->queue, 1));
}

static void a_database_with_a_bad_sector_is_restored_from_its_mirror(void **state)
{
    struct services *services = *state;
    add_task(services, "a");
    assert_true(assembly_close(services, TIMEOUT_S));
    g_autofree char *path = g_build_filename(services->state_dir, STATE_DATABASE, NULL);
    const int causes[] = {EIO, EBADMSG};
    for (size_t i = 0; i < G_N_ELEMENTS(bad_places) * G_N_ELEMENTS(causes); i++) {
        fault.inode = inode_of(path);
        fail_reads("state.db$", causes[i % 2], bad_places[i / 2]);
        struct copies *copies = copies_open(path, true, NULL);
        replace_call(NULL, NULL);
        assert_non_null(copies);
        copies_close(copies);
        assert_int_not_equal(inode_of(path), fault.inode);
    }
    fault.inode = 0;
    assert_true(assembly_open(services, NULL));
    assert_non_null(queue_find(services->queue, 1));
}

static void a_slot_memo_of_version_1_is_read_and_a_newer_one_refused(void **state)
{
    struct services *services = *state;
    g_autofree char *before = g_get_current_dir();
    assert_int_equal(chdir(services->state_dir), 0);
    struct folder_memo memo;
    g_file_set_contents(".pulsard.json",
                        "{\"version\": 1, \"staged\": true, \"finished\": false, \"checkpoint_cpu_s\": 2.5,"
                        " \"doubted\": true, \"spoilt\": true, \"renewals\": 2,"
                        " \"checkpoint_fraction\": 0.25, \"restarts\": 3, \"stalls\": 1}",
                        -1, NULL);
    assert_true(folder_read_memo(&memo, NULL) && memo.staged && !memo.finished);
    assert_true(memo.checkpoint_cpu_s == 2.5 && memo.checkpoint_fraction == 0.25);
    assert_true(memo.restarts == 3 && memo.stalls == 1);
    assert_true(memo.doubted && memo.spoilt && memo.renewals == 2);
    g_file_set_contents(".pulsard.json", "{\"version\": 999}", -1, NULL);
    assert_false(folder_read_memo(&memo, NULL));
    assert_int_equal(chdir(before), 0);
}

/* Reading the start of a process's memory fails as a bad sector does. */
static void an_input_that_cannot_be_read_is_not_waited_for_as_a_full_disk_is(void **state)
{
    struct services *services = *state;
    g_autofree char *before = g_get_current_dir();
    assert_int_equal(chdir(services->state_dir), 0);
    json_auto_t *spec = json_pack("{ss s[{ss ss sb}]}", "project_dir", "/proc/self", "files", "name", "mem",
                                  "open_name", "input", "copy", true);
    g_autoptr(GError) error = NULL;
    assert_false(folder_stage(spec, &(struct folder_memo){0}, &error));
    assert_int_equal(error_kind(error), ERROR_IO);
    assert_string_equal(error->message, "cannot read /proc/self/mem: Input/output error");
    assert_int_equal(chdir(before), 0);
}

/* Stored names are those of the structures' members, and enumerations are stored as numbers. So the sample
 * sets every member, and renaming one fails here. */
static void every_member_of_the_rows_of_version_1_is_read(void **state G_GNUC_UNUSED)
{
    json_auto_t *rows = json_load_file(STORED "/rows-1.json", 0, NULL);
    json_auto_t *account_again = json_object();
    struct boinc_account *account = boinc_account_from_json(json_object_get(rows, "account"));
    boinc_account_to_json(account, account_again);
    assert_true(json_equal(account_again, json_object_get(rows, "account")));
    const struct boinc_version *version = account->versions->pdata[0];
    assert_true(version->origin == BOINC_FROM_VOLUNTEER && version->resource == BOINC_NVIDIA);
    boinc_account_free(account);

    struct task *task = task_from_json(NULL, json_object_get(rows, "task"));
    json_auto_t *task_again = task_to_json(task), *data = task_source_data(task), *job_again = json_object();
    assert_true(json_equal(task_again, json_object_get(rows, "task")));
    assert_string_equal(task->runner, BOINC_RUNNER_SLOT);
    task_destroy(task);
    struct boinc_job *job = boinc_job_from_json(data);
    boinc_job_to_json(job, job_again);
    assert_true(json_equal(job_again, data));
    assert_true(job->origin == BOINC_BUILT_IN && job->resource == BOINC_INTEL &&
                job->state == BOINC_STATE_UPLOAD_FAILED);
    boinc_job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_task_survives_a_restart, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_retired_task_leaves_one_record_and_its_id_unused, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(tasks_that_may_not_start_stay_out_of_view_and_hide_none, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(tasks_short_of_memory_leave_gaps_for_others_until_one_fits, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_failed_commit_is_tried_again, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_check_that_cannot_be_made_is_not_damage, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_database_with_a_bad_sector_is_restored_from_its_mirror, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_slot_memo_of_version_1_is_read_and_a_newer_one_refused, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_input_that_cannot_be_read_is_not_waited_for_as_a_full_disk_is,
                                        set_up, tear_down),
        cmocka_unit_test(every_member_of_the_rows_of_version_1_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
