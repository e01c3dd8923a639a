#include "client/sensors/ledger.h"

#include <fcntl.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"

/* The parts of the bound; docs/time.md has the reasons. */
#define STAMPS_S 3e-6
#define UNTESTED 0.5

/* What the others did on one card. */
struct company {
    uint64_t card_key;
    double busy_s, seats;
};

struct ledger {
    int library_file, ledger_file, board_file;
    char *library, *board_path;
    uint32_t task;
    struct shared_ledger *shared;
    const struct shared_board *board;
    uint64_t busy[SHARED_SEATS];
    struct company companies[SHARED_SEATS];
    GHashTable *pids; /* -> clock_now() when it was last on the board */
    unsigned looks;
};

static const char *const reasons[ASIDE_REASONS] = {
    [ASIDE_DRIVER] = "its driver failed a call that the timing needs",
    [ASIDE_PROCESSOR] = "it computes on the processor, which counts only with --allow-cpu",
    [ASIDE_CARDS] = "one of its processes uses several cards",
    [ASIDE_CONTEXTS] = "one of its processes uses several CUDA contexts at once",
    [ASIDE_QUEUES] = "it has too many queues or streams",
    [ASIDE_UNORDERED] = "it uses an out-of-order queue",
    [ASIDE_HOST_SIGNAL] = "its work waits for signals from the host",
    [ASIDE_CALL] = "it launches work in a way that cannot be timed",
    [ASIDE_STALLED] = "its work stalled while a launch was held back",
    [ASIDE_FORKED] = "a forked process went on with its parent's driver",
    [ASIDE_BOARD] = "it found no seat among the measured processes",
    [ASIDE_THREAD] = "it could not start another thread",
};

/* This name also serves a process that has closed the descriptors it was given. */
static char *path_of(int file)
{
    return g_strdup_printf("/proc/%d/fd/%d", (int)getpid(), file);
}

char *ledger_find_library(GError **error)
{
    g_autofree char *built = file_beside_program("preload/preload.so");
    g_autofree char *installed = file_beside_program("../lib/pulsard/preload.so");
    if (access(built, R_OK) == 0)
        return g_steal_pointer(&built);
    if (access(installed, R_OK) == 0)
        return g_steal_pointer(&installed);
    error_system(error, "cannot read %s", installed);
    return NULL;
}

static bool find_library(struct ledger *ledger, GError **error)
{
    ledger->library = ledger_find_library(error);
    if (!ledger->library)
        return false;
    ledger->library_file = open(ledger->library, O_RDONLY | O_CLOEXEC);
    if (strpbrk(ledger->library, " :$")) { /* LD_PRELOAD has no way to quote these */
        g_free(ledger->library);
        ledger->library = path_of(ledger->library_file);
    }
    return true;
}

static int make_memory(const char *name, size_t size)
{
    int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 &&
        (ftruncate(file, (off_t)size) != 0 || fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0)) {
        close(file);
        return -1;
    }
    return file;
}

/* Anybody may have put something under that name. */
static int open_board(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    struct stat status;
    if (file < 0)
        return -1;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_nlink == 1 && !(status.st_mode & 077) &&
        (status.st_size == 0 || status.st_size == sizeof(struct shared_board)) &&
        fallocate(file, 0, 0, sizeof(struct shared_board)) == 0)
        return file;
    close(file);
    return -1;
}

static bool map_files(struct ledger *ledger, GError **error)
{
    const char *named = g_getenv(SHARED_BOARD_VARIABLE);
    ledger->board_path = named ? g_canonicalize_filename(named, NULL)
                               : g_strdup_printf("/dev/shm/pulsard-%u-board-%d", geteuid(), SHARED_VERSION);
    ledger->board_file = open_board(ledger->board_path);
    if (ledger->board_file < 0) {
        log_warning("cannot use %s, so other measured programs count as strangers", ledger->board_path);
        ledger->board_file = make_memory("pulsard-board", sizeof *ledger->board);
        g_free(ledger->board_path);
        ledger->board_path = path_of(ledger->board_file);
    }
    ledger->ledger_file = make_memory("pulsard-ledger", sizeof *ledger->shared);
    ledger->board = mmap(NULL, sizeof *ledger->board, PROT_READ, MAP_SHARED, ledger->board_file, 0);
    ledger->shared =
        mmap(NULL, sizeof *ledger->shared, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->ledger_file, 0);
    return (ledger->board != MAP_FAILED && ledger->shared != MAP_FAILED) ||
           error_system(error, "cannot share memory with the program");
}

struct ledger *ledger_create(bool sleep, bool allow_cpu, GError **error)
{
    struct ledger *ledger = g_new(struct ledger, 1);
    *ledger = (struct ledger){-1,
                              -1,
                              -1,
                              .task = g_random_int(),
                              .shared = MAP_FAILED,
                              .board = MAP_FAILED,
                              .pids = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    if (!find_library(ledger, error) || !map_files(ledger, error)) {
        ledger_destroy(ledger);
        return NULL;
    }
    ledger->shared->version = SHARED_VERSION;
    ledger->shared->task = ledger->task;
    ledger->shared->sleep = sleep;
    ledger->shared->allow_cpu = allow_cpu;
    for (int i = 0; i < SHARED_SEATS; i++)
        ledger->busy[i] = ledger->board->seats[i].busy;
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    if (ledger->shared != MAP_FAILED)
        munmap(ledger->shared, sizeof *ledger->shared);
    if (ledger->board != MAP_FAILED)
        munmap((void *)ledger->board, sizeof *ledger->board);
    const int files[] = {ledger->library_file, ledger->ledger_file, ledger->board_file};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (files[i] >= 0)
            close(files[i]);
    g_hash_table_unref(ledger->pids);
    g_free(ledger->library);
    g_free(ledger->board_path);
    g_free(ledger);
}

void ledger_write_orders(struct shared_ledger *shared, const struct ledger_orders *orders)
{
    shared->sleep = orders->sleep;
    shared->turns = orders->turns;
    shared->lightest = orders->lightest;
    shared->heaviest = orders->heaviest;
    shared->weight = orders->weight;
    shared->duty = orders->duty;
}

void ledger_order(struct ledger *ledger, const struct ledger_orders *orders)
{
    ledger_write_orders(ledger->shared, orders);
}

char **ledger_add_library(char **environment, const char *library)
{
    /* Last, since a sanitizer's runtime insists on coming first. */
    const char *others = g_environ_getenv(environment, "LD_PRELOAD");
    g_autofree char *libraries =
        others && *others ? g_strjoin(":", others, library, NULL) : g_strdup(library);
    return g_environ_setenv(environment, "LD_PRELOAD", libraries, TRUE);
}

char **ledger_environment(const struct ledger *ledger, char **environment)
{
    g_autofree char *path = path_of(ledger->ledger_file);
    environment =
        g_environ_unsetenv(ledger_add_library(environment, ledger->library), SHARED_BOARDS_VARIABLE);
    environment = g_environ_setenv(environment, SHARED_LEDGER_VARIABLE, path, TRUE);
    return g_environ_setenv(environment, SHARED_BOARD_VARIABLE, ledger->board_path, TRUE);
}

/* SHARED_SEATS if there is no room for it. */
static int find_company(const struct ledger *ledger, uint64_t card_key)
{
    int i = 0;
    while (i < SHARED_SEATS && ledger->companies[i].card_key && ledger->companies[i].card_key != card_key)
        i++;
    return i;
}

void ledger_follow(struct ledger *ledger)
{
    double now = clock_now();
    ledger->looks++;
    for (int i = 0; i < SHARED_SEATS; i++) {
        const struct shared_seat *seat = &ledger->board->seats[i];
        uint64_t key = seat->card_key, busy = seat->busy, before = ledger->busy[i];
        bool alive = fabs(now - (double)seat->beat * 1e-9) < SHARED_SILENCE_NS * 1e-9;
        ledger->busy[i] = busy;
        if (alive || busy != before)
            g_hash_table_insert(ledger->pids, GINT_TO_POINTER(seat->pid), g_memdup2(&now, sizeof now));
        int found = find_company(ledger, key);
        if (!key || seat->task == ledger->task || found == SHARED_SEATS)
            continue;
        ledger->companies[found].card_key = key;
        ledger->companies[found].busy_s += (double)(int64_t)(busy - before) * 1e-9;
        ledger->companies[found].seats += alive;
    }
}

static uint32_t count_rows(const struct shared_ledger *shared)
{
    uint32_t taken = shared->taken;
    return MIN(taken, SHARED_ROWS);
}

bool ledger_owns(const struct ledger *ledger, pid_t pid)
{
    for (uint32_t i = count_rows(ledger->shared); i-- > 0;)
        if (ledger->shared->rows[i].pid == pid)
            return true;
    return false;
}

bool ledger_knows(const struct ledger *ledger, pid_t pid, double within_s)
{
    const double *seen_at = g_hash_table_lookup(ledger->pids, GINT_TO_POINTER(pid));
    return seen_at && clock_now() - *seen_at <= within_s;
}

static double seconds(int64_t nanoseconds)
{
    return fmax((double)nanoseconds * 1e-9, 0);
}

static struct estimate estimate_row(const struct shared_row *row)
{
    const struct shared_figures *figures = &row->figures;
    double measured = seconds(figures->measured), estimated = seconds(figures->estimated);
    double tests = (double)figures->tests, total = measured + estimated;
    /* Costs carry over between windows, so their errors are not independent; and few tests say little. */
    double scatter =
        tests > 0 ? (3 + 6 / (tests * tests)) * sqrt(figures->missed / figures->foretold) : UNTESTED;
    double chance =
        fmin(fmax(scatter * sqrt(figures->stretches), 3 * sqrt(figures->variance) * estimated), estimated);
    double stamps = measured > 0 ? fmin(STAMPS_S * fmax((double)figures->probes, 0) / measured, 1) : 0;
    double unseen = seconds(figures->queued) + (row->closed ? 0 : 2 * SHARED_PERIOD_NS * 1e-9);
    return (struct estimate){total, hypot(chance, hypot(ESTIMATE_SYSTEMATIC, stamps) * total) +
                                        seconds(figures->doubt) + unseen};
}

static const char *find_reason(const struct shared_ledger *shared)
{
    for (uint32_t i = 0; i < count_rows(shared); i++) {
        int32_t aside = shared->rows[i].aside;
        if (aside)
            return aside > 0 && aside < ASIDE_REASONS ? reasons[aside] : "it wrote over its figures";
    }
    if (shared->taken > SHARED_ROWS)
        return "too many of its processes used a card";
    if (!shared->loaded)
        return "the library could not be loaded into it";
    return count_rows(shared) ? NULL : "it was not seen to launch anything through CUDA or OpenCL";
}

struct shared_ledger *ledger_copy(int file)
{
    uint32_t taken;
    if (pread(file, &taken, sizeof taken, offsetof(struct shared_ledger, taken)) != sizeof taken)
        return NULL;
    size_t bytes = offsetof(struct shared_ledger, rows) + MIN(taken, SHARED_ROWS) * sizeof(struct shared_row);
    g_autofree struct shared_ledger *copy = g_malloc(bytes);
    if (lseek(file, 0, SEEK_END) < (off_t)sizeof *copy || pread(file, copy, bytes, 0) != (ssize_t)bytes)
        return NULL;
    copy->taken = taken;
    return g_steal_pointer(&copy);
}

struct ledger_sum ledger_add_up(const struct shared_ledger *shared, double elapsed_s)
{
    struct ledger_sum sum = {.unknown = find_reason(shared), .sharers = 1};
    bool one_card = true;
    double launches = 0;
    for (uint32_t i = 0; i < count_rows(shared); i++) {
        const struct shared_row *row = &shared->rows[i];
        struct estimate part = estimate_row(row);
        sum.time.gpu_s += part.gpu_s;
        sum.time.error_s += part.error_s;
        launches += fmax((double)row->figures.launches, 0);
        if (!sum.card_key) {
            sum.card_key = row->card_key;
            sum.card = row->card;
        }
        one_card &= row->card_key == sum.card_key;
    }
    sum.launches = (int64_t)fmin(launches, 1e18);
    sum.card.name[sizeof sum.card.name - 1] = sum.card.pci[sizeof sum.card.pci - 1] = '\0';
    sum.card.api[sizeof sum.card.api - 1] = '\0';
    /* A card cannot have given more time than has passed. */
    double most = elapsed_s * (one_card ? 1 : count_rows(shared));
    sum.time.error_s = fmin(sum.time.error_s + fmax(sum.time.gpu_s - most, 0), most);
    sum.time.gpu_s = fmin(sum.time.gpu_s, most);
    if (sum.unknown)
        sum.time = (struct estimate){NAN, NAN};
    return sum;
}

struct ledger_sum ledger_sum(const struct ledger *ledger, double elapsed_s)
{
    struct ledger_sum sum = ledger_add_up(ledger->shared, elapsed_s);
    int found = find_company(ledger, sum.card_key);
    if (sum.card_key && found < SHARED_SEATS && ledger->looks) {
        sum.others_s = fmax(ledger->companies[found].busy_s, 0);
        sum.sharers += ledger->companies[found].seats / ledger->looks;
    }
    return sum;
}

struct profile ledger_read_profile(const struct shared_ledger *shared, const struct ledger_sum *sum,
                                   double elapsed_s)
{
    if (sum->unknown || elapsed_s <= 0)
        return (struct profile){0};
    struct profile profile = {.kernel_s = sum->time.gpu_s, .launches = (double)sum->launches};
    double held_s = 0, others_s = 0;
    for (uint32_t i = 0; i < count_rows(shared); i++) {
        profile.active_s += seconds(shared->rows[i].figures.active);
        held_s += seconds(shared->rows[i].figures.held);
        others_s += seconds(shared->rows[i].figures.others);
    }
    profile.active_s = fmax(fmin(profile.active_s, elapsed_s), profile.kernel_s);
    profile.gaps_s = fmax(profile.active_s - profile.kernel_s - fmax(others_s, held_s), 0);
    for (int i = 0; i < SHARED_KERNELS; i++) {
        const struct shared_kernel *kernel = &shared->kernels[i];
        if (!kernel->key)
            continue;
        char name[SHARED_NAME + 1] = "";
        memcpy(name, kernel->name, SHARED_NAME);
        profile_add_kernel(&profile, name, fmin(seconds(kernel->time), profile.kernel_s),
                           fmin((double)kernel->launches, profile.launches));
    }
    return profile;
}

struct profile ledger_profile(const struct ledger *ledger, const struct ledger_sum *sum, double elapsed_s)
{
    return ledger_read_profile(ledger->shared, sum, elapsed_s);
}
