#include "client/base/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"
#include "common/kind.h"

#define SERVICE_STATE "/var/lib/pulsard"
#define SERVICE_RUNTIME "/run/pulsard"
#define LOCK "lock"
#define TOKEN_LENGTH 64
/* Long enough for a daemon that was just told to stop. */
#define SUCCESSION_S 2.0

/* Bytes of the lock file. Every user of the state holds the second; a daemon first takes the first. */
enum { BYTE_DAEMON, BYTE_STATE };

static bool is_ours(const char *folder)
{
    struct stat status;
    return stat(folder, &status) == 0 && status.st_uid == geteuid();
}

static bool has_socket(const char *state_dir)
{
    g_autofree char *path = state_dir_runtime_path(state_dir, STATE_SOCKET);
    return access(path, F_OK) == 0;
}

char *state_dir_default(bool for_daemon)
{
    g_autofree char *own = g_build_filename(g_get_user_state_dir(), "pulsard", NULL);
    bool finds_service = !for_daemon && !has_socket(own) &&
                         (has_socket(SERVICE_STATE) || (access(SERVICE_STATE, F_OK) == 0 && !is_ours(own)));
    return is_ours(SERVICE_STATE) || finds_service ? g_strdup(SERVICE_STATE) : g_steal_pointer(&own);
}

/* A damaged database is known by the lock beside it. The store then judges it, before anything is swept. */
static bool holds_state(const char *folder)
{
    static const struct kind database = {.pattern = "(?s)SQLite format 3\\x00.*CREATE TABLE seal\\b"};
    static const char *const names[] = {STATE_DATABASE, STATE_MIRROR, STATE_ACCOUNTS};
    g_autofree char *lock = g_build_filename(folder, LOCK, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(folder, names[i], NULL);
        if (access(path, F_OK) == 0 && (access(lock, F_OK) == 0 || kind_matches(&database, path)))
            return true;
    }
    return false;
}

/* What a new file system holds, a user may supply, or a first start that was cut short leaves. */
static bool may_precede_state(const char *folder, const char *name)
{
    if (g_str_equal(name, STATE_CHECKPOINTS)) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
        return dir && !g_dir_read_name(dir);
    }
    static const char *const names[] = {"lost+found", STATE_GUI_RPC_PASSWORD, STATE_PREFERENCES, LOCK, NULL};
    return name[0] == '.' || g_strv_contains(names, name) || g_str_has_suffix(name, FILE_TEMPORARY);
}

/* The daemon sweeps its folder, so it must not move in with a user's files. */
static bool check_contents(const char *folder, GError **error)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, error);
    if (!dir)
        return false;
    const char *name = g_dir_read_name(dir);
    while (name && may_precede_state(folder, name))
        name = g_dir_read_name(dir);
    /* In this order, since another process may be making the state just now. */
    return !name || holds_state(folder) ||
           error_set(
               error, ERROR_VALUE,
               "%s is not a state folder of pulsard, and holds other files, such as %s; give --state-dir a "
               "new or empty folder",
               folder, name);
}

bool state_dir_prepare(const char *state_dir, GError **error)
{
    if (!g_utf8_validate(state_dir, -1, NULL))
        return error_set(error, ERROR_VALUE, "%s: the name is not UTF-8", state_dir);
    if (!file_make_folder(state_dir, 0700))
        return error_system(error, "cannot make the state folder %s", state_dir);
    if (!is_ours(state_dir) && g_str_equal(state_dir, SERVICE_STATE))
        return error_set(error, ERROR_IO, "the service is not running; see 'systemctl status pulsard'");
    if (!is_ours(state_dir))
        return error_set(error, ERROR_IO, "%s belongs to another user, and no daemon answers there",
                         state_dir);
    if (!g_str_equal(state_dir, SERVICE_STATE) && !check_contents(state_dir, error))
        return false;
    g_autofree char *checkpoints = g_build_filename(state_dir, STATE_CHECKPOINTS, NULL);
    return file_make_folder(checkpoints, 0700) || error_system(error, "cannot make %s", checkpoints);
}

static bool lock_byte(int descriptor, int byte, int how)
{
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(descriptor, how, &range)) == 0;
}

static bool lock_for_daemon(int descriptor)
{
    for (double end = clock_now() + SUCCESSION_S; !lock_byte(descriptor, BYTE_DAEMON, F_SETLK);
         clock_sleep(0.02))
        if (clock_now() > end)
            return false;
    return lock_byte(descriptor, BYTE_STATE, F_SETLKW);
}

enum state_dir_lock_result state_dir_lock(const char *state_dir, bool for_daemon, int *descriptor,
                                          GError **error)
{
    g_autofree char *path = g_build_filename(state_dir, LOCK, NULL);
    *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (*descriptor < 0) {
        error_system(error, "cannot open %s", path);
        return STATE_LOCK_FAILED;
    }
    if (for_daemon ? lock_for_daemon(*descriptor) : lock_byte(*descriptor, BYTE_STATE, F_SETLK))
        return STATE_LOCKED;
    bool taken = errno == EAGAIN || errno == EACCES;
    if (!taken)
        error_system(error, "cannot lock %s", path);
    else if (for_daemon)
        error_set(error, ERROR_IO, "another daemon is already running on %s", state_dir);
    close(*descriptor);
    return taken && !for_daemon ? STATE_BUSY : STATE_LOCK_FAILED;
}

char *state_dir_runtime_path(const char *state_dir, const char *name)
{
    bool is_service = g_str_equal(state_dir, SERVICE_STATE) && access(SERVICE_RUNTIME, F_OK) == 0;
    return g_build_filename(is_service ? SERVICE_RUNTIME : state_dir, name, NULL);
}

int state_dir_socket_address(const char *state_dir, struct sockaddr_un *address)
{
    g_autofree char *path = state_dir_runtime_path(state_dir, ".");
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    g_snprintf(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/" STATE_SOCKET, folder);
    return folder;
}

char *state_dir_read_token(const char *state_dir, GError **error)
{
    g_autofree char *path = state_dir_runtime_path(state_dir, STATE_TOKEN);
    if (g_str_has_prefix(path, SERVICE_RUNTIME "/") && access(path, R_OK) != 0 && errno == EACCES) {
        error_set(error, ERROR_IO,
                  "only root and the group pulsard may change the service; join it with "
                  "'sudo usermod -aG pulsard %s' and log in again",
                  g_get_user_name());
        return NULL;
    }
    g_autoptr(GBytes) bytes = file_read(path, TOKEN_LENGTH, error);
    if (!bytes)
        return NULL;
    const char *token = g_bytes_get_data(bytes, NULL);
    if (token && strspn(token, "0123456789abcdef") == TOKEN_LENGTH)
        return g_strdup(token);
    error_set(error, ERROR_FORMAT, "%s: not a token", path);
    return NULL;
}

bool state_dir_write_token(const char *state_dir, const char *token, GError **error)
{
    g_autofree char *path = state_dir_runtime_path(state_dir, STATE_TOKEN);
    return file_write(path, token, strlen(token), 0600, error) &&
           (!g_str_has_prefix(path, SERVICE_RUNTIME "/") || chmod(path, 0640) == 0 ||
            error_system(error, "cannot share %s", path));
}
