#include "preload/pace.h"

#include <stddef.h>

#include "preload/board.h"
#include "preload/lanes.h"
#include "preload/profile.h"

enum { NEIGHBOURS = 64 };

#define LIGHTEST 0.01
#define HEAVIEST 1000.0
#define LEAST_SHARE 0.1    /* however many the others are, and whatever they weigh */
#define FRESH MS           /* the accounts that decide are no older */
#define POLL (150 * US)    /* while another has the card */
#define LEAD (10 * MS)     /* how far a process gets ahead of a neighbour before it waits */
#define MEMORY (100 * MS)  /* and how much of a lead is remembered */
#define SAVINGS (25 * MS)  /* how much of its duty a card can save up */
#define TURN (20 * MS)     /* of work, unless nobody waits */
#define PATIENCE (20 * MS) /* a process that waits for a turn keeps its place if it looks this often */
#define LEAP (1000 * MS)   /* the most that one step in another's GPU time counts */

static struct neighbour {
    const struct shared_seat *seat;
    int place;
    uint64_t busy;
    double fallen; /* how far that count is below its peak */
    double weight;
    double lead, stride; /* ours over it, and its greatest recent step; in the lighter one's GPU time */
    nanoseconds seen, moved;
} neighbours[NEIGHBOURS];
static int neighbour_count;

static struct {
    double weight, duty;
    bool turns;
} orders;
static uint64_t own_busy;
static nanoseconds tended;
static bool in_force;

/* GPU time that the duty limit still allows: to us, and to the whole card. */
static double own_credit, card_credit, share = 1;

/* The part of the time in which we never wait for others, and the time for which we still will. */
static double kept, patience = (double)PROCESS_TIMEOUT;
static bool impatient;

static nanoseconds turn_began;
static struct {
    nanoseconds since; /* 0 if the last answer was to go ahead */
    bool for_others, idle;
} hold;

/* What is not a positive number stands for `otherwise`. */
static double positive(double value, double otherwise)
{
    return value > 0 ? value : otherwise;
}

static double within(double value, double least, double most)
{
    return GREATER(LESSER(value, most), least);
}

/* A count of GPU time also falls, when a guess at a cost is corrected. */
static double take_step(uint64_t *last, uint64_t count)
{
    int64_t step = (int64_t)(count - *last);
    *last = count;
    return (double)step;
}

/* No task may earn the card more duty by counting backwards. */
static double beyond_peak(struct neighbour *other, double step)
{
    double fresh = GREATER(step - other->fallen, 0);
    other->fallen = within(other->fallen - step, 0, LEAP);
    return fresh;
}

static void read_orders(void)
{
    const struct shared_ledger *ledger = process_ledger();
    orders.weight = within(positive(ledger->weight, 1), LIGHTEST, HEAVIEST);
    orders.duty = LESSER(positive(ledger->duty, 1), 1);
    orders.turns = ledger->turns;
    board_seat()->weight = orders.weight;
    if (!orders.turns)
        board_seat()->turn = 0;
}

/* NULL if there is no room. */
static struct neighbour *find_neighbour(const struct shared_seat *seat, int place, nanoseconds now)
{
    for (struct neighbour *each = neighbours; each < neighbours + neighbour_count; each++)
        if (each->seat == seat)
            return each;
    if (neighbour_count == NEIGHBOURS)
        return NULL;
    neighbours[neighbour_count] = (struct neighbour){seat, place, seat->busy, .moved = now};
    return &neighbours[neighbour_count++];
}

static void compare(struct neighbour *other, double ours, double theirs, double passed)
{
    double lighter = LESSER(orders.weight, other->weight);
    double step = lighter * (ours / orders.weight - theirs / other->weight);
    other->stride = GREATER(other->stride - passed / 16, GREATER(step, -step));
    double most = (double)MEMORY + 2 * LESSER(other->stride, LEAP);
    other->lead = other->weight == orders.weight ? 0 : within(other->lead + step, -most, most);
}

/* Returns the GPU time that the others have had since the last call. */
static double meet_neighbours(double ours, double passed, nanoseconds now)
{
    const struct shared_ledger *ledger = process_ledger();
    double lightest = within(positive(ledger->lightest, LIGHTEST), LIGHTEST, orders.weight);
    double heaviest = within(positive(ledger->heaviest, HEAVIEST), orders.weight, HEAVIEST);
    double weights = orders.weight, others = 0;
    int place = 0;
    for (const struct shared_seat *seat; (seat = board_next(&place));) {
        struct neighbour *other = board_is_alive(seat, now) ? find_neighbour(seat, place, now) : NULL;
        if (!other)
            continue;
        double theirs = within(take_step(&other->busy, seat->busy), -LEAP, LEAP);
        other->weight = within(positive(seat->weight, orders.weight), lightest, heaviest);
        other->seen = now;
        other->moved = theirs > 0 ? now : other->moved;
        compare(other, ours, theirs, passed);
        in_force |= other->weight != orders.weight;
        weights += other->weight;
        others += beyond_peak(other, theirs);
    }
    for (int i = neighbour_count; i-- > 0;)
        if (neighbours[i].seen != now)
            neighbours[i] = neighbours[--neighbour_count];
    share = GREATER(orders.weight / weights, LEAST_SHARE);
    /* A greater weight must not leave a process with less than an even part, whatever the others can use. */
    double even = 1.0 / (neighbour_count + 1);
    kept = orders.weight > 1.01 * weights * even ? GREATER(share / 2, even) : share / 2;
    return others;
}

/* A process may always have its share of the duty, and beyond that what the others leave. */
static void count_duty(double ours, double others, double passed)
{
    if (orders.duty == 1) {
        own_credit = card_credit = 0;
        return;
    }
    double most = (double)(SAVINGS + lanes_state()->queued); /* a probe counts only once it has ended */
    own_credit = LESSER(own_credit + passed * orders.duty * share - ours, most);
    card_credit = within(card_credit + passed * orders.duty - ours - others, own_credit - (double)LEAP, most);
    own_credit = GREATER(own_credit, LESSER(card_credit, 0));
}

/* Waiting without a break, it lasts for PROCESS_TIMEOUT. Once spent, it must grow enough to be of use. */
static void count_patience(double passed)
{
    double most = (double)PROCESS_TIMEOUT * kept;
    patience = within(patience + passed * (1 - kept), 0, most);
    impatient = patience <= (impatient ? most / 2 : 0);
}

static void count_hold(nanoseconds now)
{
    nanoseconds length = hold.since ? LESSER(GREATER(now - hold.since, 0), SHARED_SILENCE_NS) : 0;
    patience -= hold.for_others ? (double)length : 0;
    process_row()->figures.held += hold.idle ? length : 0;
    hold.since = 0;
}

void pace_tend(nanoseconds now)
{
    if (!process_active() || now <= tended)
        return;
    /* What happened while we were stopped, or before we came, is not owed to us. */
    if (now - tended > LEAP) {
        neighbour_count = 0;
        own_busy = board_seat()->busy;
        tended = now;
    }
    double passed = (double)(now - tended), ours = take_step(&own_busy, board_seat()->busy);
    tended = now;
    read_orders();
    in_force = orders.duty < 1 || orders.turns;
    double others = meet_neighbours(ours, passed, now);
    count_duty(ours, others, passed);
    count_patience(passed);
    profile_count_others((nanoseconds)others);
}

bool pace_in_force(void)
{
    return in_force;
}

/* One that is frozen in the middle of a launch seems to work for ever. */
static bool wants_card(const struct neighbour *other, nanoseconds now)
{
    return other->seat->lapse > now || (other->seat->working && now - other->moved < PROCESS_TIMEOUT);
}

static bool is_ahead(nanoseconds now)
{
    for (const struct neighbour *other = neighbours; other < neighbours + neighbour_count; other++)
        if (other->lead > (double)LEAD && wants_card(other, now))
            return true;
    return false;
}

/* Whether another wants a turn: any at all, or one whose place is before `ours`. */
static bool is_wanted(nanoseconds ours, nanoseconds now)
{
    for (const struct neighbour *other = neighbours; other < neighbours + neighbour_count; other++) {
        nanoseconds theirs = other->seat->turn;
        if (theirs && wants_card(other, now) && board_comes_first(other->place, theirs, ours))
            return true;
    }
    return false;
}

/* Turns go by the order of asking. A process that has had its turn drains, and then asks again. */
static bool lacks_turn(nanoseconds now)
{
    struct shared_seat *seat = board_seat();
    const struct lanes_state *state = lanes_state();
    bool over = turn_began && now + state->queued - turn_began > TURN && is_wanted(0, now);
    if (over && state->spans)
        return true;
    if (over || !seat->turn || (!state->spans && now > seat->lapse)) {
        turn_began = 0;
        seat->turn = now;
    }
    seat->lapse = now + PATIENCE;
    if (!turn_began && !is_wanted(seat->turn, now))
        turn_began = now;
    return !turn_began;
}

static nanoseconds hold_for(nanoseconds delay, bool for_others, nanoseconds now)
{
    hold.since = now;
    hold.for_others = for_others;
    hold.idle = !lanes_state()->spans;
    return delay;
}

nanoseconds pace_delay(nanoseconds now)
{
    if (!in_force)
        return 0;
    count_hold(now);
    if (now - tended >= FRESH) {
        lanes_publish();
        pace_tend(now);
    }
    double debt = -GREATER(own_credit, card_credit);
    if (debt > 0) {
        board_seat()->lapse = 0;
        return hold_for((nanoseconds)within(debt / orders.duty, FRESH, 4 * MS), false, now);
    }
    if (impatient) {
        board_seat()->turn = 0;
        return 0;
    }
    if (is_ahead(now)) {
        board_seat()->lapse = 0;
        return hold_for(2 * POLL, true, now);
    }
    return orders.turns && lacks_turn(now) ? hold_for(POLL, true, now) : 0;
}
