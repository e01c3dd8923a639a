/* Divides this process's processor time among its tasks, leaving none out. A thread that works for one task
 * books to that task. The rest (giving turns, the driver's threads, a processor that is the device) is shared
 * by the GPU time that each task has had meanwhile. Any thread may call these. */
#pragma once

struct cpu_time;
struct account;

/* Time that was used before this is nobody's. */
struct cpu_time *cpu_time_new(void);

struct account *cpu_time_open(struct cpu_time *cpu_time);
void cpu_time_close(struct cpu_time *cpu_time, struct account *account);

/* Between these, the calling thread works for the account. One thread at a time may. */
void cpu_time_begin_work(struct cpu_time *cpu_time, struct account *account);
void cpu_time_end_work(struct cpu_time *cpu_time, struct account *account);

/* `gpu_s` is the account's total so far. Note it for every account before reading any. */
void cpu_time_note_gpu_time(struct cpu_time *cpu_time, struct account *account, double gpu_s);

/* Brings all accounts up to date, and returns this one's seconds. */
double cpu_time_read(struct cpu_time *cpu_time, const struct account *account);
