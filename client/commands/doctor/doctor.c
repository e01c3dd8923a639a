#include "client/commands/doctor/doctor.h"

#include <event2/event.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "client/base/state_dir.h"
#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/daemon/privacy.h"
#include "client/devices/probe.h"
#include "client/keeper/contain.h"
#include "client/keeper/tracer.h"

#define GIB ((double)(1 << 30))
#define LOW_DISK_GIB 1.0

static const struct flag flags[] = {
    {"json", NULL, "Print JSON"},
    {NULL},
};

static const char *const level_names[] = {"ok", "warning", "problem"};

void doctor_find(struct exam *exam, enum finding_level level, const char *check, const char *subject,
                 const char *advice, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(exam->findings, json_pack("{ss ss so so so}", "level", level_names[level], "check",
                                                    check, "subject", values_text(subject), "message",
                                                    values_text(message), "advice", values_text(advice)));
}

static void check_daemon(struct exam *exam, const struct invocation *invocation)
{
    const char *state_dir = invocation->state_dir;
    bool running = call_finds_daemon(invocation);
    if (running)
        doctor_find(exam, FINDING_OK, "daemon", state_dir, NULL, "the daemon is running");
    else
        doctor_find(exam, FINDING_WARNING, "daemon", state_dir,
                    "Start it with 'sudo systemctl enable --now pulsard', or 'pulsard run'.",
                    "no daemon is running");
    g_autofree char *database = g_build_filename(state_dir, STATE_DATABASE, NULL);
    if (!running && (access(database, F_OK) != 0 || !state_dir_prepare(state_dir, NULL)))
        return;
    g_autoptr(GError) error = NULL;
    exam->status = call_api(invocation, "GET", "/api/status", NULL, &error);
    const char *trouble = error ? error->message : values_get_text(exam->status, "trouble", NULL);
    if (trouble)
        doctor_find(exam, FINDING_PROBLEM, "state", state_dir,
                    "See the daemon's log ('journalctl -u pulsard'), and check the disk.", "%s", trouble);
    if (running && exam->status)
        exam->listing = call_api(invocation, "GET", "/api/devices", NULL, NULL);
}

static void on_probed(json_t *listing, const GError *error, void *data)
{
    struct exam *exam = data;
    exam->listing = listing ? json_incref(listing)
                            : json_pack("{s[{so}]}", "problems", "reason", values_text(error->message));
    event_base_loopbreak(exam->services.base);
}

static void list_devices(struct exam *exam)
{
    g_autoptr(GError) error = NULL;
    struct probe *probe = probe_start(&exam->services, on_probed, exam, &error);
    if (!probe) {
        on_probed(NULL, error, exam);
        return;
    }
    event_base_dispatch(exam->services.base);
    probe_destroy(probe);
}

/* A problem of no back end's is the program's own, and then nothing is known of the cards. */
static bool check_search_program(struct exam *exam)
{
    const json_t *problem = json_array_get(json_object_get(exam->listing, "problems"), 0);
    if (!problem || values_get_text(problem, "backend", NULL))
        return true;
    doctor_find(
        exam, FINDING_PROBLEM, "program", "pulsard-search",
        "Run 'pulsard-search --list-devices' to see all that it says. If it or one of its libraries is "
        "missing, install pulsard again.",
        "%s", values_get_text(problem, "reason", ""));
    return false;
}

static void check_disk(struct exam *exam)
{
    const char *state_dir = exam->services.state_dir;
    g_autofree char *folder = g_strdup(state_dir);
    struct statvfs disk;
    while (statvfs(folder, &disk) != 0) { /* it need not exist yet */
        if (g_str_equal(folder, "/"))
            return;
        g_autofree char *child = folder;
        folder = g_path_get_dirname(child);
    }
    double free_gib = (double)disk.f_bavail * (double)disk.f_frsize / GIB;
    double least_gib = settings_real(exam->services.settings, "disk_min_free_gb", NULL);
    const char *advice = "Free some space there. Tasks wait meanwhile, and none is lost.";
    if (disk.f_flag & ST_RDONLY)
        doctor_find(exam, FINDING_PROBLEM, "disk", state_dir,
                    "See 'dmesg' for why, and mount it for writing.", "the disk is read-only");
    else if (disk.f_files > 0 && disk.f_favail == 0)
        doctor_find(exam, FINDING_PROBLEM, "disk", state_dir, advice, "the disk has no room for more files");
    else if (free_gib <= least_gib)
        doctor_find(exam, FINDING_PROBLEM, "disk", state_dir, advice,
                    "the disk is full: %.2f GiB are free, and disk_min_free_gb is %g", free_gib, least_gib);
    else if (free_gib < LOW_DISK_GIB)
        doctor_find(exam, FINDING_WARNING, "disk", state_dir, advice, "only %.2f GiB are free", free_gib);
    else
        doctor_find(exam, FINDING_OK, "disk", state_dir, NULL, "%.1f GiB are free", free_gib);
}

static void check_landlock(struct exam *exam)
{
    g_autofree char *cover = contain_describe();
    if (contain_abi() > 0)
        doctor_find(exam, FINDING_OK, "landlock", "kernel", NULL, "%s", cover);
    else
        doctor_find(exam, FINDING_WARNING, "landlock", "kernel",
                    "Use Linux 5.13 or later, with landlock among the boot parameter lsm= and allowed by any "
                    "container. Until then, attach only to projects that you trust.",
                    "there is no Landlock, so projects' applications can read account keys and the token");
}

static void check_modes(struct exam *exam)
{
    const char *obstacle = tracer_obstacle();
    if (obstacle)
        doctor_find(
            exam, FINDING_WARNING, "filter", "kernel",
            "The daemon puts the modes of its own files back. Attach only to projects that you trust.",
            "%s, so %s", obstacle, tracer_loss());
    g_autoptr(GPtrArray) exposed = privacy_exposed(exam->services.state_dir);
    for (unsigned i = 0; i < exposed->len; i++)
        doctor_find(exam, FINDING_PROBLEM, "modes", exposed->pdata[i],
                    "Start the daemon again, which closes it, or use 'chmod 600'.",
                    "it holds secrets, and its mode lets other users in");
}

static size_t count_findings(const json_t *findings, enum finding_level level)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(findings); i++)
        count += g_str_equal(values_get_text(json_array_get(findings, i), "level", ""), level_names[level]);
    return count;
}

static void print_findings(const json_t *findings)
{
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        output_line("%-8s %s: %s", values_get_text(finding, "level", ""),
                    values_get_text(finding, "subject", ""), values_get_text(finding, "message", ""));
        if (values_get_text(finding, "advice", NULL))
            output_line("%-8s %s", "", values_get_text(finding, "advice", ""));
    }
    size_t problems = count_findings(findings, FINDING_PROBLEM);
    size_t warnings = count_findings(findings, FINDING_WARNING);
    output_line("%zu problem%s, %zu warning%s", problems, problems == 1 ? "" : "s", warnings,
                warnings == 1 ? "" : "s");
}

static bool doctor(const struct invocation *invocation, GError **error G_GNUC_UNUSED)
{
    const char *root = g_getenv("PULSARD_SENSOR_ROOT");
    struct exam exam = {.services = {.settings = invocation->settings, .state_dir = invocation->state_dir},
                        .root = root ? root : "",
                        .findings = json_array()};
    check_modes(&exam); /* before the state is opened, which may rewrite a file */
    check_daemon(&exam, invocation);
    exam.services.base = event_base_new();
    exam.services.pool = pool_create(exam.services.base);
    if (!exam.listing)
        list_devices(&exam);
    if (check_search_program(&exam)) {
        doctor_check_access(&exam);
        doctor_check_cards(&exam);
    }
    doctor_check_projects(&exam);
    check_disk(&exam);
    check_landlock(&exam);
    pool_destroy(exam.services.pool);
    event_base_free(exam.services.base);
    json_decref(exam.status);
    json_decref(exam.listing);

    json_auto_t *findings = exam.findings;
    if (command_flag(invocation, "json"))
        output_json(findings);
    else
        print_findings(findings);
    return count_findings(findings, FINDING_PROBLEM) == 0;
}

const struct command doctor_command = {"doctor", NULL, "Say what is wrong and what to do about it", flags,
                                       .run = doctor};
