/* The end of a span that the user gave, as members of a JSON object that can be stored. The span counts time
 * asleep and time without a daemon, and setting the clock does not change it. Only across a reboot does it
 * rest on the wall clock, and then it never has more left than it could have. */
#pragma once

#include <jansson.h>

/* Sets "until", the Unix time of the end as the clock then stood, and what else is needed. */
void expiry_set(json_t *object, double seconds);

/* Negative once it is over. INFINITY if the object has no end. */
double expiry_left_s(const json_t *object);

/* The Unix time of the end as the clock stands now, or NAN. */
double expiry_time(const json_t *object);
