#include "preload/board.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* No honest window takes longer to pay for. */
#define LONGEST_REST (100000 * MS)

static struct shared_board *board;
static struct shared_seat *seat;

/* The mapping keeps the file open, and so the lock, until the process ends or runs another program. */
static bool take_seat(void)
{
    int file;
    board = process_map(SHARED_BOARD_VARIABLE, sizeof *board, &file);
    if (!board)
        return false;
    madvise(board, sizeof *board, MADV_DONTFORK);
    for (int i = 0; i < SHARED_SEATS && !seat; i++)
        if (fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = i, .l_len = 1}) == 0)
            seat = &board->seats[i];
    close(file);
    return seat != NULL;
}

bool board_join(const struct shared_card *card)
{
    uint64_t key = process_hash_text(card->pci[0] ? card->pci : card->name);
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
        seat->beat = seat->working = seat->asked = seat->window = 0;
}

struct shared_seat *board_seat(void)
{
    return seat;
}

static bool comes_first(const struct shared_seat *other, nanoseconds theirs, nanoseconds ours)
{
    return theirs && (!ours || theirs < ours || (theirs == ours && other < seat));
}

struct board_view board_look(nanoseconds now)
{
    struct board_view view = {0};
    if (!process_active())
        return view;
    atomic_store_explicit(&seat->beat, now, memory_order_relaxed);
    uint64_t key = process_row()->card_key;
    for (const struct shared_seat *other = board->seats; other < board->seats + SHARED_SEATS; other++) {
        if (other->card_key != key || other == seat)
            continue;
        view.spans += other->spans;
        nanoseconds beat = other->beat, rest = other->rest;
        if (beat < now - SHARED_SILENCE_NS || beat > now + PROCESS_TIMEOUT)
            continue;
        view.company = true;
        view.working |= other->working != 0;
        view.window |= comes_first(other, other->window, seat->window);
        view.asked_earlier |= comes_first(other, other->asked, seat->asked);
        if (rest < now + LONGEST_REST)
            view.rest = GREATER(view.rest, rest);
    }
    return view;
}
