/* This process's seat on the board, and what the other processes on its card say on theirs. */
#pragma once

#include "preload/process.h"

struct board_view {
    bool company;       /* another process is alive on the card */
    bool working;       /* and has work on it */
    bool window;        /* another wants the card for itself, and comes before us */
    bool asked_earlier; /* another has been due for a window for longer than we have */
    nanoseconds rest;   /* no window should open before this moment */
    uint64_t spans;     /* changes whenever another begins to launch */
};

/* Takes a seat at the first call. Steps aside, and returns false, if there is none or the card is a second
 * one. */
bool board_join(const struct shared_card *card);
void board_leave(void);

/* Only after board_join(). Looking also shows the others that we are alive. */
struct shared_seat *board_seat(void);
struct board_view board_look(nanoseconds now);

/* Walks the other seats on our card, silent ones too, from a `place` of 0 until it returns NULL. They may be
 * read-only. */
const struct shared_seat *board_next(int *place);

/* Whether the moment of the seat that left `place` so is before ours. A moment of 0 is none, and comes last.
 */
bool board_comes_first(int place, nanoseconds theirs, nanoseconds ours);
bool board_is_alive(const struct shared_seat *other, nanoseconds now);
