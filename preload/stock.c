#include "preload/stock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/process.h"

enum { ANCESTORS = 64, SPARE_ROWS = 64 };

static char board[PATH_MAX];

/* The C library's own have newer symbols than we may use. -1 if there are no digits. */
static int read_number(const char *text)
{
    int number = *text >= '0' && *text <= '9' ? 0 : -1;
    for (; *text >= '0' && *text <= '9' && number < INT_MAX / 10 - 1; text++)
        number = 10 * number + (*text - '0');
    return number;
}

static pid_t parent_of(pid_t pid)
{
    char path[64], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    const char *name_end = read(file, line, sizeof line - 8) > 0 ? strrchr(line, ')') : NULL;
    close(file);
    return name_end ? read_number(name_end + strlen(") S ")) : 0;
}

/* The number of the slot in which a process works, or -1. */
static int slot_of(pid_t pid)
{
    char path[64], folder[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%d/cwd/init_data.xml", (int)pid);
    if (access(path, F_OK) != 0)
        return -1;
    *strrchr(path, '/') = '\0';
    const char *name = readlink(path, folder, sizeof folder - 1) > 0 ? strrchr(folder, '/') : NULL;
    return name ? read_number(name + 1) : -1;
}

/* The process that the client started is the eldest in a slot. It may be a wrapper without the library. */
static pid_t find_task(int *slot)
{
    pid_t task = 0, pid = getpid();
    for (int i = 0; i < ANCESTORS && pid > 1; i++, pid = parent_of(pid)) {
        int found = slot_of(pid);
        if (found >= 0) {
            task = pid;
            *slot = found;
        }
    }
    return task;
}

/* A daemon that follows one of these has it open. */
static void remove_ended(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        pid_t pid = strncmp(entry->d_name, "task-", 5) == 0 ? read_number(entry->d_name + 5) : 0;
        char path[PATH_MAX];
        if (pid > 0 && kill(pid, 0) != 0 && errno == ESRCH &&
            snprintf(path, sizeof path, "%s/%s", folder, entry->d_name) < PATH_MAX)
            unlink(path);
    }
    closedir(listing);
}

/* To touch a page for which the file system has no room would kill the program, so `used` is set aside. */
static bool make_file(const char *path, off_t size, off_t used, mode_t mode)
{
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, mode);
    if (file < 0)
        return false;
    bool made = fchmod(file, mode) == 0 && fallocate(file, 0, 0, LESSER(used, size)) == 0 &&
                (lseek(file, 0, SEEK_END) >= size || ftruncate(file, size) == 0);
    close(file);
    return made;
}

static bool make_ledger(const char *path, uint32_t rows)
{
    size_t used =
        offsetof(struct shared_ledger, rows) + ((size_t)rows + SPARE_ROWS) * sizeof(struct shared_row);
    return make_file(path, sizeof(struct shared_ledger), (off_t)used, 0644);
}

static bool is_set(const char *variable)
{
    const char *value = secure_getenv(variable);
    return value && strcmp(value, "1") == 0;
}

struct shared_ledger *stock_ledger(void)
{
    const char *folder = secure_getenv(SHARED_STOCK_VARIABLE);
    int slot = 0;
    pid_t task = folder && *folder == '/' && strlen(folder) < PATH_MAX / 2 ? find_task(&slot) : 0;
    if (!task)
        return NULL;
    remove_ended(folder);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" SHARED_STOCK_LEDGER, folder, (int)task, slot);
    snprintf(board, sizeof board, "%s/board-%d", folder, SHARED_VERSION);
    bool made = make_file(board, sizeof(struct shared_board), sizeof(struct shared_board), 0600) &&
                make_ledger(path, 0);
    struct shared_ledger *ledger = made ? process_map(path, sizeof *ledger, true, NULL) : NULL;
    if (!ledger || (ledger->version && ledger->version != SHARED_VERSION) ||
        !make_ledger(path, ledger->taken))
        return NULL;
    ledger->task = (uint32_t)task;
    ledger->sleep = !is_set(SHARED_SPIN_VARIABLE);
    ledger->allow_cpu = is_set(SHARED_CPU_VARIABLE);
    ledger->version = SHARED_VERSION;
    return ledger;
}

const char *stock_board(void)
{
    return *board ? board : NULL;
}
