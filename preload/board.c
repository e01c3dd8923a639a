#include "preload/board.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/stock.h"

/* No honest window takes longer to pay for. */
#define LONGEST_REST (100000 * MS)

static struct shared_board *board;
static struct shared_seat *seat;
/* In the same order in every process, with ours among them. */
static const struct shared_board *boards[SHARED_BOARDS];
static int board_count, own_board;

static bool map_boards(const char *folder, const char *own)
{
    for (own_board = -1; board_count < SHARED_BOARDS; board_count++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%d", folder, board_count);
        bool ours = strcmp(path, own) == 0;
        own_board = ours ? board_count : own_board;
        boards[board_count] = ours ? board : process_map(path, sizeof *board, false, NULL);
        if (!boards[board_count])
            return false;
    }
    return own_board >= 0;
}

/* A mapping keeps its file open, and so the lock, until the process ends or runs another program. Other
 * tasks can read a task's own board, and so could lock it. */
static bool take_seat(void)
{
    const char *own = stock_board() ? stock_board() : secure_getenv(SHARED_BOARD_VARIABLE);
    const char *folder = secure_getenv(SHARED_BOARDS_VARIABLE);
    int file;
    boards[0] = board = process_map(own, sizeof *board, true, folder ? NULL : &file);
    board_count = !folder;
    if (!board || (folder && !map_boards(folder, own)))
        return false;
    size_t size = folder ? sizeof(struct shared_ledger) : sizeof *board;
    void *locked = folder ? process_map(secure_getenv(SHARED_LEDGER_VARIABLE), size, true, &file) : board;
    if (!locked)
        return false;
    madvise(locked, size, MADV_DONTFORK);
    for (int i = 0; i < SHARED_SEATS && !seat; i++)
        if (fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = i, .l_len = 1}) == 0)
            seat = &board->seats[i];
    close(file);
    return seat != NULL;
}

bool board_join(const struct shared_card *card)
{
    uint64_t key = shared_card_key(card->pci, card->name);
    struct shared_row *row = process_row();
    if (!row)
        return false;
    if (seat)
        return row->card_key == key || process_step_aside(ASIDE_CARDS);
    row->card = *card;
    row->card_key = key;
    if (!take_seat())
        return process_step_aside(ASIDE_BOARD);
    board_leave();
    seat->rest = 0;
    seat->card_key = key;
    seat->task = process_ledger()->task;
    seat->pid = getpid();
    return true;
}

void board_leave(void)
{
    if (seat)
        seat->beat = seat->working = seat->asked = seat->window = seat->turn = seat->lapse = 0;
}

struct shared_seat *board_seat(void)
{
    return seat;
}

const struct shared_seat *board_next(int *place)
{
    uint64_t key = process_row()->card_key;
    while (*place < board_count * SHARED_SEATS) {
        const struct shared_seat *other = &boards[*place / SHARED_SEATS]->seats[*place % SHARED_SEATS];
        uint64_t theirs = other->card_key;
        *place += theirs || board_count == 1 ? 1 : SHARED_SEATS - *place % SHARED_SEATS;
        if (theirs == key && other != seat)
            return other;
    }
    return NULL;
}

static bool is_before(int place)
{
    return place <= own_board * SHARED_SEATS + (int)(seat - board->seats);
}

bool board_comes_first(int place, nanoseconds theirs, nanoseconds ours)
{
    return theirs && (!ours || theirs < ours || (theirs == ours && is_before(place)));
}

bool board_is_alive(const struct shared_seat *other, nanoseconds now)
{
    nanoseconds beat = other->beat;
    return beat >= now - SHARED_SILENCE_NS && beat <= now + PROCESS_TIMEOUT;
}

struct board_view board_look(nanoseconds now)
{
    struct board_view view = {0};
    if (!process_active())
        return view;
    atomic_store_explicit(&seat->beat, now, memory_order_relaxed);
    int place = 0;
    for (const struct shared_seat *other; (other = board_next(&place));) {
        view.spans += other->spans;
        if (!board_is_alive(other, now))
            continue;
        nanoseconds rest = other->rest;
        view.company = true;
        view.working |= other->working != 0;
        view.window |= board_comes_first(place, other->window, seat->window);
        view.asked_earlier |= board_comes_first(place, other->asked, seat->asked);
        if (rest < now + LONGEST_REST)
            view.rest = GREATER(view.rest, rest);
    }
    return view;
}
