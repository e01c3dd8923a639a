/* The search as a BOINC application. */
#include <signal.h>

#include "common/error.h"
#include "common/log.h"
#include "workunits/program/bundle.h"
#include "workunits/program/shim.h"
#include "workunits/program/stop.h"

#define RETRY_S 900

bool slot_is_here(void)
{
    return g_file_test("init_data.xml", G_FILE_TEST_EXISTS) &&
           g_file_test("boinc_mmap_file", G_FILE_TEST_EXISTS);
}

/* The library reads the processor time in a handler for SIGALRM, ten times a second. The signal stays blocked
 * except at moments of our choice: it must not interrupt a driver, and its timer outlives the exec of a
 * fall-back, where it would kill the process. */
static void mask_alarm(int how)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(how, &alarm, NULL);
}

static void let_alarm_in(void)
{
    mask_alarm(SIG_UNBLOCK);
    mask_alarm(SIG_BLOCK);
}

static enum frontend_request ask_client(G_GNUC_UNUSED struct frontend *frontend, double fraction)
{
    let_alarm_in();
    shim_fraction_done(fraction);
    if (shim_must_stop())
        return FRONTEND_STOP;
    return shim_is_suspended() ? FRONTEND_SUSPEND : FRONTEND_GO_ON;
}

static bool wants_checkpoint(G_GNUC_UNUSED struct frontend *frontend)
{
    return !shim_is_suspended() && shim_time_to_checkpoint();
}

static void checkpointed(G_GNUC_UNUSED struct frontend *frontend)
{
    shim_checkpoint_completed();
}

/* For a vendor that it has no name for, a client gives OpenCL's own. NULL if it gives none. */
static const char *vendor_pattern(const char *gpu_type)
{
    if (g_str_equal(gpu_type, "ATI"))
        return "AMD|Advanced Micro Devices|^ATI";
    if (g_str_equal(gpu_type, "intel_gpu"))
        return "Intel";
    g_autofree char *escaped = g_regex_escape_string(gpu_type, -1);
    return *gpu_type ? g_intern_string(escaped) : NULL;
}

/* Returns whether the client chose the GPU. Number 0 without a type is what older clients give CPU tasks. */
static bool take_assigned_device(struct options *options, const struct shim_slot *slot)
{
    if (g_strcmp0(options->backend, "cpu") == 0 || slot->gpu_device_num < (*slot->gpu_type ? 0 : 1))
        return false;
    if (options->device < 0)
        options->device = slot->gpu_device_num;
    /* A client may repeat its number as a flag; any other is the volunteer's. */
    if (options->device == slot->gpu_device_num) {
        options->vendor = vendor_pattern(slot->gpu_type);
        options->opencl_index = slot->gpu_opencl_dev_index;
    }
    if (!options->backend && *slot->gpu_type && !g_str_equal(slot->gpu_type, "NVIDIA"))
        options->backend = g_strdup("opencl");
    return true;
}

/* The task is not at fault, and the trouble may pass. ERROR_USAGE is a GPU that is not there. */
static bool is_worth_retrying(const GError *error, bool gpu_assigned)
{
    enum error_kind kind = error_kind(error);
    return kind == ERROR_DEVICE_MEMORY || kind == ERROR_STORAGE || (kind == ERROR_USAGE && gpu_assigned);
}

int slot_main(struct options *options, char *const *argv)
{
    mask_alarm(SIG_BLOCK);
    int failure = shim_init();
    if (failure) {
        log_error("cannot start as a BOINC application: error %d", failure);
        return ERROR_IO;
    }
    log_configure(LOG_STYLE_DATED, options->debug ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO);
    error_exit_without_memory();
    stop_install(0); /* to the client, any other code is a failed task */

    struct shim_slot slot = shim_read_slot();
    bool gpu_assigned = take_assigned_device(options, &slot);
    struct frontend frontend = {ask_client, wants_checkpoint, checkpointed,
                                .author = {slot.user_id, slot.host_id, slot.user_name, slot.host_cpid}};
    g_autoptr(GError) error = NULL;
    enum bundle_end end = bundle_run(options, argv, &frontend, &error);
    if (end == BUNDLE_STOPPED)
        return 0;
    if (error) {
        log_error("%s", error->message);
        g_autofree char *reason = log_printable(error->message);
        if (is_worth_retrying(error, gpu_assigned))
            shim_temporary_exit(RETRY_S, reason);
    }
    let_alarm_in();
    return shim_finish(error ? bundle_exit_code(options, error) : 0);
}
