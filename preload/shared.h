/* The memory that the library shares. Times are nanoseconds, on CLOCK_MONOTONIC where they are moments.
 *
 * A ledger belongs to one task. Its starter writes the orders, and each of the task's processes that uses a
 * card takes a row. A board is how processes on a card agree who may be timed; each writes only its own seat.
 * The daemon distrusts tasks, so it gives each a board of its own, and lets it only read those of the others.
 * So nobody may write to another's seat, though a futex there may be woken. A reader must expect any bytes.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The environment names both files. */
#define SHARED_LEDGER_VARIABLE "PULSARD_LEDGER"
#define SHARED_BOARD_VARIABLE "PULSARD_BOARD"
/* Where tasks have a board each, it also names the folder of them all, in which they are numbered from 0. */
#define SHARED_BOARDS_VARIABLE "PULSARD_BOARDS"
enum { SHARED_BOARDS = 64 };

/* The stock client's tasks keep both in the folder that the first names; the others are orders, if they are
 * 1. A ledger there is named after the process that the client started, and its slot. */
#define SHARED_STOCK_VARIABLE "PULSARD_STOCK"
#define SHARED_SPIN_VARIABLE "PULSARD_STOCK_SPIN"
#define SHARED_CPU_VARIABLE "PULSARD_STOCK_CPU"
#define SHARED_STOCK_LEDGER "task-%d-slot-%d"

/* Raise it with any change to this file's structures. */
#define SHARED_VERSION 2

enum { SHARED_ROWS = 65536, SHARED_SEATS = 64, SHARED_TEXT = 64, SHARED_KERNELS = 512, SHARED_NAME = 128 };

/* A process whose seat has been silent for so long is stopped or dead, and nobody waits for it. */
#define SHARED_SILENCE_NS 100000000

/* A process whose work has ended is waited for this long, in case it launches more. */
#define SHARED_GRACE_NS 500000

/* A row is brought up to date this often. */
#define SHARED_PERIOD_NS 20000000

/* Why a process only forwards its calls. */
enum shared_aside {
    ASIDE_NOT,
    ASIDE_DRIVER,
    ASIDE_PROCESSOR,
    ASIDE_CARDS,
    ASIDE_CONTEXTS,
    ASIDE_QUEUES,
    ASIDE_UNORDERED,
    ASIDE_HOST_SIGNAL,
    ASIDE_CALL,
    ASIDE_STALLED,
    ASIDE_FORKED,
    ASIDE_BOARD,
    ASIDE_THREAD,
    ASIDE_REASONS,
};

/* The GPU time is measured + estimated. */
struct shared_figures {
    _Atomic int64_t launches;
    _Atomic int64_t measured;  /* work that the device's clock timed */
    _Atomic int64_t estimated; /* the other launches, times the costs of their kinds */
    _Atomic int64_t doubt;     /* how much of the two has nothing sound behind it */
    _Atomic int64_t probes;    /* how many pairs of stamps `measured` is from */
    _Atomic int64_t queued;    /* counted, but not yet seen to end */
    _Atomic int64_t active;    /* from its first launch to the end of its latest, unless it was stopped */
    _Atomic int64_t held;      /* the part of that in which its orders kept it off the card */
    _Atomic int64_t others;    /* the GPU time that other processes had meanwhile */
    /* Each window tests the costs. These are sums over windows, in square seconds: of what the costs missed
     * by, of what they foretold, and of the estimated time since the window before. */
    _Atomic int64_t tests;
    _Atomic double missed, foretold, stretches;
    /* The variance of the probes' mean, over its square. */
    _Atomic double variance;
};

struct shared_card {
    char name[SHARED_TEXT];
    char pci[16]; /* as 0000:01:00.0, or empty */
    char api[8];  /* "cuda" or "opencl" */
};

/* The same in every process on a card. It is never 0. */
static inline uint64_t shared_card_key(const char *pci, const char *name)
{
    const char *text = *pci ? pci : name;
    uint64_t key = 0;
    for (int i = 0; i < SHARED_TEXT - 1 && text[i]; i++)
        key = key * 257 + (unsigned char)text[i];
    return key << 1 | 1;
}

struct shared_row {
    _Atomic int32_t pid;
    _Atomic int32_t aside;  /* an enum shared_aside */
    _Atomic int32_t closed; /* the process left through exit(), so its figures are final */
    _Atomic uint64_t card_key;
    struct shared_card card;
    struct shared_figures figures;
};

/* All of a task's launches of one name. The table is by hash, and a key of 0 is a free place. */
struct shared_kernel {
    _Atomic uint64_t key;
    _Atomic int64_t time, launches;
    char name[SHARED_NAME];
};

struct shared_ledger {
    uint32_t version;
    uint32_t task; /* tells this task's seats from others' */
    /* The orders, which may change at any time. */
    _Atomic int32_t sleep;             /* waits give the core back */
    _Atomic int32_t allow_cpu;         /* a processor counts as a card */
    _Atomic int32_t turns;             /* it has work on the card only while no other that takes turns has */
    _Atomic double weight;             /* its claim to GPU time; 0 is 1 */
    _Atomic double lightest, heaviest; /* the others' weights are believed within these; 0 is no limit */
    _Atomic double duty;               /* the greatest part of the time that the card works; 0 is 1 */

    _Atomic uint32_t loaded; /* programs that have had the library in them */
    _Atomic uint32_t taken;  /* rows asked for, which may be more than there are */
    struct shared_kernel kernels[SHARED_KERNELS];
    struct shared_row rows[SHARED_ROWS]; /* last, since the daemon copies only those that are taken */
};

/* Its holder has an open file description's lock on the byte of the same number: of the board, or of the
 * ledger if the board is the task's own. The first free seat is taken, and keeps a card's key ever after. */
struct shared_seat {
    _Alignas(128) _Atomic uint64_t card_key;
    _Atomic int32_t pid;
    _Atomic uint32_t task;
    _Atomic int64_t beat;    /* when it last showed life */
    _Atomic int64_t working; /* it has work on the card */
    _Atomic int64_t asked;   /* since when it has been due for a window, or 0 */
    _Atomic int64_t window;  /* since when it has wanted the card for itself, or 0 */
    _Atomic int64_t rest;    /* its last window is paid for at this moment */
    /* These two go on counting from one holder to the next. */
    _Atomic uint64_t spans; /* groups of launches begun */
    _Atomic uint64_t busy;  /* GPU time */

    _Atomic int64_t turn;  /* since when it has wanted or had a turn, or 0 */
    _Atomic int64_t lapse; /* with no work on the card, it is not waited for beyond this moment */
    _Atomic double weight;
};

struct shared_board {
    struct shared_seat seats[SHARED_SEATS];
};
