#include "client/boinc/backoff.h"

#include <math.h>

double backoff_after_contact(int failures, double unit_s, double luck)
{
    return unit_s * fmin(exp2(failures), 4 * 60) * (0.5 + luck / 2);
}

double backoff_after_no_work(int failures, double unit_s, double luck)
{
    return unit_s * fmin(5 * exp2(failures), 24 * 60) * (0.5 + luck);
}

double backoff_after_transfer(int failures, double unit_s, double luck)
{
    return unit_s * fmin(2 * exp2(failures), 6 * 60) * (0.5 + luck / 2);
}

double backoff_for_manager(int failures, double unit_s, double luck)
{
    return unit_s * fmin(10 * exp2(failures), 24 * 60) * (0.5 + luck / 2);
}
