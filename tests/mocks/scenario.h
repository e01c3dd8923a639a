/* What the mock drivers pretend: a key file, named by PULSARD_MOCK and written by
 * tests/system/support/mocks.py. It is read again whenever it is replaced, so a test can break a card that is
 * in use. Any thread may call these.
 *
 * Group "driver" is for the whole machine, and "card 0", "card 1" and so on for the cards. In either, a key
 * that is the name of a driver call makes that call fail: "ACTION" or "ACTION after N", for all but this
 * process's first N calls, or "ACTION in PID", for that process alone. An ACTION is an error code, "hang" or
 * "hang busily" (until the key is removed), "crash", or for kernel launches "wrong". */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MOCK_EXPORT __attribute__((visibility("default")))

#define SCENARIO_DRIVER (-1) /* in place of a card's number */
#define SCENARIO_CARD_LIMIT 64
#define SCENARIO_WRONG INT32_MIN

/* "" and 0 if there is no such key. The text lasts for ever. */
const char *scenario_text(int card, const char *key);
int64_t scenario_number(int card, const char *key);

bool scenario_has_card(int card);

/* Whether a key's list, which is separated by spaces, holds the word. */
bool scenario_lists(int card, const char *key, const char *word);

void scenario_uuid(int card, unsigned char uuid[16]);
void scenario_pci(int card, uint32_t parts[4]); /* domain, bus, device, function */

/* Every mock call starts with this. Returns 0 to go on, an error code, or SCENARIO_WRONG. A card that has
 * left the file gives `lost`. */
int scenario_fault(int card, const char *call, int lost);

/* Appends "PID CARD WHAT" to the file that the driver's key "log" names. */
void scenario_log(int card, const char *what);

/* Spoils a kernel's first argument a little, so that its results are plausible but wrong. */
void scenario_spoil(void *arguments, size_t size);
