#include "client/sensors/boards.h"

#include <fcntl.h>
#include <math.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/pool.h"
#include "common/error.h"

#define MEMORY "/dev/shm"
#define PREFIX "pulsard-tasks-"
#define MARK "boards"

#define HEAD_BYTES offsetof(struct shared_ledger, rows)
#define ORDERS_BYTES offsetof(struct shared_ledger, loaded)
/* A mapped page for which /dev/shm has no room would kill the task, so this much is there from the start. */
#define RESERVED_BYTES (HEAD_BYTES + 256 * sizeof(struct shared_row))

struct boards {
    char *library;
    GError *missing;                           /* why there is none */
    char *folder, *boards_path, *library_path; /* NULL while no booth is taken */
    int lock;
    /* Held open for writing, which also keeps tasks from taking leases on them. */
    int files[SHARED_BOARDS];
    bool taken[SHARED_BOARDS];
    int booths, next;
};

struct booth {
    struct boards *boards;
    int number, ledger_file;
    uint32_t task;
    char *board_path, *ledger_path;
};

struct boards *boards_create(void)
{
    struct boards *boards = g_new0(struct boards, 1);
    boards->library = ledger_find_library(&boards->missing);
    return boards;
}

void boards_destroy(struct boards *boards)
{
    g_free(boards->library);
    g_clear_error(&boards->missing);
    g_free(boards);
}

/* A daemon locks its folder before it fills it, so a filled one without a lock is from one that was killed.
 */
static void sweep(void)
{
    g_autoptr(GDir) memory = g_dir_open(MEMORY, 0, NULL);
    for (const char *name; memory && (name = g_dir_read_name(memory));) {
        g_autofree char *path = g_build_filename(MEMORY, name, NULL);
        int folder =
            g_str_has_prefix(name, PREFIX) ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
        if (folder < 0)
            continue;
        struct stat status;
        if (fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
            faccessat(folder, MARK "/0", F_OK, 0) == 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
            pool_remove_now(path);
        close(folder);
    }
}

static int make_file(const char *path, size_t size, size_t reserved)
{
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && (ftruncate(file, (off_t)size) != 0 || fallocate(file, 0, 0, (off_t)reserved) != 0)) {
        close(file);
        return -1;
    }
    return file;
}

static char *board_path(const struct boards *boards, int number)
{
    return g_strdup_printf("%s/%d", boards->boards_path, number);
}

static bool make_folder(struct boards *boards)
{
    memset(boards->files, -1, sizeof boards->files);
    boards->lock = -1;
    sweep();
    char folder[] = MEMORY "/" PREFIX "XXXXXX";
    if (!g_mkdtemp(folder))
        return false;
    boards->folder = g_strdup(folder);
    boards->boards_path = g_build_filename(folder, MARK, NULL);
    bool unquotable = strpbrk(boards->library, " :$"); /* in LD_PRELOAD */
    boards->library_path =
        unquotable ? g_build_filename(folder, "preload.so", NULL) : g_strdup(boards->library);
    boards->lock = open(folder, O_RDONLY | O_CLOEXEC);
    bool made = flock(boards->lock, LOCK_EX | LOCK_NB) == 0 && mkdir(boards->boards_path, 0700) == 0 &&
                (!unquotable || symlink(boards->library, boards->library_path) == 0);
    for (int i = 0; made && i < SHARED_BOARDS; i++) {
        g_autofree char *path = board_path(boards, i);
        boards->files[i] = make_file(path, sizeof(struct shared_board), sizeof(struct shared_board));
        made = boards->files[i] >= 0;
    }
    return made;
}

static void remove_folder(struct boards *boards)
{
    if (boards->folder)
        pool_remove_now(boards->folder);
    for (int i = 0; i < SHARED_BOARDS; i++)
        if (boards->files[i] >= 0)
            close(boards->files[i]);
    if (boards->lock >= 0)
        close(boards->lock);
    g_clear_pointer(&boards->folder, g_free);
    g_clear_pointer(&boards->boards_path, g_free);
    g_clear_pointer(&boards->library_path, g_free);
}

struct booth *boards_take(struct boards *boards, GError **error)
{
    if (boards->missing) {
        g_propagate_error(error, g_error_copy(boards->missing));
        return NULL;
    }
    if (boards->booths == SHARED_BOARDS) {
        error_set(error, ERROR_UNSUPPORTED, "%d other tasks have it", SHARED_BOARDS);
        return NULL;
    }
    if (!boards->booths && !make_folder(boards)) {
        error_system(error, "cannot make a folder in " MEMORY);
        remove_folder(boards);
        return NULL;
    }
    while (boards->taken[boards->next])
        boards->next = (boards->next + 1) % SHARED_BOARDS;
    int number = boards->next;
    boards->next = (number + 1) % SHARED_BOARDS; /* a board that was just left is the last to be taken */
    boards->taken[number] = true;
    boards->booths++;
    struct booth *booth = g_new(struct booth, 1);
    *booth = (struct booth){boards, number, .task = g_random_int(), .board_path = board_path(boards, number),
                            .ledger_path = g_strdup_printf("%s/ledger-%d", boards->folder, number)};
    booth->ledger_file = make_file(booth->ledger_path, sizeof(struct shared_ledger), RESERVED_BYTES);
    if (booth->ledger_file >= 0)
        return booth;
    error_system(error, "cannot make a file in " MEMORY);
    boards_give_back(booth);
    return NULL;
}

void boards_give_back(struct booth *booth)
{
    static const struct shared_board empty;
    struct boards *boards = booth->boards;
    /* One that cannot be cleared only misleads, as any task's may. */
    G_GNUC_UNUSED ssize_t cleared = pwrite(boards->files[booth->number], &empty, sizeof empty, 0);
    unlink(booth->ledger_path);
    if (booth->ledger_file >= 0)
        close(booth->ledger_file);
    boards->taken[booth->number] = false;
    if (--boards->booths == 0)
        remove_folder(boards);
    g_free(booth->board_path);
    g_free(booth->ledger_path);
    g_free(booth);
}

struct booth_paths boards_paths(const struct booth *booth)
{
    return (struct booth_paths){booth->boards->library, booth->boards->boards_path, booth->board_path,
                                booth->ledger_path};
}

char **boards_environment(const struct booth *booth, char **environment)
{
    environment = ledger_add_library(environment, booth->boards->library_path);
    environment = g_environ_setenv(environment, SHARED_LEDGER_VARIABLE, booth->ledger_path, TRUE);
    environment = g_environ_setenv(environment, SHARED_BOARD_VARIABLE, booth->board_path, TRUE);
    return g_environ_setenv(environment, SHARED_BOARDS_VARIABLE, booth->boards->boards_path, TRUE);
}

void boards_order(const struct booth *booth, const struct ledger_orders *orders)
{
    static struct shared_ledger head; /* only its first page is ever touched */
    head.version = SHARED_VERSION;
    head.task = booth->task;
    ledger_write_orders(&head, orders);
    /* Without them the library stays out, and the record says so. */
    G_GNUC_UNUSED ssize_t written = pwrite(booth->ledger_file, &head, ORDERS_BYTES, 0);
}

struct booth_reading boards_read(const struct booth *booth, double elapsed_s, double others_s)
{
    g_autofree struct shared_ledger *copy = ledger_copy(booth->ledger_file);
    /* What a task has added to its files is memory that no limit of its own counts. */
    if (!copy || ftruncate(booth->ledger_file, sizeof *copy) != 0 ||
        ftruncate(booth->boards->files[booth->number], sizeof(struct shared_board)) != 0)
        return (struct booth_reading){{{NAN, NAN}, "it wrote over its figures"}};
    struct ledger_sum sum = ledger_add_up(copy, elapsed_s);
    if (!sum.unknown) /* a task has one card */
        sum.time = (struct estimate){fmin(sum.time.gpu_s, elapsed_s),
                                     fmin(sum.time.error_s + fmax(sum.time.gpu_s - elapsed_s, 0), elapsed_s)};
    sum.others_s = others_s;
    return (struct booth_reading){sum, ledger_read_profile(copy, &sum, elapsed_s),
                                  copy->loaded && !copy->taken};
}
