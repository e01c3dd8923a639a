#include "client/watch/inside.h"

#include "common/file.h"
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

struct inside {
    char *path;
    int file;
};

struct inside *inside_create(pid_t pid, int slot)
{
    const char *folder = g_getenv(SHARED_STOCK_VARIABLE);
    struct inside *inside = g_new(struct inside, 1);
    *inside = (struct inside){
        g_strdup_printf("%s/" SHARED_STOCK_LEDGER, folder ? folder : INSIDE_FOLDER, (int)pid, slot), -1};
    return inside;
}

void inside_destroy(struct inside *inside)
{
    if (!inside)
        return;
    if (inside->file >= 0)
        close(inside->file);
    g_free(inside->path);
    g_free(inside);
}

static struct inside_reading unknown(const char *why)
{
    return (struct inside_reading){true, {{NAN, NAN}, why}};
}

struct inside_reading inside_read(struct inside *inside, double elapsed_s)
{
    struct stat status;
    if (inside->file < 0) /* the folder is in memory, so this waits for no disk */
        inside->file = file_open_plain(inside->path, O_NOFOLLOW | O_NOCTTY, &status);
    uint32_t version = 0; /* the task writes it last */
    if (inside->file < 0 || pread(inside->file, &version, sizeof version, 0) != sizeof version || !version)
        return (struct inside_reading){0};
    if (version != SHARED_VERSION)
        return unknown("its library is of another release; repeat the step of `pulsard preload`");
    g_autofree struct shared_ledger *copy = ledger_copy(inside->file);
    if (!copy)
        return unknown("it wrote over its figures");
    struct inside_reading reading = {true, ledger_add_up(copy, elapsed_s)};
    for (uint32_t i = 0; i < MIN(copy->taken, SHARED_ROWS); i++)
        reading.sum.others_s += fmax((double)copy->rows[i].figures.others * 1e-9, 0);
    reading.profile = ledger_read_profile(copy, &reading.sum, elapsed_s);
    return reading;
}
