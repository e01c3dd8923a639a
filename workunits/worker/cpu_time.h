/* Divides this process's processor time among its tasks, leaving none out. A thread that works for one task
 * books to that task. The rest (giving turns, the driver's threads, a processor that is the device) is shared
 * by the GPU time that each task has had meanwhile. Any thread may call these. */
#pragma once

struct ledger;
struct account;

/* Time that was used before this is nobody's. */
struct ledger *ledger_new(void);

struct account *ledger_open(struct ledger *ledger);
void ledger_close(struct ledger *ledger, struct account *account);

/* Between these, the calling thread works for the account. One thread at a time may. */
void ledger_begin_work(struct ledger *ledger, struct account *account);
void ledger_end_work(struct ledger *ledger, struct account *account);

/* `gpu_s` is the account's total so far. Note it for every account before reading any. */
void ledger_note_gpu_time(struct ledger *ledger, struct account *account, double gpu_s);

/* Brings all accounts up to date, and returns this one's seconds. */
double ledger_read(struct ledger *ledger, const struct account *account);
