#include "client/policy/desktop.h"

#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#include "common/clock.h"

#define LOGIND "org.freedesktop.login1"
#define TERMINAL_STAMP_S 8       /* the kernel keeps the time of a terminal's last input no more finely */
#define LONGEST_USE_S (4 * 3600) /* a desktop that tells of no break for longer is not believed */
#define DETECTOR_STALE_S 60
#define DETECTOR_AHEAD_S 10
#define SESSION LOGIND ".Session"
#define TIMEOUT_US (2 * G_USEC_PER_SEC)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus, sd_bus_close_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus_message, sd_bus_message_unref)

struct session {
    const char *class, *type, *desktop; /* the reply owns them */
    int active, idle, locked;
    uint64_t changed_us; /* when a desktop last changed its hint, or a terminal last had input; or 0 */
    uint64_t began_us;
};

static bool read_session(sd_bus_message *reply, struct session *session)
{
    const struct {
        const char *name, *type;
        void *place;
    } properties[] = {{"Class", "s", (void *)&session->class},
                      {"Type", "s", (void *)&session->type},
                      {"Desktop", "s", (void *)&session->desktop},
                      {"Active", "b", &session->active},
                      {"IdleHint", "b", &session->idle},
                      {"LockedHint", "b", &session->locked},
                      {"IdleSinceHint", "t", &session->changed_us},
                      {"Timestamp", "t", &session->began_us}};
    int status = sd_bus_message_enter_container(reply, 'a', "{sv}");
    while (status >= 0 && (status = sd_bus_message_enter_container(reply, 'e', "sv")) > 0) {
        const char *name = "";
        sd_bus_message_read(reply, "s", &name);
        size_t i = 0;
        while (i < G_N_ELEMENTS(properties) && !g_str_equal(properties[i].name, name))
            i++;
        status = i < G_N_ELEMENTS(properties)
                     ? sd_bus_message_read(reply, "v", properties[i].type, properties[i].place)
                     : sd_bus_message_skip(reply, "v");
        sd_bus_message_exit_container(reply);
    }
    return status >= 0;
}

/* logind only passes on what a desktop tells it, and one that tells it nothing looks busy for ever. GNOME is
 * known to tell, unless its screen is set never to blank; others have to show that they do. */
static enum desktop_answer judge(const struct session *session, double quiet_s)
{
    if (!g_str_has_prefix(session->class, "user") || !session->active || session->locked || session->idle)
        return DESKTOP_NO;
    if (g_str_equal(session->type, "tty")) {
        /* Input that lies in the future came before the clock was set back. Any since would have replaced it.
         */
        double age_s = clock_wall() - (double)session->changed_us / G_USEC_PER_SEC;
        return age_s > -TERMINAL_STAMP_S && age_s < quiet_s ? DESKTOP_YES : DESKTOP_NO;
    }
    if (g_str_equal(session->type, "unspecified"))
        return DESKTOP_NO;
    bool tells =
        session->changed_us || g_regex_match_simple("gnome|ubuntu", session->desktop, G_REGEX_CASELESS, 0);
    double silent_s = clock_wall() - (double)MAX(session->changed_us, session->began_us) / G_USEC_PER_SEC;
    return tells && silent_s < LONGEST_USE_S ? DESKTOP_YES : DESKTOP_UNKNOWN;
}

static enum desktop_answer ask_session(sd_bus *bus, const char *path, double quiet_s)
{
    g_autoptr(sd_bus_message) reply = NULL;
    struct session session = {"", "", ""};
    if (sd_bus_call_method(bus, LOGIND, path, "org.freedesktop.DBus.Properties", "GetAll", NULL, &reply, "s",
                           SESSION) < 0 ||
        !read_session(reply, &session))
        return DESKTOP_UNKNOWN;
    return judge(&session, quiet_s);
}

static char *system_path(const char *name)
{
    const char *root = g_getenv("PULSARD_SENSOR_ROOT");
    return g_build_filename(root ? root : "/", name, NULL);
}

/* The program idle_detect, which the stock client recommends, shares two Unix times. */
enum desktop_answer desktop_ask_detector(double quiet_s)
{
    struct {
        int64_t updated, last_input;
    } times;
    g_autofree char *path = system_path("dev/shm/idle_detect_shmem");
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return DESKTOP_UNKNOWN;
    bool whole = pread(file, &times, sizeof times, 0) == sizeof times;
    close(file);
    double now = clock_wall();
    if (!whole || (double)times.updated < now - DETECTOR_STALE_S ||
        (double)MAX(times.updated, times.last_input) > now + DETECTOR_AHEAD_S)
        return DESKTOP_UNKNOWN;
    return now - (double)times.last_input < quiet_s ? DESKTOP_YES : DESKTOP_NO;
}

static enum desktop_answer ask_logind(double quiet_s, const char **why)
{
    g_autoptr(sd_bus) bus = NULL;
    g_autoptr(sd_bus_message) reply = NULL;
    *why = "logind does not answer on the system bus";
    if (sd_bus_open_system(&bus) < 0 || sd_bus_set_method_call_timeout(bus, TIMEOUT_US) < 0 ||
        sd_bus_call_method(bus, LOGIND, "/org/freedesktop/login1", LOGIND ".Manager", "ListSessions", NULL,
                           &reply, NULL) < 0 ||
        sd_bus_message_enter_container(reply, 'a', "(susso)") < 0)
        return DESKTOP_UNKNOWN;
    *why = "the desktop does not tell logind when it is idle";
    enum desktop_answer answer = DESKTOP_NO;
    for (const char *path; sd_bus_message_read(reply, "(susso)", NULL, NULL, NULL, NULL, &path) > 0;) {
        enum desktop_answer own = ask_session(bus, path, quiet_s);
        if (own == DESKTOP_YES)
            return own;
        answer = MIN(answer, own);
    }
    return answer;
}

enum desktop_answer desktop_user_is_active(double quiet_s, const char **why)
{
    enum desktop_answer answer = desktop_ask_detector(quiet_s);
    return answer == DESKTOP_UNKNOWN ? ask_logind(quiet_s, why) : answer;
}

static bool says(const char *supplies, const char *supply, const char *attribute, const char *word)
{
    g_autofree char *path = g_build_filename(supplies, supply, attribute, NULL), *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) && g_str_equal(g_strstrip(text), word);
}

enum desktop_answer desktop_is_on_battery(void)
{
    g_autofree char *supplies = system_path("sys/class/power_supply");
    g_autoptr(GDir) folder = g_dir_open(supplies, 0, NULL);
    if (!folder)
        return DESKTOP_UNKNOWN;
    bool discharging = false;
    for (const char *supply; (supply = g_dir_read_name(folder));) {
        if (says(supplies, supply, "scope", "Device")) /* a mouse's */
            continue;
        if (says(supplies, supply, "type", "Battery") || says(supplies, supply, "type", "UPS"))
            discharging |= says(supplies, supply, "status", "Discharging");
        else if (says(supplies, supply, "online", "1") || says(supplies, supply, "online", "2"))
            return DESKTOP_NO; /* a battery may discharge on mains, under load */
    }
    return discharging ? DESKTOP_YES : DESKTOP_NO;
}

/* The kernel keeps 15 bytes of a name, so the command's first word counts too. Under Wine that has
 * backslashes. */
static const char *name_among(char **names, const char *pid)
{
    g_autofree char *name_path = g_build_filename("/proc", pid, "comm", NULL), *name = NULL;
    g_autofree char *command_path = g_build_filename("/proc", pid, "cmdline", NULL), *command = NULL;
    if (!g_file_get_contents(command_path, &command, NULL, NULL) || !*command ||
        !g_file_get_contents(name_path, &name, NULL, NULL))
        return NULL; /* it has ended, or is the kernel's */
    g_autofree char *program = g_path_get_basename(g_strdelimit(command, "\\", '/'));
    g_strchomp(name);
    for (; *names; names++)
        if (g_ascii_strcasecmp(*names, name) == 0 || g_ascii_strcasecmp(*names, program) == 0)
            return *names;
    return NULL;
}

char *desktop_find_program(const char *names)
{
    g_auto(GStrv) wanted = g_strsplit(names, ",", -1);
    for (char **name = wanted; *name; name++)
        g_strstrip(*name);
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    const char *found = NULL;
    for (const char *pid; processes && !found && (pid = g_dir_read_name(processes));)
        found = g_ascii_isdigit(*pid) ? name_among(wanted, pid) : NULL;
    return g_strdup(found);
}
