/* Whose turn is next on a device. No clock, no lock and no device: the caller says what each turn cost. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct turns;

/* A search's place. The caller owns it, zeroes it, and sets only `ready`. */
struct seat {
    bool ready; /* it has a batch that could start now */
    struct turn_group *group;
    uint64_t last_turn;
};

struct turns *turns_new(void);
void turns_free(struct turns *turns);

/* Seats it, or moves it. The weight, above 0, becomes the whole group's. A group that had no seats starts at
 * the least weighted time of those that have, unless it is ahead of that already; one that has just left
 * keeps a little credit. */
void turns_join(struct turns *turns, struct seat *seat, const char *group, double weight);
void turns_leave(struct turns *turns, struct seat *seat);

/* Of the ready seats in the group with the least weighted time, the one that has waited longest; or NULL. */
struct seat *turns_choose(const struct turns *turns);

/* A turn is charged when it is given, since the next is chosen before it ends, and is corrected after. */
void turns_give(struct turns *turns, struct seat *seat, double expected_s);
void turns_correct(struct seat *seat, double extra_s);
