/* Whether someone is at the machine, what runs on it, and what powers it. These calls wait, so they are not
 * for the loop. */
#pragma once

enum desktop_answer { DESKTOP_UNKNOWN, DESKTOP_NO, DESKTOP_YES };

/* Asks idle_detect if it runs, or else logind, for at most a few seconds. Input counts for `quiet_s`. If
 * the answer is unknown, `*why` is set, to a string that lives for ever. */
enum desktop_answer desktop_user_is_active(double quiet_s, const char **why);

/* The first of those two alone, which waits for nothing but a file in memory. */
enum desktop_answer desktop_ask_detector(double quiet_s);

enum desktop_answer desktop_is_on_battery(void);

/* The first of a comma-separated list of programs that is found running, or NULL. Case does not count. The
 * caller frees it. */
char *desktop_find_program(const char *names);
