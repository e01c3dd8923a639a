/* Right ascensions and declinations, which series keep as one number: hhmmss.s or ddmmss.s. */
#pragma once

/* From "hh:mm:ss.s"; what is missing counts as 0. */
double sky_parse(const char *text);

/* The caller frees it. */
char *sky_format(double packed);
