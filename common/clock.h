/* Clocks, in seconds. */
#pragma once

/* For durations: never jumps, and stands still while the machine sleeps. */
double clock_now(void);

/* The same, but it goes on while the machine sleeps. */
double clock_boot(void);

/* How long the machine has slept since it booted. Readings differ a little even without a sleep. */
double clock_slept(void);

/* Unix time, for deadlines and records. */
double clock_wall(void);

/* Processor time used by this thread, and by all threads of this process. */
double clock_thread_cpu(void);
double clock_process_cpu(void);

/* Sleeps the whole time, whatever signals arrive. */
void clock_sleep(double seconds);
