/* How long to wait after the nth failure in a row, in seconds, as the stock client does. `unit_s` is 60
 * there, and `luck` is uniform in [0, 1). */
#pragma once

double backoff_after_contact(int failures, double unit_s, double luck);
double backoff_after_no_work(int failures, double unit_s, double luck);
double backoff_after_transfer(int failures, double unit_s, double luck);

/* Here `failures` are those before this one. */
double backoff_for_manager(int failures, double unit_s, double luck);
